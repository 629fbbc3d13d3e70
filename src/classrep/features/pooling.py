"""How a tap's map becomes a block of features: in a backbone's graph, or late, as the paper does it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from classrep.features.space import Tap, spans

if TYPE_CHECKING:
    from classrep.features.builder import Builder


def add_block(op: Builder, value: str, tap: Tap) -> str:
    """Turn a (1, C, H, W) map into the tap's (1, width) features."""
    if tap.pool == "std":
        # The length of the deviations differs from their standard deviation only by a constant.
        deviations = op("Sub", value, op("ReduceMean", value, [2, 3]))
        value = op("Mul", op("ReduceL2", deviations, [2, 3]), (tap.shape[1] * tap.shape[2]) ** -0.5)
    elif tap.pool != "none" and not tap.pools_late:
        if tap.window is None:
            value = op({"avg": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin"}[tap.pool], value, [2, 3])
        else:
            square, edges = [tap.window] * 2, {"ceil_mode": 1} if tap.pool == "cells" else {}
            value = op("AveragePool", value, kernel_shape=square, strides=square, **edges)
    value = op("Flatten", value)
    return value if tap.length is None else op("Mul", op("Div", value, op.length(value)), float(tap.length))


def pooled(features: np.ndarray, taps: Sequence[Tap]) -> np.ndarray:
    """Give (n, width) features in fp32 or better, with the pooling left for class means and queries (CRL IV-D.3)."""
    features = features.astype(np.result_type(features, np.float32), copy=False)
    if not any(tap.pools_late for tap in taps):
        return features
    columns = spans(tap.width for tap in taps)
    return np.hstack([_pooled_block(features[:, own], tap) for own, tap in zip(columns, taps, strict=True)])


def add_pooled(op: Builder, features: str, taps: Sequence[Tap]) -> str:
    """Do as `pooled` does, to (1, width) features."""
    blocks = []
    for own, tap in zip(spans(tap.width for tap in taps), taps, strict=True):
        value = op.columns(features, own)
        if tap.pools_late:
            sign, window = 1.0 if tap.pool == "max" else -1.0, [tap.window] * 2
            cells = op("Mul", op("Reshape", value, [1, *tap.shape]), sign)
            value = op("Mul", op("Flatten", op("MaxPool", cells, kernel_shape=window, strides=window)), sign)
        blocks.append(value)
    return op("Concat", *blocks, axis=1)


def _pooled_block(features: np.ndarray, tap: Tap) -> np.ndarray:
    if tap.window is None or not tap.pools_late:
        return features
    (channels, rows, columns), side = tap.shape, tap.window
    rows, columns = rows // side, columns // side
    cells = features.reshape(len(features), *tap.shape)[:, :, : rows * side, : columns * side]
    squares = cells.reshape(len(features), channels, rows, side, columns, side)
    reduced = squares.max(axis=(3, 5)) if tap.pool == "max" else squares.min(axis=(3, 5))
    return reduced.reshape(len(features), tap.pooled_width)
