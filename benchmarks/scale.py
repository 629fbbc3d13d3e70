"""Measure start-up, large photos, the cache and large models: `python benchmarks/scale.py FOLDER`.

FOLDER holds `train/` and `test/`. The feature cache is off, except where it is what is measured.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from support import generated, photographs, seconds, whole_process

from classrep import Classifier, Settings
from classrep.files import cache_folder
from classrep.sources.find import labelled
from classrep.threads import batches, thread_count

CLASSREP = Path(sys.executable).with_name("classrep")
# A child starts with its parent's peak memory, so the check that loads PyTorch comes last.
CHECKS = ("start", "cache", "growth", "classes", "peer")


def start(*_: Path) -> None:
    for command in ([CLASSREP, "--help"], [sys.executable, "-c", "import classrep"]):
        print(f"{command[-1]}: {whole_process(command, repeats=5)[0]:.2f} s")


def cache(folder: Path, scratch: Path) -> None:
    shutil.copytree(cache_folder("graphs"), scratch / "cache/graphs")
    command = [CLASSREP, "fit", folder / "train", "-o", scratch / "cached.crl", "--force"]
    first, second = (whole_process(command, repeats=n, CLASSREP_CACHE_DIR=str(scratch / "cache"))[0] for n in (1, 3))
    print(f"fit as a whole process: {first:.1f} s, then {second:.2f} s from the cache: {first / second:.1f}x")


def peer(folder: Path, scratch: Path) -> None:
    import peers

    paths = [item.path for item in labelled(folder / "test")]
    Classifier.from_folder(folder / "train").save(scratch / "m.crl")
    model = Classifier.load(scratch / "m.crl", settings=Settings(cache=False))
    classes = len(model.classes)
    np.savez(scratch / "head.npz", weights=np.ones((classes, 384)), bias=np.zeros(classes), threads=thread_count())
    ours = whole_process([CLASSREP, "predict", scratch / "m.crl", paths[0], "--no-cache"], repeats=5)
    theirs = whole_process(
        [sys.executable, peers.__file__, scratch / "head.npz", paths[0]], repeats=3, HF_HUB_OFFLINE="1"
    )
    print("one image, whole process: {:.2f} s and {:.0f} MB; the peer {:.2f} s and {:.0f} MB".format(*ours, *theirs))

    rival, large = peers.Peer(thread_count()), photographs(paths[:: max(1, len(paths) // 24)], scratch)
    runs = (model.predict, rival.features)
    ours, theirs = (1000 * np.median([seconds(lambda r=run, p=path: r([p])) for path in paths[:40]]) for run in runs)
    print(f"one image in Python: {ours:.1f} ms; the peer {theirs:.1f} ms; {theirs / ours:.1f}x")
    model.predict(paths[:4])
    ours, theirs = (len(large) / seconds(lambda r=run: r(large)) for run in runs)
    print(f"12-megapixel JPEGs: {ours:.1f}/s; the peer {theirs:.1f}/s; {ours / theirs:.1f}x")


def without_network(classes: int, count: int, file: Path) -> None:
    """Fit, save and predict on generated features."""
    model = Classifier()
    model = model.with_bank(model.bank.add(generated(classes, count, model.space.width)))
    model.save(file)
    for rows in batches(generated(classes, count, model.space.width), 256) if classes <= 100 else ():
        model.predict_features([row.features for row in rows])


def child(classes: int, count: int, file: Path) -> tuple[float, float]:
    return whole_process([sys.executable, __file__, file, "--child", classes, count])


def growth(_: Path, scratch: Path) -> None:
    for classes in (10, 100):
        (small, low), (large, high) = (
            child(classes, total // classes, scratch / "g.crl") for total in (10_000, 100_000)
        )
        print(
            f"{classes} classes, 10,000 to 100,000 images: {100 * small:.0f} to {10 * large:.0f} microseconds an image "
            f"beyond the network, {low:.0f} to {high:.0f} MB"
        )


def classes(folder: Path, scratch: Path) -> None:
    file, test = scratch / "large.crl", labelled(folder / "test")
    print("1,000 classes of 100: built in {:.0f} s and {:.0f} MB".format(*child(1000, 100, file)))
    loads = (seconds(lambda e=editable: Classifier.load(file, editable=e)) for editable in (False, True))
    print("  loads in {:.2f} s to predict, {:.2f} s to edit".format(*loads))
    command = [CLASSREP, "add", file, *(item.path for item in test[:10]), "--label", "new", "--no-cache"]
    print(f"  `add` of a class, whole process: {whole_process(command)[0]:.1f} s")
    model, images = Classifier.load(file, editable=False, settings=Settings(cache=False)), test[:512]
    features = model.embed(images).features
    matching = seconds(lambda: [model.predict_features(row) for row in features[:, None]]) / thread_count()
    print(f"  matching is {matching / seconds(lambda: model.predict(images)):.1%} of prediction time")
    print("10,000 classes of 10: built in {:.0f} s and {:.0f} MB".format(*child(10_000, 10, file)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--child", nargs=2, type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        without_network(*args.child, args.folder)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.checks:
            globals()[name](args.folder, Path(scratch))


if __name__ == "__main__":
    main()
