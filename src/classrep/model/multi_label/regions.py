"""An image as a few dozen regions: the whole of it first, then a grid of cells."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from classrep.features.space import FeatureSpace
from classrep.model.multi_label.records import STEPS, Place


@dataclass(frozen=True)
class Grid:
    """A square map of `patches` a side, averaged in cells of `window` patches. The last cells may be narrower."""

    channels: int
    patches: int
    window: int

    @classmethod
    def of(cls, space: FeatureSpace) -> Grid:
        cells = space.taps[-1]
        return cls(cells.shape[0], cells.shape[1], cells.window or 1)

    @classmethod
    def suits(cls, space: FeatureSpace) -> bool:
        """Whether a space is a class token, followed by cells that cover the image."""
        grid, widths = cls.of(space), [tap.width for tap in space.taps if tap.length is None]
        return len(space.taps) == 2 and widths == [grid.channels, grid.channels * grid.side**2]

    @property
    def side(self) -> int:
        return math.ceil(self.patches / self.window)

    @property
    def regions(self) -> int:
        return 1 + self.side**2

    def split(self, features: np.ndarray) -> np.ndarray:
        """Turn (n, width) features into (n, regions, channels), in fp32."""
        regions = np.empty((len(features), self.regions, self.channels), np.float32)
        regions[:, 0] = features[:, : self.channels]
        regions[:, 1:] = features[:, self.channels :].reshape(len(features), self.channels, -1).transpose(0, 2, 1)
        return regions

    def covered(self, places: Iterable[Place]) -> np.ndarray:
        """Give the share of each region that lies in some box. The whole image counts as outside."""
        edges = np.minimum(np.arange(self.side + 1) * self.window, self.patches) * STEPS / self.patches

        def along(low: int, high: int) -> np.ndarray:
            return (np.minimum(edges[1:], high) - np.maximum(edges[:-1], low)).clip(min=0) / np.diff(edges)

        shares = sum(np.outer(along(box.top, box.bottom), along(box.left, box.right)) for box in places)
        return np.concatenate([[0], np.minimum(shares, 1).ravel()])

    def as_map(self, values: np.ndarray) -> np.ndarray:
        """Lay out a value for each region as a (patches, patches) map of the image."""
        cell = np.arange(self.patches) // self.window
        return values[1:].reshape(self.side, self.side)[np.ix_(cell, cell)]


class Sample(NamedTuple):
    """One image's regions as a bank keeps them, in half the space of fp16."""

    levels: np.ndarray  # (regions, channels) int8
    steps: np.ndarray  # (regions,) float32

    @classmethod
    def of(cls, regions: np.ndarray) -> Sample:
        steps = np.maximum(np.abs(regions).max(axis=1) / 127, np.float32(1e-12))
        return cls(np.round(regions / steps[:, None]).astype(np.int8), steps)

    def regions(self) -> np.ndarray:
        return self.levels * self.steps[:, None]


def overviews(regions: np.ndarray) -> np.ndarray:
    """Describe whole images by their class token and their mean cell, side by side."""
    return np.hstack([regions[:, 0], regions[:, 1:].mean(axis=1)])
