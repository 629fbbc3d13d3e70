"""Take the images that a Python caller holds in other forms than paths, bytes, PIL images and NumPy arrays."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image

from classrep.errors import ImageError
from classrep.images.limits import MAX_FILE_BYTES


def is_file_object(value: object) -> bool:
    return callable(getattr(value, "read", None)) and not isinstance(value, Image.Image)


def is_tensor(value: object) -> bool:
    """Whether this is another library's array. A data frame's column has `__array__` too, but is a list of things."""
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__") and hasattr(value, "shape")


def array_of(tensor: Any) -> np.ndarray:
    """Give a tensor's values, wherever it lives and whether or not it records gradients."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        # NumPy has no bfloat16.
        tensor = (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    return np.asarray(tensor)


def bytes_of(file: Any) -> bytes:
    """Read a whole file object, even one that was just written to, and leave its position as it was."""
    if isinstance(file, io.TextIOBase):
        raise ImageError("the file was opened as text; open it with 'rb'")
    try:
        position = file.tell() if getattr(file, "seekable", bool)() else None
        if position is not None:
            file.seek(0)
        whole = io.BytesIO()
        while whole.tell() <= MAX_FILE_BYTES and (chunk := file.read(1 << 20)):
            whole.write(chunk)
        if position is not None:
            file.seek(position)
    except (OSError, ValueError, TypeError) as error:
        raise ImageError(f"the file object can't be read ({error}); pass one that is open, in binary mode") from error
    return whole.getvalue()
