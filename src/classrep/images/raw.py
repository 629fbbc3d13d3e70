"""Develop a camera's raw file with LibRaw."""

from __future__ import annotations

import io
from collections.abc import Iterator
from functools import cache

import tifffile
from PIL import Image
from threadpoolctl import ThreadpoolController
from tifffile import COMPRESSION, PHOTOMETRIC

from classrep.errors import ImageError
from classrep.images.formats import open_tiff
from classrep.images.limits import admit, check_sample_bytes
from classrep.images.picture import Picture

_SENSOR_DATA = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
# Sony's, Nikon's and Pentax's own.
_CAMERA_COMPRESSIONS = (32767, 34713, 65535)
_DNG_VERSION_TAG = 50706
# The make, the model and the orientation; the colour filter; and DNG's account of levels, white balance and colour.
_DEVELOPING_TAGS = frozenset({271, 272, 274, 33421, 33422, *range(50706, 50740), 50778, 50779, 50829})
_BYTES_A_PIXEL = 20


def is_raw_tiff(data: bytes) -> bool:
    """Whether a TIFF is a raw file, whose first page is as a rule only a thumbnail."""
    if data[8:10] == b"CR":
        return True
    with open_tiff(data) as file:
        return any(
            page.photometric in _SENSOR_DATA or page.compression in _CAMERA_COMPRESSIONS for page in _pages(file)
        )


def load_raw(data: bytes) -> Picture:
    """Give the whole picture, upright, with the camera's white balance."""
    import rawpy

    try:
        with rawpy.imread(io.BytesIO(_inflated(data))) as raw, _openmp().limit(limits=1):
            pixels = raw.postprocess(use_camera_wb=True, demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG)
    except rawpy.LibRawError as error:
        raise ImageError(
            "it is a camera's raw file that LibRaw can't develop, being of a newer kind or incomplete; "
            "export it as JPEG or TIFF"
        ) from error
    return Picture(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def developed_size(data: bytes) -> tuple[int, int]:
    """Give the upright size that the header declares, or raise ImageError."""
    import rawpy

    with rawpy.RawPy() as raw:
        try:
            raw.open_buffer(io.BytesIO(data))
        except rawpy.LibRawError as error:
            raise ImageError("it is a camera's raw file that LibRaw doesn't know; export it as JPEG or TIFF") from error
        sizes = raw.sizes
    return (sizes.height, sizes.width) if sizes.flip in (5, 6) else (sizes.width, sizes.height)


def _inflated(data: bytes) -> bytes:
    """Give a file that LibRaw can unpack. It takes every DNG compressed with deflate for one of floats."""
    admit(*developed_size(data), bytes_a_pixel=_BYTES_A_PIXEL)
    if not data.startswith((b"II*\0", b"MM\0*")):
        return data
    with open_tiff(data) as file:
        first = file.pages.first
        sensor = next((page for page in _pages(file) if page.photometric in _SENSOR_DATA), None)
        is_deflated = sensor is not None and sensor.compression == COMPRESSION.ADOBE_DEFLATE
        if sensor is None or not is_deflated or _DNG_VERSION_TAG not in first.tags or sensor.sampleformat != 1:
            return data
        check_sample_bytes(sensor.nbytes)
        tags = {tag.code: tag.astuple() for tag in (*first.tags, *sensor.tags) if tag.code in _DEVELOPING_TAGS}
        tifffile.imwrite(
            plain := io.BytesIO(),
            sensor.asarray(maxworkers=1),
            byteorder=file.byteorder,
            photometric=sensor.photometric,
            extratags=list(tags.values()),
            metadata=None,
        )
    return plain.getvalue()


def _pages(file: tifffile.TiffFile) -> Iterator[tifffile.TiffPage]:
    """Yield the first page and those that hang from it."""
    if file.pages:
        yield file.pages.first
        yield from (page.aspage() for page in file.pages.first.pages or ())


@cache
def _openmp() -> ThreadpoolController:
    """LibRaw would take every core. An OpenMP limit holds only for the thread that sets it."""
    return ThreadpoolController().select(user_api="openmp")
