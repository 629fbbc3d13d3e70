"""Measure how often `gap MODEL FOLDER` reports drift: `python benchmarks/drift.py FOLDER...`.

Each FOLDER holds `train/` and `test/`. A draw takes up to 12 classes, and fits all but two of them.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from support import Features, draw, features_of, report

from classrep import Classifier, Item
from classrep.analysis.drift import Drift, drift_of
from classrep.analysis.usual import Usual
from classrep.features.embedded import Embedded

PASS_RATE = 0.95


def trial(data: Features, shots: int, seed: int) -> dict[str, float]:
    names = np.random.default_rng(seed).permutation(np.unique(data.labels))[:12]
    new, known = np.split(names, [2 if len(names) > 3 else 1])
    rows = draw(data.labels, shots, seed)
    model = Classifier(data.space).with_bank(data.bank(rows[np.isin(data.labels[rows], known)]))
    usual = Usual.of(model, PASS_RATE)

    def check(classes: np.ndarray) -> Drift:
        tests = np.flatnonzero(np.isin(data.truth, classes))
        results = [Embedded(Item("", str(data.truth[row])), features=data.test[row]) for row in tests]
        return drift_of(model, usual, results, PASS_RATE)

    card = check(names)
    shown = [item.label in new for group in card.groups for item in group.items]
    return {
        "known classes": check(known).verdict == "drift",
        "one known class": np.mean([check(np.array([name])).verdict == "drift" for name in known]),
        "with the new classes": card.verdict == "drift",
        "with a group of them": sum(shown) > len(shown) / 2,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--shots", type=int, default=40, help="the most training images a class")
    parser.add_argument("--draws", type=int, default=10)
    args = parser.parse_args()
    for folder in args.folders:
        data = features_of(folder)
        report(folder.name, args.draws, lambda seed, d=data: trial(d, args.shots, seed))


if __name__ == "__main__":
    main()
