"""Turn arrays of any depth into 8-bit images.

A file seldom says which value is white: a 12-bit camera writes 0 to 4095 into 16-bit samples, and floats
run to 1 or to 255. So the range is inferred from the values, as one of the usual ranges wherever one fits,
which keeps a dull picture dull.
"""

from __future__ import annotations

import numpy as np
from PIL import Image

from classrep.errors import ImageError
from classrep.images.limits import check_pixels, check_sample_bytes

_MAX_CHANNELS = 4
_BAND_SAMPLES = 1 << 20
# Resampling and sharpening push floats past black and white by up to about this share of the range.
_OVERSHOOT = 0.25


def channels_last(array: np.ndarray) -> np.ndarray:
    """Check an array and view it as (height, width, 1 to 4 channels)."""
    if array.dtype.kind not in "buif":
        raise ImageError(f"the array holds {array.dtype} values; pass integers, floats or booleans")
    array = np.asarray(array)
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[0] <= _MAX_CHANNELS < array.shape[2]:
        array = np.moveaxis(array, 0, -1)
    if array.ndim != 3 or not 1 <= array.shape[2] <= _MAX_CHANNELS:
        raise ImageError(f"the array has shape {array.shape}; pass one image as height x width, with 1 to 4 channels")
    check_pixels(array.shape[1], array.shape[0])
    check_sample_bytes(array.nbytes)
    return array


def to_image(array: np.ndarray, *, white_is_zero: bool = False) -> Image.Image:
    """Give an L, LA, RGB or RGBA image that shares no memory with the array."""
    samples = channels_last(array)
    height, width, channels = samples.shape
    colours = 1 if channels < 3 else 3
    if samples.dtype != np.uint8 or white_is_zero:
        scaled = np.empty(samples.shape, np.uint8)
        _scale(samples[..., :colours], scaled[..., :colours])
        if channels > colours:
            _scale(samples[..., colours:], scaled[..., colours:])
        if white_is_zero:
            np.invert(scaled[..., :colours], out=scaled[..., :colours])
        samples = scaled
    mode = ("L", "LA", "RGB", "RGBA")[channels - 1]
    return Image.frombytes(mode, (width, height), np.ascontiguousarray(samples).data)


def from_deep_image(image: Image.Image, *, white_is_zero: bool = False) -> Image.Image:
    """Give an image in one of Pillow's I and F modes as L, or as LA if one value is transparent."""
    samples = np.asarray(image)
    grey = to_image(samples, white_is_zero=white_is_zero)
    if (transparent := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(samples != transparent))
    return grey


def _scale(samples: np.ndarray, out: np.ndarray) -> None:
    black, white = _float_range(samples) if samples.dtype.kind == "f" else _integer_range(samples)
    rows = max(1, _BAND_SAMPLES // samples[0].size)
    for top in range(0, len(samples), rows):
        band = (samples[top : top + rows].astype(np.float64) - black) * (255 / (white - black))
        out[top : top + rows] = np.nan_to_num(band.clip(0, 255), copy=False).round()


def _integer_range(samples: np.ndarray) -> tuple[float, float]:
    if samples.dtype == np.uint8:
        return 0, 255
    low, high = int(samples.min()), int(samples.max())
    if low < 0:
        return low, max(high, low + 1)
    if high <= 1:
        return 0, 1
    if high <= 255 and samples.itemsize > 2:
        # Wide integers are NumPy's default type rather than a sensor's depth.
        return 0, 255
    if high < 1 << 14 and high % 257 == 0 and not (samples % 257).any():
        # A dark 8-bit picture that was widened to 16 bits.
        return 0, 65535
    return 0, _full_scale(high)


def _float_range(samples: np.ndarray) -> tuple[float, float]:
    finite = np.isfinite(samples)
    if not finite.any():
        raise ImageError("every pixel is NaN or infinite")
    low = float(samples.min(where=finite, initial=np.inf))
    high = float(samples.max(where=finite, initial=-np.inf))
    if low < -_OVERSHOOT * max(high, 0):
        return low, high if high > low else 0
    if high == 0 or 1 / 15 <= high <= 1 + _OVERSHOOT:
        return 0, 1
    if high < 32:
        # Too dark to be meant as 0 to 1 or as 0 to 255.
        return 0, high
    return 0, max(255, _full_scale(int(high / (1 + _OVERSHOOT))))


def _full_scale(peak: int) -> int:
    """Give the top of the smallest even bit depth (8, 10, 12, 14, 16...) that holds the peak."""
    bits = peak.bit_length()
    return (1 << (bits + bits % 2)) - 1
