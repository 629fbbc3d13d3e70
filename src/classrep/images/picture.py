"""Loaded pixels together with the metadata that says how to show them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from PIL import ExifTags, Image

from classrep.errors import ImageError
from classrep.images.limits import check_pixels

ORIENTATION_TAG = 274
PHOTOMETRIC_TAG = 262

# Pillow loads pixels and EXIF on first use, which isn't safe when two threads hold one image.
# The count is prime so that aligned addresses spread over all the locks.
_LOCKS = tuple(threading.Lock() for _ in range(61))


@dataclass(frozen=True, slots=True)
class Picture:
    """An image that is ours to change, its EXIF orientation and its ICC profile.

    `white_is_zero` marks deep grey samples that are still to be inverted.
    """

    image: Image.Image
    orientation: int = 1
    profile: bytes | None = None
    white_is_zero: bool = False


def orientation_of(image: Image.Image) -> int:
    """Give the EXIF orientation, 1 to 8. Damaged metadata counts as upright, as it does in viewers."""
    try:
        orientation = int(image.getexif().get(ORIENTATION_TAG, 1))
    except Exception:
        return 1
    return orientation if 1 <= orientation <= 8 else 1


def profile_of(image: Image.Image) -> bytes | None:
    profile = image.info.get("icc_profile")
    return profile if isinstance(profile, bytes) else None


def loaded(image: Image.Image) -> Picture:
    """Decode a file that we opened ourselves."""
    # Loading comes first: it finds EXIF at the end of a PNG, and turns a TIFF upright and drops its tag.
    image.load()
    return Picture(image, orientation_of(image), profile_of(image))


def exif_of_borrowed(image: Image.Image) -> Image.Exif:
    with _LOCKS[id(image) % len(_LOCKS)]:
        exif = image.getexif()
        exif.get_ifd(ExifTags.IFD.Exif)
        return exif


def borrow(image: Image.Image) -> Picture:
    """Copy a caller's image at its current frame."""
    check_pixels(*image.size)
    with _LOCKS[id(image) % len(_LOCKS)]:
        if getattr(image, "tile", None) and getattr(image, "fp", None) is None:
            raise ImageError("the PIL image was closed before it was loaded; pass its path instead")
        copy = image.copy()
        # Pillow inverts such a TIFF itself only up to 8 bits.
        photometric = getattr(image, "tag_v2", {}).get(PHOTOMETRIC_TAG)
        return Picture(copy, orientation_of(image), profile_of(image), is_deep(copy) and photometric == 0)


def is_deep(image: Image.Image) -> bool:
    """Whether the samples have more than 8 bits."""
    return image.mode.startswith(("I", "F"))


@contextmanager
def as_image_error() -> Iterator[None]:
    """Report whatever a codec raises, since each has exception types of its own."""
    try:
        yield
    except ImageError:
        raise
    except MemoryError as error:
        raise ImageError("there isn't enough memory to decode the image; shrink it") from error
    except Image.DecompressionBombError as error:
        raise ImageError("the image has more pixels than Pillow allows in its format; shrink it") from error
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        state = "is truncated" if "truncated" in detail.lower() else f"is damaged or truncated ({detail})"
        raise ImageError(f"the image {state}; copy or export it again") from error
