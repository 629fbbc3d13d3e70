"""Classify every frame of a clip, and the same frames as JPEG files: `python benchmarks/video.py CLIP FOLDER`.

The model is fitted on FOLDER's `train/`.
"""

import argparse
import tempfile
from pathlib import Path

import av
from support import seconds

from classrep import Classifier, Data, Settings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clip", type=Path)
parser.add_argument("folder", type=Path)
args = parser.parse_args()

model = Classifier(settings=Settings(cache=False)).merge(Classifier.from_folder(args.folder / "train"))
model.embedder.warm_up()
model.info()
with tempfile.TemporaryDirectory() as scratch, av.open(args.clip) as clip:
    for count, frame in enumerate(clip.decode(video=0), start=1):
        frame.to_image().save(Path(scratch, f"{count:06d}.jpg"), quality=90)
    from_files = seconds(lambda: model.predict(scratch))
    from_clip = seconds(lambda: model.predict(Data(args.clip, every=0)))
print(f"{count} frames: {count / from_clip:.0f} a second, {from_files / from_clip:.0%} of the rate from JPEG files")
