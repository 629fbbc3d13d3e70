"""Familiarity: how usual an image is for the model's classes, each judged by its own standard."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from classrep.errors import ClassrepError
from classrep.model.algebra import leads
from classrep.model.heads.base import Match
from classrep.model.held_out import ABSENT, HeldOut, is_right

if TYPE_CHECKING:
    from classrep.features.builder import Builder

DEFAULT_PASS_RATE = 0.95
# A stranger is far from every class, and also has no clear favourite among them.
LEAD_WEIGHT = 1.8
MIN_DISTANCE = 1e-3
# A class's level is pulled to the common one by between so many images, fewer the more that classes differ.
LEVEL_PRIOR = (0.1, 30.0)
# The pull is this many times the Bayes one, since a level that is wrongly low lets in the strangers of all classes.
LEVEL_CAUTION = 4.0
# Beside only a few other classes, the level of a class with no held-out image is this uncertain.
UNSEEN_LEVEL_VARIANCE = 0.5
# Its spread is pulled to the common one by this many.
SPREAD_PRIOR = 20.0
# A stray counts as no less typical than this, or than the least typical of the other images.
STRAY_FLOOR = -2.5
_TAIL = np.array([1e-4, 1e-3, 3e-3, 0.01, 0.02, 0.03, 0.05, 0.1])


def check_pass_rate(pass_rate: float) -> float:
    if not 0 < pass_rate <= 1:
        raise ClassrepError(f"The pass rate is {pass_rate}. Give a fraction above 0 and up to 1, such as 0.95.")
    return pass_rate


@dataclass(frozen=True, eq=False)
class Familiarity:
    """An image's *typicality* for a class is its closeness, in standard deviations from what is usual in that class.

    A fraction `shares[i]` of new images of known classes has a best typicality under `cuts[i]`; both ascend.
    """

    is_distance: bool  # whether a likeness is minus a distance, whose logarithm is taken, or else a cosine
    lead_weight: float
    levels: np.ndarray  # (classes,)
    spreads: np.ndarray  # (classes,)
    cuts: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, held: HeldOut, match: Match, class_count: int, lead_weight: float) -> tuple[Familiarity, np.ndarray]:
        """Also give each query's best typicality, by standards that were set without it."""
        closeness = _closeness(match, is_distance=True, lead_weight=lead_weight).astype(np.float64)
        # Strays and images that went to another class, as wrongly labelled ones do, don't set a class's standard.
        counted = is_right(match.scores) & ~held.is_stray
        counted = counted if counted.sum() >= 3 else np.ones_like(counted)
        # A small class leads by less, so the level that it borrows from larger ones must be lower.
        usual_lead = lead_weight * leads(match.scores)[counted, 0].mean()
        handicaps = max(usual_lead, 0) / (1 + np.bincount(held.labels, minlength=class_count).clip(min=1))
        values = closeness[:, 0] + handicaps[held.labels]
        (levels, spreads), (own_level, own_spread) = _standards(values, held.labels, counted, class_count)
        levels -= handicaps
        typicality = (closeness - levels[held.classes]) / spreads[held.classes]
        typicality[:, 0] = (values - own_level) / own_spread
        best = np.where(held.is_present, typicality, ABSENT).max(axis=1)
        # Among few images, one that doesn't belong would pull the threshold down to itself, and let its kind in.
        if (~held.is_stray).any():
            best = np.where(held.is_stray, np.maximum(best, min(best[~held.is_stray].min(), STRAY_FLOOR)), best)
        standards = levels.astype(np.float32), spreads.astype(np.float32)
        return cls(True, lead_weight, *standards, *_quantiles(best)), best

    def with_typicalities(self, held_out: np.ndarray) -> Familiarity:
        """Rank images among these values instead."""
        cuts, shares = _quantiles(held_out)
        return replace(self, cuts=cuts, shares=shares)

    def typicality(self, match: Match) -> np.ndarray:
        """Give (n, classes) values."""
        return (_closeness(match, self.is_distance, self.lead_weight) - self.levels) / self.spreads

    def add_typicality(self, op: Builder, scores: str, likeness: str) -> str:
        closeness = likeness
        if self.is_distance:
            closeness = op("Neg", op("Log", op("Max", op("Neg", likeness), MIN_DISTANCE)))
        if self.lead_weight and len(self.levels) > 1:
            best_two = op.several(2, "TopK", scores, [2])[0]
            best, second = op.rows(best_two, 0, 1, axis=1), op.rows(best_two, 1, 2, axis=1)
            lead = op("Sub", scores, op("Where", op("Less", scores, best), best, second))
            closeness = op("Add", closeness, op("Mul", lead, self.lead_weight))
        return op("Div", op("Sub", closeness, self.levels), self.spreads)

    def of(self, typicality: np.ndarray) -> np.ndarray:
        """Give the familiarity: 0.03 means that only 3% of the classes' own images are as unusual as this."""
        return np.interp(typicality, self.cuts, self.shares, left=0.0, right=1.0)

    def add_of(self, op: Builder, typicality: str) -> str:
        return op.interpolated(typicality, self.cuts, self.shares, left=0.0, right=1.0)

    def cut(self, share: float) -> float:
        """Give the typicality under which that share of the classes' own images falls."""
        if share <= 0:
            return -np.inf
        return np.inf if share >= 1 else float(np.interp(share, self.shares, self.cuts))


