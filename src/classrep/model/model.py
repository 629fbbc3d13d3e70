"""Model: a fitted classifier. It turns features into answers, taking no more looks than it needs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from classrep.accounts import Account
from classrep.model.algebra import top_classes
from classrep.model.answers import UNCALIBRATED, Candidate, Prediction, Question
from classrep.model.base import BaseModel, GraphLooks, Output, TakeLook
from classrep.model.class_names import require_classes
from classrep.model.heads.base import Head, Match
from classrep.model.outlook import Outlook
from classrep.model.outlook_account import outlook_account
from classrep.model.stage import Calibration, Stage, stacked
from classrep.threads import serial_blas

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# In a ranking, an image of this familiarity is as likely to be a stranger as not.
DOUBTFUL_FAMILIARITY = 0.02
# An export looks closely enough to serve every pass rate from this one up. A lower one would slow every export.
LOWEST_EXPORTED_RATE = 0.9


@dataclass(frozen=True, eq=False)
class Model(BaseModel):
    """The heads' columns are in the order of `counts`."""

    stages: tuple[Stage, ...]
    outlook: Outlook | None

    task = "classify"
    answer_type = Prediction

    @property
    def heads(self) -> list[Head]:
        return [head for stage in self.stages for head in stage.heads]

    @property
    def calibration(self) -> Calibration | None:
        """The last stage's, which is the one that calls images unknown."""
        return self.stages[-1].calibration

    @property
    def lack(self) -> str | None:
        return UNCALIBRATED if self.calibration is None else None

    @property
    def parameters(self) -> int:
        return sum(head.parameters for head in self.heads)

    def check_fits(self) -> None:
        if self.match(np.ones((1, self.space.width), np.float16)).scores.shape[1] != len(self.counts):
            raise ValueError("the heads are for other classes")

    def check(self, question: Question) -> None:
        self.columns(question.classes)

    def columns(self, classes: Collection[str] | None) -> np.ndarray:
        if classes is None:
            return np.arange(len(self.labels))
        require_classes(classes, self.labels)
        return np.array([index for index, label in enumerate(self.labels) if label in classes])

    def match(self, features: np.ndarray) -> Match:
        """Give the last stage's match for (n, width) features that hold every look, stored or pooled."""
        take, rows = self._looks_in(features), np.arange(len(features))
        with serial_blas():
            matches = [stacked(stage.heads, take(stage.look, rows)) for stage in self.stages]
            return self.stages[-1].total(np.concatenate(matches, axis=-1))

    def answer(self, take: TakeLook, count: int, question: Question) -> list[Prediction]:
        """Answer for a batch of images with the class of the highest score (CRL Eq. 8)."""
        answers: dict[int, Prediction] = {}
        for rows, stage, match in self.decide(take, count, question):
            answers.update(zip(rows.tolist(), self._predictions(stage, match, question), strict=True))
        return [answers[row] for row in range(count)]

    def decide(self, take: TakeLook, count: int, question: Question) -> Iterator[tuple[np.ndarray, Stage, Match]]:
        """Yield the rows that end at each stage, with their match there."""
        rows, columns = np.arange(count), self.columns(question.classes)
        matches = np.zeros((2, count, len(self.labels), 0), np.float32)
        for stage in self.stages:
            if not len(rows):
                return
            features = take(stage.look, rows)
            with serial_blas():
                matches = np.concatenate([matches, stacked(stage.heads, features)], axis=-1)
                match = stage.total(matches)
            if stage is self.stages[-1]:
                yield rows, stage, match
            elif stage.calibration and stage.stop and not (question.every_look or question.rank):
                confidence = stage.calibration.softmax.probabilities(match.scores)[:, columns].max(axis=1)
                typicality = stage.calibration.familiarity.typicality(match)[:, columns].max(axis=1)
                if (stops := stage.stops(confidence, typicality, question.pass_rate)).any():
                    yield rows[stops], stage, Match(match.scores[stops], match.likeness[stops])
                    rows, matches = rows[~stops], matches[:, ~stops]

    def add_outputs(self, op: Builder, looks: GraphLooks, pass_rate: float) -> dict[str, Output]:
        """`familiarity < 1 - rate` is `unknown` at any rate from `LOWEST_EXPORTED_RATE`, or a lower `pass_rate`, up.

        The rate also decides where an image stops. So the graph takes every look that the lowest rate would, and where
        the looks disagree, it gives the share from which `answer` calls the image unknown.
        """
        lowest_rate = min(pass_rate, LOWEST_EXPORTED_RATE)

        def from_stage(place: int, earlier: list[tuple[str, str]]) -> Sequence[str]:
            stage = self.stages[place]
            assert stage.calibration is not None
            features, standard = looks.take(stage.look), stage.calibration.familiarity
            matches = earlier + [head.add_match(op, features) for head in stage.heads]
            scores, likeness = stage.add_total(op, matches)
            probabilities = op("Reshape", op("Softmax", op("Mul", scores, stage.calibration.softmax.sharpness)), [-1])
            typicality = op("ReduceMax", standard.add_typicality(op, scores, likeness), [1], keepdims=0)
            confidence, familiarity = op("ReduceMax", probabilities), standard.add_of(op, typicality)
            if stage is self.stages[-1]:
                return probabilities, op("Less", typicality, standard.cut(1 - pass_rate)), familiarity
            if stage.stop is None:
                return from_stage(place + 1, matches)

            def look_further() -> Sequence[str]:
                later_probabilities, later_unknown, later_familiarity = from_stage(place + 1, matches)
                stops = stage.add_stops(op, confidence, typicality, pass_rate)
                unknown_from = op(
                    "Max", later_familiarity, stage.add_safe_share(op, confidence, typicality, familiarity)
                )
                both_pass = op("GreaterOrEqual", op("Min", unknown_from, familiarity), 1 - lowest_rate)
                return (
                    op("Where", stops, probabilities, later_probabilities),
                    op("And", op("Not", stops), later_unknown),
                    op("Where", op("And", stops, both_pass), familiarity, unknown_from),
                )

            always_stops = stage.add_stops(op, confidence, typicality, lowest_rate)
            return op.choose(always_stops, [probabilities, op("Not", always_stops), familiarity], look_further)

        probabilities, unknown, familiarity = from_stage(0, [])
        return {
            "probabilities": Output(probabilities, np.float32, [len(self.labels)]),
            "unknown": Output(unknown, bool, [1]),
            "familiarity": Output(familiarity, np.float32, [1]),
        }

    def summary(self) -> dict[str, Any]:
        """Give what the heads and the held-out folds say."""
        own = {key: value for head in self.heads for key, value in head.summary().items()}
        if self.outlook is None:
            return own | {"calibrated": False, "expected_accuracy": None}
        return own | {"calibrated": True} | self.outlook.summary(self.labels)

    def account(self, *, by_class: bool) -> Account:
        return outlook_account(self.summary(), self.counts, by_class=by_class)

    def _predictions(self, stage: Stage, match: Match, question: Question) -> Iterator[Prediction]:
        columns = self.columns(question.classes)
        scores = match.scores[:, columns]
        best = top_classes(scores, question.top)
        confidences = np.full(best.shape, None)
        unknown = familiarity = likeness = confidences[:, 0]
        if stage.calibration is not None:
            if len(self.labels) > 1:
                confidences = np.take_along_axis(stage.calibration.softmax.probabilities(scores), best, axis=1)
            typicality = stage.calibration.familiarity.typicality(match)[:, columns].max(axis=1)
            familiarity = stage.calibration.familiarity.of(typicality)
            unknown = typicality < stage.calibration.familiarity.cut(1 - question.pass_rate)
        if question.rank is not None:
            likeness = _chance_of(self.labels.index(question.rank), stage, match)
        table = columns[best], confidences, np.take_along_axis(scores, best, axis=1), unknown, familiarity, likeness
        for classes, chances, own_scores, is_unknown, share, chance in zip(*(c.tolist() for c in table), strict=True):
            top = tuple(map(Candidate, (self.labels[index] for index in classes), chances, own_scores))
            yield Prediction(None, top[0].label, chances[0], is_unknown, share, top, likeness=chance)


def _chance_of(column: int, stage: Stage, match: Match) -> np.ndarray:
    """Give the chance of a class against both the other classes and strangers. Uncalibrated, it is only a score."""
    if stage.calibration is None:
        return (match.scores[:, column].clip(-1, 1) + 1) / 2
    familiarity = stage.calibration.familiarity
    typicality = familiarity.typicality(match)[:, column].astype(np.float64)
    # A logistic curve never quite ends, so it orders even the images that are beyond all the held-out ones.
    doubtful, usual = familiarity.cut(DOUBTFUL_FAMILIARITY), familiarity.cut(0.5)
    is_known = 1 / (1 + np.exp((3 * (doubtful - typicality) / max(usual - doubtful, 1e-6)).clip(-700, 700)))
    return np.asarray(stage.calibration.softmax.probabilities(match.scores)[:, column] * is_known)
