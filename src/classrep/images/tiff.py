"""Read the TIFF files that Pillow refuses or would cut to their high byte."""

from __future__ import annotations

import io

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from classrep.errors import ImageError
from classrep.images.depth import to_image
from classrep.images.limits import check_pixels, check_sample_bytes
from classrep.images.picture import ORIENTATION_TAG, PHOTOMETRIC_TAG, Picture

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def read_tiff(data: bytes) -> Picture:
    """Read the first page as an 8-bit image."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            raise ImageError("the TIFF is truncated or has no pages; copy or export it again")
        page = file.pages.first
        check_pixels(page.imagewidth, page.imagelength)
        check_sample_bytes(page.nbytes)
        if page.dtype is not None:
            check_sample_bytes(page.tilewidth * page.tilelength * page.samplesperpixel * page.dtype.itemsize)
        if any(at + size > len(data) for at, size in zip(page.dataoffsets, page.databytecounts, strict=True)):
            raise ImageError("the image is truncated; copy or export it again")
        # Unsqueezed, the axes are (planes, depth, height, width, interleaved samples).
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        return Picture(_interpret(samples, page), int(page.tags.valueof(ORIENTATION_TAG, 1)), page.iccprofile)


def _interpret(samples: np.ndarray, page: tifffile.TiffPage) -> Image.Image:
    space, channels = page.photometric, samples.shape[2]
    if space == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return to_image((page.colormap.T >> 8).astype(np.uint8)[samples[..., 0]])
    if space == PHOTOMETRIC.SEPARATED and channels >= 4:
        return _from_high_bytes("CMYK", samples[..., :4])
    if space == PHOTOMETRIC.CIELAB and channels >= 3:
        return _from_high_bytes("LAB", samples[..., :3])

    has_alpha = bool(page.extrasamples) and page.extrasamples[0] in _ALPHA
    if space == PHOTOMETRIC.RGB or (space == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG):
        colours = 3
    elif space not in _GREY:
        name = getattr(space, "name", space)
        raise ImageError(f"the TIFF's colour space, {name}, isn't supported; export it as RGB or grey")
    elif channels == 1 or has_alpha:
        colours = 1
    elif channels == 3:
        # GIS and array libraries write RGB as three unnamed bands.
        colours = 3
    else:
        raise ImageError(f"the TIFF has {channels} bands and names no colours; export one or three of them")

    # tifffile reports MINISWHITE for a missing tag too.
    white_is_zero = space == PHOTOMETRIC.MINISWHITE and PHOTOMETRIC_TAG in page.tags
    image = to_image(samples[..., : colours + has_alpha], white_is_zero=white_is_zero)
    if has_alpha and page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA:
        return Image.frombytes(image.mode.replace("A", "a"), image.size, image.tobytes())
    return image


def _from_high_bytes(mode: str, samples: np.ndarray) -> Image.Image:
    """Ink and Lab values always span their type, so no range is inferred."""
    if samples.dtype.kind not in "ui":
        raise ImageError(f"floating-point {mode} isn't supported; export the TIFF as RGB")
    high = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    return Image.frombytes(mode, (high.shape[1], high.shape[0]), high.tobytes())
