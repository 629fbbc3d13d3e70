"""How a feature vector divides into blocks, and the paper's pooling of finished representatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Block:
    """Features from one layer, which are whitened together.

    With a `window`, they are a (channels, rows, columns) map whose squares the head reduces by
    `pool`, max or min: in class means and in queries, as in CRL Section IV-D.3.
    """

    shape: tuple[int, ...]
    pool: str | None = None
    window: int = 1

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))

    def pooled(self, features: np.ndarray) -> np.ndarray:
        if self.pool is None:
            return features
        (channels, rows, columns), side = self.shape, self.window
        rows, columns = rows // side, columns // side
        cells = features.reshape(len(features), *self.shape)[:, :, : rows * side, : columns * side]
        squares = cells.reshape(len(features), channels, rows, side, columns, side)
        reduced = squares.max(axis=(3, 5)) if self.pool == "max" else squares.min(axis=(3, 5))
        return reduced.reshape(len(features), channels * rows * columns)


def split(features: np.ndarray, blocks: Sequence[Block]) -> Iterator[np.ndarray]:
    """Give each block of (n, width) features, pooled, in fp32 or better."""
    start, precision = 0, np.result_type(features, np.float32)
    for block in blocks:
        yield block.pooled(features[:, start : start + block.width].astype(precision, copy=False))
        start += block.width
