"""Fit the stages to the held-out queries: each one's weights and calibration, and when an image may stop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from classrep.model.familiarity import DEFAULT_PASS_RATE, LEAD_WEIGHT, Familiarity
from classrep.model.heads.base import Draft, Match
from classrep.model.held_out import HeldOut, is_right
from classrep.model.stage import UNKNOWN_MARGIN, Calibration, Stage, Stop
from classrep.model.weighing import Softmax, fit_weights

# An optional head must take this much off the log loss, in all and as a share, to be worth its time.
MIN_GAIN, MIN_GAIN_SHARE = 2.0, 0.03
# A later look sees more, so the earlier looks' prior weights are cut to this share at each stage.
CARRY = 0.6
CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995)
# The accuracy that stopping at one stage may be expected to cost.
STOP_COST = 0.002
# The familiarity that stops an image, at the first stage and at any later one.
STOP_FAMILIARITY = (0.3, 0.1)


@dataclass(frozen=True, eq=False)
class Trial:
    """A stage, and how it judged the held-out queries."""

    stage: Stage
    match: Match  # (queries, columns)
    probabilities: np.ndarray  # (queries, columns)
    typicality: np.ndarray  # (queries,)
    right: np.ndarray  # (queries,)

    def stops(self) -> np.ndarray:
        return self.stage.stops(self.probabilities.max(axis=1), self.typicality, DEFAULT_PASS_RATE)

    @property
    def calibration(self) -> Calibration:
        assert self.stage.calibration is not None
        return self.stage.calibration

    def passes(self) -> np.ndarray:
        return self.typicality >= self.calibration.familiarity.cut(1 - DEFAULT_PASS_RATE)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every head that a model might use, with the look that each reads."""

    drafts: Sequence[Draft]
    looks: Sequence[int]
    class_count: int

    def of_looks(self, looks: Sequence[int]) -> list[int]:
        return [number for number, look in enumerate(self.looks) if look in looks]

    def prior(self, numbers: Sequence[int]) -> np.ndarray:
        last = self.looks[numbers[-1]]
        weights = np.array([self.drafts[number].weight * CARRY ** (last - self.looks[number]) for number in numbers])
        return weights / weights.sum()

    def stage(
        self, numbers: Sequence[int], weights: np.ndarray, likeness_weights: np.ndarray, calibration: Calibration | None
    ) -> Stage:
        look = self.looks[numbers[-1]]
        heads = tuple(self.drafts[number].head for number in numbers if self.looks[number] == look)
        return Stage(look, heads, weights.astype(np.float32), likeness_weights.astype(np.float32), calibration, None)

    def uncalibrated_stages(self) -> list[Stage]:
        """With nothing held out, every image gets every look, and the prior's weights."""
        needed = [number for number, draft in enumerate(self.drafts) if not draft.is_optional]
        so_far = ([number for number in needed if self.looks[number] <= look] for look in sorted(set(self.looks)))
        return [self.stage(numbers, self.prior(numbers), self.prior(numbers), None) for numbers in so_far]


def fit_trials(candidates: Candidates, held: HeldOut, costs: Sequence[float]) -> list[Trial]:
    """Fit a stage for each look, but for any in the middle that stops too few images to repay its cost."""
    looks = list(range(len(costs)))
    allowed = _worthwhile(candidates, held)
    fitted: dict[tuple[int, ...], Trial] = {}

    def trial(*so_far: int) -> Trial:
        if so_far not in fitted:
            fitted[so_far] = fit_trial(candidates, [n for n in candidates.of_looks(so_far) if n in allowed], held)
        return fitted[so_far]

    while True:
        trials = _with_stops([trial(*looks[: place + 1]) for place in range(len(looks))])
        shares = _stopping_shares(trials)
        idle = [look for look, share in list(zip(looks, shares, strict=True))[1:-1] if share < costs[look] / costs[-1]]
        if not idle:
            return [*trials[:-1], _allowing_for_stops(trials)]
        looks.remove(idle[0])


