"""Read and write CSV manifests: a row for each image, with its label, group and box."""

# pathlib would respell the paths that the user typed, and is slow over a million rows.
# ruff: noqa: PTH111, PTH118, PTH120, PTH123
from __future__ import annotations

import csv
import io
import logging
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from classrep.errors import ClassrepError
from classrep.files import PathLike, replacing
from classrep.images.item import Box, Item
from classrep.sources.columns import Columns, find_columns, header_score
from classrep.sources.labels import class_name

logger = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 100_000
_HEADER_LINES = 50
_SEPARATORS = ",;\t|"
# Apostrophes before a formula are escaped as well, so that the reader can always take one off.
_NEEDS_ESCAPE = re.compile(r"'*[=+\-@\s]")
_COMMA_OF_EITHER_KIND = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_POINT_OF_EITHER_KIND = re.compile(r"[1-9]\.\d{3}")


def csv_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Reading removes it."""
    return f"'{text}" if _NEEDS_ESCAPE.match(text) else text


def read_manifest(file: str | os.PathLike[str], *, need_labels: bool = True) -> Iterator[Item]:
    """Yield the rows in order, with their paths joined to the manifest's folder."""
    path = os.fspath(file)
    try:
        with open(path, encoding="utf-8-sig", newline="") as text:
            yield from _read(_lines(text), path, need_labels)
    except UnicodeDecodeError:
        raise ClassrepError(f"{path} isn't UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise ClassrepError(f"{path} isn't a manifest: {error}. Put each image on one row.") from None
    except OSError as error:
        raise ClassrepError(f"{path} can't be read: {error.strerror}. Check the path.") from error


def write_manifest(items: Iterable[Item], file: PathLike) -> None:
    """Write a manifest whose paths start at its own folder."""
    csv.writer(text := io.StringIO(newline="")).writerows(_rows(list(items), os.path.realpath(Path(file).parent)))
    with replacing(file) as stream:
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        stream.write(text.getvalue().encode("utf-8-sig", "surrogateescape"))


def _rows(items: list[Item], folder: str) -> list[list[str]]:
    has_groups = any(item.group is not None for item in items)
    has_boxes = any(item.box is not None for item in items)
    rows = [["path", "label", *["group"] * has_groups, *["left", "top", "right", "bottom"] * has_boxes]]
    # Folders are resolved because `..` from a linked folder leads to its target's parent.
    resolve = cache(os.path.realpath)
    for item in items:
        if item.path is None:
            raise ClassrepError("An image held in memory can't go into a manifest. Save it as a file.")
        parent, name = os.path.split(item.path)
        path = os.path.relpath(os.path.join(resolve(parent), name), folder).replace(os.sep, "/")
        row = [csv_cell(path), csv_cell(item.label or "")]
        if has_groups:
            row.append(csv_cell(item.group or ""))
        if has_boxes:
            row += [repr(float(edge)).removesuffix(".0") for edge in item.box] if item.box else [""] * 4
        rows.append(row)
    return rows


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise csv.Error(f"a line has over {MAX_LINE_CHARACTERS:,} characters")
        yield line


def _read(lines: Iterator[str], path: str, need_labels: bool) -> Iterator[Item]:
    head = list(islice(lines, _HEADER_LINES))
    start, separator = _find_header(head, path)
    rows = csv.reader(chain(head[start:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    folder = os.path.dirname(path)
    line, found, failed = start + 1, 0, 0
    try:
        header = [cell.strip() for cell in next(rows)]
        columns = find_columns(header)
        if need_labels and columns.label is None:
            raise ClassrepError(f"there is no label column among {', '.join(header)}. Add one named label.")
        while header and not header[-1]:
            header.pop()
        line = start + rows.line_num + 1
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
            if any(cells[len(header) :]):
                raise ClassrepError(
                    f"the row has more cells than the header's {len(header)}. "
                    f"Name every column, and put quotes around a cell that contains {separator!r}."
                )
            if any(cells) and cells[: len(header)] != header:
                item = _item(cells, columns, folder, separator)
                if item.label is not None or not need_labels:
                    found += 1
                    yield item
                elif _text(cells, columns.error):
                    failed += 1
                else:
                    raise ClassrepError(f"{cells[columns.path]} has no label. Add one, or delete the row.")
            line = start + rows.line_num + 1
    except csv.Error as error:
        raise ClassrepError(f"{path}, line {line}: {error}. Check the row and its quotes.") from None
    except ClassrepError as error:
        raise ClassrepError(f"{path}, line {line}: {error}") from None
    if failed:
        logger.warning("Left out the rows of %s that hold an error in place of a label: %d.", path, failed)
    if not found:
        raise ClassrepError(f"{path} lists no images. Add a row for each below the header.")


def _find_header(head: list[str], path: str) -> tuple[int, str]:
    """Give the header's line and separator. A title can't outscore it, and a tie goes to the wider row."""
    best, found = (0, False), None
    for index, line in enumerate(head):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            score = (min(header_score(cells), 2), sum(map(bool, cells)) > 1)
            if score[0] and score > best:
                best, found = score, (index, separator)
    if found is None:
        raise ClassrepError(
            f"{path} has no header with a path column. Start it with the line path,label "
            "and separate the cells with commas, semicolons or tabs."
        )
    return found


def _item(cells: list[str], columns: Columns, folder: str, separator: str) -> Item:
    path, label, group = (_text(cells, index) for index in (columns.path, columns.label, columns.group))
    if not path:
        raise ClassrepError("the path is empty. Fill it in, or delete the row.")
    return Item(
        _locate(path, folder),
        class_name(label) if label else None,
        unicodedata.normalize("NFC", group) or None,
        _box([cells[index] for index in columns.box], columns.box_has_size, separator),
    )


def _text(cells: list[str], index: int | None) -> str:
    cell = "" if index is None else cells[index]
    return cell[1:] if cell.startswith("'") and _NEEDS_ESCAPE.match(cell, 1) else cell


def _locate(cell: str, folder: str) -> str:
    """Join a path to the manifest's folder, allowing for Windows's slashes and a Mac's accents."""
    if "://" in cell:
        return cell
    path = os.path.join(folder, os.path.expanduser(cell))
    if (cell.isascii() and "\\" not in cell) or os.path.lexists(path):
        return path
    slashed = cell.replace("\\", "/")
    spellings = (slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    return next(filter(os.path.lexists, (os.path.join(folder, spelling) for spelling in spellings)), path)


def _box(cells: list[str], has_size: bool, separator: str) -> Box | None:
    if not any(cells):
        return None
    # Where spreadsheets separate cells with semicolons, a point may group thousands.
    pointed = [cell for cell in cells if "." in cell]
    if separator == ";" and pointed and all(map(_POINT_OF_EITHER_KIND.fullmatch, pointed)):
        cell = pointed[0]
        raise ClassrepError(f"the box value {cell} is ambiguous. Write {cell.replace('.', '')} or {cell}0.")
    left, top, right, bottom = numbers = [_number(cell) for cell in cells]
    if has_size:
        right, bottom = left + right, top + bottom
    if max(numbers) <= 1 and left < right and top < bottom:
        raise ClassrepError(f"the box {', '.join(cells)} looks like fractions of the image. Give pixels.")
    return left, top, right, bottom


def _number(cell: str) -> float:
    if _COMMA_OF_EITHER_KIND.fullmatch(cell):
        raise ClassrepError(
            f"the box value {cell} is ambiguous. Write {cell.replace(',', '')} or {cell.replace(',', '.')}."
        )
    try:
        number = float(cell.removeprefix("'").replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ClassrepError(f"the box value {cell!r} isn't a number. Give all four in pixels, or none.")
    return number
