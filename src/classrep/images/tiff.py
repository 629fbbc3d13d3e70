"""Load TIFF files. tifffile reads those that Pillow refuses, or would read only in part."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
import tifffile
from PIL import Image, ImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from classrep.errors import ImageError, option
from classrep.images.depth import Samples, pick_bands
from classrep.images.formats import open_image, open_tiff
from classrep.images.limits import admit, check_sample_bytes
from classrep.images.picture import ORIENTATION_TAG, PHOTOMETRIC_TAG, Picture, loaded
from classrep.images.raw import is_raw_tiff, load_raw
from classrep.images.reading import Reading

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_BITS_PER_SAMPLE_TAG = 258
_SAMPLES_PER_PIXEL_TAG = 277
_NO_DATA_TAG = 42113


def load_tiff(data: bytes, reading: Reading) -> Picture | Samples:
    """Give the first page, with the pages that the file declares to be its other channels."""
    if reading.version > 1 and is_raw_tiff(data):
        return load_raw(data)
    if reading.version == 1 or not _needs_tifffile(data):
        try:
            image = open_image(data, "Tiff")
        except (SyntaxError, OSError, ValueError, Image.DecompressionBombError):
            pass  # Pillow has no mode or no room for these samples, or the file is damaged and tifffile will say how.
        else:
            if _pillow_reads_whole(image):
                admit(*image.size)
                return loaded(image)
    with open_tiff(data) as file:
        if not file.pages:
            raise ImageError("the TIFF is truncated or has no pages; copy or export it again")
        pages = _channel_pages(file) if reading.version > 1 else [file.pages.first]
        return _interpret(_read(pages, len(data)), file.pages.first, reading)


def _needs_tifffile(data: bytes) -> bool:
    """Whether Pillow would go wrong: it wraps signed bytes, knows no channels or bands, and warns of large images."""
    with open_tiff(data) as file:
        if not file.pages:
            return True
        page = file.pages.first
        has_bands = page.samplesperpixel > 1 and not _names_every_sample(page)
        is_large = page.imagewidth * page.imagelength > (Image.MAX_IMAGE_PIXELS or math.inf)
        return page.dtype == np.int8 or has_bands or is_large or len(_channel_pages(file)) > 1


def _pillow_reads_whole(tiff: ImageFile.ImageFile) -> bool:
    tags = tiff.tag_v2  # type: ignore[attr-defined]
    return (
        max(tags.get(_BITS_PER_SAMPLE_TAG, (1,))) <= 8
        and tags.get(_SAMPLES_PER_PIXEL_TAG, 1) <= len(tiff.getbands())
        # This plugin applies the process-wide pixel limit when it loads.
        and tiff.width * tiff.height <= (Image.MAX_IMAGE_PIXELS or math.inf)
    )


def _names_every_sample(page: tifffile.TiffPage) -> bool:
    """Whether each sample of a pixel is a colour or alpha, rather than a band that could be anything."""
    if page.photometric in _GREY:
        return page.samplesperpixel == 1 + _has_alpha(page)
    return page.photometric != PHOTOMETRIC.RGB or EXTRASAMPLE.UNSPECIFIED not in page.extrasamples


def _has_alpha(page: tifffile.TiffPage) -> bool:
    return bool(page.extrasamples) and page.extrasamples[0] in _ALPHA


def _channel_pages(file: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    """Give a page for each channel of the first slice and moment, as ImageJ, OME and others declare them."""
    first = file.pages.first
    if first.samplesperpixel > 1 or not first.description:
        return [first]
    series = file.series[0]
    stack = series.axes.removesuffix("YX")
    if "C" not in stack:
        return [first]
    axis = stack.index("C")
    step = math.prod(series.shape[axis + 1 : len(stack)])
    pages = [series[index] if index < len(series) else None for index in range(0, series.shape[axis] * step, step)]
    if any(page is None for page in pages):
        raise ImageError("the TIFF lacks some of the channels that it declares; export them all as one file")
    return [page.aspage() for page in pages if page is not None]


def _read(pages: list[tifffile.TiffPage], file_size: int) -> np.ndarray:
    """Give (height, width, channels) samples."""
    first, size = pages[0], sum(page.nbytes for page in pages)
    pixels = max(1, first.imagewidth * first.imagelength)
    check_sample_bytes(size)
    admit(first.imagewidth, first.imagelength, bytes_a_pixel=8 + size * min(2, len(pages)) / pixels)
    channels = []
    for page in pages:
        if page.dtype is not None:
            check_sample_bytes(page.tilewidth * page.tilelength * page.samplesperpixel * page.dtype.itemsize)
        if any(at + count > file_size for at, count in zip(page.dataoffsets, page.databytecounts, strict=True)):
            raise ImageError("the image is truncated; copy or export it again")
        # Unsqueezed, the axes are (planes, depth, height, width, interleaved samples).
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        channels.append(planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1))
    return channels[0] if len(channels) == 1 else np.concatenate(channels, axis=2)


def _interpret(values: np.ndarray, page: tifffile.TiffPage, reading: Reading) -> Picture | Samples:
    space, channels = page.photometric, values.shape[2]
    orientation, profile = int(page.tags.valueof(ORIENTATION_TAG, 1)), page.iccprofile
    is_stack = channels > page.samplesperpixel
    if space == PHOTOMETRIC.PALETTE and page.colormap is not None and not is_stack:
        return Samples((page.colormap.T >> 8).astype(np.uint8)[values[..., 0]], 3, orientation, profile)
    if space == PHOTOMETRIC.SEPARATED and channels >= 4:
        return Picture(_from_high_bytes("CMYK", values[..., :4]), orientation, profile)
    if space == PHOTOMETRIC.CIELAB and channels >= 3:
        return Picture(_from_high_bytes("LAB", values[..., :3]), orientation, profile)

    has_alpha = _has_alpha(page)
    if reading.bands and (is_stack or not _names_every_sample(page)):
        values, colours, has_alpha = pick_bands(values, reading.bands), len(reading.bands), False
    elif space == PHOTOMETRIC.RGB or (space == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG):
        colours = 3
    elif space not in _GREY and not is_stack:
        name = getattr(space, "name", space)
        raise ImageError(f"the TIFF's colour space, {name}, isn't supported; export it as RGB or grey")
    elif has_alpha:
        colours = 1
    elif channels <= 3:
        # GIS and array libraries write RGB as three unnamed bands.
        colours = channels
    else:
        raise ImageError(
            f"the TIFF has {channels} bands and names no colours; "
            f"choose up to three with {option('bands')} when fitting"
        )
    return Samples(
        values[..., : colours + has_alpha],
        colours,
        orientation,
        profile,
        # tifffile reports MINISWHITE for a missing tag too.
        white_is_zero=space == PHOTOMETRIC.MINISWHITE and PHOTOMETRIC_TAG in page.tags,
        premultiplied=has_alpha and page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA,
        no_data=_no_data(page),
    )


def _no_data(page: tifffile.TiffPage) -> float | None:
    with suppress(TypeError, ValueError):
        return float(page.tags.valueof(_NO_DATA_TAG))
    return None


def _from_high_bytes(mode: str, samples: np.ndarray) -> Image.Image:
    """Ink and Lab values always span their type, so no range is inferred."""
    if samples.dtype.kind not in "ui":
        raise ImageError(f"floating-point {mode} isn't supported; export the TIFF as RGB")
    high = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    return Image.frombytes(mode, (high.shape[1], high.shape[0]), high.tobytes())