def outcomes(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Run the whole policy on the queries, and give which were answered rightly and which passed."""
    right, passed = trials[-1].right, trials[-1].passes()
    for trial in reversed(trials[:-1]):
        stops = trial.stops()
        right, passed = np.where(stops, trial.right, right), passed | stops
    return right, passed


def _worthwhile(candidates: Candidates, held: HeldOut) -> list[int]:
    """Give the numbers of the heads to use: all of them, or only those that aren't optional."""
    every = list(range(len(candidates.drafts)))
    needed = [number for number in every if not candidates.drafts[number].is_optional]
    if needed == every:
        return every
    with_all, without = (_weigh(candidates, numbers, held.only_heads(numbers))[1] for numbers in (every, needed))
    return every if without - with_all > max(MIN_GAIN, MIN_GAIN_SHARE * without) else needed


def _weigh(candidates: Candidates, numbers: list[int], held: HeldOut) -> tuple[np.ndarray, float, Softmax]:
    prior = candidates.prior(numbers)
    start = Softmax.fit(held.scores_by(prior), candidates.class_count)
    return *fit_weights(held, prior, start, candidates.class_count), start


def fit_trial(candidates: Candidates, numbers: list[int], held: HeldOut) -> Trial:
    held, prior, class_count = held.only_heads(numbers), candidates.prior(numbers), candidates.class_count
    weights, _, start = _weigh(candidates, numbers, held)
    # Accuracy is counted with weights that were fitted to the other half of the folds, which can't flatter it.
    right = np.empty(len(held.labels), bool)
    for half in (held.folds % 2 == 0, held.folds % 2 == 1):
        others = fit_weights(held.only_queries(~half), prior, start, class_count)[0]
        right[half] = is_right(held.scores_by(others))[half]

    judges = np.array([candidates.drafts[number].judges_unknowns for number in numbers])
    is_scored_by_judges = bool((weights * judges).any())
    # A block that tells the known classes apart poorly may still tell them from strangers, so its prior counts too.
    untried = np.array([candidates.drafts[number].weight for number in numbers])
    say = judges * (np.sqrt(weights * untried) if is_scored_by_judges else 1.0)
    likeness_weights = say / say.sum() / np.median(-held.likeness[:, :, 0], axis=1).clip(min=1e-6)
    match = held.match_by(weights, likeness_weights)
    # The lead's weight is for scores on the scale of cosines, which trained layers' are not.
    familiarity, typicality = Familiarity.fit(held, match, class_count, LEAD_WEIGHT * is_scored_by_judges)
    calibration = Calibration(Softmax.fit(match.scores, class_count), familiarity)
    stage = candidates.stage(numbers, weights, likeness_weights, calibration)
    return Trial(stage, match, calibration.softmax.probabilities(match.scores), typicality, right)


def _with_stops(trials: list[Trial]) -> list[Trial]:
    """Give each early stage the lowest confidence at which stopping seldom changes the last stage's answer.

    The cost of a stop is how much less likely the last stage finds the early answer than its own. That needs no
    label, so a few images estimate it far better than their errors would.
    """
    final, count = trials[-1].probabilities, len(trials[-1].right)
    waiting, stopping = np.ones(count, bool), []
    for place, trial in enumerate(trials[:-1]):
        costs = final.max(axis=1) - final[np.arange(count), trial.probabilities.argmax(axis=1)]
        chosen = trial
        for confidence in reversed(CONFIDENCES):
            stop = Stop(confidence, STOP_FAMILIARITY[min(place, 1)])
            candidate = replace(trial, stage=replace(trial.stage, stop=stop))
            # Two images at the threshold are thrown in, so that a few lucky queries can't lower it.
            if costs[waiting & candidate.stops()].sum() + 2 * (1 - confidence) > STOP_COST * max(count, 50):
                break
            chosen = candidate
        stopping.append(chosen)
        waiting &= ~chosen.stops()
    return [*stopping, trials[-1]]


def _allowing_for_stops(trials: Sequence[Trial]) -> Trial:
    """Give the last stage a threshold that yields the stated pass rate, although stopped images always pass."""
    last, count = trials[-1], len(trials[-1].right)
    # An image stops, and so passes, at every pass rate that would flag no more than this share.
    safe_shares = np.zeros(count)
    for trial in trials[:-1]:
        safe_shares = np.maximum(safe_shares, trial.stops() * trial.calibration.familiarity.of(trial.typicality))
    if not safe_shares.any():
        return last
    order = np.argsort(last.typicality)
    ascending, safe_shares = last.typicality[order], safe_shares[order] / UNKNOWN_MARGIN
    cuts = np.empty(count)
    for rank in range(count):
        exposed = ascending[safe_shares < (rank + 1) / (count + 1)]
        cuts[rank] = exposed[rank] if rank < len(exposed) else np.inf
    # Flagging more never takes a lower threshold.
    cuts = np.minimum.accumulate(cuts[::-1])[::-1]
    calibration = replace(last.calibration, familiarity=last.calibration.familiarity.with_typicalities(cuts))
    return replace(last, stage=replace(last.stage, calibration=calibration))


def _stopping_shares(trials: Sequence[Trial]) -> list[float]:
    """Give, for each stage, the share of the queries that reach it which stop there."""
    waiting, shares = np.ones(len(trials[0].right), bool), []
    for trial in trials:
        stops = trial.stops()
        shares.append(float((stops[waiting].sum() + 1) / (waiting.sum() + 2)))
        waiting &= ~stops
    return shares
