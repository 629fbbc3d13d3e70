"""Cover an image with tiles of patches, and join the tiles' maps again. The NumPy and ONNX forms sit side by side."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from classrep.errors import ImageError, option
from classrep.features.families.dinov2 import PATCH
from classrep.features.resizing import add_exactly_resized
from classrep.features.space import FeatureSpace

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# An image that needs tiles gets small ones, in which a patch costs about half as much. Each overlaps the next, since
# the patches at a tile's edge see only half of their surroundings. All three are in patches, and are even, as
# an image's sides are, so that a tile can be halved.
TILE, OVERLAP = 20, 2
STEP = TILE - OVERLAP
MAX_PATCHES = 250_000


class Side(NamedTuple):
    """How one side of an image is cut: its length, a tile's, and where each tile starts, in patches."""

    length: int
    tile: int
    starts: np.ndarray

    @classmethod
    def of(cls, length: int, *, is_whole: bool) -> Side:
        tile = length if is_whole else min(length, TILE)
        return cls(length, tile, np.minimum(STEP * np.arange(math.ceil((length - tile) / STEP) + 1), length - tile))

    def owners(self) -> tuple[np.ndarray, np.ndarray]:
        """For each place, give the tile that sees it best, and where it is in that tile."""
        places = np.arange(self.length)
        tiles = ((places - OVERLAP // 2) // STEP).clip(0, len(self.starts) - 1)
        return tiles, places - self.starts[tiles]


@dataclass(frozen=True)
class Layout:
    rows: Side
    columns: Side

    @classmethod
    def of(cls, width: float, height: float, space: FeatureSpace) -> Layout:
        most, smallest_defect = 2 * _square_side(space) ** 2, _cell(space)
        whole = math.sqrt(width * height) / _square_side(space)
        is_whole = whole <= smallest_defect
        cell = min(whole, smallest_defect)
        rows, columns = (2 * max(1, math.floor(side / cell / 2 + 0.5)) for side in (height, width))
        if is_whole:
            rows, columns = min(rows, most), min(columns, most)
        elif rows * columns > MAX_PATCHES:
            least = math.ceil(math.sqrt(width * height / MAX_PATCHES)) + 1
            raise ImageError(
                f"at {width:.0f} x {height:.0f} pixels it is too large to search for defects of {cell:g} px; cut it "
                f"up, or fit with {option('smallest_defect')} {least} or more"
            )
        return cls(Side.of(rows, is_whole=is_whole), Side.of(columns, is_whole=is_whole))

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in pixels to which the image is resized."""
        return PATCH * self.columns.length, PATCH * self.rows.length

    def cut(self, pixels: np.ndarray) -> Iterator[np.ndarray]:
        height, width = PATCH * self.rows.tile, PATCH * self.columns.tile
        for top in PATCH * self.rows.starts:
            for left in PATCH * self.columns.starts:
                yield pixels[top : top + height, left : left + width]

    def joined(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Turn each tile's value for each of its patches into one (rows, columns) map."""
        (down, row), (across, column) = self.rows.owners(), self.columns.owners()
        tiles = np.reshape(values, (len(self.rows.starts), -1, self.rows.tile, self.columns.tile))
        return tiles[down[:, None], across, row[:, None], column]


def add_map(op: Builder, image: str, space: FeatureSpace, of_tile: Callable[[str], str]) -> str:
    """Do as `Layout` does in ONNX. `of_tile` turns a tile's pixels into a value for each patch."""
    sides = op.cast(op("Shape", image, end=2), np.float64)
    whole = op("Div", op("Sqrt", op("ReduceProd", sides)), op.cast(_square_side(space), np.float64))
    smallest_defect = op.cast(_cell(space), np.float64)
    is_whole, cell = op("LessOrEqual", whole, smallest_defect), op("Min", whole, smallest_defect)
    pairs = op("Div", op("Div", sides, cell), op.cast(2, np.float64))
    lengths = op("Mul", op("Max", op.cast(op("Add", pairs, op.cast(0.5, np.float64)), np.int64), 1), 2)
    lengths = op("Where", is_whole, op("Min", lengths, 2 * _square_side(space) ** 2), lengths)
    tile = op("Where", is_whole, lengths, op("Min", lengths, TILE))
    last = op("Sub", lengths, tile)
    counts = op("Add", op("Div", op("Add", last, STEP - 1), STEP), 1)
    pixels = add_exactly_resized(op, image, op("Mul", lengths, PATCH), space.reading.reducing_gap)

    def one_tile(number: str) -> str:
        across = op.rows(counts, 1, 2)
        place = op("Concat", op("Div", number, across), op("Mod", number, across), axis=0)
        start = op("Min", op("Mul", place, STEP), last)
        return of_tile(op("Slice", pixels, op("Mul", start, PATCH), op("Mul", op("Add", start, tile), PATCH), [0, 1]))

    def owned(axis: int) -> str:
        """Give each place's position among all the tiles' places, laid end to end."""
        length, own, count, end = (op("Gather", each, axis) for each in (lengths, tile, counts, last))
        places = op("Range", 0, length, 1)
        tiles = op("Min", op("Div", op("Max", op("Sub", places, OVERLAP // 2), 0), STEP), op("Sub", count, 1))
        return op("Add", op("Mul", tiles, own), op("Sub", places, op("Min", op("Mul", tiles, STEP), end)))

    tiles = op("Reshape", op.repeat(op("ReduceProd", counts, keepdims=0), one_tile), op("Concat", counts, tile, axis=0))
    sheet = op("Reshape", op("Transpose", tiles, perm=[0, 2, 1, 3]), op("Mul", counts, tile))
    return op("Gather", op("Gather", sheet, owned(0), axis=0), owned(1), axis=1)


def _square_side(space: FeatureSpace) -> int:
    return max(space.sizes) // PATCH


def _cell(space: FeatureSpace) -> float:
    """Give the most pixels that a patch may cover on a side."""
    assert space.tiling is not None
    return space.tiling.smallest_defect or math.inf
