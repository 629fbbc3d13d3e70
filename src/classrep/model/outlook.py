"""Outlook: what the held-out folds say of a model, with the uncertainty that so few images leave."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# The normal quantile of a 95% interval.
Z = 1.96
# Folds share their training images, so their errors are related, and tell less than as many fresh images would.
FOLD_INFLATION = 2.0
# A class needs more images if fewer than this were held out, or its interval is wider than this.
FEW_IMAGES, WIDE_INTERVAL = 5, 0.4


@dataclass(frozen=True, eq=False)
class Outlook:
    """Arrays have an entry for each class. Those that may be None weren't kept by format version 1."""

    tried: np.ndarray  # held-out images
    right: np.ndarray  # how many of those got their own label
    passed: np.ndarray | None = None  # how many weren't called unknown, at the default pass rate
    independent: np.ndarray | None = None  # images, with each set of near-copies counted once
    group_effect: float = 1.0  # how many times as variable groups make the accuracy

    def summary(self, labels: Sequence[str]) -> dict[str, Any]:
        """Give None for a figure that isn't known. A model of one class has no accuracy: it can't choose wrongly."""
        tried, has_rivals = self.tried, len(labels) > 1
        each = {
            label: (right / count, count)
            for label, right, count in zip(labels, self.right, tried, strict=True)
            if count and has_rivals
        }
        overall = (self.right.sum() / tried.sum(), tried.sum()) if has_rivals else None
        balanced = None
        if each:
            rates, counts = np.array(list(each.values())).T
            balanced = rates.mean(), len(counts) ** 2 / (1 / counts).sum()
        intervals = {label: self._interval(each.get(label)) for label in labels}
        passed = [None] * len(labels) if self.passed is None else (self.passed / tried.clip(min=1)).tolist()
        widths = {label: own[1] - own[0] if own else 1.0 for label, own in intervals.items()}
        needy = [
            label
            for label, count in zip(labels, tried, strict=True)
            if count < FEW_IMAGES or (has_rivals and widths[label] > WIDE_INTERVAL)
        ]
        return {
            "held_out_images": int(tried.sum()),
            "independent_images": None if self.independent is None else int(self.independent.sum()),
            "expected_accuracy": _rate(overall),
            "expected_accuracy_interval": self._interval(overall, FOLD_INFLATION),
            "expected_balanced_accuracy": _rate(balanced),
            "expected_balanced_accuracy_interval": _widened(
                self._interval(balanced, FOLD_INFLATION), len(each) / len(labels)
            ),
            "expected_class_accuracy": {label: _rate(each.get(label)) for label in labels},
            "expected_class_accuracy_interval": intervals,
            "expected_class_pass_rate": {
                label: rate if count else None for label, rate, count in zip(labels, passed, tried, strict=True)
            },
            "needs_more_images": sorted(needy, key=lambda label: (-widths[label], label)),
        }

    def _interval(self, estimate: tuple[float, float] | None, inflation: float = 1.0) -> list[float] | None:
        return estimate and wilson_interval(estimate[0], estimate[1] / self.group_effect / inflation)


def wilson_interval(rate: float, count: float) -> list[float]:
    """Give the 95% interval of a rate that was seen in `count` independent trials, to whole percents."""
    middle = rate + Z**2 / (2 * count)
    half = Z * np.sqrt(rate * (1 - rate) / count + (Z / (2 * count)) ** 2)
    low, high = (100 * (middle + side * half) / (1 + Z**2 / count) for side in (-1, 1))
    return [max(0, math.floor(low + 1e-9)) / 100, min(100, math.ceil(high - 1e-9)) / 100]


def group_effect(right: np.ndarray, units: np.ndarray) -> float:
    """Give the design effect: related images tend to be right or wrong together, so they count as fewer."""
    _, members, sizes = np.unique(units, return_inverse=True, return_counts=True)
    # With no error to learn from, images of one group are taken to fare alike half of the time.
    assumed = (1 + sizes @ sizes / len(units)) / 2
    if not right.var():
        return float(assumed)
    seen = (np.bincount(members, right - right.mean()) ** 2).sum() / (len(right) * right.var())
    return float(max(1.0, (seen + assumed) / 2))


def _widened(interval: list[float] | None, tested: float) -> list[float] | None:
    """Allow for the classes that weren't tested, whose accuracy could be anything."""
    return interval and [round(interval[0] * tested, 2), round(interval[1] * tested + 1 - tested, 2)]


def _rate(estimate: tuple[float, float] | None) -> float | None:
    return estimate and float(estimate[0])
