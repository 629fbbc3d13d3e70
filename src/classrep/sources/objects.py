"""Tell one image in memory from many, and keep each as it was when it was passed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError, ImageError
from classrep.images.item import Item, Stored, Unreadable
from classrep.images.objects import array_of, bytes_of, is_file_object, is_tensor
from classrep.sources import data_frames
from classrep.sources.data import Data, as_data

_ONE_SOURCE = str | os.PathLike | bytes | bytearray | memoryview | Image.Image | Item | Stored | Data


def sources_in(images: Any) -> Iterable[Data]:
    """Give each source in an argument, with the options that hold for it: as a list, or as lazily as they come."""
    outer = as_data(images)
    inner = _each(outer.source)
    sources = (
        data for one in inner for data in (sources_in(one) if isinstance(one, Data) else [replace(outer, source=one)])
    )
    return list(sources) if isinstance(inner, Collection) else sources


def _each(images: Any) -> Iterable[Any]:
    if is_tensor(images):
        images = array_of(images)
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf":
        return images if images.ndim == 4 else [images]
    if isinstance(images, _ONE_SOURCE) or is_file_object(images) or data_frames.is_table(images):
        return [images]
    if isinstance(images, Mapping) or not isinstance(images, Iterable):
        raise ClassrepError(
            f"An object of type {type(images).__name__} isn't an image or a list of them. "
            "Pass paths, bytes, file objects, PIL images, arrays, tensors or a data frame."
        )
    return images if isinstance(images, Collection) else map(_snapshot, images)


def in_memory(item: Item) -> Item:
    """Give an item whose source can be read again, on any thread: a file object's bytes, or a tensor's array."""
    if is_tensor(item.source):
        return replace(item, source=array_of(item.source))
    if not is_file_object(item.source):
        return item
    try:
        return replace(item, source=bytes_of(item.source))
    except ImageError as error:
        return replace(item, source=Unreadable(None, str(error)))


def _snapshot(image: Any) -> Any:
    """Images are read later, on other threads, and an iterator may refill one buffer or move to another frame."""
    if isinstance(image, Item):
        return replace(image, source=_snapshot(image.source))
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    image = in_memory(Item(image)).source
    with suppress(OSError):  # A damaged image is passed on, to be reported like any other.
        return image.copy() if isinstance(image, np.ndarray | Image.Image) else image
    return image