def _closeness(match: Match, is_distance: bool, lead_weight: float) -> np.ndarray:
    closeness = -np.log(np.maximum(-match.likeness, MIN_DISTANCE)) if is_distance else match.likeness
    return closeness + lead_weight * leads(match.scores) if lead_weight else closeness


def _standards(
    values: np.ndarray, labels: np.ndarray, counted: np.ndarray, class_count: int
) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Give the level and spread of each class, and then of each query's class without that query.

    Both are empirical Bayes estimates: a class of few images borrows from the others.
    """
    common = values[counted].mean()
    offsets = np.where(counted, values - common, 0)
    counts, sums, squares = (np.bincount(labels, each, class_count) for each in (counted, offsets, offsets**2))
    seen = counts > 0
    scatter, freedom = (squares - sums**2 / counts.clip(min=1)).sum(), counts.sum() - seen.sum()
    within = max(scatter / freedom if freedom else offsets[counted].var(), 1e-6)
    between = 0.0
    if seen.sum() > 1:
        between = (sums[seen] / counts[seen]).var(ddof=1) - np.mean(within / counts[seen])
    pull = float(np.clip(LEVEL_CAUTION * within / max(between, 1e-12), *LEVEL_PRIOR))

    def standard(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scatter = (squares - sums**2 / counts.clip(min=1)).clip(min=0)
        variance = (scatter + SPREAD_PRIOR * within) / ((counts - 1).clip(min=0) + SPREAD_PRIOR)
        # A level that is itself uncertain widens the spread.
        doubt = variance / (counts + pull) + UNSEEN_LEVEL_VARIANCE / (seen.sum() + 1) / (counts + 1) ** 2
        return common + sums / (counts + pull), np.sqrt(variance + doubt)

    without_each = counts[labels] - counted, sums[labels] - offsets, squares[labels] - offsets**2
    return standard(counts, sums, squares), standard(*without_each)


def _quantiles(typicality: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A new image falls under the i-th lowest of n with chance i / (n + 1).

    Below the lowest, Student's prediction interval continues the curve, so that a model of a few images
    can still pass 95%.
    """
    from scipy.special import stdtrit

    count = len(typicality)
    cuts, shares = np.sort(typicality.astype(np.float64)), np.arange(1, count + 1) / (count + 1)
    tail = _TAIL[shares[0] > _TAIL]
    spread = cuts.std(ddof=1) * np.sqrt(1 + 1 / count)
    below = cuts[0] + spread * (stdtrit(count - 1, tail) - stdtrit(count - 1, shares[0]))
    return np.concatenate([below, cuts]), np.concatenate([tail, shares])
