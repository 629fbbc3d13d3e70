"""Load PNG files, including 16-bit colour and those with more metadata than Pillow will unpack."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from PIL import Image

from classrep.images.depth import Samples, samples_of
from classrep.images.formats import open_image
from classrep.images.limits import admit
from classrep.images.picture import Picture, is_deep, loaded
from classrep.images.reading import Reading

_SIGNATURE_BYTES = 8
_DEPTH_OFFSET = 24
_MAX_PROFILE_BYTES = 16_000_000


def has_16_bits(data: bytes) -> bool:
    return data[_DEPTH_OFFSET : _DEPTH_OFFSET + 1] == b"\x10"


def load_png(data: bytes, reading: Reading) -> Picture | Samples:
    try:
        return _load(data, reading)
    except ValueError as error:
        # Pillow's limits on metadata are settings of the whole process, and not ours to raise.
        # It has no exception type for them, only this text in a ValueError.
        if "MAX_TEXT" not in str(error):
            raise
    bare, profile = without_metadata(data)
    return replace(_load(bare, reading), profile=profile)


def without_metadata(data: bytes) -> tuple[bytes, bytes | None]:
    """Give the file without its text and its ICC profile, and that profile."""
    kept, profile = [memoryview(data)[:_SIGNATURE_BYTES]], None
    for chunk in chunks(data):
        kind = chunk[4:8].tobytes()
        if kind == b"iCCP":
            with suppress(zlib.error):
                packed = chunk[8:-4].tobytes().partition(b"\0")[2][1:]
                profile = zlib.decompressobj().decompress(packed, _MAX_PROFILE_BYTES)
        elif kind not in (b"tEXt", b"zTXt", b"iTXt"):
            kept.append(chunk)
    return b"".join(kept), profile


def chunks(data: bytes) -> Iterator[memoryview]:
    """Yield each chunk whole: four bytes of length, four of kind, the content, and four of checksum."""
    rest = memoryview(data)[_SIGNATURE_BYTES:]
    while rest:
        size = 12 + int.from_bytes(rest[:4])
        yield rest[:size]
        rest = rest[size:]


def _load(data: bytes, reading: Reading) -> Picture | Samples:
    image = open_image(data, "Png")
    admit(*image.size, bytes_a_pixel=20 if has_16_bits(data) else 8)
    picture = loaded(image)
    # Of 16-bit colour, Pillow keeps only the high byte.
    if has_16_bits(data) and not is_deep(image) and (reading.version > 1 or _is_dark(image)):
        import imagecodecs

        return samples_of(imagecodecs.png_decode(data), picture.orientation, picture.profile)
    return picture


def _is_dark(image: Image.Image) -> bool:
    """Whether the samples may hold 14 bits or fewer."""
    return not any(any(band.histogram()[64:]) for band in image.split()[:3])
