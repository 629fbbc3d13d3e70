"""Limits: where to part good from bad, from the scores of held-out good images alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# Past the highest held-out score, the rest are taken to thin out as this top share of them do, or these few.
TAIL_SHARE, MIN_TAIL = 0.25, 3
# However alike a few held-out scores are, others may differ by this share of them.
MIN_SPREAD = 0.03
# Among at least this many scores, the highest is far odder if it leads by this many interquartile ranges.
MIN_TO_CAP, FAR_GAP = 8, 2.5
# A pass rate of 1 is taken as this.
HIGHEST_RATE = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Limits:
    """`scores` ascend. A new good part beats the k-th of n with a chance of 1 - k / (n + 1), whatever their law."""

    scores: np.ndarray
    is_capped: bool = False

    @classmethod
    def of(cls, scores: np.ndarray) -> Limits:
        """One good image that is far odder than all the others would let every defect pass, so its score is capped."""
        scores = np.sort(scores)
        low, high = np.quantile(scores, [0.25, 0.75])
        width = max(high - low, MIN_SPREAD * high)
        if len(scores) < MIN_TO_CAP or scores[-1] - scores[-2] <= FAR_GAP * width:
            return cls(scores)
        return cls(np.append(scores[:-1], scores[-2] + width), is_capped=True)

    @property
    def promised_rate(self) -> float:
        """The highest pass rate that the scores themselves support. Limits for higher ones are estimates."""
        return (len(self.scores) - self.is_capped) / (len(self.scores) + 1)

    def images_needed(self, pass_rate: float) -> int:
        """Give how many unrelated good images it takes to promise a rate."""
        return math.ceil((1 + self.is_capped) / (1 - min(pass_rate, HIGHEST_RATE)) - 1 - 1e-6)

    def at(self, pass_rate: float) -> float:
        if pass_rate <= self._ranks[-1]:
            return float(np.interp(pass_rate, self._ranks, self.scores))
        rarer = self._beyond / (1 - min(pass_rate, HIGHEST_RATE))
        return float(self.scores[-1]) + self._spread * math.log(rarer)

    def familiarity(self, score: float) -> float:
        """Give the share of good parts that score as high or higher."""
        if score <= self.scores[-1]:
            return 1 - float(np.interp(score, self.scores, self._ranks, left=0))
        return self._beyond * math.exp((self.scores[-1] - score) / self._spread)

    def add_familiarity(self, op: Builder, score: str) -> str:
        within = op.interpolated(score, self.scores, 1 - self._ranks, left=1.0, right=self._beyond)
        excess = op("Max", op("Sub", score, self.scores[-1]), 0.0)
        return op("Mul", within, op("Exp", op("Div", excess, -self._spread)))

    @property
    def _beyond(self) -> float:
        """The share of good parts that score higher than all the held-out ones."""
        return 1 / (len(self.scores) + 1)

    @cached_property
    def _ranks(self) -> np.ndarray:
        return np.arange(1, len(self.scores) + 1) / (len(self.scores) + 1)

    @cached_property
    def _spread(self) -> float:
        tail = self.scores[-1 - max(MIN_TAIL, round(TAIL_SHARE * len(self.scores))) :]
        excess = float((tail - tail[0]).sum()) / max(len(tail) - 1, 1)
        return max(excess, MIN_SPREAD * float(self.scores[-1]), 1e-9)
