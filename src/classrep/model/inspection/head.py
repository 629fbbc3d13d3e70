"""PatchHead: how odd each patch of an image is, beside the patches of good parts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from classrep.features.sketch import DRAWN_EVERY, Sketch
from classrep.model.algebra import inverse_root, lengths, unit_rows

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# An image's score is the mean oddness of this many patches.
WORST = 5
# Every patch is compared with a sample of the good ones, and the oddest are then compared with all.
SAMPLE, SUSPECTS = 1536, 48
# This share of an image's usual oddness is taken off each patch's, since a change of light makes all of them odder.
USUAL_SHARE = 0.5
# This share of the mean variance is added to every direction's, so that noise isn't magnified.
SHRINKAGE = 0.3
# A patch is odder by this weight, times how much further it lies towards a known defect than this share of good ones.
DEFECT_WEIGHT, GOOD_SHARE = 0.8, 0.99


class Moments(NamedTuple):
    """The number of some patches, their sum, and the sum of their outer products."""

    patches: int
    total: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, patches: np.ndarray) -> Moments:
        exact = patches.astype(np.float64)
        return cls(len(patches), exact.sum(axis=0), exact.T @ exact)

    def without(self, part: Moments) -> Moments:
        return Moments(self.patches - part.patches, self.total - part.total, self.products - part.products)


@dataclass(frozen=True, eq=False)
class Whitening:
    """Scales each direction by how little good patches vary in it."""

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, moments: Moments) -> Whitening:
        centre = moments.total / moments.patches
        covariance = moments.products / moments.patches - np.outer(centre, centre)
        floor = SHRINKAGE * covariance.diagonal().mean() + 1e-9
        matrix = inverse_root(covariance + floor * np.eye(len(centre))).T / np.sqrt(len(centre))
        return cls(centre.astype(np.float32), np.ascontiguousarray(matrix, np.float32))

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        return (patches - self.centre) @ self.matrix


@dataclass(frozen=True, eq=False)
class PatchHead:
    """`good` are the sketches that stand for good parts. `defects` holds a patch for each known defect, if any."""

    whitening: Whitening
    good: tuple[Sketch, ...]
    defects: np.ndarray  # (count, channels) float32

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.whitening, patches_of(self.good), self.defects)


class Matcher:
    """A head's patches, made ready to compare with."""

    def __init__(self, whitening: Whitening, good: np.ndarray, defects: np.ndarray) -> None:
        self.whitening, self.good, self.defects = whitening, whitening(good), unit_rows(whitening(defects))
        self.levels = np.quantile(self.good @ self.defects.T, GOOD_SHARE, axis=0).astype(np.float32)
        self.good /= lengths(self.good)[:, None]
        self.sample = self.good[np.random.default_rng(0).permutation(len(good))[:SAMPLE]]

    def oddness(self, patches: np.ndarray) -> np.ndarray:
        """Give each patch's distance from the average good one, to the power 1.5, times its cosine distance from the
        nearest. The first finds plain marks on plain surfaces, and the second spares a good part's rare details.
        """
        whitened = self.whitening(patches)
        distance = lengths(whitened)
        most = distance + DEFECT_WEIGHT * (whitened @ self.defects.T - self.levels).max(axis=1, initial=0)
        rough = (most - (whitened @ self.sample.T).max(axis=1)) * np.sqrt(distance)
        suspects = np.argsort(-rough, kind="stable")[:SUSPECTS]
        exact = (most[suspects] - (self.good @ whitened[suspects].T).max(axis=0)) * np.sqrt(distance[suspects])
        # The others would come down by about as much, had they been compared with all.
        values = rough * (exact.sum() / max(rough[suspects].sum(), 1e-12))
        values[suspects] = exact
        # These rows are a fair draw of a sketch, as they are of a tile.
        return (values - USUAL_SHARE * values[::DRAWN_EVERY].mean()).clip(min=0)

    def add_oddness(self, op: Builder, patches: str) -> str:
        """Do as `oddness` does in ONNX. The file keeps the good patches in 8 bits."""

        def oddness_among(directions: np.ndarray, whitened: str, distance: str, most: str) -> str:
            levels = np.round(127 * directions / np.maximum(np.abs(directions).max(axis=1, keepdims=True), 1e-12))
            products = op("MatMul", whitened, op("Div", op.cast(levels.T.astype(np.int8)), lengths(levels)))
            return op("Reshape", op("Mul", op("Sub", most, op("ReduceMax", products, [1])), op("Sqrt", distance)), [-1])

        whitened = op("MatMul", op("Sub", patches, self.whitening.centre), self.whitening.matrix)
        most = distance = op.length(whitened)
        if len(self.defects):
            beyond = op("ReduceMax", op("Sub", op("MatMul", whitened, self.defects.T), self.levels), [1])
            most = op("Add", distance, op("Mul", op("Relu", beyond), DEFECT_WEIGHT))
        rough = oddness_among(self.sample, whitened, distance, most)
        before, suspects = add_highest(op, rough, SUSPECTS)
        exact = oddness_among(self.good, *(op("Gather", each, suspects) for each in (whitened, distance, most)))
        ratio = op("Div", op("ReduceSum", exact), op("Max", op("ReduceSum", before), 1e-12))
        values = op("ScatterElements", op("Mul", rough, ratio), suspects, exact)
        usual = op("ReduceMean", op("Slice", values, [0], op("Shape", values), [0], [DRAWN_EVERY]))
        return op("Relu", op("Sub", values, op("Mul", usual, USUAL_SHARE)))


def patches_of(sketches: Iterable[Sketch]) -> np.ndarray:
    return np.concatenate([sketch.patches() for sketch in sketches])


def score_of(values: np.ndarray) -> float:
    return float(np.sort(values, axis=None)[-WORST:].mean())


def add_score(op: Builder, values: str) -> str:
    return op("ReduceMean", add_highest(op, op("Reshape", values, [-1]), WORST)[0])


def add_highest(op: Builder, values: str, count: int) -> list[str]:
    """Give up to so many of a vector's highest values, and their places."""
    return op.several(2, "TopK", values, op("Min", op("Shape", values), count))
