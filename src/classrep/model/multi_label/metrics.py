"""How well one label was found."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LabelResult:
    """`images` show the label. `precision` is None if it was never given."""

    images: int
    average_precision: float
    precision: float | None
    recall: float
    f1: float

    @classmethod
    def of(cls, chances: np.ndarray, given: np.ndarray, shown: np.ndarray, weights: np.ndarray) -> LabelResult:
        """Each array has a value for each image, of which at least one shows the label."""
        hits, answered, wanted = (float(weights @ each) for each in (given & shown, given, shown))
        precision = hits / answered if answered else None
        area = average_precision(chances, shown, weights)
        return cls(int(shown.sum()), area, precision, hits / wanted, 2 * hits / (answered + wanted))


def average_precision(chances: np.ndarray, shown: np.ndarray, weights: np.ndarray) -> float:
    """Give the mean precision at the label's images, going down from the likeliest. Equal chances come together."""
    ranks = np.unique(-chances, return_inverse=True)[1]
    hits, answered = np.bincount(ranks, weights * shown), np.bincount(ranks, weights)
    return float(hits @ (hits.cumsum() / answered.cumsum()) / hits.sum())


def mean_of(values: Iterable[float]) -> float | None:
    listed = list(values)
    return float(np.mean(listed)) if listed else None
