"""Measure `suggest` against random labels with the peer, on piles drawn from each set's `train/` folder.

python benchmarks/suggesting.py DATA/caltech101 DATA/cifar100 ...
python benchmarks/suggesting.py --speed
"""

from __future__ import annotations

import argparse
import hashlib
import os
import resource
import warnings
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from peers import TunedPeer, logistic_regression
from support import generated, seconds

from classrep import Classifier, feature_space
from classrep.files import cache_folder
from classrep.labelling.choosing import choose
from classrep.labelling.grouping import groups_around
from classrep.labelling.pile_map import PileMap
from classrep.labelling.suggesting import choose_for
from classrep.model.answers import Question
from classrep.model.bank import Bank, Row
from classrep.sources.find import labelled
from classrep.threads import serial_blas

# The settings were chosen on seeds below this one.
FIRST_SEED = 1000
MAX_PILE, SUGGESTIONS = 1000, 20


@dataclass(frozen=True)
class Images:
    blank: Classifier
    features: np.ndarray
    ids: np.ndarray
    labels: np.ndarray
    peer_features: np.ndarray

    @classmethod
    def of(cls, folder: Path) -> Images:
        items, model = labelled(folder / "train"), Classifier()
        embedded = model.embed(items)
        kept = cache_folder("benchmarks") / f"peer-{hashlib.sha256(embedded.ids.tobytes()).hexdigest()[:16]}.npy"
        if not kept.exists():
            np.save(kept, peer().features(embedded.paths))
        labels = np.array([item.label for item in items])
        return cls(model, np.asarray(embedded.features, np.float16), embedded.ids, labels, np.load(kept))

    def shuffled_classes(self, rng: np.random.Generator) -> list[np.ndarray]:
        names = rng.permutation(np.unique(self.labels))
        return [rng.permutation(np.flatnonzero(self.labels == name)) for name in names]

    def fit(self, rows: np.ndarray) -> Classifier:
        taught = (Row(str(self.labels[row]), int(self.ids[row]), self.features[row]) for row in rows)
        return self.blank.with_bank(Bank(self.blank.space.width).add(taught))

    def our_answers(self, taught: np.ndarray, pile: np.ndarray) -> np.ndarray:
        return np.array([each.label for each in self.fit(taught).fitted.predict(self.features[pile], Question(1))])

    def peer_answers(self, taught: np.ndarray, pile: np.ndarray) -> np.ndarray:
        if len(set(self.labels[taught])) == 1:
            return np.full(len(pile), self.labels[taught[0]])
        return logistic_regression(self.peer_features[taught], self.labels[taught]).predict(self.peer_features[pile])


@cache
def peer() -> TunedPeer:
    return TunedPeer(os.cpu_count() or 1)


def long_tail(images: Images, rng: np.random.Generator) -> dict[str, float]:
    """Class sizes fall geometrically to a tenth, from the size of the set's smallest class, or from 10."""
    classes = images.shuffled_classes(rng)
    largest, count = max(10, min(map(len, classes))), len(classes)
    sizes = np.rint(np.geomspace(largest, largest / 10, count)).astype(int)
    pile = rng.permutation(np.concatenate([own[:size] for own, size in zip(classes, sizes, strict=True)]))
    pile_map, truth = PileMap.of(images.features[pile], images.blank.space), images.labels[pile]
    two, four = (pile[choose(pile_map, each * count)] for each in (2, 4))
    return {
        "2 suggested": np.mean(images.our_answers(two, pile) == truth),
        "4 suggested": np.mean(images.our_answers(four, pile) == truth),
        "peer, 2 random": np.mean(images.peer_answers(pile[: 2 * count], pile) == truth),
        "peer, 4 random": np.mean(images.peer_answers(pile[: 4 * count], pile) == truth),
        "found by 4 suggested": len(set(images.labels[four])) / count,
        "found by 4 random": len(set(truth[: 4 * count])) / count,
    }


def new_kind(images: Images, rng: np.random.Generator) -> dict[str, float]:
    """A model learns half of each class but one, up to 20. The pile is their rest, and 1% (rounded up) of that one."""
    new, *others = images.shuffled_classes(rng)
    size = min(20, int(np.median(list(map(len, others)))) // 2)
    model = images.fit(np.concatenate([own[:size] for own in others]))
    rest = rng.permutation(np.concatenate([own[size:] for own in others]))[: MAX_PILE * 99 // 100]
    pile = rng.permutation(np.concatenate([rest, new[: -(-len(rest) // 99)]]))
    features, is_new = images.features[pile], np.isin(pile, new)
    pile_map = PileMap.of(features, model.space)
    guesses = model.fitted.predict(features, Question(1, every_look=True))
    return {
        "new kind, with the model": is_new[choose_for(model, pile_map, SUGGESTIONS, images.ids[pile], guesses)].any(),
        "new kind, no model": is_new[choose(pile_map, SUGGESTIONS)].any(),
        "new kind, at random": is_new[:SUGGESTIONS].any(),
    }


def accuracy(folders: list[Path], draws: int, first_seed: int) -> None:
    warnings.filterwarnings("ignore", "The number of unique classes")
    means = []
    for folder in folders:
        images = Images.of(folder)
        with serial_blas():
            rngs = map(np.random.default_rng, range(first_seed, first_seed + draws))
            trials = [long_tail(images, rng) | new_kind(images, rng) for rng in rngs]
        if not means:
            print("| Set |", " | ".join(trials[0]), "|")
        means.append(100 * np.mean([list(trial.values()) for trial in trials], axis=0))
        print(f"| {folder.name} |", " | ".join(f"{each:.1f}" for each in means[-1]), "|", flush=True)
    print("| Mean |", " | ".join(f"{each:.1f}" for each in np.mean(means, axis=0)), "|")


def speed(classes: int = 100, count: int = 500) -> None:
    space, rng = feature_space(), np.random.default_rng(0)
    rows = (row.features for row in generated(classes, count, space.width))
    features = np.fromiter(rows, np.dtype((np.float16, space.width)), classes * count)
    mapping = cache(lambda: PileMap.of(features, space))
    print(f"Map {len(features):,} images: {seconds(mapping):.2f} s; cover: {seconds(lambda: mapping().cover):.2f} s")
    doubts = {"confidence": rng.random(len(features)), "familiarity": rng.random(len(features))}
    picks = choose(mapping(), SUGGESTIONS, **doubts)
    for done in (0, 1000, 25_000):
        done_rows = rng.permutation(len(features))[:done]
        choosing = seconds(partial(choose, mapping(), SUGGESTIONS, labelled=done_rows, **doubts))
        grouping = seconds(partial(groups_around, mapping(), picks, labelled=done_rows))
        print(f"With {done:,} labelled, choose: {choosing:.2f} s; group: {grouping:.2f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--speed", action="store_true", help="time 50,000 generated features")
    arguments = parser.parse_args()
    if arguments.folders:
        accuracy(arguments.folders, arguments.draws, arguments.first_seed)
    if arguments.speed:
        speed()
