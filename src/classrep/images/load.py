"""Hand each kind of content to its decoder."""

from __future__ import annotations

import logging

import numpy as np
from PIL import Image

from classrep.images.content import unsupported_type
from classrep.images.depth import Samples, channels_last, pick_bands, samples_of
from classrep.images.dicom import load_dicom
from classrep.images.formats import identify, open_image
from classrep.images.jpeg import load_jpeg
from classrep.images.jpeg_xl import load_jpeg_xl
from classrep.images.limits import admit, check_file_size
from classrep.images.picture import Picture, borrow, is_deep, loaded
from classrep.images.png import load_png
from classrep.images.reading import Reading

# These log remarks on files that they read well. With no handler at all, Python would print them.
for _codec in ("imagecodecs", "tifffile", "PIL"):
    logging.getLogger(_codec).addHandler(logging.NullHandler())

_JPEG_2000_SIZE_MARKER = b"\xff\x4f\xff\x51"
_JPEG_2000_DEPTH_OFFSET = 42


def load(data: bytes | Image.Image | np.ndarray, reading: Reading, scale: int = 1) -> Picture | Samples:
    """Give the first frame as it is stored. A Picture has 8 bits. `scale` divides a JPEG's size."""
    if isinstance(data, bytes):
        found = _load_file(data, reading, scale)
    elif isinstance(data, Image.Image):
        admit(*data.size)
        found = borrow(data)
    elif isinstance(data, np.ndarray):
        found = _load_array(data, reading)
    else:
        raise unsupported_type(data)
    if isinstance(found, Samples) or not is_deep(found.image):
        return found
    return Samples(
        np.asarray(found.image)[..., None],
        1,
        found.orientation,
        found.profile,
        white_is_zero=found.white_is_zero,
        transparent=found.image.info.get("transparency"),
    )


def _load_array(array: np.ndarray, reading: Reading) -> Samples:
    values = channels_last(array)
    admit(values.shape[1], values.shape[0])
    if reading.bands and values.shape[2] > 3:
        return Samples(pick_bands(values, reading.bands), len(reading.bands))
    return samples_of(array)


def _load_file(data: bytes, reading: Reading, scale: int) -> Picture | Samples:
    check_file_size(len(data))
    match name := identify(data):
        case "Jpeg":
            return load_jpeg(data, reading, scale)
        case "Png":
            return load_png(data, reading)
        case "JpegXl":
            return load_jpeg_xl(data)
        case "Dicom":
            return load_dicom(data)
        case "Tiff":
            from classrep.images.tiff import load_tiff

            return load_tiff(data, reading)
        case "Raw":
            from classrep.images.raw import load_raw

            return load_raw(data)
    image = open_image(data, name)
    admit(*image.size, bytes_a_pixel=24 if name == "Jpeg2K" else 12)
    if name == "Jpeg2K" and reading.version > 1 and _jpeg_2000_bits(data) > 8:
        # Pillow would keep only the high byte of colour.
        import imagecodecs

        return samples_of(imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1))
    return loaded(image)


def _jpeg_2000_bits(data: bytes) -> int:
    start = data.find(_JPEG_2000_SIZE_MARKER)
    return 0 if start < 0 else (data[start + _JPEG_2000_DEPTH_OFFSET] & 0x7F) + 1
