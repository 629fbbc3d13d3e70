"""Head: what prediction needs, derived from the representatives with no training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from classrep.errors import ClassrepError
from classrep.model.layout import Block, split
from classrep.model.matcher import Matcher, lengths
from classrep.model.samples import Samples, sum_by
from classrep.model.whitening import fit_whitening, whiten
from classrep.threads import ordered_map

HEADS = ("whitened", "cosine")
# The whitening is estimated from at most this many samples, and this many values.
MAX_ROWS, MAX_VALUES = 5000, 2**25
MAX_NOISE_RATIO = 4.0


def check_head(kind: str) -> str:
    if kind not in HEADS:
        raise ClassrepError(f"There is no head {kind!r}. Choose from: {', '.join(HEADS)}.")
    return kind


@dataclass(frozen=True, eq=False)
class Head:
    """`cosine` is CRL Eq. 7 and 8. `whitened` first centres the features and whitens each block."""

    blocks: tuple[Block, ...]
    factors: tuple[np.ndarray, ...]
    matcher: Matcher

    def transform(self, features: np.ndarray) -> np.ndarray:
        return _transform(features, self.blocks, self.factors)

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give (n, classes) scores and likenesses for (n, width) features."""
        return self.matcher.match(self.transform(features))


class HeadFit:
    """A head being derived, with the working that its held-out folds reuse."""

    def __init__(self, samples: Samples, blocks: Sequence[Block], *, whitened: bool, threads: int) -> None:
        self.samples, self.blocks, classes = samples, tuple(blocks), samples.classes
        limit = min(MAX_ROWS, MAX_VALUES // samples.sums.shape[1])
        self.rows = samples.spread(samples.cluster, limit, run=5)

        # Residuals are taken about the means of these rows alone, which lets a fold remove some exactly.
        clusters = samples.cluster[self.rows]
        self.row_counts = np.bincount(clusters, minlength=len(samples.owner))

        def fit_block(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            present, sums, counts = sum_by(block, clusters)
            sums /= counts[:, None]
            block -= sums[np.searchsorted(present, clusters)]
            return block, *fit_whitening(block if whitened else block[:0])

        fits = ordered_map(fit_block, split(samples.features(self.rows), blocks), threads)
        self.residuals, self.factors, self.ridges = zip(*fits, strict=True)
        self.centred = any(self.ridges) and len(classes) > 1

        # A class of one cluster has its exact mean, over all its images and not just the sample.
        means, counts = samples.means(), samples.counts.copy()
        for cluster in np.flatnonzero(np.bincount(samples.owner)[samples.owner] == 1):
            representative = classes[samples.owner[cluster]]
            means[cluster], counts[cluster] = representative.mean, representative.count
        self._noise = self._noise_ratios(np.hstack(list(split(means, blocks))), counts)
        self.head = Head(self.blocks, self.factors, self.matcher(self.transform(means), counts, samples.owner))

    def transform(self, features: np.ndarray) -> np.ndarray:
        return _transform(features, self.blocks, self.factors)

    def matcher(self, means: np.ndarray, counts: np.ndarray, owner: np.ndarray) -> Matcher:
        """Match against transformed `means`, each of `counts` images and of the class `owner`."""
        centred = self.centred and owner[0] != owner[-1]
        centre = _centre(means, counts, owner) if centred else np.zeros(means.shape[1], np.float32)
        gains = [np.sqrt(1 + ratio / counts).astype(np.float32) for ratio in self._noise]
        return Matcher(means, owner, centre, gains[0] / gains[0].max(), gains[1])

    def _noise_ratios(self, means: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
        """Give the variance within classes over the squared length of a true mean: centred, then not."""
        freedom = len(self.rows) - np.count_nonzero(self.row_counts)
        if not freedom:
            return 0.0, 0.0
        variance = sum(float((lengths(block) ** 2).sum()) for block in self.residuals) / freedom

        def ratio(vectors: np.ndarray) -> float:
            signal = float(np.mean(lengths(vectors) ** 2 - variance / counts))
            return variance / max(signal, variance / MAX_NOISE_RATIO, 1e-12)

        centred = ratio(means - _centre(means, counts, self.samples.owner)) if self.centred else 0.0
        return centred, ratio(means)


def _transform(features: np.ndarray, blocks: Sequence[Block], factors: Sequence[np.ndarray]) -> np.ndarray:
    return np.hstack(list(map(whiten, split(features, blocks), factors)))


def _centre(means: np.ndarray, counts: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Give the mean of the class means."""
    shares = counts / np.bincount(owner, weights=counts)[owner]
    return (shares / shares.sum()).astype(np.float32) @ means
