"""How large one image may be. Each check runs before the memory is taken."""

from classrep.errors import ImageError
from classrep.images.memory import reserve

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 1_000_000_000
MAX_SAMPLE_BYTES = 2_000_000_000


def check_file_size(size: int) -> None:
    if size == 0:
        raise ImageError("the file is empty")
    if size > MAX_FILE_BYTES:
        raise ImageError(f"the file has {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}; save a smaller copy")


def check_pixels(width: int, height: int) -> None:
    if width * height == 0:
        raise ImageError(f"the image is empty ({width} x {height} pixels)")
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"the image has {width} x {height} pixels, over the limit of {MAX_PIXELS:,}; shrink it or cut it into tiles"
        )


def admit(width: int, height: int, *, bytes_a_pixel: float = 8) -> None:
    """Check an image's size, and wait until there is memory to decode it."""
    check_pixels(width, height)
    reserve(int(width * height * bytes_a_pixel))


def check_sample_bytes(size: int) -> None:
    """Bound an array, in which a pixel can take many bytes."""
    if size > MAX_SAMPLE_BYTES:
        raise ImageError(
            f"the pixels take {size:,} bytes, over the limit of {MAX_SAMPLE_BYTES:,}; "
            "shrink the image or cut it into tiles"
        )
