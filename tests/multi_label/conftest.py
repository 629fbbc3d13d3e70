import random

import pytest
from PIL import Image

from classrep import Classifier
from classrep.tour import draw

SHAPES, SIDE = ("house", "star", "target"), 84


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Give a folder of drawings with up to three shapes each, and each one's boxes by label. The last 12 are tests."""
    folder, rng, boxes = tmp_path_factory.mktemp("scenes"), random.Random(3), {}
    for number in range(44):
        image, own = Image.new("RGB", (2 * SIDE, 2 * SIDE), tuple(rng.randrange(200, 256) for _ in "rgb")), {}
        for name, corner in zip(SHAPES, rng.sample(range(4), 3), strict=True):
            if rng.random() < 0.45:
                left, top = corner % 2 * SIDE, corner // 2 * SIDE
                image.paste(draw(name, rng).resize((SIDE, SIDE)), (left, top))
                own[name] = left, top, left + SIDE, top + SIDE
        image.save(folder / f"{number:02}.png")
        boxes[f"{number:02}.png"] = own
    for name, part in (("train", list(boxes)[:-12]), ("test", list(boxes)[-12:])):
        (folder / f"{name}.csv").write_text("path,labels\n" + "".join(f"{p},{';'.join(boxes[p])}\n" for p in part))
    return folder, boxes


@pytest.fixture(scope="session")
def _tagger(scenes, cache_dir):
    return Classifier.from_folder(scenes[0] / "train.csv", task="multi-label", size=126)


@pytest.fixture
def tagger(_tagger):
    return _tagger.copy()


@pytest.fixture
def tagger_file(tagger, tmp_path):
    tagger.save(tmp_path / "tags.crl")
    return tmp_path / "tags.crl"
