"""Read and write manifests: tables with a row for each image, giving its label, group and box."""

# pathlib would respell the paths that the user typed, and is slow over a million rows.
# ruff: noqa: PTH118
from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

from classrep.errors import ClassrepError
from classrep.files import PathLike, replacing
from classrep.images.item import Item, Stored, Unreadable
from classrep.sources.cells import csv_cell as csv_cell
from classrep.sources.data import Data, as_data
from classrep.sources.labels import readable
from classrep.sources.rows import items_in
from classrep.sources.table_files import read_table
from classrep.sources.video import Frame

# Further columns, by name, with a cell for each item. Reading ignores them.
Notes: TypeAlias = Mapping[str, Sequence[str]]


def read_manifest(file: str | os.PathLike[str] | Data, *, need_labels: bool = True) -> Iterator[Item]:
    """Yield the rows in order, with their paths joined to the manifest's folder."""
    data = as_data(file)
    yield from items_in(read_table(os.fspath(data.source), data), data, need_labels=need_labels)


def write_manifest(items: Iterable[Item], file: PathLike, notes: Notes | None = None) -> None:
    """Write a CSV manifest whose paths start at its own folder."""
    lines = manifest_lines(list(items), os.path.realpath(Path(file).parent), notes)
    with replacing(file) as stream:
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        stream.write("".join(lines).encode("utf-8-sig"))


def manifest_lines(items: Sequence[Item], folder: str | None, notes: Notes | None = None) -> list[str]:
    """Give the header and a line for each item. Paths start at `folder`, or are absolute without one."""
    require_files(items)
    rows = _rows(items, folder)
    for name, cells in (notes or {}).items():
        for row, cell in zip(rows, [name, *cells], strict=True):
            row.append(csv_cell(cell))
    return list(map(_line, rows))


def is_in_a_file(item: Item) -> bool:
    """Whether a manifest can name an item."""
    return item.path is not None and (not isinstance(item.source, Stored) or isinstance(item.source, Frame))


def require_files(items: Iterable[Item]) -> None:
    # A file that failed while it was listed is reported when it is read.
    if not all(is_in_a_file(item) or isinstance(item.source, Unreadable) for item in items):
        raise ClassrepError("An image held in memory or in a table can't go into a manifest. Save it as a file.")


def _line(cells: Sequence[str]) -> str:
    csv.writer(text := io.StringIO(newline="")).writerow(cells)
    return readable(text.getvalue())


def _rows(items: Sequence[Item], folder: str | None) -> list[list[str]]:
    has_groups = any(item.group is not None for item in items)
    has_times = any(item.time is not None for item in items)
    has_boxes = any(item.box is not None for item in items)
    edges = ["left", "top", "right", "bottom"]
    rows = [["path", "label", *["group"] * has_groups, *["time"] * has_times, *edges * has_boxes]]
    # Folders are resolved because `..` from a linked folder leads to its target's parent.
    resolve = cache(os.path.realpath)
    for item in items:
        parent, name = os.path.split(item.path or "")
        path = os.path.join(resolve(parent), name)
        row = [csv_cell(path if folder is None else path_from(folder, path)), csv_cell(item.label or "")]
        if has_groups:
            row.append(csv_cell(item.group or ""))
        if has_times:
            row.append("" if item.time is None else _shortest(item.time))
        if has_boxes:
            row += map(_shortest, item.box) if item.box else [""] * 4
        rows.append(row)
    return rows


def path_from(folder: str, path: str) -> str:
    """Give a path as a file in `folder` should name it, on any system."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:
        # On Windows no relative path leads to another drive.
        return path.replace(os.sep, "/")


def _shortest(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
