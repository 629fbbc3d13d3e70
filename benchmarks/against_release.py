"""Run this code beside a released version's: `python benchmarks/against_release.py RELEASE/src FOLDER...`.

RELEASE is a checkout of that version, and each FOLDER holds `train/` and `test/`. Both sides run this script,
so it uses only documented names.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from classrep import Classifier, Item, Settings

ROUNDS, DRAWS, BOXES = 3, 10, 200


def files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*"))


def prepare(folders: list[Path], scratch: Path) -> dict[str, float]:
    """The release makes the model, so that both sides compute the same features and answers."""
    Classifier.from_folder(folders[0] / "train").save(scratch / "m.crl")
    # Grain makes it as slow to decode as a camera's.
    pixels = np.asarray(Image.open(files(folders[0] / "test")[0]).convert("RGB").resize((8660, 5774)))
    grain = np.random.default_rng(0).integers(-6, 7, (5774, 8660, 1), np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(scratch / "large.jpg", quality=90)
    return {}


def speed(folders: list[Path], scratch: Path) -> dict[str, float]:
    model, images = Classifier.load(scratch / "m.crl", settings=Settings(cache=False)), files(folders[0] / "test")
    model.predict(images[:8])
    start = time.perf_counter()
    model.predict(images)
    return {"images a second": len(images) / (time.perf_counter() - start)}


def boxes(_: list[Path], scratch: Path) -> dict[str, float]:
    model, rng = Classifier.load(scratch / "m.crl", settings=Settings(cache=False)), np.random.default_rng(0)
    model.predict([np.zeros((8, 8, 3), np.uint8)] * 2)
    corners, sides = rng.uniform(0, 5000, (BOXES, 2)), rng.uniform(150, 700, (BOXES, 2))
    start = time.perf_counter()
    model.predict(
        [Item(scratch / "large.jpg", box=tuple(box)) for box in np.hstack([corners, corners + sides]).tolist()]
    )
    seconds, sent = time.perf_counter() - start, []

    def camera() -> Iterator[np.ndarray]:
        for _ in range(100):
            sent.append(1)
            yield np.zeros((8, 8, 3), np.uint8)
            time.sleep(0.05)

    next(model.predict_stream(camera()))
    return {"seconds for boxes on 50 MP": seconds, "frames before the first answer": len(sent)}


def unknowns(folders: list[Path], _: Path) -> dict[str, float]:
    """Fit half of each folder's classes. Features come from the cache after the first draw."""
    figures = {}
    for folder in folders:
        train, test = files(folder / "train"), files(folder / "test")
        names, rates = sorted({path.parent.name for path in train}), []
        for seed in range(DRAWS):
            chosen = set(np.random.default_rng(seed).permutation(names)[: len(names) // 2])
            own = [path for path in train if path.parent.name in chosen]
            unknown = np.array([p.unknown for p in Classifier().fit(own, [p.parent.name for p in own]).predict(test)])
            known = np.array([path.parent.name in chosen for path in test])
            rates.append([1 - unknown[known].mean(), unknown[~known].mean()])
        figures[folder.name] = 100 * np.mean(rates, axis=0)
    figures["mean"] = np.mean(list(figures.values()), axis=0)
    return {f"{name}: {rate}": own[n] for n, rate in enumerate(("pass", "flagged")) for name, own in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--checks", nargs="+", default=["speed", "boxes", "unknowns"])
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(globals()[args.child[0]](args.folders, Path(args.child[1]))))
        return

    def run(check: str, source: Path) -> dict[str, float]:
        command = [sys.executable, __file__, args.release, *args.folders, "--child", check, scratch]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)}))

    with tempfile.TemporaryDirectory() as scratch:
        run("prepare", args.release)
        for check in args.checks:
            sides = args.release, Path(__file__).parents[1] / "src"
            rounds = [[run(check, side) for side in sides] for _ in range(ROUNDS if check == "speed" else 1)]
            for name in rounds[0][0]:
                old, new = np.median([[figures[name] for figures in pair] for pair in rounds], axis=0)
                print(f"{name}: {old:.1f} in the release, {new:.1f} now", flush=True)


if __name__ == "__main__":
    main()
