"""The tasks of the DPE benchmark, drawn from a folder of class folders.

Each class is halved once into a training pool and a test set. Crops of one photograph (names that share what comes
before `_`, if that is a COCO id) fall on one side, whichever class they are in.
"""

from __future__ import annotations

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from classrep import Item
from classrep.parts import Pick
from classrep.sources.find import labelled

DONORS = {
    "bus": ("car", "train"),
    "wheelchair": ("bicycle", "chair"),
    "helicopter": ("airplanes", "ceiling_fan"),
    "train": ("bus", "car"),
    "horse": ("leopards", "chair"),
}
HARD = ("truck", "airplanes", "motorbikes")
EASY = ("bonsai", "faces_easy", "horse", "ladder", "leopards", "watch")
EIGHT = ("airplanes", "bonsai", "faces_easy", "horse", "ladder", "leopards", "motorbikes", "watch")
# Accuracy is the mean of the two classes', so more others than targets only make it less noisy.
TESTED_OTHERS = 120


def photograph(item: Item) -> str:
    path = Path(item.path)
    stem = path.name.partition("_")[0]
    return stem if len(stem) == 12 and stem.isdigit() else f"{path.parent.name}/{path.name}"


@dataclass(frozen=True)
class Pools:
    train: dict[str, list[Item]]
    test: dict[str, list[Item]]

    @classmethod
    def of(cls, folder: Path) -> Pools:
        pools, by_class = cls({}, {}), {}
        for item in labelled(folder):
            by_class.setdefault(item.label, []).append(item)
        for label, items in by_class.items():
            # A hash, so that a photograph gets one side in every class; ranks, where that can't matter.
            items.sort(key=lambda item: zlib.crc32(photograph(item).encode()))
            for rank, item in enumerate(items):
                is_crop = "/" not in photograph(item)
                is_test = zlib.crc32(photograph(item).encode()) < 2**31 if is_crop else rank % 2
                (pools.test if is_test else pools.train).setdefault(label, []).append(item)
        return pools

    def donors(self, target: str) -> list[Item]:
        """Give all the donors' images but those of photographs that are tested."""
        tested = {photograph(item) for item in self.test_set(target)}
        everything = (item for name in DONORS[target] for item in self.train[name] + self.test[name])
        return [item for item in everything if photograph(item) not in tested]

    def training_set(self, target: str, count: int, seed: int) -> list[Item]:
        return _binary(self.train, target, count, count, random.Random(seed))

    def test_set(self, target: str) -> list[Item]:
        return _binary(self.test, target, len(self.test[target]), TESTED_OTHERS, random.Random(0))


def _binary(pool: dict[str, list[Item]], target: str, count: int, other_count: int, rng: random.Random) -> list[Item]:
    """Give `count` of the target, and others of which a quarter are vehicles."""
    used, vehicles = (target, *DONORS[target]), round(other_count / 4)
    hard, easy = ([item for name in names if name not in used for item in pool[name]] for names in (HARD, EASY))
    others = rng.sample(hard, vehicles) + rng.sample(easy, other_count - vehicles)
    return rng.sample(pool[target], count) + [replace(item, label="other") for item in others]


def at_random(picks: Sequence[Pick], layer_width: int, rng: random.Random) -> list[Pick]:
    """Give picks of the same sizes, of neurons drawn at random from the same layer."""
    drawn = iter(rng.sample(range(layer_width), layer_width))
    return [replace(pick, neurons=tuple(next(drawn) for _ in pick.neurons)) for pick in picks]


def standard_error(values: np.ndarray) -> str:
    return f"{values.mean():.1f} ± {values.std(ddof=1) / len(values) ** 0.5:.1f}"
