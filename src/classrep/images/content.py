"""Fetch an image's bytes and identify them, without decoding a file."""

from __future__ import annotations

import hashlib
import os
import stat
from dataclasses import dataclass

import numpy as np
from PIL import Image

from classrep.errors import ImageError
from classrep.images.depth import channels_last
from classrep.images.item import ImageLike
from classrep.images.limits import check_file_size
from classrep.images.picture import as_image_error, borrow


@dataclass(frozen=True, slots=True, eq=False)
class Content:
    """What `decode` takes, and a SHA-256 digest of everything that decides its result."""

    digest: bytes
    data: bytes | Image.Image | np.ndarray


def read(source: ImageLike) -> Content:
    """Fetch an image's content, or raise ImageError. A path and its bytes have one digest."""
    data: bytes | Image.Image | np.ndarray
    if isinstance(source, str | os.PathLike):
        data = _read_file(os.fspath(source))
        digest = hashlib.sha256(data).digest()
    elif isinstance(source, bytes | bytearray | memoryview):
        check_file_size(memoryview(source).nbytes)
        data = bytes(source)
        digest = hashlib.sha256(data).digest()
    elif isinstance(source, Image.Image):
        data, digest = source, _image_digest(source)
    elif isinstance(source, np.ndarray):
        data, digest = source, _array_digest(source)
    else:
        raise unsupported_type(source)
    return Content(digest, data)


def unsupported_type(source: object) -> ImageError:
    return ImageError(
        f"an object of type {type(source).__name__} isn't an image; pass a path, bytes, a PIL image or a NumPy array"
    )


def _read_file(path: str) -> bytes:
    try:
        # Looked at before it is opened, because opening a FIFO waits for a writer.
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()  # Raises the better cause if the folder can't be listed.
            raise ImageError("it is a folder, not an image file")
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("it is not a regular file (a pipe, socket or device); save it as a file")
        check_file_size(status.st_size)
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read(status.st_size)
    except ImageError:
        raise
    except FileNotFoundError:
        raise ImageError("URLs aren't fetched; download it" if "://" in path else "no such file") from None
    except OSError as error:
        raise ImageError(f"it can't be read: {(error.strerror or str(error)).lower()}") from error
    except ValueError as error:
        raise ImageError(f"the path isn't valid: {error}") from error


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
