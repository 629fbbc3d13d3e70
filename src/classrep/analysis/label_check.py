"""Judge each label without the image's own vote. Arrays only, so it also serves ready-made features."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from classrep.analysis.duplicates import MAX_COPIES
from classrep.analysis.near_copies import near_copy_sets, whole_sample
from classrep.features.space import FeatureSpace
from classrep.model.derive import Study
from classrep.model.heads import block_means
from classrep.model.held_out import is_right
from classrep.model.policy import fit_trial
from classrep.model.representative import NO_GROUP
from classrep.model.table import SampleTable
from classrep.model.weighing import label_likelihoods
from classrep.threads import serial_blas

# An outlier's likeness lies this many robust standard deviations under what is usual for its closest class.
OUTLIER_DEVIATIONS = 3.5
# Two classes overlap if this share of their images, and at least three, are taken for the other.
OVERLAP, MIN_CONFUSED = 0.15, 3
# A label is in doubt, and then likely to be wrong, from these chances on.
DOUBTFUL, LIKELY = 0.1, 0.5
# A correction is sure if the suggested class has this chance of being the right one.
SURE = 0.9


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One entry a row. Rows that couldn't be held out have `best` -1 and scores of 0."""

    best: np.ndarray  # the class that the other images point to
    wrong: np.ndarray  # the chance that the label is wrong
    best_chance: np.ndarray  # the chance that the label is wrong and `best` is right
    strange: np.ndarray  # how far the likeness is under the usual, in standard deviations
    overlaps: list[tuple[int, int, float]]

    @property
    def outliers(self) -> np.ndarray:
        return self.strange > OUTLIER_DEVIATIONS

    @property
    def mislabelled(self) -> np.ndarray:
        """An outlier is left out: no class would be its right label."""
        return (self.wrong > LIKELY) & ~self.outliers

    @property
    def doubtful(self) -> np.ndarray:
        return (self.wrong > DOUBTFUL) & (self.wrong <= LIKELY) & ~self.outliers

    @property
    def sure(self) -> np.ndarray:
        return self.mislabelled & (self.best_chance >= SURE)


def fold_units(copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Number the sets of rows that mustn't vote for each other: those linked by a group or by being copies."""
    count = len(copies)
    copied, grouped = np.flatnonzero(np.bincount(copies)[copies] <= MAX_COPIES), np.flatnonzero(groups != NO_GROUP)
    hubs = np.concatenate([count + copies[copied], 2 * count + np.unique(groups[grouped], return_inverse=True)[1]])
    links = coo_array((np.ones(len(hubs)), (np.concatenate([copied, grouped]), hubs)), shape=(3 * count, 3 * count))
    return connected_components(links, directed=False)[1][:count].astype(np.uint64) + 1


def check_labels(
    features: np.ndarray, labels: np.ndarray, ids: np.ndarray, units: np.ndarray, space: FeatureSpace, threads: int
) -> Verdicts:
    """Judge (n, width) fp16 features, whose `labels` number the classes from 0 with no gaps."""
    _, rows, position = np.unique(np.column_stack([labels.astype(np.uint64), ids]), True, True, axis=0)
    best, (wrong, best_chance, strange) = np.full(len(rows), -1), np.zeros((3, len(rows)))
    with serial_blas():
        units = fold_units(near_copy_sets(features, labels, space, threads), units)
        classes = [
            replace(whole_sample(features[own], ids[own]), sample_groups=units[own])
            for own in np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)
        ]
        table = SampleTable.of(classes)
        study = Study.of(table, space, block_means, min(threads, 2), limit=len(rows))
        if (held := study.held) is None:
            return Verdicts(best[position], wrong[position], best_chance[position], strange[position], [])
        trial = fit_trial(study.candidates, list(range(len(study.candidates.drafts))), held)
    queries, right = study.folds.queries, is_right(trial.match.scores)
    best[queries] = answers = held.classes[np.arange(len(queries)), trial.match.scores.argmax(axis=1)]
    noise = trial.calibration.softmax.label_noise
    kept, slipped = label_likelihoods(trial.probabilities[:, 0], noise, len(classes))
    wrong[queries] = np.where(right, 0, slipped / (kept + slipped).clip(min=1e-300))
    rivals = trial.probabilities[:, 1:]
    best_chance[queries] = wrong[queries] * rivals.max(axis=1, initial=0) / rivals.sum(axis=1).clip(min=1e-300)
    strange[queries] = _strangeness(np.where(held.is_present, trial.match.likeness, -np.inf).max(axis=1), answers)

    confused = Counter(map(tuple, np.sort(np.column_stack([held.labels, answers])[~right], axis=1).tolist()))
    tried = np.bincount(held.labels, minlength=len(classes))
    shares = {pair: count / tried[list(pair)].sum() for pair, count in confused.items()}
    overlaps = [
        (pair[0], pair[1], float(share))
        for pair, share in shares.items()
        if share >= OVERLAP and confused[pair] >= MIN_CONFUSED
    ]
    overlaps.sort(key=lambda each: -each[2])
    return Verdicts(best[position], wrong[position], best_chance[position], strange[position], overlaps)


def _strangeness(likeness: np.ndarray, answers: np.ndarray) -> np.ndarray:
    order, usual = np.argsort(answers, kind="stable"), np.zeros(len(answers))
    overall = [float(np.median(likeness))] * 2
    for rows in np.split(order, np.flatnonzero(np.diff(answers[order])) + 1):
        # Two ordinary values are thrown in, so that a class with few answers doesn't set its own standard.
        usual[rows] = np.median([*likeness[rows], *overall])
    shortfall = usual - likeness
    return shortfall / max(1.4826 * float(np.median(np.abs(shortfall))), 0.01)
