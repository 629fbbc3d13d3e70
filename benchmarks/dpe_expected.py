"""Check the accuracy that models of parts expect of themselves: `python benchmarks/dpe_expected.py FOLDER`.

FOLDER holds the class folders that dpe_data.py names. Each target is learned from 25 + 25 images, with their true
labels and with the labels shuffled. A model of shuffled labels should expect 50%.
"""

from __future__ import annotations

import argparse
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
from dpe_data import DONORS, Pools, standard_error

from classrep import Item, Settings
from classrep.cli.terminal import table
from classrep.parts import Recipe, Source, borrow_parts, learn

SETTINGS = Settings(threads=1, cache=False)


def shuffled(items: list[Item], rng: random.Random) -> list[Item]:
    labels = [item.label for item in items]
    rng.shuffle(labels)
    return [replace(item, label=label) for item, label in zip(items, labels, strict=True)]


def expected_and_tested(pools: Pools, source: Source, target: str, recipe: Recipe, *, shuffle: bool) -> list[float]:
    train = pools.training_set(target, 25, recipe.seed)
    if shuffle:
        train = shuffled(train, random.Random(f"{target} {recipe.seed}"))
    parts = borrow_parts(pools.donors(target), train, sources=[source], recipe=recipe, settings=SETTINGS)
    model = learn(train, parts, recipe=recipe, settings=SETTINGS)
    test = pools.test_set(target)
    by_class = [model.evaluate([item for item in test if item.label == name]).top1 for name in (target, "other")]
    return [100 * model.info()["expected_accuracy"], 100 * np.mean(by_class)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=float, default=Recipe.budget, help="1 prunes nothing, and needs no repair")
    parser.add_argument("--steps", type=int, default=Recipe.steps)
    args = parser.parse_args()
    pools, source, rows = Pools.of(args.folder), Source(), []
    recipes = [Recipe(budget=args.budget, steps=args.steps, seed=seed) for seed in range(args.seeds)]
    for labels, shuffle in (("true", False), ("shuffled", True)):
        runs = np.array(
            [expected_and_tested(pools, source, name, each, shuffle=shuffle) for name in DONORS for each in recipes]
        )
        rows.append([labels, *map(standard_error, runs.T)])
    table(["labels", "expected, with its standard error", "on test images"], rows)


if __name__ == "__main__":
    main()
