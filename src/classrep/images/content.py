"""Fetch an image's bytes and identify them, without decoding a file."""

from __future__ import annotations

import hashlib
import os
import stat
from dataclasses import dataclass

import numpy as np
from PIL import Image

from classrep.errors import ImageError
from classrep.images import memory
from classrep.images.archive import in_archive
from classrep.images.depth import channels_last
from classrep.images.item import ImageLike, Stored
from classrep.images.limits import check_file_size
from classrep.images.objects import array_of, bytes_of, is_file_object, is_tensor
from classrep.images.picture import as_image_error, borrow

# Enough for the headers of nearly every file, EXIF and its thumbnail included.
_HEAD_BYTES = 1 << 17


@dataclass(frozen=True, eq=False)
class Content:
    """What `decode` takes, and a SHA-256 digest of everything that decides its result."""

    digest: bytes
    data: bytes | Image.Image | np.ndarray


def read(source: ImageLike) -> Content:
    """Fetch an image's content, or raise ImageError. A path and its bytes have one digest."""
    with memory.step():
        data = _fetch(source)
        if isinstance(data, Image.Image):
            return Content(_image_digest(data), data)
        if isinstance(data, np.ndarray):
            return Content(_array_digest(data), data)
        content = Content(hashlib.sha256(data).digest(), data)
        if data is not source:
            memory.hold(content, len(data))
        return content


def read_file(path: str) -> bytes:
    """Read a file, on disk or in a zip archive, or raise ImageError."""
    return _read(path, None)


def read_head(path: str) -> bytes:
    """Read only the start of such a file."""
    return _read(path, _HEAD_BYTES)


def unsupported_type(source: object) -> ImageError:
    return ImageError(
        f"an object of type {type(source).__name__} isn't an image; "
        "pass a path, bytes, a file object, a PIL image, an array or a tensor"
    )


def _fetch(source: ImageLike) -> bytes | Image.Image | np.ndarray:
    if isinstance(source, str | os.PathLike):
        return read_file(os.fspath(source))
    if isinstance(source, bytes | bytearray | memoryview):
        check_file_size(memoryview(source).nbytes)
        return bytes(source)
    if isinstance(source, Image.Image | np.ndarray):
        return source
    if isinstance(source, Stored):
        return _fetch(source.fetch())
    if is_tensor(source):
        return array_of(source)
    if is_file_object(source):
        return _fetch(bytes_of(source))
    raise unsupported_type(source)


def _read(path: str, limit: int | None) -> bytes:
    try:
        if (found := in_archive(path)) and found[1]:
            archive, name = found
            return archive.read(name, _bytes_to_read(archive.size(name), limit))
        # Looked at before it is opened, because opening a FIFO waits for a writer.
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()  # Raises the better cause if the folder can't be listed.
            raise ImageError("it is a folder, not an image file")
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("it is not a regular file (a pipe, socket or device); save it as a file")
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read(_bytes_to_read(status.st_size, limit))
    except ImageError:
        raise
    except FileNotFoundError:
        raise ImageError("URLs aren't fetched; download it" if "://" in path else "no such file") from None
    except OSError as error:
        raise ImageError(f"it can't be read: {(error.strerror or str(error)).lower()}") from error
    except ValueError as error:
        raise ImageError(f"the path isn't valid: {error}") from error


def _bytes_to_read(size: int, limit: int | None) -> int:
    size = min(size, limit or size)
    check_file_size(size)
    memory.reserve(size, new_file=True)
    return size


def _image_digest(source: Image.Image) -> bytes:
    with as_image_error():
        picture = borrow(source)
        image = picture.image
        palette = image.getpalette("RGBA") if image.mode in ("P", "PA") else None
        display = (picture.orientation, picture.profile, picture.white_is_zero)
        header = ("image", image.mode, image.size, palette, image.info.get("transparency"), display)
        return _digest(header, image.tobytes())


def _array_digest(source: np.ndarray) -> bytes:
    samples = np.ascontiguousarray(channels_last(source))
    return _digest(("array", samples.dtype.str, samples.shape), samples.view(np.uint8).data)


def _digest(header: tuple[object, ...], pixels: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(repr(header).encode())
    digest.update(pixels)
    return digest.digest()
