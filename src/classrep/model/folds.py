"""Score samples as a head that had never seen them would."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from classrep.model.head import HeadFit, check_head
from classrep.model.layout import Block
from classrep.model.matcher import top_classes
from classrep.model.representative import Representative
from classrep.model.samples import Samples, sum_by
from classrep.model.whitening import unlearning, whiten
from classrep.threads import ordered_map, serial_blas

FOLDS = 10
# Each fold at work holds its own copy of the means.
MAX_THREADS = 4
MAX_QUERIES = 5000
# Classes further down than this hold too little probability to matter.
MAX_RIVALS = 128
CHUNK_VALUES = 2**22
# Clusters are found once, not in each fold, which flatters them a little. So they must win clearly.
SPLIT_ERROR_RATIO = 0.9


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out results for n rows of a Samples table."""

    rows: np.ndarray  # (n,)
    labels: np.ndarray  # (n,)
    rivals: np.ndarray  # (n, r) the best classes, best first
    scores: np.ndarray  # (n, r) their scores; -inf for a class that the fold lacked
    own_score: np.ndarray  # (n,) for the row's label
    likeness: np.ndarray  # (n,) the best over all classes

    @property
    def right(self) -> np.ndarray:
        return self.rivals[:, 0] == self.labels


def fit_head(
    classes: Sequence[Representative], blocks: Sequence[Block], kind: str, threads: int, *, limit: int = MAX_QUERIES
) -> tuple[HeadFit, HeldOut | None]:
    """Derive a head, and score up to `limit` samples on folds.

    Classes keep their clusters only if the folds favour that, which also stops a knot of wrongly
    labelled images from becoming a mean of its own.
    """
    import scipy.linalg  # noqa: F401  Loaded first, so that the limit on threads covers it.

    whitened, threads = check_head(kind) == "whitened", min(threads, MAX_THREADS)
    with serial_blas():
        samples = Samples.of(classes, split=whitened, threads=threads)
        plain = HeadFit(samples.unsplit(), blocks, whitened=whitened, threads=threads)
        plain_held = _hold_out(plain, limit, threads)
        if len(samples.owner) > len(classes):
            split = HeadFit(samples, blocks, whitened=whitened, threads=threads)
            held = _hold_out(split, limit, threads)
            if not held or not plain_held or (~held.right).sum() <= SPLIT_ERROR_RATIO * (~plain_held.right).sum():
                return split, held
    return plain, plain_held


def _hold_out(fit: HeadFit, limit: int, threads: int) -> HeldOut | None:
    """Score samples, each with its fold taken out of the means and the whitening.

    A sample is left out if its fold holds all of its class, or all of the others. Gives None if that leaves none.
    """
    samples = fit.samples
    queries = samples.spread(samples.labels, limit)
    fold = assign_folds(samples, queries)
    means = fit.transform(samples.means())

    def score(number: int) -> list[tuple[np.ndarray, ...]]:
        return list(_score_fold(fit, means, fold == number, queries[fold[queries] == number]))

    parts = [part for each in ordered_map(score, np.unique(fold[queries]), threads) for part in each]
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def assign_folds(samples: Samples, queries: np.ndarray) -> np.ndarray:
    """Deal the queries' units to folds, class by class. Rows of other units get -1, and are never held out."""
    labels = samples.labels
    # Classes go in the order of their content, so that renaming one changes nothing.
    lowest = np.full(samples.owner[-1] + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(lowest, labels, samples.ids)
    order = queries[np.lexsort((samples.units[queries], lowest[labels[queries]]))]
    units, first = np.unique(samples.units[order], return_index=True)
    fold = np.full(len(labels), -1)
    dealt = np.isin(samples.units, units)
    fold[dealt] = (np.argsort(np.argsort(first)) % FOLDS)[np.searchsorted(units, samples.units[dealt])]
    return fold


def _score_fold(
    fit: HeadFit, means: np.ndarray, held: np.ndarray, queries: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    samples, labels = fit.samples, fit.samples.labels
    touched, sums, lost = sum_by(samples.features(held), samples.cluster[held])
    counts, means = samples.counts.copy(), means.copy()
    counts[touched] -= lost
    remaining = counts[touched].clip(min=1)[:, None].astype(np.float32)
    means[touched] = fit.transform((samples.sums[touched] - sums) / remaining)
    alive = counts > 0
    classes = np.unique(samples.owner[alive])
    queries = queries[np.isin(labels[queries], classes)]
    # With no rival left, every answer would be right.
    if not len(queries) or len(classes) < min(2, len(samples.classes)):
        return

    corrections = _refit_whitening(fit, held)
    edges = np.cumsum([correction.shape[1] for correction in corrections])[:-1]

    def refitted(vectors: np.ndarray) -> np.ndarray:
        blocks = zip(np.split(vectors, edges, axis=1), corrections, strict=True)
        return np.hstack([vectors, *(block @ correction.T for block, correction in blocks)])

    matcher = fit.matcher(refitted(means[alive]), counts[alive], samples.owner[alive])
    class_count = samples.owner[-1] + 1
    step = max(1, CHUNK_VALUES // max(means.shape))
    for rows in np.split(queries, range(step, len(queries), step)):
        scores = np.full((len(rows), class_count), -np.inf, np.float32)
        scores[:, classes], likeness = matcher.match(refitted(fit.transform(samples.features(rows))))
        own, each = labels[rows], np.arange(len(rows))
        rivals = top_classes(scores, MAX_RIVALS)
        yield (
            rows,
            own,
            rivals.astype(np.int32),
            np.take_along_axis(scores, rivals, axis=1),
            scores[each, own],
            likeness.max(axis=1),
        )


def _refit_whitening(fit: HeadFit, held: np.ndarray) -> list[np.ndarray]:
    """Give each block's correction for losing the held rows, and for the shift in the means that they leave."""
    gone = held[fit.rows]
    clusters = fit.samples.cluster[fit.rows[gone]]
    corrections = []
    for residuals, factor, ridge in zip(fit.residuals, fit.factors, fit.ridges, strict=True):
        if not ridge:
            corrections.append(residuals[:0])
            continue
        removed = whiten(residuals[gone], factor)
        touched, shifts, lost = sum_by(removed, clusters)
        left = fit.row_counts[touched] - lost
        shifts = shifts[left > 0] / np.sqrt(left[left > 0], dtype=np.float32)[:, None]
        corrections.append(unlearning(np.vstack([removed, shifts]), ridge))
    return corrections
