"""Read and write manifests: tables with a row for each image, giving its label, group and box."""

# pathlib would respell the paths that the user typed, and is slow over a million rows.
# ruff: noqa: PTH118
from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from classrep.errors import ClassrepError
from classrep.files import PathLike, replacing
from classrep.images.item import Item, Stored
from classrep.sources.cells import csv_cell as csv_cell
from classrep.sources.data import Data, as_data
from classrep.sources.labels import readable
from classrep.sources.rows import items_in
from classrep.sources.table_files import read_table
from classrep.sources.video import Frame


def read_manifest(file: str | os.PathLike[str] | Data, *, need_labels: bool = True) -> Iterator[Item]:
    """Yield the rows in order, with their paths joined to the manifest's folder."""
    data = as_data(file)
    yield from items_in(read_table(os.fspath(data.source), data), data, need_labels=need_labels)


def write_manifest(items: Iterable[Item], file: PathLike) -> None:
    """Write a CSV manifest whose paths start at its own folder."""
    csv.writer(text := io.StringIO(newline="")).writerows(_rows(list(items), os.path.realpath(Path(file).parent)))
    with replacing(file) as stream:
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        stream.write(readable(text.getvalue()).encode("utf-8-sig"))


def _rows(items: list[Item], folder: str) -> list[list[str]]:
    has_groups = any(item.group is not None for item in items)
    has_times = any(item.time is not None for item in items)
    has_boxes = any(item.box is not None for item in items)
    edges = ["left", "top", "right", "bottom"]
    rows = [["path", "label", *["group"] * has_groups, *["time"] * has_times, *edges * has_boxes]]
    # Folders are resolved because `..` from a linked folder leads to its target's parent.
    resolve = cache(os.path.realpath)
    for item in items:
        if item.path is None or (isinstance(item.source, Stored) and not isinstance(item.source, Frame)):
            raise ClassrepError("An image held in memory or in a table can't go into a manifest. Save it as a file.")
        parent, name = os.path.split(item.path)
        row = [csv_cell(path_from(folder, os.path.join(resolve(parent), name))), csv_cell(item.label or "")]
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
