"""Turn each label's two held-out scores into a probability, and choose its threshold.

A label's curve is logistic. It has few images of its own to go by, so it is drawn towards one that all labels share.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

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
# Where most images are unlabelled for a label: the log odds that one which shows it is among those marked with it.
MARKING, MARKING_SPREAD = 0.0, 1.5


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
        """Give a curve's negative log likelihood and its gradient, if all images without the label are negatives."""
        logits = self.inputs @ curve
        likelihood = self.weights @ log_expit(np.where(self.shown, logits, -logits))
        return -likelihood, (self.weights * (expit(logits) - self.shown)) @ self.inputs

    def open_loss(self, curve: np.ndarray, marking: float) -> tuple[float, np.ndarray, float]:
        """Do the same, if an image that shows the label was marked with it only at the log odds `marking`.

        Then an unlabelled image that scores as the marked ones do is little evidence against the curve. The last value
        is the gradient for `marking`.
        """
        logits = self.inputs @ curve
        marked = log_expit(logits) + log_expit(marking)
        unmarked = np.logaddexp(log_expit(-logits), log_expit(logits) + log_expit(-marking))
        pulls = self.weights * np.where(self.shown, -1, np.exp(marked - unmarked))
        likelihood = self.weights @ np.where(self.shown, marked, unmarked)
        return -likelihood, (pulls * expit(-logits)) @ self.inputs, pulls.sum() * expit(-marking)

    def threshold(self, curve: np.ndarray) -> float:
        """Give the threshold at which the expected F1 is highest, which is half of that F1.

        The probabilities stand in for the labels, as a rare label's few images would make the choice erratic.
        """
        if not self.has_both:
            return 0.5
        chances, weights = expit(self.inputs @ curve), self.weights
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
    """Fit a curve, and after it the log odds of marking, which matter only for an open label."""
    expected, spread = np.append(shared, MARKING), np.append(OWN_SPREAD, MARKING_SPREAD)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        if evidence.is_open:
            own, slope, marking_slope = evidence.open_loss(values[:3], values[3])
        else:
            (own, slope), marking_slope = evidence.loss(values[:3]), 0.0
        steps = (values - expected) / spread
        return own + steps @ steps / 2, np.append(slope, marking_slope) + steps / spread

    bounds = [(0, None), (0, None), (None, None), (None, None)]
    return np.asarray(minimize(loss, expected, jac=True, method="L-BFGS-B", bounds=bounds).x[:3])
