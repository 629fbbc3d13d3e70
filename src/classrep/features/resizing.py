"""Resize an image inside a graph, to the very pixels that Pillow's bicubic filter gives.

ONNX's own Resize rounds a few pixels the other way. That is enough to change how an int8 network rounds, and so to
move a probability by a few points and across its threshold.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# Pillow's weights are whole numbers of this fraction of 1.
ONE = 2**22
# The exact way takes about 60 bytes of memory a pixel.
MAX_EXACT_PIXELS = 3_000_000


def add_resized(op: Builder, image: str, sides: Any) -> str:
    """Resize (H, W, 3) uint8 pixels to a height and width."""
    planes = op("Unsqueeze", op("Transpose", image, perm=[2, 0, 1]), [0])
    return op("Transpose", op("Squeeze", op.resized(planes, op("Concat", [1, 3], sides, axis=0)), [0]), perm=[1, 2, 0])


def add_exactly_resized(op: Builder, image: str, sides: Any, reducing_gap: float) -> str:
    """Do as `add_resized` does, but exactly.

    The library first shrinks a very large image by a whole factor. That isn't copied here, and Resize is used instead.
    """
    shape, sides = op("Shape", image, end=2), op("Identity", sides)
    height, width = op.rows(sides, 0, 1), op.rows(sides, 1, 2)
    is_near = op("Less", op("ReduceMax", op("Div", shape, sides)), int(2 * reducing_gap))
    is_small = op("And", is_near, op("LessOrEqual", op("ReduceProd", shape), MAX_EXACT_PIXELS))

    def exactly() -> list[str]:
        def width_first() -> list[str]:
            return [_along_rows(op, _along_columns(op, image, width), height)]

        if not _tall_images_go_by_height_first():
            return width_first()
        taller, wider = (op.rows(op("Sub", shape, sides), axis, axis + 1) for axis in (0, 1))
        is_tall = op("Greater", taller, op("Max", op("Mul", wider, 2), 0))
        return op.either(is_tall, lambda: [_along_columns(op, _along_rows(op, image, height), width)], width_first)

    (resized,) = op.either(is_small, exactly, lambda: [add_resized(op, image, sides)])
    return op("Reshape", resized, op("Concat", sides, [3], axis=0))


def _tall_images_go_by_height_first() -> bool:
    """Pillow rounds between its two passes, and its later releases choose their order by the image's shape."""
    tall = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 12, 3), np.uint8))
    return tall.resize((8, 8)).tobytes() == tall.resize((12, 8)).resize((8, 8)).tobytes()


def _along_columns(op: Builder, image: str, size: str) -> str:
    return op("Transpose", _along_rows(op, op("Transpose", image, perm=[1, 0, 2]), size), perm=[1, 0, 2])


def _along_rows(op: Builder, image: str, size: str) -> str:
    """Give an image `size` rows. Each is a weighted sum of the few rows around its centre."""
    rows, weights = _filter(op, op("Shape", image, end=1), size)
    near = op.cast(op("Gather", op("Flatten", image), rows), np.int32)
    sums = op("Add", op("MatMul", op("Unsqueeze", weights, [1]), near), np.int32(ONE // 2))
    levels = op("Min", op("Max", op("Div", sums, np.int32(ONE)), np.int32(0)), np.int32(255))
    return op("Reshape", op.cast(levels, np.uint8), op("Concat", size, [-1, 3], axis=0))


def _filter(op: Builder, length: str, size: str) -> tuple[str, str]:
    """Give the (size, taps) rows that each new one is made of, and their weights. Like Pillow, it works in float64."""

    def double(value: object) -> str:
        return op.cast(value, np.float64)

    def horner(x: str, *coefficients: float) -> str:
        total = double(coefficients[0])
        for each in coefficients[1:]:
            total = op("Add", op("Mul", total, x), double(each))
        return total

    scale = op("Div", double(length), double(size))
    stretch = op("Max", scale, double(1))
    places = double(op("Unsqueeze", op("Range", 0, op("Squeeze", size), 1), [1]))
    reach, centres = op("Mul", stretch, double(2)), op("Mul", op("Add", places, double(0.5)), scale)
    first = op("Max", op.cast(op("Add", op("Sub", centres, reach), double(0.5)), np.int64), 0)
    taps = op("Squeeze", op("Add", op.cast(op("Mul", reach, double(2)), np.int64), 2))
    rows = op("Add", first, op("Range", 0, taps, 1))
    apart = op("Abs", op("Div", op("Add", op("Sub", double(rows), centres), double(0.5)), stretch))
    curve = op("Where", op("Less", apart, double(1)), horner(apart, 1.5, -2.5, 0, 1), horner(apart, -0.5, 2.5, -4, 2))
    curve = op("Mul", curve, double(op("And", op("Less", apart, double(2)), op("Less", rows, length))))
    weights = op("Mul", op("Div", curve, op("ReduceSum", curve, [1])), double(ONE))
    rounded = op.cast(op("Add", weights, op("Mul", op("Sign", weights), double(0.5))), np.int32)
    return op("Min", rows, op("Sub", length, 1)), rounded
