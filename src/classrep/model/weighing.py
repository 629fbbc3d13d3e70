"""Fit the heads' weights, and the softmax that turns their sum into probabilities, to the held-out queries."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from classrep.model.algebra import softmax
from classrep.model.held_out import HeldOut

# The penalty on the squared distance of the log weights from the prior's.
PRIOR_STRENGTH = 0.5
NEWTON_STEPS = 8
_NOISE_RATES = np.geomspace(1e-4, 0.5, 24)


@dataclass(frozen=True)
class Softmax:
    sharpness: float  # the inverse of its temperature
    label_noise: float  # the estimated share of wrong training labels

    @classmethod
    def fit(cls, scores: np.ndarray, class_count: int) -> Softmax:
        """Fit the temperature together with a rate of wrong labels, which would otherwise flatten it.

        Two weak priors keep both finite when the folds hold no error: one wrong label, and a quarter of an
        image spread over all classes. The own class is the first column of `scores`.
        """
        if class_count == 1:
            return cls(1.0, 0.0)
        gaps = scores - scores.max(axis=1, keepdims=True)
        mean_gap = float(gaps[gaps > -1e3].mean())

        def loss(log_sharpness: float) -> tuple[float, float, float]:
            sharpness = np.float32(np.exp(log_sharpness))
            odds = np.exp(np.maximum(sharpness * gaps, -80))
            totals = odds.sum(axis=1)
            likelihood = np.add(*label_likelihoods(odds[:, 0] / totals, _NOISE_RATES[:, None], class_count))
            spread_image = 0.25 * (sharpness * mean_gap - np.log(totals).mean())
            losses = -np.log(likelihood).sum(axis=1) - np.log(_NOISE_RATES) - spread_image
            return float(losses.min()), log_sharpness, float(_NOISE_RATES[losses.argmin()])

        best, step = min(map(loss, np.arange(-2.0, 9.0))), 0.5
        while step > 0.02:
            best, step = min(best, loss(best[1] - step), loss(best[1] + step)), step / 2
        return cls(float(np.exp(best[1])), best[2])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Give each class's probability, supposing that the image belongs to one of them."""
        return softmax(self.sharpness * scores.astype(np.float64))


def label_likelihoods(own: np.ndarray, noise: np.ndarray | float, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the chances of seeing a label because it is right, and because it is a slip from another class."""
    return (1 - noise) * own, noise * (1 - own) / max(class_count - 1, 1)


def fit_weights(held: HeldOut, prior: np.ndarray, start: Softmax, class_count: int) -> tuple[np.ndarray, float]:
    """Give the weights, which add up to 1, and their penalised log loss. `start` is the softmax of the prior's.

    Each class counts alike, so that the weights don't give up a small class for a large one. A head whose prior
    is 0 keeps that.
    """
    used = np.flatnonzero(prior)
    if class_count == 1 or not len(held.labels):
        return prior / prior.sum(), 0.0
    shares = 1 / np.bincount(held.labels)[held.labels]
    shares *= shares.sum() / (shares @ shares)
    # Only differences from the own class matter.
    gaps = np.where(held.is_present, held.scores[used] - held.scores[used, :, :1], 0)
    origin = np.log(start.sharpness * prior[used] / prior.sum())
    # The prior holds the weights' proportions firmly, and their common scale hardly at all.
    penalty = 2 * PRIOR_STRENGTH * (np.eye(len(used)) - 0.75 / len(used))

    def evaluate(logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logits = np.where(held.is_present, np.tensordot(np.exp(logs).astype(np.float32), gaps, 1), -np.inf)
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -80))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        kept, slipped = label_likelihoods(probabilities[:, 0].astype(np.float64), start.label_noise, class_count)
        loss = -shares @ np.log(kept + slipped) + (logs - origin) @ penalty @ (logs - origin) / 2
        return float(loss), probabilities, shares * kept / (kept + slipped)

    logs = origin
    loss, probabilities, trust = evaluate(logs)
    for _ in range(NEWTON_STEPS):
        weights, expected = np.exp(logs), np.einsum("hqc,qc->hq", gaps, probabilities)
        scaled = (gaps * np.sqrt(probabilities * trust[:, None].astype(np.float32))).reshape(len(used), -1)
        curvature = np.outer(weights, weights) * (scaled @ scaled.T - (expected * trust) @ expected.T)
        slope = weights * (expected @ trust) + penalty @ (logs - origin)
        step = np.linalg.solve(curvature + penalty, slope).clip(-1, 1)
        trials = ((logs - share * step, *evaluate(logs - share * step)) for share in (1, 0.3, 0.1))
        if (better := next((trial for trial in trials if trial[1] < loss - 0.01), None)) is None:
            break
        logs, loss, probabilities, trust = better
    fitted = np.zeros(len(prior))
    fitted[used] = np.exp(logs)
    return fitted / fitted.sum(), loss
