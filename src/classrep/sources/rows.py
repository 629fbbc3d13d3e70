"""Turn the rows of a table into items."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from classrep.errors import ClassrepError, multi_label_advice
from classrep.images.item import Item
from classrep.sources.cells import box_of, flag_of, is_blank, label_of, seconds_of, text_of
from classrep.sources.columns import Columns, find_columns
from classrep.sources.data import Data
from classrep.sources.label_lists import LabelColumn, refuse_joined
from classrep.sources.labels import class_name, group_name
from classrep.sources.locate import Locator
from classrep.sources.table import Table

logger = logging.getLogger(__name__)

_MARKED_UNKNOWN = "are marked unknown, whose label is only the closest class (clear the mark to use one)"


def items_in(table: Table, data: Data, *, need_labels: bool) -> Iterator[Item]:
    """Yield an item for each row, in order. A row that names a video still stands for the whole clip.

    With `data.several_labels`, a row gives an item for each of its labels, or one that has none.
    """
    number = table.header_number
    left_out: Counter[str] = Counter()
    found = 0
    try:
        columns = find_columns(table, data, need_labels=need_labels)
        locator = Locator(table.path, data, _names(table, columns))
        column = _label_column(table, columns, data) if need_labels else None
        for number, row in table.rows:  # noqa: B007
            if (cells := _cells(row, table)) is None:
                continue
            labels = _labels(cells, table, columns, column, need_labels)
            item = _item(cells, table, columns, locator, labels[0] if labels else None)
            has_failed = not labels and columns.error is not None and not is_blank(cells[columns.error])
            if need_labels and columns.unknown is not None and flag_of(cells[columns.unknown]):
                left_out[_MARKED_UNKNOWN] += 1
            elif need_labels and has_failed:
                left_out["hold an error in place of a label"] += 1
            elif column is not None:
                found += 1
                judged = columns.judged or (None if columns.label is None else column.judged(cells[columns.label]))
                yield replace(item, judged=judged)
                yield from (replace(item, label=label, judged=judged) for label in labels[1:])
            elif labels or not need_labels:
                found += 1
                yield item
            else:
                raise ClassrepError(f"{_shown(cells[columns.path])} has no label. Add one, or delete the row.")
    except ClassrepError as error:
        raise type(error)(f"{table.place(number)}: {error}") from None
    for reason, count in left_out.items():
        logger.warning("Left out the rows of %s that %s: %d.", table.name, reason, count)
    if not found:
        what = "no image with a sure label" if left_out else "no images"
        raise ClassrepError(f"{table.name} lists {what}. Add a row for each below the header.")


def _names(table: Table, columns: Columns) -> Iterator[str]:
    for _, row in table.rows if isinstance(table.rows, list) else ():
        if columns.path < len(row) and isinstance(name := _source(row[columns.path]), str) and name:
            yield name


def _cells(row: Sequence[Any], table: Table) -> list[Any] | None:
    """Give a cell for each column, or None for a row that is empty or repeats the header."""
    width = len(table.header)
    while table.separator and width and not table.header[width - 1].strip():
        width -= 1
    if not all(map(is_blank, row[width:])):
        raise ClassrepError(
            f"the row has more cells than the header's {width}. "
            f"Name every column, and put quotes around a cell that contains {table.separator!r}."
        )
    cells = [*row[:width], *[None] * (width - len(row))]
    is_header = all(isinstance(c, str) and text_of(c) == text_of(h) for c, h in zip(cells, table.header, strict=False))
    return None if is_header or all(map(is_blank, cells)) else cells


def _item(cells: list[Any], table: Table, columns: Columns, locator: Locator, label: str | None) -> Item:
    source = _source(cells[columns.path])
    if isinstance(source, str):
        if not source:
            raise ClassrepError("the path is empty. Fill it in, or delete the row.")
        source = locator.find(source, label)
    return Item(
        source,
        label,
        None if columns.group is None else group_name(text_of(cells[columns.group])),
        box_of([cells[index] for index in columns.box], columns.box_has_size, table.separator),
        None if columns.time is None else seconds_of(cells[columns.time]),
    )


def _shown(cell: Any) -> str:
    return name if isinstance(name := _source(cell), str) else "the image"


def _source(cell: Any) -> Any:
    """Give the image in a cell, or its name as text."""
    if isinstance(cell, dict) and ("bytes" in cell or "path" in cell):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    is_name = isinstance(cell, str | int | float) or getattr(cell, "ndim", None) == 0
    return text_of(cell) if is_name or is_blank(cell) else cell


def _label_column(table: Table, columns: Columns, data: Data) -> LabelColumn | None:
    """Say how to read several labels from a cell. Where a row has just one, give None, or refuse the table."""
    if columns.label is None:
        return LabelColumn() if data.several_labels else None
    rows = table.rows if isinstance(table.rows, list) else []
    cells = [row[columns.label] for _, row in rows if columns.label < len(row)]
    if data.several_labels:
        return LabelColumn.of(cells, table.class_names.get(table.header[columns.label]))
    refuse_joined(cells)
    return None


def _labels(
    cells: list[Any], table: Table, columns: Columns, column: LabelColumn | None, need_labels: bool
) -> list[str]:
    try:
        if columns.label is None:
            marked = _marked(cells, table, columns)
            if len(marked) > 1 and column is None:
                raise ClassrepError(
                    f"the row is marked as both {marked[0]} and {marked[1]}. Mark one class for each image. "
                    f"{multi_label_advice()}"
                )
            return marked
        if column is not None:
            return column.shown(cells[columns.label])
        label = label_of(cells[columns.label], table.class_names.get(table.header[columns.label]))
        return [] if label is None else [label]
    except ClassrepError:
        if need_labels:
            raise
        return []


def _marked(cells: list[Any], table: Table, columns: Columns) -> list[str]:
    marked = []
    for index in columns.one_hot:
        if (flag := flag_of(cells[index])) is None:
            raise ClassrepError(f"the column {table.header[index]} holds {text_of(cells[index])!r}. Write 1 or 0.")
        if flag:
            marked.append(class_name(table.header[index]))
    return marked
