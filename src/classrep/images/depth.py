"""Turn arrays of any depth into 8-bit images."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image

from classrep.errors import ImageError, option
from classrep.images.levels import levels_of, plain_levels
from classrep.images.limits import check_pixels, check_sample_bytes
from classrep.images.picture import Picture
from classrep.images.reading import Levels, Reading

_MAX_CHANNELS = 4
_STRIP_SAMPLES = 1 << 20
# An image whose own white is this many times the model's is in other units, and not just bright.
_OTHER_UNITS = 32


@dataclass(frozen=True, slots=True, eq=False)
class Samples:
    """Pixels that are not yet scaled to 8 bits, with all that their file says about showing them.

    `values` is (height, width, channels). Its first `colours` channels are grey (1), red and green (2) or RGB (3),
    and one more is alpha. `transparent` is a grey value that stands for alpha 0.
    """

    values: np.ndarray
    colours: int
    orientation: int = 1
    profile: bytes | None = None
    white_is_zero: bool = False
    premultiplied: bool = False
    transparent: float | None = None
    no_data: float | None = None

    @property
    def is_deep(self) -> bool:
        return self.values.itemsize > 1

    @property
    def are_floats(self) -> bool:
        return self.values.dtype.kind == "f"

    def own_levels(self) -> Levels | None:
        return levels_of(self.values[..., : self.colours], self.no_data)


def samples_of(array: np.ndarray, orientation: int = 1, profile: bytes | None = None) -> Samples:
    """Take an array whose channels are grey, grey and alpha, RGB or RGBA."""
    values = channels_last(array)
    if values.shape[2] > _MAX_CHANNELS:
        raise ImageError(
            f"the array has shape {array.shape}; pass one image with 1 to 4 channels, "
            f"or choose up to three bands with {option('bands')} when fitting"
        )
    return Samples(values, 1 if values.shape[2] < 3 else 3, orientation, profile)


def channels_last(array: np.ndarray) -> np.ndarray:
    """Check an array and view it as (height, width, channels)."""
    if array.dtype.kind not in "buif":
        raise ImageError(f"the array holds {array.dtype} values; pass integers, floats or booleans")
    array = np.asarray(array)
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[2] > _MAX_CHANNELS:
        first, *others = array.shape
        if first <= _MAX_CHANNELS or first < min(others):
            array = np.moveaxis(array, 0, -1)
    if array.ndim != 3 or not array.shape[2]:
        raise ImageError(f"the array has shape {array.shape}; pass one image as height x width, with 1 to 4 channels")
    check_pixels(array.shape[1], array.shape[0])
    check_sample_bytes(array.nbytes)
    return array


def pick_bands(values: np.ndarray, bands: tuple[int, ...]) -> np.ndarray:
    if max(bands) > values.shape[2]:
        raise ImageError(f"the image has {values.shape[2]} bands, and the model reads band {max(bands)}")
    return values[..., [band - 1 for band in bands]]


def to_picture(samples: Samples, reading: Reading) -> Picture:
    """Give an 8-bit image that shares no memory with the samples."""
    values, colours = samples.values, samples.colours
    height, width, channels = values.shape
    if values.dtype != np.uint8 or samples.white_is_zero:
        scaled = np.empty(values.shape, np.uint8)
        no_data = samples.no_data if samples.is_deep and reading.version > 1 else None
        _scale(values[..., :colours], scaled[..., :colours], _levels(samples, reading), no_data)
        if channels > colours:
            _scale(values[..., colours:], scaled[..., colours:], plain_levels(values[..., colours:]), None)
        if samples.white_is_zero:
            np.invert(scaled[..., :colours], out=scaled[..., :colours])
        values = scaled
    if colours == 2:
        values = np.insert(values, 2, 0, axis=2)
    alpha = "" if channels == colours else "a" if samples.premultiplied else "A"
    mode = ("L" if colours == 1 else "RGB") + alpha
    image = Image.frombytes(mode, (width, height), np.ascontiguousarray(values).data)
    if samples.transparent is not None:
        image.putalpha(Image.fromarray(samples.values[..., 0] != samples.transparent))
    return Picture(image, samples.orientation, samples.profile)


def _levels(samples: Samples, reading: Reading) -> Levels:
    colour = samples.values[..., : samples.colours]
    if reading.version > 1 and colour.dtype == np.int8:
        return -128, 127
    if reading.version == 1 or not samples.is_deep:
        return plain_levels(colour)
    own, shared = samples.own_levels(), reading.levels(floats=samples.are_floats)
    if own is None:
        # Raises if there is no number at all.
        own = plain_levels(colour)
    elif shared is not None and 0 < _OTHER_UNITS * shared[1] < own[1] and _is_mostly_above(colour, shared[1]):
        raise ImageError(
            f"its values run up to {own[1]:g}, and the model shows all above {shared[1]:g} as white; "
            f"scale it like the model's images, or fit again with {option('white_level')}"
        )
    return shared or own


def is_washed_out(samples: Samples, white: float) -> bool:
    """Whether a white level would leave most of the picture blank."""
    return _is_mostly_above(samples.values[..., : samples.colours], white, samples.no_data)


def _is_mostly_above(values: np.ndarray, white: float, no_data: float | None = None) -> bool:
    some = values[::4, ::4]
    return bool(np.mean((some > white) & (some != (np.nan if no_data is None else no_data))) > 0.5)


def _scale(values: np.ndarray, out: np.ndarray, levels: Levels, no_data: float | None) -> None:
    black, white = levels
    rows = max(1, _STRIP_SAMPLES // values[0].size)
    for top in range(0, len(values), rows):
        strip = values[top : top + rows]
        with np.errstate(over="ignore"):
            scaled = (strip.astype(np.float64) - black) * (255 / (white - black))
            if no_data is not None:
                scaled[strip == no_data] = 0
        out[top : top + rows] = np.nan_to_num(scaled.clip(0, 255), copy=False).round()
