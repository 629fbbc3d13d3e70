"""PatchHead: how odd each patch of an image is, beside the patches of good parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from classrep.features.sketch import Sketch
from classrep.model.algebra import inverse_root, lengths, unit_rows

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# An image's score is the mean oddness of this many patches.
WORST = 5
# Every patch is compared with a sample of the good ones, and the oddest are then compared with all.
SAMPLE, SUSPECTS = 1536, 48
# This share of the mean variance is added to every direction's, so that noise isn't magnified.
SHRINKAGE = 0.3
# A patch is odder by this weight, times how far its cosine with a known defect is above this level.
DEFECT_WEIGHT, DEFECT_LEVEL = 0.5, 0.2


@dataclass(frozen=True, eq=False)
class Whitening:
    """Scales each direction by how little good patches vary in it."""

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, count: int, total: np.ndarray, products: np.ndarray) -> Whitening:
        """From the number of patches, their sum, and the sum of their outer products."""
        centre = total / count
        covariance = products / count - np.outer(centre, centre)
        floor = SHRINKAGE * covariance.diagonal().mean() + 1e-9
        matrix = inverse_root(covariance + floor * np.eye(len(centre))).T / np.sqrt(len(centre))
        return cls(centre.astype(np.float32), np.ascontiguousarray(matrix, np.float32))

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        return (patches - self.centre) @ self.matrix


@dataclass(frozen=True, eq=False)
class PatchHead:
    """`good` are the sketches that stand for good parts, and `defects` are the oddest patches of bad ones."""

    whitening: Whitening
    good: tuple[Sketch, ...]
    defects: np.ndarray  # (count, channels) float32; there may be none

    @cached_property
    def directions(self) -> np.ndarray:
        return directions_of(self.good, self.whitening)

    @cached_property
    def _sample(self) -> np.ndarray:
        return sample_of(self.directions)

    @cached_property
    def _defect_directions(self) -> np.ndarray:
        return unit_rows(self.whitening(self.defects))

    def oddness(self, patches: np.ndarray) -> np.ndarray:
        """Give a value for each of (n, channels) patches."""
        return oddness(self.whitening(patches), self.directions, self._sample, self._defect_directions)

    def add_oddness(self, op: Builder, patches: str) -> str:
        """Do as `oddness` does in ONNX. The file keeps each good direction in 8 bits."""
        whitened = op("MatMul", op("Sub", patches, self.whitening.centre), self.whitening.matrix)
        distance = op.length(whitened)
        own = op("Div", whitened, distance)

        def nearest(queries: str, directions: np.ndarray) -> str:
            levels = np.round(127 * directions / np.abs(directions).max(axis=1, keepdims=True))
            stored = op("Div", op.cast(levels.T.astype(np.int8)), lengths(levels))
            return op("ReduceMax", op("MatMul", queries, stored), [1])

        most = distance
        if len(self.defects):
            above = op("Relu", op("Sub", nearest(own, self._defect_directions), DEFECT_LEVEL))
            most = op("Mul", distance, op("Add", op("Mul", above, DEFECT_WEIGHT), 1.0))
        rough = op("Reshape", op("Sub", most, op("Mul", distance, nearest(own, self._sample))), [-1])
        before, suspects = add_highest(op, rough, SUSPECTS)
        own, most, distance = (op("Gather", each, suspects) for each in (own, most, distance))
        exact = op("Reshape", op("Sub", most, op("Mul", distance, nearest(own, self.directions))), [-1])
        ratio = op("Div", op("ReduceSum", exact), op("Max", op("ReduceSum", before), 1e-12))
        return op("ScatterElements", op("Mul", rough, ratio), suspects, exact)


def directions_of(sketches: Sequence[Sketch], whitening: Whitening) -> np.ndarray:
    return np.concatenate([unit_rows(whitening(sketch.patches())) for sketch in sketches])


def sample_of(directions: np.ndarray) -> np.ndarray:
    return directions[np.random.default_rng(0).permutation(len(directions))[:SAMPLE]]


def oddness(whitened: np.ndarray, good: np.ndarray, sample: np.ndarray, defects: np.ndarray) -> np.ndarray:
    """Give each patch's distance from the average good patch, times its cosine distance from the nearest.

    The first factor finds plain marks on plain surfaces, and the second spares a good part's own rare details.
    """
    distance = lengths(whitened)
    own = whitened / distance[:, None]
    most = distance * (1 + DEFECT_WEIGHT * ((own @ defects.T).max(axis=1, initial=DEFECT_LEVEL) - DEFECT_LEVEL))
    rough = most - distance * (own @ sample.T).max(axis=1)
    suspects = np.argsort(-rough, kind="stable")[:SUSPECTS]
    exact = most[suspects] - distance[suspects] * (good @ own[suspects].T).max(axis=0)
    # The others would come down by about as much, had they been compared with all.
    values = rough * (exact.sum() / max(rough[suspects].sum(), 1e-12))
    values[suspects] = exact
    return values


def score_of(values: np.ndarray) -> float:
    return float(np.sort(values, axis=None)[-WORST:].mean())


def add_score(op: Builder, values: str) -> str:
    return op("ReduceMean", add_highest(op, op("Reshape", values, [-1]), WORST)[0])


def add_highest(op: Builder, values: str, count: int) -> list[str]:
    """Give up to so many of a vector's highest values, and their places."""
    return op.several(2, "TopK", values, op("Min", op("Shape", values), count))
