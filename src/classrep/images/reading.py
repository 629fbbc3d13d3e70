"""Reading: the choices that decide which pixels a backbone gets from a file. A model stores its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral

from classrep.errors import ClassrepError, option

LATEST_VERSION = 2

Levels = tuple[float, float]


@dataclass(frozen=True)
class Reading:
    """`version` names the rules that have no field here, such as the bicubic filter and how transparency is filled.

    A change that gives a readable file other pixels needs a new version, and must leave the earlier ones as they are.
    Version 2 has the levels and the bands, puts white shapes on black, reads a TIFF's declared channels and signed
    bytes, and develops raw files where version 1 takes their thumbnail.
    """

    version: int = LATEST_VERSION
    # JPEG draft decoding stops at this multiple of the input size; nearer to it, features start to move.
    draft_margin: int = 2
    # An image is first shrunk by a whole factor, down to this multiple of the input size.
    reducing_gap: float = 4.0
    # The values shown as white and black in images whose samples are integers of more than 8 bits. Without a white
    # level the model has met no such image, and each is scaled by its own values. Black is 0 unless it is given.
    white_level: float | None = None
    black_level: float | None = None
    # The same for floats, which have a scale of their own: one picture may run to 4095 as integers and to 1 as floats.
    float_white_level: float | None = None
    float_black_level: float | None = None
    # Which bands of a multi-band image are shown as red, green and blue, counted from 1. A single band is grey.
    bands: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.version > LATEST_VERSION:
            raise ClassrepError(f"The model reads images by rules of version {self.version}. Upgrade classrep.")
        for black, white in filter(None, (self.levels(floats=False), self.levels(floats=True))):
            if not -math.inf < black < white < math.inf:
                raise ClassrepError(f"{option('white_level')} is {white:g}. Give a number above {black:g}.")
        if self.bands is not None:
            if not 1 <= len(self.bands) <= 3 or not all(isinstance(b, Integral) and b >= 1 for b in self.bands):
                raise ClassrepError(
                    f"{option('bands')} is {self.bands!r}. Give one to three band numbers, counted from 1."
                )
            # JSON gives a list, which can't be hashed.
            object.__setattr__(self, "bands", tuple(map(int, self.bands)))

    @classmethod
    def chosen(cls, *, white_level: float | None = None, bands: Sequence[int] | None = None) -> Reading:
        """Give the reading of a new model from its user's options. The white level holds for integers and floats."""
        white = None if white_level is None else float(white_level)
        return cls(white_level=white, float_white_level=white, bands=None if bands is None else tuple(bands))

    def least_side(self, size: int) -> int:
        """Give the fewest pixels that a JPEG's draft may have on a side, for a backbone of this input size."""
        # The slack lets a phone's 12-megapixel photo be decoded at an eighth, 375 px, for an input of 196.
        return round(self.draft_margin * size * (1 if self.version == 1 else 0.95))

    def levels(self, *, floats: bool) -> Levels | None:
        """Give (black, white) for one kind of sample, if the model has them."""
        black = self.float_black_level if floats else self.black_level
        white = self.float_white_level if floats else self.white_level
        return None if white is None else (black or 0.0, white)

    def with_levels(self, levels: Levels, *, floats: bool) -> Reading:
        black, white = float(levels[0]) or None, float(levels[1])
        if floats:
            return replace(self, float_black_level=black, float_white_level=white)
        return replace(self, black_level=black, white_level=white)

    def earlier(self) -> set[Reading]:
        """Give this reading, and each that a model may have had before its levels were filled in."""
        no_integers = replace(self, white_level=None, black_level=None)
        return {
            reading
            for each in (self, no_integers)
            for reading in (each, replace(each, float_white_level=None, float_black_level=None))
        }

    def joined(self, other: Reading) -> Reading:
        """Give the reading of two merged models. One that has met no deep images takes the other's levels."""
        mine, theirs = self._filled_from(other), other._filled_from(self)
        for field in fields(self):
            first, second = getattr(mine, field.name), getattr(theirs, field.name)
            if first != second:
                name = field.name.removeprefix("float_").replace("black", "white")
                same = f"the same {option(name)}" if name in ("white_level", "bands") else "the same release"
                raise ClassrepError(
                    f"The models read images differently: their {field.name.replace('_', ' ')} is {first} and "
                    f"{second}. Fit both with {same}."
                )
        return mine

    def _filled_from(self, other: Reading) -> Reading:
        reading = self
        for floats in (False, True):
            if self.levels(floats=floats) is None and (levels := other.levels(floats=floats)):
                reading = reading.with_levels(levels, floats=floats)
        return reading
