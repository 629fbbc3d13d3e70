"""Read tables from files: delimited text, workbooks, JSON and JSON Lines."""

from __future__ import annotations

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from classrep.errors import ClassrepError, option
from classrep.images.formats import format_of, other_kind
from classrep.sources import tree
from classrep.sources.columns import header_score
from classrep.sources.data import Data
from classrep.sources.documents import MAX_DOCUMENT_BYTES, NotATable, not_a_table, read_bytes, read_json, read_text
from classrep.sources.names import names_an_image
from classrep.sources.table import Row, Table

MAX_LINE_CHARACTERS = 100_000
_HEADER_LINES = 50
_SEPARATORS = ",;\t|"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: str, data: Data) -> Table:
    """A binary format is known by its content, and JSON by its name. Other text is taken for delimited."""
    with tree.reading(path) as file:
        head = file.read(512)
    if head.startswith(b"PAR1"):
        from classrep.sources.parquet import read_parquet

        return read_parquet(path)
    if head.startswith(_WORKBOOK_STARTS):
        return _workbook(path, data)
    if other_kind(head) or (format_of(head) and not head.isascii()):
        raise not_a_table(path, head)
    if path.lower().endswith((".jsonl", ".ndjson")):
        return _json_lines(path)
    if path.lower().endswith(".json"):
        return json_table(path, read_json(path))
    return _delimited(path, data)


def json_table(path: str, document: Any) -> Table:
    if not isinstance(document, list):
        raise NotATable(
            f"{path} is JSON, but neither COCO annotations nor a list of records. "
            'Give a list such as [{"path": "1.jpg", "label": "moth"}].'
        )
    return _of_records(path, list(enumerate(document, start=1)), "record")


def _json_lines(path: str) -> Table:
    records = []
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), start=1):
        try:
            if line.strip():
                records.append((number, json.loads(line)))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ClassrepError(
                f"{path}, line {number}: it isn't JSON ({cause}). Put one record on each line."
            ) from None
    return _of_records(path, records, "line")


def _of_records(path: str, records: list[tuple[int, Any]], unit: str) -> Table:
    for number, record in records:
        if not isinstance(record, dict):
            raise NotATable(f'{path}, {unit} {number}: it isn\'t a record. Write {{"path": ..., "label": ...}}.')
    if not records:
        raise NotATable(f"{path} lists no images. Add a record for each.")
    header = list({key: None for _, record in records for key in record})
    rows = [(number, [record.get(key) for key in header]) for number, record in records]
    return Table(path, header, rows, path, unit)


def _delimited(path: str, data: Data) -> Table:
    lines = list(io.StringIO(read_text(path), newline=""))
    if max(map(len, lines), default=0) > MAX_LINE_CHARACTERS:
        raise NotATable(
            f"{path} isn't a table: a line has over {MAX_LINE_CHARACTERS:,} characters. Put each image on one row."
        )
    heads = {
        separator: [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines[:_HEADER_LINES]
        ]
        for separator in _SEPARATORS
    }
    separator, start = _find_header(heads, path, data)
    rows = _csv_rows(lines, start, separator, path)
    number, header = next(rows)
    return Table(path, list(header), list(rows), path, "line", number, separator=separator)


def _csv_rows(lines: list[str], start: int, separator: str, path: str) -> Iterator[Row]:
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ClassrepError(f"{path}, line {number}: {error}. Check the row and its quotes.") from None


def _workbook(path: str, data: Data) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

    content = read_bytes(path)
    try:
        _check_unpacked_size(content, path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in shown
        }
    except PasswordError:
        raise ClassrepError(f"{path} has a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile):
        raise NotATable(
            f"{path} is a zip archive or an office document, but no workbook that can be read. "
            "Give an archive a name that ends in .zip, or save the table as .xlsx or CSV."
        ) from None
    heads = {name: [list(map(str, row)) for row in rows[:_HEADER_LINES]] for name, rows in sheets.items()}
    name, start = _find_header(heads, path, data)
    best = header_score(heads[name][start], data)
    rivals = [other for other, head in heads.items() if any(header_score(row, data) == best > 1 for row in head)]
    if len(rivals) > 1:
        raise ClassrepError(
            f"{path} lists images on several sheets ({', '.join(rivals)}). Save the one you want as a file of its own."
        )
    rows = list(enumerate(sheets[name], start=1))[start + 1 :]
    return Table(path, heads[name][start], rows, path, "row", start + 1)


def _check_unpacked_size(content: bytes, path: str) -> None:
    if content.startswith(b"PK"):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(member.file_size for member in members) > MAX_DOCUMENT_BYTES:
            raise ClassrepError(f"{path} unpacks to more than the limit of {MAX_DOCUMENT_BYTES:,} bytes. Split it.")


def _find_header(heads: dict[str, list[list[str]]], path: str, data: Data) -> tuple[str, int]:
    """Choose among ways to read a file's first rows, and find the header in the best.

    A title can't outscore the header, and a tie goes to the row that has several cells.
    """
    best, found = (0, False), None
    for key, head in heads.items():
        for index, cells in enumerate(head):
            score = header_score(cells, data), _count(cells) > 1
            if score[0] and (score > best or (score == best and found is not None and index < found[1])):
                best, found = score, (key, index)
    if found is None or best < (2, True):
        found = _above_file_names(heads) or found
    if found is None:
        wanted = f"the column {data.path_column!r}" if data.path_column else "a path column"
        raise NotATable(
            f"{path} has no header with {wanted}. Start it with the line path,label, "
            f"or name the column with {option('path_column')}."
        )
    return found


def _above_file_names(heads: dict[str, list[list[str]]]) -> tuple[str, int] | None:
    """Find a header in any language: the last filled row before the first that names an image file."""
    found = []
    for key, head in heads.items():
        first = next((index for index, cells in enumerate(head) if any(map(_is_file_cell, cells))), 0)
        above = next((index for index in reversed(range(first)) if _count(head[index])), None)
        if above is not None and _count(head[above]) >= min(2, _count(head[first])):
            found.append((_count(head[above]), key, above))
    return max(found, key=lambda each: each[0])[1:] if found else None


def _is_file_cell(cell: str) -> bool:
    return names_an_image(cell.strip()) and not re.search(r"[;\t|]", cell)


def _count(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
