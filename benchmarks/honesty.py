"""Check confidence, unknowns, uneven classes and mixtures: `python benchmarks/honesty.py FOLDER...`.

Each FOLDER holds `train/` and `test/`. Figures are means over seeded draws, with the range in brackets.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from peers import logistic_regression, unit
from support import Features, draw, features_of, flip, report

from classrep.model.answers import Question
from classrep.model.evaluation import Judged, calibration_error


def judge(data: Features, rows: np.ndarray) -> dict[str, float]:
    predictions = data.fit(rows).predict(data.test, Question())
    known = np.isin(data.truth, data.labels[rows])
    judged = [Judged(truth, p) for truth, p, keep in zip(data.truth, predictions, known, strict=True) if keep]
    unknown = np.array([p.unknown for p in predictions])
    figures = {"top-1": np.mean([truth == p.label for truth, p in judged]), "pass": 1 - unknown[known].mean()}
    if (error := calibration_error(judged)) is not None:
        figures["calibration error"] = error
    return figures | ({} if known.all() else {"flagged": unknown[~known].mean()})


def some_classes(data: Features, classes: int, images: int, seed: int, *, flipped: float = 0.0) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    chosen = np.sort(rng.permutation(np.unique(data.labels))[:classes])
    rows = draw(data.labels, images, seed)
    rows = rows[np.isin(data.labels[rows], chosen)]
    labels = data.labels.copy()
    labels[rows] = flip(labels[rows], flipped, rng)
    return judge(replace(data, labels=labels), rows)


def uneven(data: Features, seed: int) -> dict[str, float]:
    names = np.unique(data.labels)
    small = np.isin(data.labels, np.random.default_rng(seed).permutation(names)[: len(names) // 2])
    rows = np.union1d(np.flatnonzero(~small), draw(data.labels, 2, seed))
    train, test = unit(data.train[rows].astype(np.float32)), unit(data.test.astype(np.float32))
    rival = logistic_regression(train, data.labels[rows], class_weight="balanced").score(test, data.truth)
    return judge(data, rows) | {"balanced logistic regression": rival}


def grouped(data: Features, groups: int, seed: int) -> dict[str, float]:
    names = np.unique(data.labels)
    group = (np.random.default_rng(seed).permutation(len(names)) % groups).astype(str)
    labels, truth = (group[np.searchsorted(names, each)] for each in (data.labels, data.truth))
    return judge(replace(data, labels=labels, truth=truth), np.arange(len(labels)))


def interval(data: Features) -> dict[str, float]:
    model = data.fit(range(len(data.labels)))
    summary, predictions = model.summary(), model.predict(data.test, Question())
    low, high = summary["expected_accuracy_interval"]
    passed = np.array([not each.unknown for each in predictions])
    return {
        "top-1": np.mean([each.label for each in predictions] == data.truth),
        "expected": summary["expected_accuracy"],
        "from": low,
        "to": high,
        "independent": summary["independent_images"] / len(data.labels),
        "pass": passed.mean(),
        "in the lowest class": min(passed[data.truth == label].mean() for label in model.labels),
    }


def check(data: Features, *, brief: bool) -> None:
    count, everything = len(np.unique(data.labels)), len(data.labels)
    report("all images", 1, lambda _: interval(data))
    if brief:
        return
    report("half the classes", 10, lambda seed: some_classes(data, count // 2, everything, seed))
    report("10% flipped", 10, lambda seed: some_classes(data, count // 2, everything, seed, flipped=0.1))
    for classes, images in ((1, 20), (2, 5), (3, 5), (4, 5), (5, 5)):
        report(f"{classes} of {images}", 50, lambda seed, c=classes, i=images: some_classes(data, c, i, seed))
    report("half cut to 2 images", 3, lambda seed: uneven(data, seed))
    if count >= 20:
        report("merged into 10 groups", 3, lambda seed: grouped(data, 10, seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--brief", action="store_true", help="check only the estimate from all the images")
    args = parser.parse_args()
    for folder in args.folders:
        print(folder.name)
        check(features_of(folder), brief=args.brief)


if __name__ == "__main__":
    main()
