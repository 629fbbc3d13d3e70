"""Turn the images, labels and groups of a Python call into items."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError
from classrep.images.item import ImageLike, Item
from classrep.sources.find import labelled, unlabelled
from classrep.sources.labels import class_name

Images: TypeAlias = ImageLike | Item | Iterable[ImageLike | Item]


def items_of(images: Images) -> Iterable[Item]:
    """Take one image or many, expanding folders and manifests.

    Folders and iterators are read as they are used. Anything else gives a list, in which the boxes of one file can be
    found wherever they stand.
    """
    sources = _each(images)
    if isinstance(sources, Iterator) or any(map(_is_folder, sources)):
        return unlabelled(sources)
    return list(unlabelled(sources))


def labelled_items(
    images: Images,
    labels: Iterable[object] | None,
    *,
    label: object = None,
    groups: Iterable[object] | None = None,
) -> list[Item]:
    """Pair images with one label each, or give them all one `label`, or take the labels that they carry."""
    if isinstance(labels, str):
        labels, label = None, labels
    if labels is not None and label is not None:
        raise ClassrepError("Both `labels` and `label` were given. Give one label an image, or one for all.")
    sources = list(_each(images))
    names = [label] * len(sources) if labels is None else list(labels)
    units = [None] * len(sources) if groups is None else list(groups)
    for what, values in (("labels", names), ("groups", units)):
        if len(values) != len(sources):
            raise ClassrepError(f"There are {len(sources)} images but {len(values)} {what}. Give one for each.")
    items = []
    for source, name, group in zip(sources, names, units, strict=True):
        if name is None and labels is None and isinstance(source, str | os.PathLike):
            found: Iterable[Item] = labelled(source)
        else:
            found = unlabelled([source])
        for item in found:
            chosen = item.label if _is_missing(name) else name
            if chosen is None:
                raise ClassrepError(f"{item.path or 'An image'} has no label. Give it one.")
            items.append(
                replace(item, label=class_name(chosen), group=item.group if _is_missing(group) else str(group))
            )
    if not items:
        raise ClassrepError("No images were given. Pass at least one.")
    return items


def subset(items: Sequence[Item], limit: int) -> list[Item]:
    """Draw about `limit` images evenly from the classes, but at least three of each."""
    if limit < 1:
        raise ClassrepError(f"max_images is {limit}. Give 1 or more.")
    by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(items)):
        by_class[items[index].label].append(items[index])
    ranked = sorted(((rank, item) for own in by_class.values() for rank, item in enumerate(own)), key=lambda p: p[0])
    return [item for place, (rank, item) in enumerate(ranked) if place < limit or rank < 3]


def _is_folder(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112


def _is_missing(value: object) -> bool:
    """Data frames mark an empty cell with NaN."""
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def _each(images: Any) -> Iterable[Any]:
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf":
        return images if images.ndim == 4 else [images]
    if isinstance(images, str | os.PathLike | bytes | bytearray | memoryview | Image.Image | Item):
        return [images]
    if not isinstance(images, Iterable):
        raise ClassrepError(f"{images!r} isn't an image. Pass paths, bytes, PIL images or arrays.")
    return images if isinstance(images, Collection) else map(_snapshot, images)


def _snapshot(image: Any) -> Any:
    """Images are read later, on other threads, and an iterator may refill one buffer or move to another frame."""
    if isinstance(image, Item):
        return replace(image, source=_snapshot(image.source))
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    with suppress(OSError):  # A damaged image is passed on, to be reported like any other.
        return image.copy() if isinstance(image, np.ndarray | Image.Image) else image
    return image
