"""Sketch: a few of an image's patches, in little space, that stand for all of them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

# Each feature keeps 4 bits. That adds about 1% to its variance, which the whitening's shrinkage hides.
LEVELS = 15
# One patch in this many, from the first on, is drawn by chance, so that the usual ones are there too.
DRAWN_EVERY = 4


@dataclass(frozen=True, eq=False)
class Sketch:
    """The most telling patches come first, so that the start of a sketch is a sketch too."""

    codes: np.ndarray  # (patches, channels / 2) uint8, two features a byte
    lowest: np.ndarray  # (channels,) float16
    steps: np.ndarray  # (channels,) float16

    @classmethod
    def of(cls, tiles: Iterable[np.ndarray], size: int) -> Sketch:
        """Sketch (patches, channels) tiles, holding no more than one of them and `size` earlier patches."""
        rng, kept, lots = np.random.default_rng(0), None, np.zeros(0)
        for tile in tiles:
            patches = tile if kept is None else np.concatenate([kept, tile])
            lots = np.concatenate([lots, rng.random(len(tile))])
            rows = _telling(patches, lots, size)
            kept, lots = patches[rows], lots[rows]
        assert kept is not None
        lowest = kept.min(axis=0).astype(np.float16)
        steps = np.maximum((kept.max(axis=0) - lowest) / LEVELS, 1e-4).astype(np.float16)
        levels = np.round((kept - lowest) / steps).clip(0, LEVELS).astype(np.uint8)
        return cls(levels[:, ::2] << 4 | levels[:, 1::2], lowest, steps)

    def __len__(self) -> int:
        return len(self.codes)

    def first(self, count: int) -> Sketch:
        return self if count >= len(self) else Sketch(self.codes[:count].copy(), self.lowest, self.steps)

    def patches(self) -> np.ndarray:
        levels = np.stack([self.codes >> 4, self.codes & LEVELS], axis=2).reshape(len(self), -1)
        return levels * self.steps.astype(np.float32) + self.lowest.astype(np.float32)


def _telling(patches: np.ndarray, lots: np.ndarray, size: int) -> list[int]:
    """Choose the patches of the lowest lots, and between them each that is furthest from all before (k-centre)."""
    products, count = patches @ patches.T, min(size, len(patches))
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    drawn = np.argsort(lots)[: math.ceil(count / DRAWN_EVERY)]
    chosen, nearest = list[int](), np.full(len(patches), np.inf, np.float32)
    nearest[drawn] = -np.inf
    for place in range(count):
        chosen.append(row := int(nearest.argmax() if place % DRAWN_EVERY else drawn[place // DRAWN_EVERY]))
        np.minimum(nearest, distances[row], out=nearest)
        nearest[row] = -np.inf
    return chosen
