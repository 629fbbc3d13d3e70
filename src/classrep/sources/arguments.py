"""Turn the images, labels and groups of a Python call into items."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from classrep.errors import ClassrepError, multi_label_advice
from classrep.images.item import ImageLike, Item
from classrep.sources import data_frames, tree
from classrep.sources.data import Data
from classrep.sources.find import expand, is_clip, labelled
from classrep.sources.label_lists import refuse_lists_as_text
from classrep.sources.labels import class_name, group_name, is_missing
from classrep.sources.names import is_video
from classrep.sources.objects import sources_in
from classrep.sources.rows import items_in
from classrep.sources.spelling import refuse_twins, with_one_number_form

# Data frames and data sets are iterables too.
Images: TypeAlias = ImageLike | Item | Data | Iterable[ImageLike | Item | Data]


def items_of(images: Images) -> Iterable[Item]:
    """Take one image or many, expanding folders, archives, tables, annotations and video.

    Folders, video and iterators are read as they are used. Anything else gives a list, in which the boxes of one file
    can be found wherever they stand.
    """
    sources = sources_in(images)
    if isinstance(sources, Iterator) or any(_is_long(data.source) for data in sources):
        return (item for data in sources for item in expand(data))
    return [item for data in sources for item in expand(data)]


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
    items, rows = [], paired(images, labels, label, groups)
    if labels is not None:
        refuse_lists_as_text((name for _, name, _ in rows), "`labels`")
    for place, (data, name, group) in enumerate(rows):
        has_labels = isinstance(data.source, str | os.PathLike) or data_frames.is_table(data.source)
        for item in labelled(data) if name is None and labels is None and has_labels else expand(data):
            chosen = item.label if is_missing(name) else name
            if chosen is None and item.labels is not None:
                raise ClassrepError(f"An item has `labels`, where a class is its `label`. {multi_label_advice()}")
            if chosen is None:
                raise ClassrepError(f"{item.path or f'The image at index {place}'} has no label. Give it one.")
            items.append(replace(item, label=class_name(chosen), group=group_name(group) or group_name(item.group)))
    if not items:
        raise ClassrepError("No images were given. Pass at least one.")
    items = with_one_number_form(items)
    refuse_twins(items)
    return items


def paired(
    images: Images, labels: Iterable[object] | None, label: object, groups: Iterable[object] | None
) -> list[tuple[Data, Any, Any]]:
    """Give each source with the label and the group that the call has for it, or None."""
    if labels is not None and label is not None:
        raise ClassrepError("Both `labels` and `label` were given. Give one label an image, or one for all.")
    sources = list(sources_in(images))
    if len(sources) == 1 and data_frames.is_table(sources[0].source) and (labels is not None or groups is not None):
        # The labels and groups then go with its rows.
        rows = items_in(data_frames.table_of(sources[0].source), sources[0], need_labels=False)
        sources = [replace(sources[0], source=item) for item in rows]
    names = [label] * len(sources) if labels is None else _listed(labels, "labels")
    units = [None] * len(sources) if groups is None else _listed(groups, "groups")
    for what, values in (("labels", names), ("groups", units)):
        if len(values) != len(sources):
            raise ClassrepError(f"There are {len(sources)} images but {len(values)} {what}. Give one for each.")
    return list(zip(sources, names, units, strict=True))


def listed_labels(labels: Any) -> list[Any]:
    """Give the labels of a call as they were passed, one for each image; or none, if they are a table or a matrix."""
    return [] if data_frames.is_table(labels) or getattr(labels, "ndim", 1) > 1 else _listed(labels, "labels")


def subset(items: Sequence[Item], limit: int) -> list[Item]:
    """Draw about `limit` images evenly from the classes, but at least three of each."""
    if limit < 1:
        raise ClassrepError(f"max_images is {limit}. Give 1 or more.")
    by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(items)):
        by_class[items[index].label].append(items[index])
    ranked = sorted(((rank, item) for own in by_class.values() for rank, item in enumerate(own)), key=lambda p: p[0])
    return [item for place, (rank, item) in enumerate(ranked) if place < limit or rank < 3]


def _is_long(source: object) -> bool:
    """Whether a source may stand for more images than should be listed at once."""
    if isinstance(source, Item):
        return is_clip(source) and source.time is None
    if isinstance(source, str | os.PathLike):
        return is_video(path := os.fspath(source)) or tree.is_folder(path)
    return data_frames.is_streamed(source)


def _listed(values: Any, what: str) -> list[Any]:
    if (
        data_frames.is_table(values)
        or isinstance(values, Mapping | set | frozenset)
        or not isinstance(values, Iterable)
    ):
        raise ClassrepError(f"`{what}` is of type {type(values).__name__}. Give a list with one value for each image.")
    # Arrow's own scalars aren't names or numbers.
    return values.to_pylist() if hasattr(values, "to_pylist") else list(values)
