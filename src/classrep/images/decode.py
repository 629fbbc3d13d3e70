"""Decode any supported image to upright 8-bit sRGB."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageFile

from classrep.errors import ImageError
from classrep.images import memory
from classrep.images.colour import to_srgb
from classrep.images.depth import Samples, to_picture
from classrep.images.formats import format_of
from classrep.images.header import upright_size
from classrep.images.item import Box
from classrep.images.jpeg import frame_of
from classrep.images.load import load
from classrep.images.picture import Picture, as_image_error
from classrep.images.reading import Reading
from classrep.threads import once

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow keeps colour in four bytes.
_PIXEL_BYTES = 4


class Decoder:
    """Gives views of one image, from any number of threads. Its pixels are decoded once at each scale that is used."""

    def __init__(self, data: bytes | Image.Image | np.ndarray, reading: Reading | None = None) -> None:
        self._data, self._reading = data, reading or Reading()
        self._lock = threading.Lock()
        self._by_scale: dict[int, Callable[[], Picture]] = {}
        self._jpeg_size = once(lambda: _draftable_size(data))

    def extent(self, box: Box | None = None) -> Box:
        """Give the part of the upright image that a view of this box shows, in its full size's pixels."""
        with as_image_error():
            size = self._jpeg_size() or self._upright(1).image.size
            return (0, 0, *size) if box is None else _clip(box, size)

    def _upright(self, scale: int) -> Picture:
        with self._lock:
            upright = self._by_scale.setdefault(scale, once(partial(_upright, self._data, self._reading, scale)))
        return upright()

    def view(self, *, box: Box | None = None, min_side: int | None = None) -> Image.Image:
        """Give an RGB image without metadata, cropped to the box, or raise ImageError.

        With `min_side`, a JPEG is decoded at a half, a quarter or an eighth of its size if that leaves both
        sides of the result at least so long.
        """
        with as_image_error():
            scale = 1
            if min_side and (size := self._jpeg_size()):
                left, top, right, bottom = (0, 0, *size) if box is None else _clip(box, size)
                scale = next((s for s in (8, 4, 2) if min(right - left, bottom - top) >= s * min_side), 1)
                box = None if box is None else (left / scale, top / scale, right / scale, bottom / scale)
            picture = self._upright(scale)
            size = picture.image.size
            box = None if box is None else _clip(box, size)
            with memory.step():
                left, top, right, bottom = box or (0, 0, *size)
                memory.reserve(int(2 * _PIXEL_BYTES * (right - left) * (bottom - top)))
                image = picture.image if box is None else _crop(picture.image, box)
                image = to_srgb(image, picture.profile, self._reading)
                if isinstance(image, ImageFile.ImageFile):
                    # An opened file keeps its EXIF, its other frames and the file's bytes.
                    image = image.copy()
                if image is not picture.image:
                    _hold(image)
            image.info = {}
            return image


def decode(
    data: bytes | Image.Image | np.ndarray,
    *,
    box: Box | None = None,
    min_side: int | None = None,
    reading: Reading | None = None,
) -> Image.Image:
    """Give one view of an image, as a new RGB image."""
    return Decoder(data, reading).view(box=box, min_side=min_side)


def declared_pixels(data: bytes) -> int:
    """Give the number of pixels that a file's header declares, or 0 if it can't be read."""
    try:
        return math.prod(upright_size(data))
    except ImageError:
        return 0


def _draftable_size(data: bytes | Image.Image | np.ndarray) -> tuple[int, int] | None:
    """Give the upright size of a JPEG that can be decoded at a smaller scale."""
    if isinstance(data, bytes) and format_of(data) == "Jpeg" and (frame := frame_of(data)) and frame.can_be_drafted:
        return upright_size(data)
    return None


def _upright(data: bytes | Image.Image | np.ndarray, reading: Reading, scale: int) -> Picture:
    """Give the first frame in 8 bits, upright, and still in its own colour space."""
    with memory.step():
        picture = load(data, reading, scale)
        if isinstance(picture, Samples):
            picture = to_picture(picture, reading)
        image = picture.image
        if picture.orientation in _TO_UPRIGHT:
            image = image.transpose(_TO_UPRIGHT[picture.orientation])
        _hold(image)
        return Picture(image, profile=picture.profile)


def _hold(image: Image.Image) -> None:
    memory.hold(image, _PIXEL_BYTES * image.width * image.height)


def _clip(box: Box, size: tuple[int, int]) -> Box:
    """Keep the part of a box that is inside the image: detectors' boxes often overhang."""
    left, top, right, bottom = box
    shown = f"({left:g}, {top:g}, {right:g}, {bottom:g})"
    if not (left < right and top < bottom):
        raise ImageError(f"the box {shown} is empty; give it as left, top, right, bottom")
    width, height = size
    if right <= 0 or bottom <= 0 or left >= width or top >= height:
        raise ImageError(f"the box {shown} lies outside the image, which is {width} x {height} pixels")
    return max(left, 0), max(top, 0), min(right, width), min(bottom, height)


def _crop(image: Image.Image, box: Box) -> Image.Image:
    left, top, right, bottom = math.floor(box[0]), math.floor(box[1]), math.ceil(box[2]), math.ceil(box[3])
    # The same pixels as `crop`, which would apply the process-wide pixel limit.
    return image.resize((right - left, bottom - top), Image.Resampling.NEAREST, (left, top, right, bottom))
