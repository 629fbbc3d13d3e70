"""Turn the images, labels and groups of a Python call into items that may have any number of labels."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from classrep.errors import ClassrepError
from classrep.images.item import Item
from classrep.sources import data_frames
from classrep.sources.arguments import Images, paired
from classrep.sources.cells import flag_of
from classrep.sources.data import Data
from classrep.sources.find import expand, labelled
from classrep.sources.label_lists import LabelColumn
from classrep.sources.label_sets import gathered
from classrep.sources.labels import class_name, group_name
from classrep.sources.spelling import refuse_twins


def label_set_items(
    images: Images,
    labels: Iterable[object] | None,
    *,
    label: object = None,
    groups: Iterable[object] | None = None,
) -> list[Item]:
    """Pair images with their labels, or give them all the same `label` or labels, or take those that they carry.

    `labels` has a list or a cell for each image; or it is a multi-hot array, or a data frame with a column a label.
    """
    if isinstance(labels, str):
        labels, label = None, labels
    header = None
    if data_frames.is_table(labels):
        labels, header = _marked(labels)
    elif hasattr(labels, "toarray"):
        labels = labels.toarray()  # type: ignore[union-attr]
    rows = paired(images, labels, label, groups)
    column = LabelColumn() if labels is None else LabelColumn.of([cell for _, cell, _ in rows])
    if getattr(labels, "ndim", None) == 2 and not column.is_multi_hot and isinstance(_first(labels), float):
        raise ClassrepError("`labels` holds values other than 0 and 1. Give a multi-hot array, or lists of labels.")
    if isinstance(label, str) and not label.strip():
        raise ClassrepError("The label is empty. Give a name, or [] for images that show no label.")
    items = []
    for place, (data, cell, group) in enumerate(rows):
        if labels is None and label is None:
            own = _with_own_labels(data, place)
        else:
            shown, judged = tuple(column.shown(cell)), header or column.judged(cell)
            own = [_with_labels(item, shown, judged) for item in expand(data)]
        items += [replace(item, group=group_name(group) or group_name(item.group)) for item in own]
    if not items:
        raise ClassrepError("No images were given. Pass at least one.")
    items = gathered(items)
    refuse_twins(items)
    return items


def _with_labels(item: Item, shown: tuple[str, ...], judged: frozenset[str] | None) -> Item:
    """A box that came with another label is around another thing."""
    box = item.box if item.label is None or (item.label,) == shown else None
    places = tuple(place for place in item.places if place[0] in shown)
    return replace(item, label=None, labels=shown, judged=judged, box=box, places=places)


def _with_own_labels(data: Data, place: int) -> list[Item]:
    if isinstance(data.source, str | os.PathLike) or data_frames.is_table(data.source):
        return labelled(replace(data, several_labels=True))
    items = list(expand(data))
    if items[0].label is None and items[0].labels is None:
        raise ClassrepError(
            f"{items[0].path or f'The image at index {place}'} has no labels. Give it a list of them, maybe empty."
        )
    return items


def _marked(frame: Any) -> tuple[list[list[str]], frozenset[str]]:
    """Give each row's labels, and all those of the header."""
    table = data_frames.table_of(frame.reset_index(drop=True) if hasattr(frame, "reset_index") else frame)
    names, rows = list(map(class_name, table.header)), [list(map(flag_of, cells)) for _, cells in table.rows]
    for name, flags in zip(names, zip(*rows, strict=True), strict=False):
        if None in flags:
            raise ClassrepError(f"The column {name} of `labels` holds more than 1 and 0. Give a column for each label.")
    return [[name for name, flag in zip(names, flags, strict=True) if flag] for flags in rows], frozenset(names)


def _first(array: Any) -> object:
    return array.tolist()[0][0]
