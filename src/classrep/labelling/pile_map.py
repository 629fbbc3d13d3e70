"""PileMap: a pile's images as short vectors, in which like images lie close together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.space import FeatureSpace
from classrep.labelling.covering import Cover, near_copies
from classrep.model.algebra import TINY, lengths, unit_rows
from classrep.model.related import column_scales
from classrep.threads import serial_blas

WIDTH = 128
# The axes are found from at most this many images, and this many values.
SAMPLE_ROWS, SAMPLE_VALUES = 2000, 2**24
BATCH_VALUES = 2**21
# Taking too many images for near-copies hardly moves the centre, so the limits on them are wide here.
WEIGHING_SLACK = 1.25
# An image and this many nearest others are mostly of one kind, so what they differ in counts for less.
NEIGHBOURS = 2
# Pairs count for less the further they are beyond this share of the closest.
CLOSE_SHARE = 0.75
# The ridge of that whitening, as a share of the mean variance.
SHRINKAGE = 1.0


@dataclass(frozen=True, eq=False)
class PileMap:
    """`vectors` are (n, at most WIDTH) fp32 unit rows. The product of two is their likeness, about 0 if unrelated."""

    vectors: np.ndarray
    centre: np.ndarray  # (features,)
    axes: np.ndarray  # (features, at most WIDTH)

    @classmethod
    def of(cls, features: np.ndarray, space: FeatureSpace) -> PileMap:
        """Map (n, width) stored features, which hold every look of the space or only the first ones."""
        width = features.shape[1]
        if width not in [look.stop for look in space.columns]:
            raise ClassrepError(f"The features are {width:,} wide, which fits no look of {space}. Embed them again.")
        rng, scales = np.random.default_rng(0), column_scales(space)[:width]
        rows = np.sort(rng.permutation(len(features))[: min(SAMPLE_ROWS, max(WIDTH, SAMPLE_VALUES // width))])
        sample = features[rows].astype(np.float32)
        with serial_blas():
            weights = _weights(unit_rows(sample * scales))
            centre = weights @ sample
            sample = (sample - centre) * scales
            axes = _main_axes(sample * np.sqrt(weights)[:, None], rng)
            axes = axes @ _neighbour_whitening(unit_rows(sample @ axes))
        return cls(np.zeros((0, axes.shape[1]), np.float32), centre, axes * scales[:, None]).extended(features)

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def cover(self) -> Cover:
        with serial_blas():
            return Cover.of(self.vectors)

    def place(self, features: np.ndarray) -> np.ndarray:
        """Give the vectors of other images, such as a model's samples. Later looks' columns are ignored."""
        vectors = np.empty((len(features), self.axes.shape[1]), np.float32)
        step = max(1, BATCH_VALUES // len(self.centre))
        with serial_blas():
            for start in range(0, len(features), step):
                batch = features[start : start + step, : len(self.centre)]
                vectors[start : start + step] = unit_rows((batch - self.centre) @ self.axes)
        return vectors

    def extended(self, features: np.ndarray) -> PileMap:
        """Add rows at the end, on the same axes. Once the pile has doubled, map it afresh instead."""
        return replace(self, vectors=np.concatenate([self.vectors, self.place(features)]))


def _weights(vectors: np.ndarray) -> np.ndarray:
    """Let near-copies share one image's weight. Centred on a long burst, a map would show its frames as all unlike."""
    sets = near_copies(vectors @ vectors.T, WEIGHING_SLACK)
    weights = 1 / np.bincount(sets)[sets]
    return (weights / weights.sum()).astype(np.float32)


def _main_axes(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give orthonormal columns that about span the principal components, by Halko's randomised range finder."""
    axes = rng.standard_normal((centred.shape[1], min(WIDTH, centred.shape[1])), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _neighbour_whitening(vectors: np.ndarray) -> np.ndarray:
    """Do as a model's within-class whitening does, with nearest neighbours in place of classmates."""
    if len(vectors) <= 2 * NEIGHBOURS:
        return np.eye(vectors.shape[1], dtype=np.float32)
    distances = 1 - vectors @ vectors.T
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    differences = (vectors[:, None] - vectors[nearest]).reshape(-1, vectors.shape[1])
    # The neighbours of a lone image are of another kind, and what sets it apart must not be whitened away.
    sizes = lengths(differences)
    differences *= np.minimum(1, np.quantile(sizes, CLOSE_SHARE) / sizes)[:, None] ** 2
    variances, directions = np.linalg.eigh(differences.T @ differences)
    return np.asarray(directions / np.sqrt(variances.clip(min=0) + SHRINKAGE * max(variances.mean(), TINY)))
