"""What a file says about its picture, learned without decoding it."""

from __future__ import annotations

import io
import re
from collections import ChainMap
from contextlib import suppress
from datetime import datetime

import numpy as np
from PIL import ExifTags, Image

from classrep.images import dicom, jpeg, jpeg_xl, png
from classrep.images.formats import identify, open_image, open_tiff
from classrep.images.picture import ORIENTATION_TAG, as_image_error, exif_of_borrowed, orientation_of

# The usual "2024:05:31 18:04:09", and the other punctuation that some programs write.
_EXIF_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")
_TIME_AND_ZONE_TAGS = (
    (ExifTags.Base.DateTimeOriginal, ExifTags.Base.OffsetTimeOriginal),
    (ExifTags.Base.DateTimeDigitized, ExifTags.Base.OffsetTimeDigitized),
)


def upright_size(data: bytes) -> tuple[int, int]:
    """Give the width and height that a file's header declares, or raise ImageError."""
    with as_image_error():
        (width, height), orientation = _size_and_orientation(data)
    return (height, width) if 5 <= orientation <= 8 else (width, height)


def _size_and_orientation(data: bytes) -> tuple[tuple[int, int], int]:
    name = identify(data)
    if name == "Jpeg" and (frame := jpeg.frame_of(data)) and frame.bits != 8:
        return (frame.width, frame.height), jpeg.exif_of(data).get(ORIENTATION_TAG, 1)
    if name == "JpegXl":
        return jpeg_xl.size_and_orientation(data)
    if name == "Dicom":
        header = dicom.header_of(data)
        return (header.Columns, header.Rows), 1
    if name in ("Tiff", "Raw"):
        from classrep.images.raw import developed_size, is_raw_tiff

        if name == "Raw" or is_raw_tiff(data):
            return developed_size(data), 1
        with open_tiff(data) as file:
            page = file.pages.first
            return (page.imagewidth, page.imagelength), int(page.tags.valueof(ORIENTATION_TAG, 1))
    if name == "Png":
        return open_image(png.without_metadata(data)[0], name).size, _png_orientation(data)
    image = jpeg.open_jpeg(data) if name == "Jpeg" else open_image(data, name)
    return image.size, orientation_of(image)


def _png_orientation(data: bytes) -> int:
    with suppress(Exception):
        return int(_exif(data).get(ORIENTATION_TAG, 1))
    return 1


def capture_time(data: bytes | Image.Image | np.ndarray) -> str | None:
    """Give the EXIF capture time in ISO 8601, with its zone if the camera recorded one."""
    if isinstance(data, np.ndarray):
        return None
    # Damaged metadata counts as none, as it does in viewers. So does the 0000:00:00 of a clock that was never set.
    with suppress(Exception):
        exif = _exif(data) if isinstance(data, bytes) else exif_of_borrowed(data)
        # Pillow parses each of the main tags only when it is asked for, and a camera writes dozens.
        tags = ChainMap(exif.get_ifd(ExifTags.IFD.Exif), exif)
        for time_tag, zone_tag in _TIME_AND_ZONE_TAGS:
            if match := _EXIF_TIME.match(str(tags.get(time_tag, ""))):
                year, month, day, hour, minute, second = map(int, match.groups())
                zone = re.match(r"[+-]\d\d:\d\d", str(tags.get(zone_tag, "")))
                return datetime(year, month, day, hour, minute, second).isoformat() + (zone[0] if zone else "")
    return None


def _exif(data: bytes) -> Image.Exif:
    name, exif = identify(data), Image.Exif()
    if name == "Jpeg":
        return jpeg.exif_of(data)
    if name == "Tiff":
        exif.load_from_fp(io.BytesIO(data))
    elif name == "Png":
        # Asked for EXIF, Pillow would decode the pixels to see if some follows them.
        exif.load(next((chunk[8:-4].tobytes() for chunk in png.chunks(data) if chunk[4:8] == b"eXIf"), b""))
    elif name == "JpegXl":
        box = jpeg_xl.box_of(data, b"Exif")
        exif.load(box[4 + int.from_bytes(box[:4]) :])
    elif name in ("WebP", "Avif", "Heif"):
        return open_image(data, name).getexif()
    return exif
