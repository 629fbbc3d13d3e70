"""Turn each label's two held-out scores into a probability, and choose its threshold.

A label's curve is logistic. It has few images of its own to go by, so it is drawn towards one that all labels share.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from classrep.model.multi_label.held_out import Scored
from classrep.model.multi_label.table import LabelTable

# A curve is the weight of the region score, the weight of the overview score, and an intercept.
USUAL_CURVE = np.array([0.8, 0.3, -3.7])
# How far the shared curve is expected to lie from the usual one, and a label's from the shared one.
SHARED_SPREAD, OWN_SPREAD = np.array([0.5, 0.5, 1.5]), np.array([0.2, 0.35, 1.0])
# Under this, a label that can hardly be seen would be given to most images.
LOWEST_THRESHOLD = 0.15
# From a curve to its negative log likelihood, and the gradient of that.
Loss: TypeAlias = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Evidence(NamedTuple):
    """The held-out images that say something about one label."""

    inputs: np.ndarray  # (images, 3) the two scores, and 1
    shown: np.ndarray  # (images,)
    weights: np.ndarray  # (images,)
    # Whether most of those without `shown` are only unlabelled.
    is_open: bool

    @classmethod
    def of(cls, table: LabelTable, scored: Scored, column: int) -> Evidence:
        is_open = bool(scored.leans_on_unlabelled[column])
        rows = scored.is_tested[:, column] & (table.judged[:, column] | is_open)
        shown, counts = table.shown[rows, column], table.stands_for[rows]
        if shown.any() and not shown.all():
            # An image that stands for many is still only one piece of evidence.
            counts = counts / min(counts[shown].mean(), counts[~shown].mean())
        inputs = np.column_stack([scored.scores[rows, column], np.ones(len(shown))])
        return cls(inputs, shown, table.weights[rows] * counts, is_open)

    @property
    def has_both(self) -> bool:
        return bool(self.shown.any() and not self.shown.all())

    def loss(self, curve: np.ndarray) -> tuple[float, np.ndarray]:
        logits = self.inputs @ curve
        chances = expit(logits)
        if not self.is_open:
            likelihood = self.weights @ log_expit(np.where(self.shown, logits, -logits))
            return -likelihood, (self.weights * (chances - self.shown)) @ self.inputs
        # The label's images are taken as drawn from images like the others, each with its chance of showing the label.
        # So an unlabelled image that scores as they do is no evidence against the curve.
        own, rest = self.weights * self.shown, self.weights * ~self.shown
        found = rest @ chances + 1e-12
        gradient = (own.sum() * rest * chances / found - own) * (1 - chances)
        return own.sum() * np.log(found) - own @ log_expit(logits), gradient @ self.inputs

    def threshold(self, curve: np.ndarray) -> float:
        """Give the threshold at which the expected F1 is highest, which is half of that F1.

        The probabilities stand in for the labels, as a rare label's few images would make the choice erratic.
        """
        if not self.has_both:
            return 0.5
        rows = ~self.shown if self.is_open else np.ones(len(self.shown), bool)
        chances, weights = expit(self.inputs[rows] @ curve), self.weights[rows]
        order = np.argsort(-chances)
        hits = np.cumsum((chances * weights)[order])
        return max(LOWEST_THRESHOLD, float((hits / (np.cumsum(weights[order]) + hits[-1])).max()))


def fit_curves(labels: Sequence[Evidence]) -> np.ndarray:
    """Give (labels, 3) curves. A label with no evidence of its own gets the shared one."""
    closed = [each for each in labels if each.has_both and not each.is_open]
    shared = _shared_curve(closed)
    return np.array([_own_curve(each, shared) if each.has_both else shared for each in labels])


def _shared_curve(labels: Sequence[Evidence]) -> np.ndarray:
    """Fit the shared curve together with each label's departure from it. Both are measured in their spreads."""

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        steps = values.reshape(-1, 3)
        shared = USUAL_CURVE + SHARED_SPREAD * steps[0]
        total, gradient = values @ values / 2, steps.copy()
        for place, each in enumerate(labels, start=1):
            own, slope = each.loss(shared + OWN_SPREAD * steps[place])
            total += own
            gradient[0] += SHARED_SPREAD * slope
            gradient[place] += OWN_SPREAD * slope
        return total, gradient.ravel()

    steps = minimize(loss, np.zeros(3 * len(labels) + 3), jac=True, method="L-BFGS-B").x
    return np.maximum(USUAL_CURVE + SHARED_SPREAD * steps[:3], [0, 0, -np.inf])


def _own_curve(evidence: Evidence, shared: np.ndarray) -> np.ndarray:
    def loss(curve: np.ndarray) -> tuple[float, np.ndarray]:
        own, slope = evidence.loss(curve)
        steps = (curve - shared) / OWN_SPREAD
        return own + steps @ steps / 2, slope + steps / OWN_SPREAD

    return np.asarray(
        minimize(loss, shared, jac=True, method="L-BFGS-B", bounds=[(0, None), (0, None), (None, None)]).x
    )
