"""Fit every label's two scores, and score each sampled image with fits that never saw it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from classrep.model.algebra import unit_rows
from classrep.model.folds import FOLDS
from classrep.model.multi_label import scoring
from classrep.model.multi_label.locating import Others, Positives, locate, shares
from classrep.model.multi_label.regions import Grid, Sample
from classrep.model.multi_label.table import LabelTable
from classrep.threads import batches, ordered_map

# A label learns from at most this many images that show it, and as many that don't.
MAX_EXAMPLES = 384
# A label with this many sure negatives has no need of unlabelled images.
ENOUGH_NEGATIVES = 64
WHITENING_IMAGES, BATCH = 512, 128


class Fit(NamedTuple):
    """One label's scores. The first axis is the fold, and the last entry on it is the fit to all images."""

    directions: np.ndarray  # (fits, channels)
    levels: np.ndarray  # (fits,)
    own_overviews: np.ndarray  # (fits, 2 * channels) the mean overview of its images
    other_overviews: np.ndarray  # the same for the other images
    has_both: np.ndarray  # (fits,) whether there were images of both kinds


@dataclass(frozen=True, eq=False)
class Scored:
    """The scorers that were fitted to all images, and the held-out scores. Both scores are near 0 without the label."""

    mean: np.ndarray  # (channels,)
    whitening: np.ndarray  # (channels, channels)
    directions: np.ndarray  # (labels, channels)
    overview_weights: np.ndarray  # (labels, 2 * channels)
    levels: np.ndarray  # (labels, 2) what is taken off each score
    scores: np.ndarray  # (rows, labels, 2)
    is_tested: np.ndarray  # (rows, labels) whether the image's fold left enough to learn the label from
    leans_on_unlabelled: np.ndarray  # (labels,)


def score(table: LabelTable, grid: Grid, threads: int) -> Scored:
    mean, matrix = _region_whitening(table, grid)
    regions = np.empty((len(table.ids), grid.regions, grid.channels), np.float32)
    for rows in batches(range(len(regions)), BATCH):
        regions[rows] = scoring.whitened(_regions([table.samples[row] for row in rows]), mean, matrix)

    negatives, unlabelled = (table.weights @ each for each in (table.judged & ~table.shown, ~table.judged))
    leans = (negatives < ENOUGH_NEGATIVES) & (unlabelled > negatives)
    fits = ordered_map(lambda column: _fit(table, grid, regions, column, leans[column]), range(len(leans)), threads)
    every = Fit(*(np.stack(each, axis=1) for each in zip(*fits, strict=True)))

    def overview_scorer(fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Linear discriminants, with one covariance for all labels. Give their weights, and both scores' levels."""
        seen = table.learns_from[fold]
        _, root = scoring.whitening(table.overviews[seen], table.whitening_weights[seen], scoring.OVERVIEW_SHRINKAGE)
        gaps = (every.own_overviews[fold] - every.other_overviews[fold]) * every.has_both[fold, :, None]
        weights = unit_rows(gaps @ root) @ root.T
        return weights, np.column_stack([every.levels[fold], (weights * every.other_overviews[fold]).sum(axis=1)])

    scores = np.zeros((*table.shown.shape, 2), np.float32)
    tested = [fold for fold in np.unique(table.folds) if every.has_both[fold].any()]
    for fold, (weights, levels) in zip(tested, ordered_map(overview_scorer, tested, threads), strict=True):
        for rows in batches(np.flatnonzero(table.folds == fold).tolist(), BATCH):
            best = scoring.best_regions(scoring.region_scores(regions[rows], every.directions[fold]))[0].T
            scores[rows] = np.stack([best, table.overviews[rows] @ weights.T], axis=2) - levels
    weights, levels = overview_scorer(FOLDS)
    return Scored(mean, matrix, every.directions[FOLDS], weights, levels, scores, every.has_both[table.folds], leans)


def _region_whitening(table: LabelTable, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    rows = np.argsort(-table.whitening_weights, kind="stable")[:WHITENING_IMAGES]
    drawn = _regions([table.samples[row] for row in rows]).reshape(-1, grid.channels)
    return scoring.whitening(drawn, np.repeat(table.whitening_weights[rows], grid.regions), scoring.REGION_SHRINKAGE)


def _regions(samples: Sequence[Sample]) -> np.ndarray:
    return np.stack([sample.regions() for sample in samples])


def _fit(table: LabelTable, grid: Grid, regions: np.ndarray, column: int, with_unlabelled: bool) -> Fit:
    shown, judged, label = table.shown[:, column], table.judged[:, column], table.labels[column]
    unlabelled = np.flatnonzero(~judged & with_unlabelled)
    own = _examples(table, np.flatnonzero(shown))
    rest = np.concatenate([_examples(table, np.flatnonzero(judged & ~shown)), unlabelled])[:MAX_EXAMPLES]
    covered = np.zeros((len(own), grid.regions), np.float32)
    for place, row in enumerate(own):
        if boxes := sorted(box for box in table.records[row].places if box.label == label):
            covered[place] = grid.covered(boxes)
    weights = (table.learns_from * table.weights).astype(np.float32)
    has_both = weights[:, own].any(axis=1) & weights[:, rest].any(axis=1)
    if not has_both.any():
        nothing = np.zeros((FOLDS + 1, table.overviews.shape[1]), np.float32)
        level = scoring.best_regions(np.zeros((FOLDS + 1, grid.regions), np.float32))[0]
        return Fit(nothing[:, : grid.channels], level, nothing, nothing, has_both)
    found = locate(
        Positives(regions[own], weights[:, own], table.copies[own], covered),
        Others(regions[rest], weights[:, rest], ~judged[rest]),
    )
    overviews = shares(weights[:, own]) @ table.overviews[own], found.other_weights @ table.overviews[rest]
    return Fit(found.directions, found.levels, *overviews, has_both)


def _examples(table: LabelTable, rows: np.ndarray) -> np.ndarray:
    """Choose among too many images: corrections first, up to half of the places, and then a fair draw."""
    corrections = [row for row in rows.tolist() if table.records[row].settled][: MAX_EXAMPLES // 2]
    return np.sort(rows[np.argsort(~np.isin(rows, corrections), kind="stable")][:MAX_EXAMPLES])
