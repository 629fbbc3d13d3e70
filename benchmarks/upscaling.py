"""Ask why `paper` scores under the paper on tiny images: `python benchmarks/upscaling.py FOLDER`.

Pools FOLDER's `train/` and `test/`, and draws 20 images a class afresh, with each way of enlarging them.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from peers import unit
from PIL import Image
from support import draw, report

import classrep
from classrep.sources.find import labelled


def accuracy(features: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
    names, train = np.unique(labels), np.isin(np.arange(len(labels)), draw(labels, 20, seed))
    means = unit(np.stack([features[train & (labels == name)].mean(axis=0) for name in names]))
    return {"top-1": (names[(features[~train] @ means.T).argmax(axis=1)] == labels[~train]).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--filters", nargs="+", default=["BICUBIC", "BILINEAR", "NEAREST", "LANCZOS"])
    args = parser.parse_args()
    items = labelled(args.folder / "train") + labelled(args.folder / "test")
    labels = np.array([item.label for item in items])
    for name in args.filters:
        enlarged = (Image.open(item.path).convert("RGB").resize((299, 299), Image.Resampling[name]) for item in items)
        features = classrep.embed(items if name == "BICUBIC" else enlarged, backbone="paper").features
        report(name.lower(), 20, lambda seed, f=features: accuracy(f, labels, seed))


if __name__ == "__main__":
    main()
