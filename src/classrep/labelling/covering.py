"""Cover: a bounded number of cells that hold all of a pile, so that no step compares every image with every other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from classrep.model.related import copy_sets

MAX_CELLS = 2000
ROUNDS = 10
COMPANIONS = 3
# A pile is more varied than one class, so the limits on near-copies are narrower.
COPY_SLACK = 0.9
# Where sets can't be worked out, images that are this alike are near-copies.
COPY_LIKENESS = 0.9
BATCH_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Cover:
    """Each array has an entry for each image. In a pile of up to MAX_CELLS, every image is a cell's centre."""

    cells: np.ndarray  # the nearest centre
    closeness: np.ndarray  # its likeness to that centre
    joined_cells: np.ndarray  # the same for cells whose centres are near-copies
    copies: np.ndarray  # the same for near-copies
    company: np.ndarray  # how like its neighbours it is

    @classmethod
    def of(cls, vectors: np.ndarray) -> Cover:
        centres, cells, closeness = _cells(vectors)
        likeness = vectors[centres] @ vectors[centres].T
        sets = near_copies(likeness, COPY_SLACK)
        own_sets = sets.max(initial=0) + 1 + np.arange(len(vectors))
        copies = np.where(closeness >= COPY_LIKENESS, sets[cells], own_sets)
        return cls(cells, closeness, sets[cells], copies, _company(likeness, cells, closeness)[cells])


def near_copies(cosines: np.ndarray, slack: float) -> np.ndarray:
    """Number the sets of near-copies, as a model does within a class, from every pair's cosine."""
    if len(cosines) < 3:
        return np.arange(len(cosines))
    distances = (1 - cosines).clip(min=0)
    # Even in a pile that is nearly all one burst, the furthest pair tells how far apart unlike images are.
    return copy_sets(distances, np.array(True), float(distances.max()), slack)


def nearest(vectors: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the place of each vector's likest among the others, and that likeness. With no others, both are -1."""
    places, likeness = np.full(len(vectors), -1), np.full(len(vectors), -1, np.float32)
    step = max(1, BATCH_VALUES // max(len(others), 1))
    for start in range(0, len(vectors) if len(others) else 0, step):
        products = vectors[start : start + step] @ others.T
        places[start : start + step] = best = products.argmax(axis=1)
        likeness[start : start + step] = products[np.arange(len(best)), best]
    return places, likeness


def _cells(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw centres in rounds, by their distance from the earlier ones, as k-means|| does.

    A quarter of each round is simply the furthest images, so that no rare kind is left to chance.
    """
    count, rng = len(vectors), np.random.default_rng(0)
    if count <= MAX_CELLS:
        return np.arange(count), np.arange(count), np.ones(count, np.float32)
    centres, cells, closeness = np.zeros(0, np.intp), np.zeros(count, np.intp), np.full(count, -1, np.float32)
    size = MAX_CELLS // ROUNDS
    for _ in range(ROUNDS):
        # The highest of these are a draw without replacement, in proportion to the squared distance.
        urgency = (1 - closeness) ** 2 / rng.exponential(size=count)
        if len(centres):
            urgency[np.argpartition(closeness, size // 4)[: size // 4]] = np.inf
        urgency[centres] = -1
        drawn = np.argpartition(-urgency, size)[:size]
        places, likeness = nearest(vectors, vectors[drawn])
        cells = np.where(likeness > closeness, len(centres) + places, cells)
        centres, closeness = np.concatenate([centres, drawn]), np.maximum(closeness, likeness)
    return centres, cells, closeness


def _company(likeness: np.ndarray, cells: np.ndarray, closeness: np.ndarray) -> np.ndarray:
    """Give each centre's mean likeness to its nearest centres, or to the rest of its cell if that is more."""
    if len(likeness) <= COMPANIONS:
        return np.zeros(len(likeness))
    to_centres = np.sort(likeness, axis=1)[:, -COMPANIONS - 1 : -1].mean(axis=1)
    members, total = (np.bincount(cells, each, len(likeness)) - 1 for each in (None, closeness))
    return np.asarray(np.maximum(to_centres, total / members.clip(min=COMPANIONS)))
