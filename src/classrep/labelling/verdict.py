"""Whether an answer can be acted on."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from classrep.errors import ClassrepError
from classrep.model.answers import Prediction

DEFAULT_MIN_CONFIDENCE = 0.7


class Verdict(IntEnum):
    SURE = 0
    UNSURE = 1
    UNKNOWN = 2


def check_min_confidence(min_confidence: float) -> None:
    if not 0 <= min_confidence <= 1:
        raise ClassrepError(f"The least confidence is {min_confidence}. Give a fraction from 0 to 1, such as 0.9.")


def verdicts(unknown: ArrayLike, confidence: ArrayLike, min_confidence: float = DEFAULT_MIN_CONFIDENCE) -> np.ndarray:
    """Give each answer's Verdict. One with no confidence (None or NaN), such as an inspection's, is never unsure."""
    is_unsure = np.asarray(confidence, np.float64) < min_confidence
    return np.where(np.asarray(unknown, bool), Verdict.UNKNOWN, np.where(is_unsure, Verdict.UNSURE, Verdict.SURE))


def verdict_of(answer: Prediction, min_confidence: float = DEFAULT_MIN_CONFIDENCE) -> Verdict:
    return Verdict(verdicts(answer.unknown, answer.confidence, min_confidence).item())  # type: ignore[arg-type]
