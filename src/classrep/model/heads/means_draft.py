"""Derive a MeansHead from the representatives, with no training."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from classrep.features.pooling import pooled
from classrep.features.space import Tap
from classrep.model.algebra import lengths, runs, to_half_precision, weighted_sums
from classrep.model.folds import Fold
from classrep.model.heads.base import Draft, RowMatcher
from classrep.model.heads.means import MeansHead
from classrep.model.heads.whitening import fit_whitening, unlearning, whiten
from classrep.model.table import SampleTable

# The whitening is estimated from at most this many samples, and this many values.
MAX_ROWS, MAX_VALUES = 5000, 2**25
MAX_NOISE_RATIO = 4.0
MIN_INDEPENDENT = 0.9


class MeansDraft(Draft):
    """Reads `taps`, which are stored in the table's `columns`, and begin at `start` in their look's pooled vector.

    Unless it is `whitened`, it is the paper's head: the plain cosine with the plain mean of every image.
    """

    def __init__(self, table: SampleTable, taps: Sequence[Tap], columns: slice, start: int, *, whitened: bool) -> None:
        self.weight = sum(tap.weight for tap in taps)
        self._table, self._taps, self._columns, self._start = table, taps, columns, start
        self._weights = table.weights if whitened else np.ones_like(table.weights)
        width = sum(tap.width for tap in taps)

        # Residuals are taken about the means of these rows alone, which lets a fold remove some exactly.
        limit = min(MAX_ROWS, MAX_VALUES // width) if whitened else 0
        self._rows = table.spread(table.is_drawn & ~table.is_stray, limit, run=5)
        self._residuals, weights = self._pooled(self._rows), self._weights[self._rows]
        for own in runs(table.labels[self._rows]):
            self._residuals[own] -= weights[own] @ self._residuals[own] / weights[own].sum()
        self._row_weights = np.bincount(table.labels[self._rows], weights, len(table.classes))
        self._factor, self._ridge = fit_whitening(self._residuals * np.sqrt(weights)[:, None])

        means, counts = self._means()
        self._noise = self._noise_ratio(means, counts)
        means = whiten(means, self._factor)
        self.head = self._head(to_half_precision(means) if self._is_centred(means) else means, counts)

    def without(self, fold: Fold) -> RowMatcher:
        """The folds know only the sampled images, since the others might be related to the held-out ones."""
        held = np.flatnonzero(fold.held)
        touched, sums, lost = weighted_sums(
            self._table.features(held, self._columns), self._weights[held], self._table.labels[held]
        )
        counts, means = self._sample_counts.copy(), self._sample_means.copy()
        counts[touched] -= lost
        left = (self._sample_sums[touched] - sums) / counts[touched].clip(min=1e-3)[:, None]
        means[touched] = whiten(pooled(left, self._taps), self._factor)
        correction = self._refit_whitening(fold.held[self._rows])

        def refitted(vectors: np.ndarray) -> np.ndarray:
            return np.hstack([vectors, vectors @ correction.T])

        head = self._head(refitted(means), counts)
        return lambda rows: head.match_whitened(refitted(whiten(self._pooled(rows), self._factor)))

    def _pooled(self, rows: np.ndarray) -> np.ndarray:
        return pooled(self._table.features(rows, self._columns), self._taps)

    def _means(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each class's pooled mean and count over all its images, in which sampled ones have their weights."""
        table = self._table
        self._sample_sums = np.zeros((len(table.classes), len(table.classes[0].total[self._columns])), np.float32)
        sums = np.stack([each.total[self._columns] for each in table.classes])
        for own in runs(table.labels):
            label, weights = table.labels[own.start], self._weights[own]
            sample = table.classes[label].sample[:, self._columns].astype(np.float32)
            self._sample_sums[label] = weights @ sample
            sums[label] -= (1 - weights) @ sample
        self._sample_counts = table.total_by_class(self._weights).astype(np.float32)
        sample_means = pooled(self._sample_sums / self._sample_counts.clip(min=1e-3)[:, None], self._taps)
        self._sample_means = whiten(sample_means, self._factor)
        counts = [each.count for each in table.classes] - table.total_by_class(1 - self._weights)
        # Where the sample shows many copies, there is no telling how many the other images hold.
        copied = table.total_by_class(self._weights) < MIN_INDEPENDENT * table.total_by_class(np.ones(len(table.ids)))
        sums[copied], counts[copied] = self._sample_sums[copied], self._sample_counts[copied]
        return pooled(sums / counts[:, None], self._taps).astype(np.float32), counts.astype(np.float32)

    def _is_centred(self, means: np.ndarray) -> bool:
        return bool(self._ridge) and len(means) > 1

    def _head(self, means: np.ndarray, counts: np.ndarray) -> MeansHead:
        """The mean of a few images is noisy, which lowers its cosine with everything. The gains undo that, so
        that a small class is neither outvoted nor called unknown more than a large one.
        """
        # What is left of a class that a fold took away is only rounding error.
        is_present, counts = counts > 1e-3, counts.clip(min=1)
        centre = means[is_present].mean(axis=0) if self._is_centred(means) else np.zeros_like(means[0])
        score_gains = np.sqrt(1 + np.float32(self._noise) / counts)
        shrink = counts / (counts + 1)
        owner = np.arange(len(means))
        return MeansHead(
            self._start, (self._factor,), means, owner, centre, score_gains / score_gains.max(), shrink, -shrink
        )

    def _noise_ratio(self, means: np.ndarray, counts: np.ndarray) -> float:
        """Give the variance within classes over the squared distance of a true mean from the centre."""
        freedom = self._row_weights.sum() - np.count_nonzero(self._row_weights)
        if freedom < 0.5 or not self._is_centred(means):
            return 0.0
        variance = float(self._weights[self._rows] @ lengths(self._residuals) ** 2) / freedom
        signal = float(np.mean(lengths(means - means.mean(axis=0)) ** 2 - variance / counts))
        return float(variance / max(signal, variance / MAX_NOISE_RATIO, 1e-12))

    def _refit_whitening(self, gone: np.ndarray) -> np.ndarray:
        """Give the correction for losing some of the whitening's rows, and for the shift in the means they leave."""
        rows = self._rows[gone]
        removed, weights = whiten(self._residuals[gone], self._factor), self._weights[rows]
        touched, shifts, lost = weighted_sums(removed, weights, self._table.labels[rows])
        left = (self._row_weights[touched] - lost).astype(np.float32)
        shifts = shifts[left > 1e-3] / np.sqrt(left[left > 1e-3])[:, None]
        return unlearning(np.vstack([removed * np.sqrt(weights)[:, None], shifts]), self._ridge)
