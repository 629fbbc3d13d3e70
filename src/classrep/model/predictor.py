"""Predictor: a head and its calibration, turning features into answers."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from classrep.errors import ClassrepError
from classrep.model.bank import Bank, require_classes
from classrep.model.calibration import DEFAULT_PASS_RATE, Calibration, check_pass_rate
from classrep.model.folds import fit_head
from classrep.model.head import Head
from classrep.model.layout import Block
from classrep.model.matcher import top_classes
from classrep.model.network import NetworkHead
from classrep.threads import thread_count


@dataclass(frozen=True, slots=True)
class Candidate:
    label: str
    confidence: float | None
    score: float


@dataclass(frozen=True, slots=True)
class Prediction:
    """The answer for one image, or the `error` that prevented one.

    `label` is the best class, even for an unknown image. `confidence` is the chance that it is right,
    given that the image belongs to one of the classes; `unknown` says that it probably doesn't.
    `familiarity` is the share of the classes' own images that look less familiar than this one.
    Those three are None when the model couldn't be calibrated. `likeness`, to the class that is being
    ranked by, is set only in a ranking.
    """

    path: str | None = None
    label: str | None = None
    confidence: float | None = None
    unknown: bool | None = None
    familiarity: float | None = None
    top: tuple[Candidate, ...] = field(default=(), repr=False)
    box: tuple[float, float, float, float] | None = None
    error: str | None = None
    likeness: float | None = None

    def to_dict(self) -> dict[str, Any]:
        where = {"path": self.path} | ({} if self.box is None else {"box": list(self.box)})
        if self.error is not None:
            return where | {"error": self.error}
        return where | {
            **({} if self.likeness is None else {"likeness": self.likeness}),
            "label": self.label,
            "confidence": self.confidence,
            "unknown": self.unknown,
            "familiarity": self.familiarity,
            "top": [{"label": c.label, "confidence": c.confidence, "score": c.score} for c in self.top],
        }


@dataclass(frozen=True)
class Question:
    """How many classes to list, what share should pass, which may be answered, and which to rank by."""

    top: int = 5
    pass_rate: float = DEFAULT_PASS_RATE
    classes: Collection[str] | None = None
    rank: str | None = None

    def __post_init__(self) -> None:
        check_pass_rate(self.pass_rate)
        if self.top < 1:
            raise ClassrepError(f"top is {self.top}. Give 1 or more.")
        if self.classes is not None and not self.classes:
            raise ClassrepError("No class was chosen. Name at least one.")


@dataclass(frozen=True, eq=False)
class Predictor:
    labels: tuple[str, ...]
    head: Head | NetworkHead
    calibration: Calibration | None

    @classmethod
    def derive(cls, bank: Bank, blocks: Sequence[Block], kind: str, threads: int | None = None) -> Predictor:
        if not bank.classes:
            raise ClassrepError("The model has no classes yet. Add some images first.")
        fit, held = fit_head([bank.classes[label] for label in bank.labels], blocks, kind, thread_count(threads))
        return cls(tuple(bank.labels), fit.head, Calibration.fit(held, len(bank.classes)))

    def columns(self, classes: Collection[str] | None) -> np.ndarray:
        if classes is None:
            return np.arange(len(self.labels))
        require_classes(classes, self.labels)
        return np.array([index for index, label in enumerate(self.labels) if label in classes])

    def predict(self, features: np.ndarray, question: Question) -> list[Prediction]:
        """Answer for (n, width) features with the class of the highest score (CRL Eq. 8)."""
        columns = self.columns(question.classes)
        scores, likeness = self.head.match(features)
        ranked = likeness[:, self.columns([question.rank])[0]].tolist() if question.rank else [None] * len(scores)
        scores, likeness = scores[:, columns], likeness[:, columns].max(axis=1)
        best = top_classes(scores, question.top)
        if self.calibration is None:
            confidences = np.full(best.shape, None)
            unknown = familiarity = confidences[:, 0]
        else:
            confidences = np.take_along_axis(self.calibration.probabilities(scores), best, axis=1)
            unknown = likeness < self.calibration.threshold(question.pass_rate)
            familiarity = self.calibration.familiarity(likeness)
        table = (columns[best], confidences, np.take_along_axis(scores, best, axis=1), unknown, familiarity)
        predictions = []
        for classes, chances, own_scores, is_unknown, share, like in zip(
            *(c.tolist() for c in table), ranked, strict=True
        ):
            top = tuple(map(Candidate, (self.labels[index] for index in classes), chances, own_scores))
            predictions.append(Prediction(None, top[0].label, top[0].confidence, is_unknown, share, top, likeness=like))
        return predictions

    def summary(self) -> dict[str, Any]:
        """Give what the held-out folds say. An accuracy is None where there is none to give."""
        if self.calibration is None:
            return {"calibrated": False, "expected_accuracy": None}
        tried, right = self.calibration.tried, self.calibration.right
        has_rivals = len(self.labels) > 1
        return {
            "calibrated": True,
            "held_out_images": int(tried.sum()),
            "expected_accuracy": float(right.sum() / tried.sum()) if has_rivals else None,
            "expected_class_accuracy": {
                label: float(hits / count) if count and has_rivals else None
                for label, hits, count in zip(self.labels, right, tried, strict=True)
            },
        }
