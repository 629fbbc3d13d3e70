"""LabelModel: a fitted multi-label model, in NumPy and in ONNX."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from classrep.accounts import Account
from classrep.features.embedded import Embedded
from classrep.model.answers import LabelSet, Prediction, Question
from classrep.model.base import BaseModel, GraphLooks, Heat, Output, TakeLook
from classrep.model.class_names import require_classes
from classrep.model.multi_label.outlook import UNCALIBRATED, LabelOutlook, outlook_account
from classrep.model.multi_label.regions import Grid, overviews
from classrep.model.multi_label.scoring import SOFTNESS, best_regions, region_scores, whitened
from classrep.threads import serial_blas

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# A cell that scores this far under the best has about a third of its heat.
HEAT_REACH = 2.5


@dataclass(frozen=True, eq=False)
class LabelModel(BaseModel):
    """A label's logit adds up the score of its best regions, that of the whole image, and an intercept.

    The labels' rows are in the order of `counts`.
    """

    image_count: int
    mean: np.ndarray  # (channels,)
    whitening: np.ndarray  # (channels, channels)
    directions: np.ndarray  # (labels, channels)
    region_weights: np.ndarray  # (labels,)
    overview_weights: np.ndarray  # (labels, 2 * channels)
    intercepts: np.ndarray  # (labels,)
    thresholds: np.ndarray  # (labels,) the lowest probability at which each is given
    outlook: LabelOutlook

    task = "multi-label"
    answer_type = LabelSet

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.space)

    @property
    def images(self) -> int:
        return self.image_count

    @property
    def lack(self) -> str | None:
        return None if self.outlook.is_calibrated else UNCALIBRATED

    def check_fits(self) -> None:
        given = self.probabilities(np.ones((1, self.space.width), np.float16))[0]
        if {len(given), len(self.thresholds), len(self.outlook.results)} != {len(self.counts)}:
            raise ValueError("the weights are for other labels")

    def check(self, question: Question) -> None:
        require_classes(question.classes or (), self.labels)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Give (n, labels) probabilities for (n, width) features."""
        return _logistic(self._logits(features)[0])

    def answer(self, take: TakeLook, count: int, question: Question) -> list[Prediction]:
        asked = question.classes or self.counts
        columns = sorted((label, column) for column, label in enumerate(self.labels) if label in asked)
        limits, answers = self._thresholds_by_label, list[Prediction]()
        for row in self.probabilities(take(0, np.arange(count))).tolist():
            chances = {label: row[column] for label, column in columns}
            given = sorted((label for label in chances if chances[label] >= limits[label]), key=lambda x: -chances[x])
            likeness = None if question.rank is None else chances[question.rank]
            answers.append(LabelSet(labels=tuple(given), probabilities=chances, likeness=likeness))
        return answers

    def add_outputs(self, op: Builder, looks: GraphLooks, pass_rate: float) -> dict[str, Output]:
        features, channels = looks.take(0, exactly=True), self.grid.channels
        whole = op.columns(features, slice(0, channels))
        cells = op("Transpose", op("Reshape", op.columns(features, slice(channels, self.space.width)), [channels, -1]))
        regions = op("MatMul", op("Sub", op("Concat", whole, cells, axis=0), self.mean), self.whitening)
        scores = op("MatMul", op("Div", regions, op.length(regions)), self.directions.T * (channels**0.5 / SOFTNESS))
        best = op("Mul", op("ReduceLogSumExp", scores, [0]), self.region_weights * SOFTNESS)
        overview = op("Concat", whole, op("ReduceMean", cells, [0]), axis=1)
        logits = op("Add", best, op.linear(overview, self.overview_weights, self.intercepts, int8=False))
        probabilities, shape = op("Reshape", op("Sigmoid", logits), [-1]), [len(self.labels)]
        return {
            "probabilities": Output(probabilities, np.float32, shape),
            "present": Output(op("GreaterOrEqual", probabilities, self.thresholds), bool, shape),
        }

    def heats(self, result: Embedded, prediction: Prediction) -> list[Heat]:
        """Give a map for each label of the answer, or else for the likeliest.

        The best cell is full if the label is more likely than not, and the others fade as their scores fall behind.
        """
        assert result.features is not None
        chances, scores = prediction.probabilities or {}, self._logits(result.features[None])[1]
        heats = []
        for label in prediction.labels or [max(chances, key=chances.__getitem__)]:
            column = self.labels.index(label)
            behind = scores[column, 0, 1:].max() - scores[column, 0]
            values = min(1, 2 * chances[label]) * np.exp(-((behind / HEAT_REACH) ** 2))
            caption = f"{'' if prediction.labels else 'not '}{label} {chances[label]:.0%}"
            heats.append(Heat(caption, self.grid.as_map(values)))
        return heats

    def summary(self) -> dict[str, Any]:
        return self.outlook.summary(self.labels) | {"thresholds": self._thresholds_by_label}

    def account(self, *, by_class: bool) -> Account:
        return outlook_account(self.summary(), self.counts, by_class=by_class)

    @property
    def _thresholds_by_label(self) -> dict[str, float]:
        return dict(zip(self.labels, self.thresholds.tolist(), strict=True))

    def _logits(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give (n, labels) logits, and the (labels, n, regions) scores that they came from."""
        regions = self.grid.split(features)
        with serial_blas():
            scores = region_scores(whitened(regions, self.mean, self.whitening), self.directions)
            whole = overviews(regions) @ self.overview_weights.T
        return best_regions(scores)[0].T * self.region_weights + whole + self.intercepts, scores


def _logistic(logits: np.ndarray) -> np.ndarray:
    """In float64, so that sure answers still differ from each other, and can be ranked."""
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
