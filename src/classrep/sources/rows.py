"""Turn the rows of a table into items."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from classrep.errors import ClassrepError
from classrep.images.item import Item
from classrep.sources.cells import box_of, flag_of, is_blank, label_of, seconds_of, text_of
from classrep.sources.columns import Columns, find_columns
from classrep.sources.data import Data
from classrep.sources.labels import class_name, group_name
from classrep.sources.locate import Locator
from classrep.sources.table import Table

logger = logging.getLogger(__name__)

_MARKED_UNKNOWN = "are marked unknown, whose label is only the closest class (clear the mark to use one)"


def items_in(table: Table, data: Data, *, need_labels: bool) -> Iterator[Item]:
    """Yield an item for each row, in order. A row that names a video still stands for the whole clip."""
    number = table.header_number
    left_out: Counter[str] = Counter()
    found = 0
    try:
        columns = find_columns(table, data, need_labels=need_labels)
        locator = Locator(table.path, data, _names(table, columns))
        for number, row in table.rows:  # noqa: B007
            if (cells := _cells(row, table)) is None:
                continue
            item = _item(cells, table, columns, locator, need_labels)
            if need_labels and columns.unknown is not None and flag_of(cells[columns.unknown]):
                left_out[_MARKED_UNKNOWN] += 1
            elif item.label is not None or not need_labels:
                found += 1
                yield item
            elif columns.error is not None and not is_blank(cells[columns.error]):
                left_out["hold an error in place of a label"] += 1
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


def _item(cells: list[Any], table: Table, columns: Columns, locator: Locator, need_labels: bool) -> Item:
    try:
        label = _label(cells, table, columns)
    except ClassrepError:
        if need_labels:
            raise
        label = None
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


def _label(cells: list[Any], table: Table, columns: Columns) -> str | None:
    if columns.label is not None:
        return label_of(cells[columns.label], table.class_names.get(table.header[columns.label]))
    marked = []
    for index in columns.one_hot:
        if (flag := flag_of(cells[index])) is None:
            raise ClassrepError(f"the column {table.header[index]} holds {text_of(cells[index])!r}. Write 1 or 0.")
        if flag:
            marked.append(class_name(table.header[index]))
    if len(marked) > 1:
        raise ClassrepError(f"the row is marked as both {marked[0]} and {marked[1]}. Mark one class for each image.")
    return marked[0] if marked else None
