"""An image whose features are computed one tile at a time, so that memory doesn't grow with its size."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from classrep.features.scales import patch_features
from classrep.features.sketch import Sketch
from classrep.features.space import FeatureSpace
from classrep.features.tiles import Layout
from classrep.images.item import Box
from classrep.images.original import Original

# From a tile's pixels to its fine and coarse maps.
TileRun: TypeAlias = Callable[[np.ndarray], list[np.ndarray]]
# The ways to rotate and mirror an image, beside leaving it upright.
TURNS = tuple((quarters, is_mirrored) for is_mirrored in (False, True) for quarters in range(4))[1:]


@dataclass(frozen=True, eq=False)
class TiledImage:
    """`extent` is the part of the upright image that `pixels` show."""

    pixels: np.ndarray
    layout: Layout
    extent: Box
    run: TileRun

    @classmethod
    def of(cls, original: Original, box: Box | None, space: FeatureSpace, run: TileRun) -> TiledImage:
        extent = original.extent(box)
        layout = Layout.of(extent[2] - extent[0], extent[3] - extent[1], space)
        return cls(original.view(box, [min(layout.size)]).resized(layout.size), layout, extent, run)

    def tiles(self) -> Iterator[np.ndarray]:
        """Yield each tile's (patches, channels) features."""
        return (patch_features(*self.run(tile)) for tile in self.layout.cut(self.pixels))

    def pooled(self) -> np.ndarray:
        """Give one vector for the whole image: each scale's mean patch, of length 1."""
        total = np.sum(
            [[each.mean(axis=(1, 2)) for each in self.run(tile)] for tile in self.layout.cut(self.pixels)], 0
        )
        return np.ravel(total / np.linalg.norm(total, axis=1, keepdims=True))

    def sketch(self, size: int) -> Sketch:
        return Sketch.of(self.tiles(), size)

    def turned_sketches(self, size: int) -> list[Sketch]:
        """Give a sketch for each of `TURNS`. In an image of many tiles, each turn is of another tile."""
        tiles, sketches = list(self.layout.cut(self.pixels)), []
        for number, (quarters, is_mirrored) in enumerate(TURNS):
            tile = tiles[number * len(tiles) // len(TURNS)]
            turned = np.rot90(tile[:, ::-1] if is_mirrored else tile, quarters)
            sketches.append(Sketch.of([patch_features(*self.run(turned))], size))
        return sketches
