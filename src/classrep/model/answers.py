"""What a user asks of a model, and what it answers. Every door derives an answer's fields from here."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeAlias, get_type_hints

from classrep.errors import ClassrepError
from classrep.model.familiarity import DEFAULT_PASS_RATE, check_pass_rate
from classrep.sources.labels import readable

# A label as the user gave it.
OwnLabel: TypeAlias = str | int | float | bool
UNCALIBRATED = (
    "This model has no confidence and can't flag unknown images, because too few images could be held out. "
    "Give it at least two unrelated images of each class, and three in all: not near-copies, nor of one group."
)
CONFIDENCE = "the chance that the answer is right, if the image belongs to one of the classes"
LIKENESS = "the chance that the image is of the class ranked by, and not of another or of none"
FAMILIARITY = "the share of the classes' own images that are as unusual as this one, or more"


def _answer(meaning: str, default: Any = None, *, in_csv: bool = True) -> Any:
    """Declare a field that every readable image's row has."""
    return field(
        default=default, repr=default is None, metadata={"meaning": meaning, "in_csv": in_csv, "is_extra": False}
    )


def _extra(meaning: str) -> Any:
    """Declare a field that a row has only when it is set."""
    return field(default=None, metadata={"meaning": meaning, "in_csv": False, "is_extra": True})


@dataclass(frozen=True, slots=True)
class Candidate:
    label: str
    confidence: float | None
    score: float


@dataclass(frozen=True, slots=True)
class Prediction:
    """The answer for one image, or the `error` that prevented one.

    `confidence`, `unknown` and `familiarity` are None when the model couldn't be calibrated, and `confidence`
    also when it has one class. `likeness` is set only in a ranking: the chance, from 0 to 1, that the image
    belongs to the class that is ranked by. `own_label` is `label` as it was given to `fit`, such as an integer.
    `time` is set for a frame of a video, and `taken` if the file records when it was captured.
    """

    path: str | None = None
    label: str | None = _answer("The best class, even for an unknown image.")
    confidence: float | None = _answer(f"It is {CONFIDENCE}.")
    unknown: bool | None = _answer("Whether the image looks like none of the classes.")
    familiarity: float | None = _answer(f"It is {FAMILIARITY}.", in_csv=False)
    top: tuple[Candidate, ...] = _answer("The best classes, best first.", (), in_csv=False)
    box: tuple[float, float, float, float] | None = _extra("The region that was looked at: left, top, right, bottom.")
    error: str | None = None
    likeness: float | None = _extra(f"It is {LIKENESS}.")
    own_label: OwnLabel | None = field(default=None, repr=False)
    time: float | None = _extra("A frame's place in its video, in seconds.")
    taken: str | None = _extra("The capture time in ISO 8601, with its zone if the file has one.")

    def to_dict(self) -> dict[str, Any]:
        row = {"path": self.path and readable(self.path)}
        row |= {name: _plain(value) for name in EXTRA_FIELDS if (value := getattr(self, name)) is not None}
        if self.error is not None:
            return row | {"error": self.error}
        return row | {each.name: _plain(getattr(self, each.name)) for each in ANSWER_FIELDS}


class AnswerField(NamedTuple):
    name: str
    kind: Any
    meaning: str
    in_csv: bool
    is_extra: bool


_FIELDS = tuple(
    AnswerField(each.name, get_type_hints(Prediction)[each.name], **each.metadata)
    for each in fields(Prediction)
    if "meaning" in each.metadata
)
ANSWER_FIELDS = tuple(each for each in _FIELDS if not each.is_extra)
EXTRA_FIELDS = {each.name: each for each in _FIELDS if each.is_extra}
_CANDIDATE_FIELDS = tuple(each.name for each in fields(Candidate))


def _plain(value: Any) -> Any:
    if isinstance(value, Candidate):
        return {name: getattr(value, name) for name in _CANDIDATE_FIELDS}
    return list(map(_plain, value)) if isinstance(value, tuple) else value


@dataclass(frozen=True)
class Question:
    """How many classes to list, what share should pass, which may be answered, and which to rank by.

    With `every_look`, or in a ranking, no image stops early, so that all are measured on one scale.
    """

    top: int = 5
    pass_rate: float = DEFAULT_PASS_RATE
    classes: Collection[str] | None = None
    rank: str | None = None
    every_look: bool = False

    def __post_init__(self) -> None:
        check_pass_rate(self.pass_rate)
        if self.top < 1:
            raise ClassrepError(f"top is {self.top}. Give 1 or more.")
        if self.classes is not None and not self.classes:
            raise ClassrepError("No class was chosen. Name at least one.")
