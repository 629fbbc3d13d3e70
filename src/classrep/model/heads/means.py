"""MeansHead: match features against class means by cosine (CRL Eq. 7), after any whitening."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from classrep.features.space import spans
from classrep.model.algebra import lengths
from classrep.model.heads.base import Head, Match
from classrep.model.heads.whitening import add_whitened, whiten

if TYPE_CHECKING:
    from classrep.features.builder import Builder


@dataclass(frozen=True, eq=False)
class MeansHead(Head):
    """A score is a cosine about `centre`. A likeness is the uncentred cosine, scaled and shifted for each mean:
    the centred cosine of a strange image is arbitrary when there are few classes.

    A class scores as the best of its means. Only models of format version 1 have several, or several factors.
    """

    start: int  # the first column that it reads
    factors: tuple[np.ndarray, ...]  # the whitening of each block, from there on
    means: np.ndarray  # (k, d) whitened, in class order
    owner: np.ndarray  # (k,) the class of each mean
    centre: np.ndarray  # (d,)
    score_gains: np.ndarray  # (k,)
    likeness_gains: np.ndarray  # (k,)
    likeness_offsets: np.ndarray  # (k,)

    def match(self, features: np.ndarray) -> Match:
        blocks = [whiten(features[:, own], factor) for own, factor in zip(self._columns, self.factors, strict=True)]
        return self.match_whitened(blocks[0] if len(blocks) == 1 else np.hstack(blocks))

    def match_whitened(self, vectors: np.ndarray) -> Match:
        products, centred = vectors @ self.means.T, vectors - self.centre
        offsets = (centred @ self.centre)[:, None] + self._mean_offsets
        scores = (products - offsets) * self._score_scales / lengths(centred)[:, None]
        likeness = products * self._likeness_scales / lengths(vectors)[:, None] + self.likeness_offsets
        if len(self._first_means) == len(self.owner):
            return Match(scores, likeness)
        return Match(*(np.maximum.reduceat(values, self._first_means, axis=1) for values in (scores, likeness)))

    def add_match(self, op: Builder, features: str) -> tuple[str, str]:
        blocks = zip(self._columns, self.factors, strict=True)
        vector = op("Concat", *(add_whitened(op, op.columns(features, own), factor) for own, factor in blocks), axis=1)
        products, centred = op("MatMul", vector, op.compact(self.means.T)), op("Sub", vector, self.centre)
        offsets = op("Add", op("MatMul", centred, self.centre[:, None]), self._mean_offsets)
        scores = op("Div", op("Mul", op("Sub", products, offsets), self._score_scales), op.length(centred))
        cosines = op("Div", op("Mul", products, self._likeness_scales), op.length(vector))
        likeness = op("Add", cosines, self.likeness_offsets)
        if len(self._first_means) == len(self.owner):
            return scores, likeness
        count = len(self._first_means)
        return op.highest_by(scores, self.owner, count), op.highest_by(likeness, self.owner, count)

    @cached_property
    def _columns(self) -> list[slice]:
        return spans((factor.shape[1] for factor in self.factors), self.start)

    @cached_property
    def _mean_offsets(self) -> np.ndarray:
        return self.means @ self.centre

    @cached_property
    def _score_scales(self) -> np.ndarray:
        reaches = lengths(self.means - self.centre)
        # A mean at the centre has no direction, only rounding error.
        return np.where(reaches > 1e-4 * lengths(self.means), self.score_gains / reaches, 0).astype(np.float32)

    @cached_property
    def _likeness_scales(self) -> np.ndarray:
        return self.likeness_gains / lengths(self.means)

    @cached_property
    def _first_means(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.owner, prepend=-1))
