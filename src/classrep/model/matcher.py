"""Match vectors against class means by cosine (CRL Eq. 7)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Matcher:
    """Means in the head's space. A class that is a mixture has several, and scores as its best.

    The mean of a few images is noisy, which lowers its cosine with everything. The gains undo that,
    so that a small class is neither outvoted nor called unknown more than a large one.
    """

    means: np.ndarray  # (k, d) float32, in class order
    owner: np.ndarray  # (k,) the class of each mean
    centre: np.ndarray  # (d,)
    score_gains: np.ndarray  # (k,)
    likeness_gains: np.ndarray  # (k,)

    def match(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give two (n, classes) arrays: scores, which choose the class, and likenesses, which judge unknowns.

        A score is a cosine about the centre. A likeness is uncentred: the centred cosine of a strange
        image is arbitrary when there are few classes.
        """
        products = vectors @ self.means.T
        centred = vectors - self.centre
        offsets = (centred @ self.centre)[:, None] + self.mean_offsets
        scores = self._by_class((products - offsets) * self.score_scales) / lengths(centred)[:, None]
        return scores, self._by_class(products * self.likeness_scales) / lengths(vectors)[:, None]

    @cached_property
    def mean_offsets(self) -> np.ndarray:
        return self.means @ self.centre

    @cached_property
    def score_scales(self) -> np.ndarray:
        spans = lengths(self.means - self.centre)
        # A mean at the centre has no direction, only rounding error.
        return np.where(spans > 1e-4 * lengths(self.means), self.score_gains / spans, 0).astype(np.float32)

    @cached_property
    def likeness_scales(self) -> np.ndarray:
        return self.likeness_gains / lengths(self.means)

    @cached_property
    def starts(self) -> np.ndarray:
        """The first mean of each class."""
        return np.flatnonzero(np.diff(self.owner, prepend=-1))

    def _by_class(self, values: np.ndarray) -> np.ndarray:
        if len(self.starts) == len(self.owner):
            return values
        return np.maximum.reduceat(values, self.starts, axis=1)


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=TINY)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def top_classes(scores: np.ndarray, count: int) -> np.ndarray:
    """Give the columns of each row's `count` highest scores, best first."""
    if count >= scores.shape[1]:
        return np.argsort(-scores, axis=1, kind="stable")
    best = np.sort(np.argpartition(-scores, count - 1, axis=1)[:, :count], axis=1)
    order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(best, order, axis=1)
