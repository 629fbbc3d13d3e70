"""Check near-copies and corrections: `python benchmarks/untidy.py FOLDER...`, each with `train/` and `test/`."""

from __future__ import annotations

import argparse
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from support import Features, draw, features_of, report

from classrep import Classifier, Item
from classrep.model.answers import Question
from classrep.model.bank import Row
from classrep.model.derive import derive
from classrep.sources.find import labelled

PHOTOS = 10
# How many versions stand for each photo, how much of each edge may be cut, how far the light moves, and if it flips.
COPIES = {"plain": (1, 0, 0, False), "burst": (4, 0.03, 0.03, False), "augmented": (3, 0.1, 0.15, True)}


def jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(stream := io.BytesIO(), "JPEG", quality=quality)
    return stream.getvalue()


def version(path: str, cut: float, light: float, flips: bool, rng: np.random.Generator) -> bytes:
    image = Image.open(path).convert("RGB")
    if flips and rng.random() < 0.5:
        image = ImageOps.mirror(image)
    edges = np.array([0, 0, 1, 1]) + [1, 1, -1, -1] * rng.uniform(0, cut, 4)
    image = image.resize(image.size, Image.Resampling.BICUBIC, tuple(edges * np.tile(image.size, 2)))
    return jpeg(ImageEnhance.Brightness(image).enhance(rng.uniform(1 - light, 1 + light)), 95)


def copies(folder: Path, kind: str) -> dict[str, float]:
    (count, *changes), rng, items = COPIES[kind], np.random.default_rng(0), labelled(folder / "train")
    photos = [items[row] for row in draw(np.array([item.label for item in items]), PHOTOS, 0)]
    model = Classifier().fit([Item(version(p.path, *changes, rng), p.label) for p in photos for _ in range(count)])
    result, info = model.evaluate(folder / "test"), model.info()
    return {
        "pass": 1 - result.unknown_rate,
        "top-1": result.top1,
        "expected": info["expected_accuracy"],
        "independent": info["independent_images"] / len(photos),
    }


def corrections(data: Features, folder: Path, seed: int) -> dict[str, float]:
    """Correct every mistake in half of the test images, and see what happens to the other half."""
    bank, half = data.bank(range(len(data.labels))), np.random.default_rng(seed).random(len(data.truth)) < 0.5
    before = np.array([each.label for each in derive(bank, data.space).predict(data.test, Question(1))]) == data.truth
    wrong = np.flatnonzero(half & ~before)
    rows = [Row(str(data.truth[row]), int(data.test_ids[row]), data.test[row]) for row in wrong]
    model = derive(bank.add(rows, corrected=True), data.space)
    answers, files = model.predict(data.test, Question(1)), labelled(folder / "test")
    after = np.array([each.label for each in answers]) == data.truth
    resaved = Classifier().embed([jpeg(Image.open(files[row].path).convert("RGB"), 90) for row in wrong]).features
    return {
        "corrections that take": np.mean([after[row] and not answers[row].unknown for row in wrong]),
        "their re-saved copies": np.mean(
            [each.label for each in model.predict(resaved, Question(1))] == data.truth[wrong]
        ),
        "others before": before[~half].mean(),
        "after": after[~half].mean(),
    }


def in_two_classes(data: Features) -> Features:
    names = np.unique(data.labels)
    side = (np.random.default_rng(0).permutation(len(names)) % 2).astype(str)
    return replace(
        data, labels=side[np.searchsorted(names, data.labels)], truth=side[np.searchsorted(names, data.truth)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--checks", nargs="+", default=["copies", "corrections", "two-classes"])
    args = parser.parse_args()
    for folder in args.folders:
        print(folder.name)
        for kind in COPIES if "copies" in args.checks else ():
            report(kind, 1, lambda _, f=folder, k=kind: copies(f, k))
        if "corrections" in args.checks:
            report("corrected", 2, lambda seed, f=folder: corrections(features_of(f), f, seed))
        if "two-classes" in args.checks:
            report("in two classes", 2, lambda seed, f=folder: corrections(in_two_classes(features_of(f)), f, seed))


if __name__ == "__main__":
    main()
