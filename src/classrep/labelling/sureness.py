"""Whether an answer can be acted on."""

from __future__ import annotations

from enum import IntEnum

from classrep.errors import ClassrepError
from classrep.model.answers import Prediction

DEFAULT_MIN_CONFIDENCE = 0.7


class Sureness(IntEnum):
    SURE = 0
    UNSURE = 1
    UNKNOWN = 2


def check_min_confidence(min_confidence: float) -> None:
    if not 0 <= min_confidence <= 1:
        raise ClassrepError(f"The least confidence is {min_confidence}. Give a fraction from 0 to 1, such as 0.9.")


def sureness_of(answer: Prediction, min_confidence: float = DEFAULT_MIN_CONFIDENCE) -> Sureness:
    """An answer with no confidence, such as an inspection's, is never unsure."""
    if answer.unknown:
        return Sureness.UNKNOWN
    is_unsure = answer.confidence is not None and answer.confidence < min_confidence
    return Sureness.UNSURE if is_unsure else Sureness.SURE
