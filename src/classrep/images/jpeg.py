"""Load JPEG files, including those that Pillow refuses: 12-bit ones, and whole ones that lack their end marker."""

from __future__ import annotations

import io
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from PIL import Image, ImageChops, ImageFile

from classrep.errors import ImageError
from classrep.images.depth import Samples, samples_of
from classrep.images.formats import open_image
from classrep.images.limits import admit
from classrep.images.picture import ORIENTATION_TAG, Picture, loaded
from classrep.images.reading import Reading

_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS_MARKERS = (0xC3, 0xC7, 0xCB, 0xCF)
_APP1, _SCAN, _END = 0xE1, 0xDA, 0xD9
_END_MARKER = b"\xff\xd9"
_PADDING = bytes(8)
_TRUNCATED = "the image is truncated; copy or export it again"
# Arbitrary coded data, before and after each of the eight restart markers.
_NOISE = b"".join(bytes(range(90, 154)) + bytes([0xFF, 0xD0 + number]) for number in range(8)) + bytes(range(90, 154))


@dataclass(frozen=True, slots=True)
class Frame:
    """What a JPEG's frame header declares."""

    width: int
    height: int
    bits: int
    components: int
    is_lossless: bool
    size_offset: int

    @property
    def can_be_drafted(self) -> bool:
        """Asking for a lossless JPEG at a smaller scale makes Pillow fail, or abort the process."""
        return self.bits == 8 and not self.is_lossless


def frame_of(data: bytes) -> Frame | None:
    for marker, body, start in _segments(data):
        if marker in _FRAME_MARKERS and len(body) >= 6:
            bits, height, width, components = struct.unpack(">BHHB", body[:6])
            return Frame(width, height, bits, components, marker in _LOSSLESS_MARKERS, start + 1)
    return None


def exif_of(data: bytes) -> Image.Exif:
    exif = Image.Exif()
    for marker, body, _ in _segments(data):
        if marker == _APP1 and body.startswith(b"Exif\0\0"):
            exif.load(body)
        if exif or marker == _SCAN:
            break
    return exif


def open_jpeg(data: bytes) -> ImageFile.ImageFile:
    """Read the header of an 8-bit JPEG of any size."""
    frame = frame_of(data)
    if frame is None or frame.width * frame.height <= (Image.MAX_IMAGE_PIXELS or math.inf):
        return open_image(data, "Jpeg")
    # Pillow 13 applies its process-wide pixel limit to the header, so it is shown the header of a single pixel.
    image = open_image(data[: frame.size_offset] + b"\0\1\0\1" + data[frame.size_offset + 4 :], "Jpeg")
    image.fp, image._size = io.BytesIO(data), (frame.width, frame.height)
    image.tile = [tile._replace(extents=(0, 0, frame.width, frame.height)) for tile in image.tile]
    return image


def load_jpeg(data: bytes, reading: Reading, scale: int) -> Picture | Samples:
    """`scale` divides the size, and must be 1 unless the frame can be drafted."""
    frame = frame_of(data)
    if frame is not None and frame.bits != 8:
        return _load_deep(data, frame)
    # A copy that was broken off may be padded with zeros, which the codec would take for coded data.
    is_padded = reading.version > 1 and data.endswith(_PADDING) and not _has_end(data)
    try:
        if not is_padded:
            return _load(data, scale)
    except OSError:
        if _has_end(data):
            raise
    if frame is None or (whole := _completed(data, frame)) is None:
        raise ImageError(_TRUNCATED)
    return _load(whole, scale)


def _load(data: bytes, scale: int) -> Picture:
    image = open_jpeg(data)
    # A progressive file keeps all its coefficients, at full size, whatever the scale.
    admit(*image.size, bytes_a_pixel=8 / scale**2 + 6 * bool(image.info.get("progressive")))
    # One call into the codec, rather than a wait for the GIL after every block.
    image.decodermaxblock = len(data)
    if scale > 1:
        image.draft(None, (image.width // scale, image.height // scale))
    return loaded(image)


def _load_deep(data: bytes, frame: Frame) -> Samples:
    import imagecodecs

    admit(frame.width, frame.height, bytes_a_pixel=8 + 3 * frame.components)
    # This codec fills in what is missing without a word.
    if not _has_end(data):
        raise ImageError(_TRUNCATED)
    return samples_of(imagecodecs.jpeg8_decode(data), exif_of(data).get(ORIENTATION_TAG, 1))


def _completed(data: bytes, frame: Frame) -> bytes | None:
    """Add the end marker to a file that lacks nothing else.

    The codec makes up whatever is missing before that marker. So the file is decoded with two different endings,
    and is whole only if neither of them shows in the picture.
    """
    if data.endswith(_PADDING):
        data = data.rstrip(b"\0")
    data = data.removesuffix(b"\xff")
    if not _has_every_scan(data, frame):
        return None
    try:
        first, second = (_load(data + ending + _END_MARKER, 1).image for ending in (b"", _NOISE))
    except OSError:
        return None
    return None if ImageChops.difference(first, second).getbbox(alpha_only=False) else data + _END_MARKER


def _has_every_scan(data: bytes, frame: Frame) -> bool:
    """Whether the scans carry the last bit of all 64 coefficients of every component."""
    finished: set[tuple[int, int]] = set()
    for marker, body, _ in _segments(data):
        if marker == _SCAN and body and len(body) == 2 * body[0] + 4:
            first, last, bit_positions = (0, 63, 0) if frame.is_lossless else body[-3:]
            if bit_positions & 0xF == 0:
                finished.update((component, index) for component in body[1:-3:2] for index in range(first, last + 1))
    return len(finished) >= 64 * frame.components


def _has_end(data: bytes) -> bool:
    return any(marker == _END for marker, _, _ in _segments(data))


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Yield each marker, its parameters and their offset, stepping over coded data and embedded thumbnails."""
    position = 2
    while match := _MARKER.search(data, position):
        marker, start = match[1][0], match.end()
        if marker == _END:
            yield marker, b"", start
            return
        position = start + max(2, int.from_bytes(data[start : start + 2]))
        yield marker, data[start + 2 : position], start + 2
