"""PileMap: a pile's images as short vectors, in which like images lie close together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.space import FeatureSpace
from classrep.model.algebra import unit_rows
from classrep.threads import serial_blas

WIDTH = 128
SAMPLE_ROWS = 1500
BATCH = 1024


@dataclass(frozen=True, eq=False)
class PileMap:
    """`vectors` are (n, at most WIDTH) fp32 unit rows, so the product of two is their likeness, from -1 to 1."""

    vectors: np.ndarray
    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, space: FeatureSpace) -> PileMap:
        """Map (n, width) stored features, which hold every look of the space or only the first ones."""
        if features.shape[1] not in [look.stop for look in space.columns]:
            raise ClassrepError(f"The features are {features.shape[1]} wide, which is no whole looks of {space}.")
        scales = np.array([tap.weight**0.5 / (tap.length or 1) for tap in space.taps], np.float32)
        scales = np.repeat(scales, [tap.width for tap in space.taps])[: features.shape[1]]
        rng = np.random.default_rng(0)
        sample = features[np.sort(rng.permutation(len(features))[:SAMPLE_ROWS])].astype(np.float32)
        centre = sample.sum(axis=0) / max(len(sample), 1)
        sample = (sample - centre) * scales
        with serial_blas():
            axes = np.linalg.qr(
                sample.T @ (sample @ (sample.T @ rng.standard_normal((len(sample), WIDTH), np.float32)))
            )[0]
        empty = cls(np.zeros((0, axes.shape[1]), np.float32), centre, axes * scales[:, None])
        return empty.extended(features)

    def __len__(self) -> int:
        return len(self.vectors)

    def place(self, features: np.ndarray) -> np.ndarray:
        """Give the vectors of other images, such as a model's samples. Later looks' columns are ignored."""
        vectors = np.empty((len(features), self.axes.shape[1]), np.float32)
        with serial_blas():
            for start in range(0, len(features), BATCH):
                batch = features[start : start + BATCH, : len(self.centre)]
                vectors[start : start + BATCH] = unit_rows((batch - self.centre) @ self.axes)
        return vectors

    def extended(self, features: np.ndarray) -> PileMap:
        """Add rows at the end, at the cost of those rows alone. Once the pile has doubled, map it afresh instead."""
        return replace(self, vectors=np.concatenate([self.vectors, self.place(features)]))
