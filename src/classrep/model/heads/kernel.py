"""KernelHead: kernel ridge regression on kept examples. It follows a class of any shape, such as "other"."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from classrep.features.pooling import pooled
from classrep.features.space import Tap, spans
from classrep.model.algebra import inverse_root, lengths, to_half_precision, unit_rows
from classrep.model.folds import Fold
from classrep.model.heads.base import Draft, Head, Match, RowMatcher
from classrep.model.table import SampleTable

if TYPE_CHECKING:
    from classrep.features.builder import Builder

MAX_EXAMPLES, MAX_DIRECTIONS, MAX_WIDTH = 2048, 256, 8192
# Class means do as well unless some class has this many examples; the fewer will do where trying costs little.
MIN_LARGEST_CLASS, MIN_LARGEST_IF_CHEAP, CHEAP_EXAMPLES = 22, 10, 600
# Each class needs this many on average.
MIN_EXAMPLES = 3
SHARPNESS, RIDGE = 1.5, 0.1
# Its weight before the folds have their say, as a share of the weight of its look's blocks.
SHARE = 0.5


@dataclass(frozen=True, eq=False)
class KernelHead(Head):
    """Scores are near 1 for an example's own class and 0 for the others. It has no opinion on unknowns."""

    centre: np.ndarray  # (width,)
    projection: np.ndarray  # (width, d)
    examples: np.ndarray  # (m, d) of length 1
    coefficients: np.ndarray  # (m, classes)
    sharpness: float

    def match(self, features: np.ndarray) -> Match:
        scores = self.kernel(features) @ self.coefficients
        return Match(scores, np.zeros_like(scores))

    def kernel(self, features: np.ndarray) -> np.ndarray:
        return _kernel(unit_rows((features - self.centre) @ self.projection), self.examples, self.sharpness)

    def add_match(self, op: Builder, features: str) -> tuple[str, str]:
        point = op("MatMul", op("Sub", features, self.centre), op.compact(self.projection))
        cosines = op("MatMul", op("Div", point, op.length(point)), op.compact(self.examples.T))
        scores = op("MatMul", op("Exp", op("Mul", op("Sub", cosines, 1.0), self.sharpness)), self.coefficients)
        return scores, op("Mul", scores, 0.0)


class KernelDraft(Draft):
    """Reads a whole look, whose `taps` are stored in the table's `columns`."""

    judges_unknowns = False
    is_optional = True
    head: KernelHead

    @staticmethod
    def rows_for(table: SampleTable, taps: Sequence[Tap]) -> np.ndarray | None:
        """Choose the examples; None where this head has no prospect."""
        rows = table.spread(~table.is_stray, MAX_EXAMPLES)
        counts = np.bincount(table.labels[rows], table.weights[rows], len(table.classes))
        is_promising = counts.max() >= (MIN_LARGEST_IF_CHEAP if len(rows) <= CHEAP_EXAMPLES else MIN_LARGEST_CLASS)
        if (
            not (1 < len(counts) <= counts.sum() / MIN_EXAMPLES and is_promising)
            or sum(tap.width for tap in taps) > MAX_WIDTH
        ):
            return None
        return np.union1d(rows, np.flatnonzero((counts == 0)[table.labels]))

    def __init__(self, table: SampleTable, taps: Sequence[Tap], columns: slice, rows: np.ndarray) -> None:
        self.weight = SHARE * sum(tap.weight for tap in taps)
        self._table, self._taps, self._columns, self._rows = table, taps, columns, rows
        features = self._pooled(rows)
        centre = features.mean(axis=0)
        features -= centre
        projection = _projection(features, taps)
        examples = to_half_precision(unit_rows(features @ projection))

        labels, weights = table.labels[rows], table.weights[rows]
        counts = np.bincount(labels, weights)
        # A small class's examples are fitted more closely, so that a large one doesn't outvote it.
        ridges = RIDGE / weights * (counts[labels] / counts.mean()).clip(0.25, 4)
        root = inverse_root(_kernel(examples, examples, SHARPNESS) + np.diag(ridges.astype(np.float32)))
        self._inverse = root.T @ root
        targets = np.eye(len(table.classes), dtype=np.float32)[labels] - np.float32(1 / len(table.classes))
        self.head = KernelHead(centre, projection, examples, self._inverse @ targets, SHARPNESS)

    def without(self, fold: Fold) -> RowMatcher:
        """Removing examples has a closed form. The projection stays, as it never saw a label."""
        gone, coefficients = np.flatnonzero(fold.held[self._rows]), self.head.coefficients
        root = inverse_root(self._inverse[np.ix_(gone, gone)])
        coefficients = coefficients - self._inverse[gone].T @ (root.T @ (root @ coefficients[gone]))

        def match(rows: np.ndarray) -> Match:
            scores = self.head.kernel(self._pooled(rows)) @ coefficients
            return Match(scores, np.zeros_like(scores))

        return match

    def _pooled(self, rows: np.ndarray) -> np.ndarray:
        return pooled(self._table.features(rows, self._columns), self._taps)


def _kernel(points: np.ndarray, examples: np.ndarray, sharpness: float) -> np.ndarray:
    return np.exp(np.float32(sharpness) * (points @ examples.T - 1))


def _projection(centred: np.ndarray, taps: Sequence[Tap]) -> np.ndarray:
    """Weigh the blocks, find their main directions by a randomised range finder, and lightly whiten those."""
    scales = np.empty(centred.shape[1], np.float32)
    for own, tap in zip(spans(tap.pooled_width for tap in taps), taps, strict=True):
        scales[own] = np.sqrt(tap.weight / max(np.mean(lengths(centred[:, own]) ** 2), 1e-12))
    scaled, count = centred * scales, min(MAX_DIRECTIONS, *centred.shape)
    # The start is drawn for the columns, so the order of the rows doesn't matter.
    basis = np.random.default_rng(0).standard_normal((len(scales), count), np.float32)
    for _ in range(2):
        basis = scaled.T @ (scaled @ basis)
        gram = (basis.T @ basis).astype(np.float64)
        basis = basis @ inverse_root(gram + (1e-6 * gram.trace() + 1e-12) * np.eye(count)).T.astype(np.float32)
    points = scaled @ basis
    covariance = (points.T @ points).astype(np.float64)
    whitening = inverse_root(covariance + (covariance.trace() / count + 1e-12) * np.eye(count)).T
    projection = (scales[:, None] * basis) @ whitening.astype(np.float32)
    return to_half_precision(projection / max(np.abs(projection).max(), 1e-12))
