"""Load JPEG XL files."""

from __future__ import annotations

from classrep.errors import ImageError
from classrep.images.depth import Samples, samples_of
from classrep.images.limits import admit

_CODESTREAM = b"\xff\x0a"
# Width over height, for the ratio codes 1 to 7 of the size header.
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def load_jpeg_xl(data: bytes) -> Samples:
    """Give the first frame, which the codec turns upright."""
    import imagecodecs

    admit(*size_and_orientation(data)[0], bytes_a_pixel=32)
    return samples_of(imagecodecs.jpegxl_decode(data, index=0, numthreads=1))


def size_and_orientation(data: bytes) -> tuple[tuple[int, int], int]:
    """Read the header, since the codec offers no way to learn the size without decoding."""
    stream = data if data.startswith(_CODESTREAM) else box_of(data, b"jxlc") or box_of(data, b"jxlp")[4:]
    if not stream.startswith(_CODESTREAM):
        raise ImageError("the image is truncated; copy or export it again")
    bits = int.from_bytes(stream[2:14], "little")

    def take(count: int) -> int:
        nonlocal bits
        value, bits = bits & ((1 << count) - 1), bits >> count
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height = side()
    if ratio := take(3):
        across, down = _RATIOS[ratio - 1]
        width = height * across // down
    else:
        width = side()
    has_orientation = not take(1) and take(1)
    return (width, height), take(3) + 1 if has_orientation else 1


def box_of(data: bytes, kind: bytes) -> bytes:
    """Give the content of the container's first box of this kind, or nothing."""
    position = 0
    while position + 8 <= len(data) and not data.startswith(_CODESTREAM):
        size, start = int.from_bytes(data[position : position + 4]), position + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        end = max(start, position + size) if size else len(data)
        if data[position + 4 : position + 8] == kind:
            return data[start:end]
        position = end
    return b""
