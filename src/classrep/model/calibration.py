"""Calibration: turn held-out scores into confidences, the unknown rule and expected accuracy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from classrep.errors import ClassrepError
from classrep.model.folds import HeldOut
from classrep.model.matcher import softmax

DEFAULT_PASS_RATE = 0.95
MIN_QUERIES = 3
UNCALIBRATED = (
    "This model has no confidence and can't flag unknown images, because too few images could be held out. "
    "Give it at least two images, from different groups, of each class, and three in all."
)
_TAIL = np.array([1e-4, 1e-3, 3e-3, 0.01, 0.02, 0.03, 0.05, 0.1])
_NOISE_RATES = np.geomspace(1e-4, 0.5, 60)


def check_pass_rate(pass_rate: float) -> float:
    if not 0 < pass_rate <= 1:
        raise ClassrepError(f"The pass rate is {pass_rate}. Give a fraction above 0 and up to 1, such as 0.95.")
    return pass_rate


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fraction `shares[i]` of new images of known classes has a likeness under `cuts[i]`; both ascend."""

    sharpness: float  # the inverse of the softmax's temperature
    label_noise: float  # the estimated share of wrong training labels
    cuts: np.ndarray
    shares: np.ndarray
    tried: np.ndarray  # (classes,) held-out images of each class
    right: np.ndarray  # (classes,) how many of those got their own label

    @classmethod
    def fit(cls, held: HeldOut | None, class_count: int) -> Calibration | None:
        """Give None where there is too little to calibrate on."""
        if held is None or len(held.labels) < MIN_QUERIES:
            return None
        return cls(
            *_fit_sharpness(held, class_count),
            *_likeness_quantiles(held.likeness),
            tried=np.bincount(held.labels, minlength=class_count),
            right=np.bincount(held.labels[held.right], minlength=class_count),
        )

    @property
    def held_out_likeness(self) -> np.ndarray:
        return self.cuts[-self.tried.sum() :]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Give each class's probability, supposing that the image belongs to one of them."""
        return softmax(self.sharpness * scores.astype(np.float64))

    def threshold(self, pass_rate: float = DEFAULT_PASS_RATE) -> float:
        """Give the likeness under which an image is unknown."""
        if check_pass_rate(pass_rate) == 1:
            return -np.inf
        return float(np.interp(1 - pass_rate, self.shares, self.cuts))

    def familiarity(self, likeness: np.ndarray) -> np.ndarray:
        """Give the share of known classes' images that look less like the model's classes than this."""
        return np.interp(likeness, self.cuts, self.shares, left=0.0, right=1.0)


def label_likelihoods(own: np.ndarray, noise: np.ndarray | float, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the chances of seeing a label because it is right, and because it is a slip from another class."""
    return (1 - noise) * own, noise * (1 - own) / max(class_count - 1, 1)


def own_probability(held: HeldOut, sharpness: float) -> tuple[np.ndarray, float]:
    """Give each held-out row's probability for its own label, and the mean log probability of all rivals."""
    logits = np.float32(sharpness) * (held.scores - held.scores[:, :1])
    normaliser = np.log(np.exp(logits).sum(axis=1, dtype=np.float64))
    own = np.exp(sharpness * (held.own_score - held.scores[:, 0]) - normaliser).clip(max=1)
    return own, float(logits[np.isfinite(logits)].mean() - normaliser.mean())


def _fit_sharpness(held: HeldOut, class_count: int) -> tuple[float, float]:
    """Fit the temperature together with a rate of wrong labels, which would otherwise flatten it.

    Two weak priors keep both finite when the folds hold no error: one wrong label, and a quarter of an
    image spread over all classes.
    """
    if class_count == 1:
        return 1.0, 0.0

    def loss(log_sharpness: float) -> tuple[float, float, float]:
        own, mean_log = own_probability(held, np.exp(log_sharpness))
        likelihood = np.add(*label_likelihoods(own, _NOISE_RATES[:, None], class_count))
        losses = -np.log(likelihood).sum(axis=1) - np.log(_NOISE_RATES) - 0.25 * mean_log
        return float(losses.min()), log_sharpness, float(_NOISE_RATES[losses.argmin()])

    best, step = min(map(loss, np.arange(-2.0, 9.0))), 0.5
    while step > 0.01:
        best, step = min(best, loss(best[1] - step), loss(best[1] + step)), step / 2
    return float(np.exp(best[1])), best[2]


def _likeness_quantiles(likeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A new image falls under the i-th lowest of n with chance i / (n + 1).

    Below the lowest, Student's prediction interval continues the curve, so that a model of a few images
    can still pass 95%.
    """
    from scipy.special import stdtrit

    count = len(likeness)
    cuts, shares = np.sort(likeness.astype(np.float64)), np.arange(1, count + 1) / (count + 1)
    tail = _TAIL[shares[0] > _TAIL]
    spread = cuts.std(ddof=1) * np.sqrt(1 + 1 / count)
    below = cuts[0] + spread * (stdtrit(count - 1, tail) - stdtrit(count - 1, shares[0]))
    return np.concatenate([below, cuts]), np.concatenate([tail, shares])
