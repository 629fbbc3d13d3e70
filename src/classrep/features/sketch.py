"""Sketch: a few of an image's patches, in little space, that stand for all of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

# Each feature keeps 4 bits. That adds about 1% to its variance, which the whitening's shrinkage hides.
LEVELS = 15
# One patch in this many is drawn by chance, so that the usual ones are there too.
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
        kept = None
        for tile in tiles:
            patches = tile if kept is None else np.concatenate([kept, tile])
            kept = patches[_telling(patches, size)]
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


def _telling(patches: np.ndarray, count: int) -> list[int]:
    """Choose each next patch as the one that is furthest from all those chosen (greedy k-centre)."""
    products = patches @ patches.T
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    drawn = iter(np.random.default_rng(0).permutation(len(patches)).tolist())
    chosen, nearest = list[int](), np.full(len(patches), np.inf, np.float32)
    for place in range(min(count, len(patches))):
        row = int(nearest.argmax()) if place % DRAWN_EVERY else next(each for each in drawn if nearest[each] > -np.inf)
        chosen.append(row)
        np.minimum(nearest, distances[row], out=nearest)
        nearest[row] = -np.inf
    return chosen
