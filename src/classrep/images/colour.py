"""Bring an 8-bit image in any colour space to opaque sRGB."""

from __future__ import annotations

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageStat

from classrep.images.reading import Reading

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# The colour space that an ICC header names in bytes 16 to 20, by the mode that it describes.
_ICC_SPACES = {"RGB": b"RGB ", "L": b"GRAY", "CMYK": b"CMYK"}
_PALE = 208


def to_srgb(image: Image.Image, profile: bytes | None, reading: Reading) -> Image.Image:
    """Apply the ICC profile and fill in transparency. An image that needs neither is returned itself."""
    alpha = None
    if image.has_transparency_data:
        image = _convert(image, "LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
        alpha = image.getchannel("A")
        image = image.convert(image.mode.removesuffix("A"))
    if profile:
        image = _apply_profile(image, profile)
    image = _convert(image, "RGB")
    if alpha is None:
        return image
    page = Image.new("RGB", image.size, "black" if reading.version > 1 and _is_pale(image, alpha) else "white")
    page.paste(image, mask=alpha)
    return page


def _is_pale(image: Image.Image, alpha: Image.Image) -> bool:
    """Whether what shows of an image is so near white that it would vanish on a white page."""
    shown = ImageStat.Stat(image, mask=alpha)
    return shown.count[0] > 0 and min(shown.mean) >= _PALE


def _convert(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    if image.mode in ("P", "RGBX", "YCbCr"):
        image = image.convert("RGB")
    # Editors leave the old profile behind when they change the mode. Viewers ignore it, and so do we.
    if profile[16:20] != _ICC_SPACES.get(image.mode):
        return image
    transform = _transform(profile, image.mode)
    return image if transform is None else transform.apply(image)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCmsTransform | None:
    """Build the transform to sRGB, or give None if the profile is damaged or is sRGB already."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    return None if mode == "RGB" and _changes_nothing(transform) else transform


def _changes_nothing(transform: ImageCmsTransform) -> bool:
    """Try a lattice of colours, since sRGB is embedded under many names."""
    lattice = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).transpose(1, 2, 0) * 17
    moved = np.asarray(transform.apply(Image.fromarray(lattice)), np.int16)
    return bool(np.abs(moved - lattice).max() <= 1)
