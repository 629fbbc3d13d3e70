"""Sketch: an image's content id and a tiny version of it, which is all that finding copies needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from PIL import Image

from classrep.errors import ImageError
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.threads import ordered_map

SIDE, COLOUR_SIDE = 32, 4
# A JPEG that is decoded at a fraction of its size is stretched by up to a pixel. At this size that shifts no edge.
DECODED_SIDE = 512
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, slots=True, eq=False)
class Sketch:
    """Values run from 0 to 255, and colours are differences from the brightness."""

    id: int
    size: tuple[int, int]
    brightness: np.ndarray  # (SIDE, SIDE) fp16
    colour: np.ndarray  # (COLOUR_SIDE, COLOUR_SIDE, 2) fp16

    @classmethod
    def of(cls, image: Image.Image, content_id: int) -> Sketch:
        pixels = np.asarray(image.resize((2 * SIDE, 2 * SIDE), Image.Resampling.BILINEAR), np.float32)
        luma, step = pixels @ _LUMA, 2 * SIDE // COLOUR_SIDE
        brightness = Image.fromarray(luma).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        tints = (pixels[..., ::2] - luma[..., None]).reshape(COLOUR_SIDE, step, COLOUR_SIDE, step, 2).mean(axis=(1, 3))
        return cls(content_id, image.size, np.asarray(brightness, np.float16), tints.astype(np.float16) / 2)


def sketches_of(items: Iterable[Item], reading: Reading, threads: int) -> Iterator[Sketch | ImageError]:
    """Give each item's sketch, or the reason why it has none. Neighbouring boxes of one file share its decoding."""

    def with_originals() -> Iterator[tuple[Original, Item]]:
        for _, views in groupby(items, lambda item: item.source_key):
            original = None
            for item in views:
                original = original or Original(item.source, reading)
                yield original, item

    def sketch(view: tuple[Original, Item]) -> Sketch | ImageError:
        original, item = view
        try:
            return Sketch.of(original.picture(item.box, min_side=DECODED_SIDE), original.content_id(item.box))
        except ImageError as error:
            return ImageError(str(error))  # Without the traceback, which holds the file's bytes.

    return ordered_map(sketch, with_originals(), threads, ahead=2)
