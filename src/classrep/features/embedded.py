"""Embedded: one image's features, or the cause of its having none."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.sketch import Sketch
from classrep.images.item import Item

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Embedded:
    """`features` are the fp16 values of the looks that were taken.

    `id` identifies the item by content, and `parent_id` the whole image, which is another number only for a box.
    `taken` is the capture time, which is looked up only for answers. `sketches` are what an inspection learns from.
    """

    item: Item
    id: int = 0
    features: np.ndarray | None = None
    error: str | None = None
    parent_id: int = 0
    taken: str | None = None
    sketches: tuple[Sketch, ...] = ()


@dataclass(frozen=True)
class Skipped:
    path: str | None
    error: str


def skip(path: str | None, cause: str, skipped: list[Skipped]) -> None:
    skipped.append(Skipped(path, cause))
    log.warning("Skipped %s: %s.", path or "an image", cause.rstrip("."))


def readable(results: Iterable[Embedded], skipped: list[Skipped]) -> Iterator[Embedded]:
    """Pass on the images that have features, and name the others."""
    for result in results:
        if result.error is None:
            yield result
        else:
            skip(result.item.path, result.error, skipped)


def readable_of_every_class(
    items: Iterable[Item], results: Iterable[Embedded], skipped: list[Skipped]
) -> Iterator[Embedded]:
    """Do as `readable` does with the results of some labelled items, then fail if a class had no readable image."""
    empty = {name for item in items for name in _classes_of(item)}
    for result in readable(results, skipped):
        empty.difference_update(_classes_of(result.item))
        yield result
    require_images(empty)


def _classes_of(item: Item) -> Collection[str | None]:
    return item.labels if item.label is None and item.labels is not None else [item.label]


def require_images(empty_classes: Collection[str | None]) -> None:
    if empty_classes:
        names = ", ".join(sorted(map(repr, empty_classes)))
        raise ClassrepError(f"No image of {names} could be read. Give each class a readable image, or leave it out.")
