"""Estimate how much of a pile has the right answer.

The labelled images are no fair sample: groups are easier than the rest, and doubtful images harder. So the model's own
confidence is only a start, and it is corrected by spot checks, which are images drawn at random.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Older checks tell of an older model.
RECENT_CHECKS = 40
# The model's own view counts as this many checks in the estimate, but as fewer in its interval: it is usually close,
# and now and then far off.
PRIOR_CHECKS, PRIOR_CERTAINTY = 10, 2
Z = 1.645


@dataclass(frozen=True)
class Check:
    """A random image that the user labelled: the model's chance of being right about it, and whether it was."""

    id: int
    chance: float
    was_right: bool


@dataclass(frozen=True)
class Estimate:
    """The share of the pile whose label or best guess is right, with a 90% interval."""

    right: float
    low: float
    high: float
    checks: int


def estimate(chances: np.ndarray, labelled: int, checks: Sequence[Check]) -> Estimate:
    """`chances` has one value for each unlabelled image, NaN where there is none. Labels are taken to be right."""
    checks, known = checks[-RECENT_CHECKS:], chances[~np.isnan(chances)]
    weight = len(checks) + PRIOR_CERTAINTY
    surplus = sum(check.was_right - check.chance for check in checks) / (len(checks) + PRIOR_CHECKS)
    rate = float(np.clip((known.mean() if len(known) else 0.5) + surplus, 0, 1))
    # Wilson's interval.
    middle = (rate + Z**2 / (2 * weight)) / (1 + Z**2 / weight)
    reach = Z * np.sqrt(rate * (1 - rate) / weight + Z**2 / (4 * weight**2)) / (1 + Z**2 / weight)
    guessed = len(chances) / max(len(chances) + labelled, 1)
    right, low, high = (float(1 - guessed * (1 - each)) for each in (rate, middle - reach, middle + reach))
    return Estimate(right, low, high, len(checks))
