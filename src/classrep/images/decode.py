"""Decode any supported image to upright 8-bit sRGB."""

from __future__ import annotations

import io
import math
import threading
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageFile

from classrep.errors import ImageError
from classrep.images.colour import to_srgb
from classrep.images.content import unsupported_type
from classrep.images.depth import from_deep_image, to_image
from classrep.images.formats import identify, open_image
from classrep.images.item import Box
from classrep.images.limits import check_file_size, check_pixels
from classrep.images.picture import Picture, as_image_error, borrow, is_deep, orientation_of, profile_of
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
_BITS_PER_SAMPLE_TAG = 258
_SAMPLES_PER_PIXEL_TAG = 277
_PNG_DEPTH_OFFSET = 24


class Decoder:
    """Gives views of one image, from any number of threads. Its pixels are decoded once at each scale that is used."""

    def __init__(self, data: bytes | Image.Image | np.ndarray) -> None:
        self._data = data
        self._lock = threading.Lock()
        self._by_scale: dict[int, Callable[[], Picture]] = {}
        self._jpeg_size = once(lambda: _upright_jpeg_size(data))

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
            with self._lock:
                upright = self._by_scale.setdefault(scale, once(partial(_upright, self._data, scale)))
            picture = upright()
            image = picture.image if box is None else _crop(picture.image, _clip(box, picture.image.size))
            image = to_srgb(image, picture.profile)
            if isinstance(image, ImageFile.ImageFile):
                # An opened file keeps its EXIF, its other frames and the file's bytes.
                image = image.copy()
            image.info = {}
            return image


def decode(
    data: bytes | Image.Image | np.ndarray, *, box: Box | None = None, min_side: int | None = None
) -> Image.Image:
    """Give one view of an image, as a new RGB image."""
    return Decoder(data).view(box=box, min_side=min_side)


def declared_pixels(data: bytes) -> int:
    """Give the number of pixels that a file's header declares, or 0 if it can't be read."""
    try:
        with as_image_error():
            if (name := identify(data)) == "Tiff":
                from tifffile import TiffFile

                page = TiffFile(io.BytesIO(data)).pages.first
                return int(page.imagewidth * page.imagelength)
            return math.prod(open_image(data, name).size)
    except ImageError:
        return 0


def _upright_jpeg_size(data: bytes | Image.Image | np.ndarray) -> tuple[int, int] | None:
    if not isinstance(data, bytes) or not data or identify(data) != "Jpeg":
        return None
    jpeg = open_image(data, "Jpeg")
    return (jpeg.height, jpeg.width) if orientation_of(jpeg) >= 5 else jpeg.size


def _upright(data: bytes | Image.Image | np.ndarray, scale: int) -> Picture:
    """Give the first frame in 8 bits, upright, and still in its own colour space."""
    if isinstance(data, bytes):
        picture = _load_file(data, scale)
    elif isinstance(data, Image.Image):
        picture = borrow(data)
    elif isinstance(data, np.ndarray):
        picture = Picture(to_image(data))
    else:
        raise unsupported_type(data)
    image = picture.image
    if is_deep(image):
        image = from_deep_image(image, white_is_zero=picture.white_is_zero)
    if picture.orientation in _TO_UPRIGHT:
        image = image.transpose(_TO_UPRIGHT[picture.orientation])
    return Picture(image, profile=picture.profile)


def _load_file(data: bytes, scale: int) -> Picture:
    check_file_size(len(data))
    name = identify(data)
    if name == "Tiff":
        return _load_tiff(data)
    image = open_image(data, name)
    check_pixels(*image.size)
    if name == "Jpeg":
        # One call into the codec, rather than a wait for the GIL after every block.
        image.decodermaxblock = len(data)
        if scale > 1:
            image.draft(None, (image.width // scale, image.height // scale))
    picture = _load(image)
    if name == "Png" and data[_PNG_DEPTH_OFFSET] == 16 and _lost_low_bytes(image):
        import imagecodecs

        picture = Picture(to_image(imagecodecs.png_decode(data)), picture.orientation, picture.profile)
    return picture


def _load(image: ImageFile.ImageFile) -> Picture:
    # Loading comes first: it finds EXIF at the end of a PNG, and turns a TIFF upright and drops its tag.
    image.load()
    return Picture(image, orientation_of(image), profile_of(image))


def _lost_low_bytes(image: Image.Image) -> bool:
    """Whether 16-bit colour, of which Pillow keeps the high byte, may hold 14 bits or fewer."""
    return not is_deep(image) and not any(any(band.histogram()[64:]) for band in image.split()[:3])


def _load_tiff(data: bytes) -> Picture:
    try:
        image = open_image(data, "Tiff")
    except (SyntaxError, OSError, ValueError):
        pass  # Pillow has no mode for these samples, or the file is damaged and tifffile will say how.
    else:
        check_pixels(*image.size)
        if _pillow_reads_whole(image):
            return _load(image)
    from classrep.images.tiff import read_tiff

    return read_tiff(data)


def _pillow_reads_whole(tiff: ImageFile.ImageFile) -> bool:
    tags = tiff.tag_v2  # type: ignore[attr-defined]
    return (
        max(tags.get(_BITS_PER_SAMPLE_TAG, (1,))) <= 8
        and tags.get(_SAMPLES_PER_PIXEL_TAG, 1) <= len(tiff.getbands())
        # This plugin applies the process-wide pixel limit when it loads.
        and tiff.width * tiff.height <= (Image.MAX_IMAGE_PIXELS or math.inf)
    )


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
