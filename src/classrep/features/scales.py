"""A tile's features, from two scales. Fine patches see scratches and spots, and coarse ones a part's broken shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from classrep.features.space import Backbone

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# From a backbone and pixels to its one tapped layer's (channels, rows, columns) map.
MapOf: TypeAlias = Callable[[Backbone, np.ndarray], np.ndarray]
COARSE_WEIGHT = 0.5


def maps_of(pixels: np.ndarray, backbones: Sequence[Backbone], map_of: MapOf) -> list[np.ndarray]:
    """Give the fine map and the coarse one, in which every patch has length 1."""
    wide = pixels.astype(np.uint16)
    halved = ((wide[::2, ::2] + wide[::2, 1::2] + wide[1::2, ::2] + wide[1::2, 1::2]) // 4).astype(np.uint8)
    maps = map(map_of, backbones, (np.ascontiguousarray(pixels), halved))
    return [each / np.linalg.norm(each, axis=0) for each in maps]


def patch_features(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Give (patches, channels) features."""
    values = fine + COARSE_WEIGHT * (_doubling(coarse.shape[1]) @ coarse @ _doubling(coarse.shape[2]).T)
    return np.ascontiguousarray(values.reshape(len(values), -1).T)


def add_patch_features(
    op: Builder, pixels: str, backbones: Sequence[Backbone], map_of: Callable[[Backbone, str], str]
) -> str:
    """Do as `maps_of` and `patch_features` do in ONNX."""
    planes = op.cast(op("Unsqueeze", op("Transpose", pixels, perm=[2, 0, 1]), [0]))
    means = op.cast(op("AveragePool", planes, kernel_shape=[2, 2], strides=[2, 2]), np.uint8)
    maps = map(map_of, backbones, (pixels, op("Transpose", op("Squeeze", means, [0]), perm=[1, 2, 0])))
    fine, coarse = (op("Div", each, op.length(each)) for each in maps)
    doubled = op("Resize", coarse, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    return op("Transpose", op("Flatten", op("Add", fine, op("Mul", doubled, COARSE_WEIGHT)), axis=2))


def _doubling(length: int) -> np.ndarray:
    """Give the matrix that interpolates so many values to twice as many, linearly."""
    places = (np.arange(2 * length) / 2 - 0.25).clip(0, length - 1)
    return (1 - np.abs(places[:, None] - np.arange(length))).clip(min=0).astype(np.float32)
