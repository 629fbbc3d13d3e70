"""Stage: what a model does after one look. It adds up the heads so far, and may stop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from classrep.model.familiarity import Familiarity
from classrep.model.heads.base import Head, Match
from classrep.model.weighing import Softmax

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# Only the last look calls an image unknown, so an image that stops must be this many times clear of that share.
UNKNOWN_MARGIN = 2.0


@dataclass(frozen=True)
class Stop:
    """An image gets no further look if it has at least this confidence and this familiarity."""

    confidence: float
    familiarity: float

    def least_familiarity(self, pass_rate: float) -> float:
        return max(self.familiarity, UNKNOWN_MARGIN * (1 - pass_rate))


@dataclass(frozen=True)
class Calibration:
    softmax: Softmax
    familiarity: Familiarity


@dataclass(frozen=True, eq=False)
class Stage:
    """`heads` read this stage's look. The weights cover the heads of the earlier stages, and then these."""

    look: int
    heads: tuple[Head, ...]
    score_weights: np.ndarray
    likeness_weights: np.ndarray
    calibration: Calibration | None  # None if too few images could be held out
    stop: Stop | None  # None if every image goes on, or this is the last stage

    def total(self, matches: np.ndarray) -> Match:
        """Add up the heads' matches, given as (2, n, classes, heads) scores and likenesses."""
        return Match(matches[0] @ self.score_weights, matches[1] @ self.likeness_weights)

    def add_total(self, op: Builder, matches: Sequence[tuple[str, str]]) -> tuple[str, str]:
        def weighted(values: Sequence[str], weights: np.ndarray) -> str:
            terms = zip(values, weights, strict=True)
            return op("Sum", *(op("Mul", value, weight) for value, weight in terms if weight))

        scores, likeness = zip(*matches, strict=True)
        return weighted(scores, self.score_weights), weighted(likeness, self.likeness_weights)

    def stops(self, confidence: np.ndarray, typicality: np.ndarray, pass_rate: float) -> np.ndarray:
        if self.stop is None:
            return np.zeros(len(confidence), bool)
        return (confidence >= self.stop.confidence) & (typicality >= self._least_typicality(pass_rate))

    def add_stops(self, op: Builder, confidence: str, typicality: str, pass_rate: float) -> str:
        assert self.stop is not None
        is_sure = op("GreaterOrEqual", confidence, self.stop.confidence)
        return op("And", is_sure, op("GreaterOrEqual", typicality, self._least_typicality(pass_rate)))

    def add_safe_share(self, op: Builder, confidence: str, typicality: str, familiarity: str) -> str:
        """Give the highest `1 - pass_rate` at which the image stops here, and so passes; 0 if it never stops."""
        ever_stops = op.cast(self.add_stops(op, confidence, typicality, pass_rate=1.0))
        return op("Mul", ever_stops, op("Div", familiarity, UNKNOWN_MARGIN))

    def _least_typicality(self, pass_rate: float) -> float:
        assert self.stop is not None and self.calibration is not None
        return self.calibration.familiarity.cut(self.stop.least_familiarity(pass_rate))


def stacked(heads: Sequence[Head], features: np.ndarray) -> np.ndarray:
    """Give heads' matches in the form that `Stage.total` takes."""
    return np.stack([head.match(features) for head in heads], axis=-1)
