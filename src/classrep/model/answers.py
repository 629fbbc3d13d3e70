"""What a user asks of a model, and what it answers. Every door derives an answer's fields from here."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, TypeAlias, get_type_hints

import numpy as np

from classrep.accounts import percent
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
DEFECT_SCORE = "how odd the worst places look: 1 is the limit for a good part at the default pass rate"


def _field(meaning: str, default: Any = None, *, is_extra: bool = False) -> Any:
    """Declare a field of a row. A row has an extra one only when it is set."""
    return field(default=default, metadata={"meaning": meaning, "is_extra": is_extra})


@dataclass(frozen=True, slots=True)
class Candidate:
    label: str
    confidence: float | None
    score: float


@dataclass(frozen=True, slots=True, repr=False)
class Prediction:
    """The answer for one image, or the `error` that prevented one. The fields of other tasks are None.

    `confidence`, `unknown` and `familiarity` are None when the model couldn't be calibrated, and `confidence`
    also when it has one class. `likeness` is set only in a ranking: the chance, from 0 to 1, that the image
    belongs to the class that is ranked by. `own_label` is `label` as it was given to `fit`, such as an integer.
    `time` is set for a frame of a video, and `taken` if the file records when it was captured.
    """

    path: str | None = None
    label: str | None = _field("The best class, even for an unknown image; in an inspection, good or defect.")
    confidence: float | None = _field(f"It is {CONFIDENCE}.")
    unknown: bool | None = _field("Whether the image looks like none of the classes.")
    familiarity: float | None = _field(f"It is {FAMILIARITY}.")
    top: tuple[Candidate, ...] = _field("The best classes, best first.", ())
    box: tuple[float, float, float, float] | None = _field(
        "The region that was looked at: left, top, right, bottom.", is_extra=True
    )
    error: str | None = None
    likeness: float | None = _field(f"It is {LIKENESS}.", is_extra=True)
    own_label: OwnLabel | None = None
    time: float | None = _field("A frame's place in its video, in seconds.", is_extra=True)
    taken: str | None = _field("The capture time in ISO 8601, with its zone if the file has one.", is_extra=True)
    defect_score: float | None = _field(f"It is {DEFECT_SCORE}.")
    regions: tuple[tuple[float, float, float, float], ...] | None = _field(
        "Where the defects are, worst first: left, top, right, bottom."
    )
    labels: tuple[str, ...] | None = _field("The labels that the image shows, likeliest first. There may be none.")
    probabilities: dict[str, float] | None = _field("For each label, the chance that the image shows it.")
    # An inspection's score for each patch, as (rows, columns) over the whole image or box. No row has it.
    defect_map: np.ndarray | None = field(default=None, compare=False)

    # A subclass for each other task names its own fields, and says how a table for people shows them.
    ANSWER: ClassVar[tuple[str, ...]] = ("label", "confidence", "unknown", "familiarity", "top")
    KEY: ClassVar[str] = f"Confidence is {CONFIDENCE}."

    @classmethod
    def answer_fields(cls) -> list[AnswerField]:
        """Give the fields that every readable image's row has."""
        return [_FIELDS[name] for name in cls.ANSWER]

    @classmethod
    def headings(cls, top: int) -> list[str]:
        """Name a table's columns, of which the last is a number."""
        return ["answer", *(["next"] if top > 1 else []), "confidence"]

    def cells(self, top: int) -> list[str]:
        confidence = None if self.unknown else self.confidence
        others = ", ".join(
            other.label if confidence is None else f"{other.label} {percent(other.confidence)}"
            for other in self.top[1:]
        )
        answer = f"unknown (closest: {self.label})" if self.unknown else str(self.label)
        return [answer, *([others] if top > 1 else []), percent(confidence)]

    def caption(self) -> str:
        """Give the answer in two short lines."""
        if self.unknown:
            return f"unknown\nclosest: {self.label}"
        return f"{self.label}\n" + ("" if self.confidence is None else f"confidence {self.confidence:.1%}")

    def to_dict(self) -> dict[str, Any]:
        row = {"path": self.path and readable(self.path)}
        row |= {name: _plain(value) for name in EXTRA_FIELDS if (value := getattr(self, name)) is not None}
        if self.error is not None:
            return row | {"error": self.error}
        return row | {name: _plain(getattr(self, name)) for name in self.ANSWER}

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("path", *self.ANSWER, *EXTRA_FIELDS, "error") if name != "top"}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items() if v is not None)})"


class Verdict(Prediction):
    """The answer of an inspection."""

    __slots__ = ()
    ANSWER = ("label", "defect_score", "familiarity", "regions")
    KEY = f"The score is {DEFECT_SCORE}. A region is left, top, right, bottom, in pixels."

    @classmethod
    def headings(cls, top: int) -> list[str]:
        return ["answer", "worst region", "score"]

    def cells(self, top: int) -> list[str]:
        worst = ", ".join(f"{edge:.0f}" for edge in self.regions[0]) if self.regions else ""
        return [str(self.label), worst, f"{self.defect_score:.2f}"]

    def caption(self) -> str:
        return f"{self.label}\nscore {self.defect_score:.2f}"


class LabelSet(Prediction):
    """The answer of a multi-label model."""

    __slots__ = ()
    ANSWER = ("labels", "probabilities")
    KEY = "Each label comes with the chance that the image shows it."

    @classmethod
    def headings(cls, top: int) -> list[str]:
        return ["labels", "count"]

    def cells(self, top: int) -> list[str]:
        labels, chances = self.labels or (), self.probabilities or {}
        return [", ".join(f"{label} {chances[label]:.0%}" for label in labels) or "(none)", str(len(labels))]

    def caption(self) -> str:
        return ", ".join(self.labels or ()) or "(none)"


class AnswerField(NamedTuple):
    name: str
    kind: Any
    meaning: str
    is_extra: bool


_FIELDS = {
    each.name: AnswerField(each.name, get_type_hints(Prediction)[each.name], **each.metadata)
    for each in fields(Prediction)
    if "meaning" in each.metadata
}
EXTRA_FIELDS = {name: each for name, each in _FIELDS.items() if each.is_extra}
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
