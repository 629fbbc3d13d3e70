"""Find the values that stand for black and white in an image of more than 8 bits.

A file seldom says which value is white: a 12-bit camera writes 0 to 4095 into 16-bit samples, and floats run to 1 or
to 255. So the levels are inferred from the values, and rounded outwards to one of the usual ranges. That keeps a dull
picture dull, and lets different images of one camera agree.
"""

from __future__ import annotations

import math

import numpy as np

from classrep.errors import ImageError
from classrep.images.reading import Levels

# Resampling and sharpening push floats past black and white by up to about this share of the range.
_OVERSHOOT = 0.25
# Values that mean "no data" by custom, and that files often don't declare. A type's own extremes do too.
_FILL_VALUES = (-9999, -99999, -32767, -32768, 65535)
_FLOAT_FILL = 1e30
_MAX_STRAY_BLOCKS = 8
_STRIP_SAMPLES = 1 << 20


def levels_of(samples: np.ndarray, no_data: float | None = None) -> Levels | None:
    """Give the levels of (height, width, colours) samples, heedless of hot pixels and no-data. A blank has none."""
    extremes = _extremes(samples, no_data)
    if extremes is None or extremes == (0, 0):
        return None
    low, high = extremes
    if samples.dtype.kind == "f":
        white = _float_white(low, high)
    elif low >= 0 and high < 1 << 14 and high % 257 == 0 and not (samples[::4, ::4] % np.int32(257)).any():
        # A dark 8-bit picture that was widened to 16 bits.
        white = 65535
    elif high <= 1:
        white = max(high, 0)
    else:
        # Wide integers are NumPy's default type rather than a sensor's depth.
        white = max(_full_scale(int(high)), 255 if samples.itemsize > 2 else 0)
    # Noise dips a little below zero. Only values well below it are part of the picture.
    is_signed = low < -(_OVERSHOOT * high if samples.dtype.kind == "f" else high / 16) and low < 0
    return (-_power_of_two(-low) if is_signed else 0.0), float(white)


def _extremes(samples: np.ndarray, no_data: float | None) -> Levels | None:
    """Give the lowest and highest values that fill a block of 2 x 2 pixels, leaving out a few more such blocks."""
    height, width, _ = samples.shape
    side = 2 if min(height, width) >= 8 else 1
    spared = min(_MAX_STRAY_BLOCKS, height * width // 1000) * samples.shape[2]
    rows = side * max(1, _STRIP_SAMPLES // samples[0].size)
    lows, highs = [], []
    for top in range(0, height - side + 1, rows):
        strip = samples[top : min(top + rows, height - height % side), : width - width % side]
        corners = [strip[y::side, x::side] for y in range(side) for x in range(side)]
        is_data = np.logical_and.reduce([_is_data(corner, no_data) for corner in corners])
        lows.append(_ends(np.maximum.reduce(corners)[is_data], spared + 1))
        highs.append(_ends(np.minimum.reduce(corners)[is_data], spared + 1))
    low, high = np.sort(np.concatenate(lows)), np.sort(np.concatenate(highs))
    if not len(low):
        return None
    spared = min(spared, (len(low) - 1) // 2)
    return float(low[spared]), float(high[-1 - spared])


def _ends(values: np.ndarray, count: int) -> np.ndarray:
    """Give the `count` lowest and the `count` highest values."""
    if len(values) <= 2 * count:
        return values
    values.sort()
    return np.concatenate([values[:count], values[-count:]])


def _is_data(values: np.ndarray, no_data: float | None) -> np.ndarray:
    fills: list[float] = [*_FILL_VALUES, *([] if no_data is None else [no_data])]
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        is_data = np.abs(values) < _FLOAT_FILL
    else:
        limits = np.iinfo(values.dtype)
        is_data = values != limits.max
        fills = [fill for fill in (*fills, limits.min or -1 << 70) if limits.min <= fill <= limits.max]
    for fill in fills:
        is_data &= values != fill
    return is_data


def _float_white(low: float, high: float) -> float:
    if high <= 0:
        return 0
    # Values that all lie high, such as temperatures in kelvin, aren't a picture that overshot.
    peak = high / (1 + _OVERSHOOT) if low < high / 2 else high
    if high >= 1 / 15 and peak <= 1:
        return 1
    if high < 32:
        # Too dark to be meant as 0 to 1 or as 0 to 255.
        return _power_of_two(high)
    return max(255, _full_scale(math.ceil(peak)))


def _power_of_two(value: float) -> float:
    return 2.0 ** math.ceil(math.log2(value))


def _full_scale(peak: int) -> int:
    """Give the top of the smallest even bit depth (8, 10, 12, 14, 16...) that holds the peak."""
    bits = peak.bit_length()
    return (1 << (bits + bits % 2)) - 1


def plain_levels(samples: np.ndarray) -> Levels:
    """Give levels from the lowest and highest samples. Alpha is scaled so, and in version 1 every image is."""
    return _plain_float_levels(samples) if samples.dtype.kind == "f" else _plain_integer_levels(samples)


def _plain_integer_levels(samples: np.ndarray) -> Levels:
    if samples.dtype == np.uint8:
        return 0, 255
    low, high = int(samples.min()), int(samples.max())
    if low < 0:
        return low, max(high, low + 1)
    if high <= 1:
        return 0, 1
    if high <= 255 and samples.itemsize > 2:
        return 0, 255
    if high < 1 << 14 and high % 257 == 0 and not (samples % 257).any():
        return 0, 65535
    return 0, _full_scale(high)


def _plain_float_levels(samples: np.ndarray) -> Levels:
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
        return 0, high
    return 0, max(255, _full_scale(int(high / (1 + _OVERSHOOT))))
