"""Work out what a table's columns mean."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from classrep.errors import ClassrepError, option
from classrep.sources.cells import flag_of, holds_image, text_of
from classrep.sources.data import Data
from classrep.sources.documents import NotATable
from classrep.sources.labels import class_name
from classrep.sources.table import Table

# Spellings in lower case without punctuation, in ranks. Two columns of one rank compete.
_PATH = (
    ("path",),
    ("filepath", "imagepath", "imgpath", "file", "filename", "image", "imagename", "img", "imagefile", "imageurl"),
)
_ID = (("imageid", "imgid", "fileid", "idcode"), ("id",))
_LABEL = (
    ("label",),
    ("labels", "class", "classname", "category"),
    ("labelname", "categoryname", "choice", "target"),
    ("labelid", "classid", "categoryid"),
)
_TAGS = (("tags", "tag", "findinglabels"),)
# `predict` names a column so for each label of a multi-label model.
PROBABILITY_PREFIX = "probability_"
_GROUP = (("group",), ("groupid",))
_CORNERS = (
    ("left", "top", "right", "bottom"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("minx", "miny", "maxx", "maxy"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
)
_CORNER_AND_SIZE = tuple(
    (*corner, *size)
    for corner in (("left", "top"), ("xmin", "ymin"), ("x1", "y1"), ("x", "y"))
    for size in (("w", "h"), ("width", "height"))
)
_CENTRES = ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex")
# Columns of 0 and 1 that aren't classes.
_BOOKKEEPING = ("", "id", "index", "unnamed0", "fold", "split", "isvalid", "istrain", "istest")
_SAMPLE_ROWS = 20


class NoLabelColumn(ClassrepError):
    """A table lists images, but gives them no labels."""


@dataclass(frozen=True, slots=True)
class Columns:
    """The position of each column.

    `one_hot` stands in for `label`: a column for each class. `box` is four columns, or one that holds all four
    numbers. With `box_has_size`, the last two of them are width and height. `judged` are the labels that the header
    names, which every row was judged for.
    """

    path: int
    label: int | None
    one_hot: tuple[int, ...]
    group: int | None
    time: int | None
    unknown: int | None
    error: int | None
    box: tuple[int, ...]
    box_has_size: bool
    judged: frozenset[str] | None

    @property
    def are_answers(self) -> bool:
        """Whether they are those that `predict` writes."""
        return self.unknown is not None or (self.judged is not None and not self.one_hot)


def header_score(cells: list[str], data: Data) -> int:
    """Rate a row as the header: 0 without a path column, 2 if it has another column that we know, else 1."""
    keys = set(map(_key, cells))
    paths = _spellings(data.path_column, (*_PATH, *_ID))
    others = _spellings(data.label_column, _LABEL) | _spellings(data.group_column, _GROUP)
    return 0 if keys.isdisjoint(paths) else 1 if keys.isdisjoint(others) else 2


def find_columns(table: Table, data: Data, *, need_labels: bool) -> Columns:
    header = _Header([cell.strip() for cell in table.header])
    rows = [cells for _, cells in table.rows] if isinstance(table.rows, list) else []
    path = header.named(data.path_column or table.image_column, "path_column")
    if path is None:
        path = _path_column(header, rows[:_SAMPLE_ROWS])
    group = header.named(data.group_column, "group_column")
    if group is None:
        group = header.ranked(_GROUP, "group_column")
    box_keys = _box_keys(header.keys)
    box = tuple(header.keys.index(key) for key in box_keys)

    label = header.named(data.label_column, "label_column")
    if label is None:
        # Labels that aren't needed aren't worth an error.
        label = header.ranked((*_LABEL, *_TAGS * data.several_labels), "label_column" if need_labels else None)
    if label is None and len(table.class_names) == 1:
        label = header.named(next(iter(table.class_names)), "label_column")
    one_hot = () if label is not None else _one_hot_columns(header, rows, {path, group, *box})
    if need_labels and label is None and not one_hot:
        raise NoLabelColumn(f"there is no label column among {header}. Name it with {option('label_column')}.")

    taken = {path, label, group, *one_hot}
    time, unknown, error = (
        index if (index := header.ranked([(key,)], None)) not in taken else None for key in ("time", "unknown", "error")
    )
    answered = [name.removeprefix(PROBABILITY_PREFIX) for name in header.names if name.startswith(PROBABILITY_PREFIX)]
    judged = frozenset(map(class_name, filter(None, [header.names[index] for index in one_hot] or answered))) or None
    return Columns(path, label, one_hot, group, time, unknown, error, box, box_keys in _CORNER_AND_SIZE, judged)


class _Header:
    def __init__(self, names: list[str]) -> None:
        self.names, self.keys = names, list(map(_key, names))

    def __str__(self) -> str:
        return ", ".join(filter(None, self.names))

    def named(self, name: str | None, by_option: str) -> int | None:
        if name is None:
            return None
        if name in self.names:
            return self.names.index(name)
        if _key(name) in self.keys:
            return self.keys.index(_key(name))
        raise ClassrepError(f"{option(by_option)} is {name!r}, but the columns are {self}. Name one of them.")

    def ranked(self, ranks: Iterable[tuple[str, ...]], by_option: str | None) -> int | None:
        """Find the one column of the best rank. If several compete, refuse; or give None if no option could choose."""
        for rank in ranks:
            if found := [index for index, key in enumerate(self.keys) if key in rank]:
                return self.only(found, by_option) if by_option or len(found) == 1 else None
        return None

    def only(self, found: list[int], by_option: str | None) -> int:
        if len(found) > 1:
            names = " and ".join(repr(self.names[index]) for index in found)
            raise ClassrepError(f"the columns {names} compete. Choose one with {option(by_option or '')}.")
        return found[0]


def _path_column(header: _Header, rows: list[Sequence[object]]) -> int:
    """Go by the columns' names, and by what they hold where the names don't settle it."""
    with_images = [
        index for index in range(len(header.names)) if any(holds_image(row[index]) for row in rows if index < len(row))
    ]
    for rank in _PATH:
        if found := [index for index, key in enumerate(header.keys) if key in rank]:
            return header.only([index for index in found if index in with_images] or found, "path_column")
    if with_images:
        return header.only(with_images, "path_column")
    if (index := header.ranked(_ID, "path_column")) is None:
        raise NotATable(f"there is no path column among {header}. Name it with {option('path_column')}.")
    return index


def _one_hot_columns(header: _Header, rows: list[Sequence[object]], taken: set[int | None]) -> tuple[int, ...]:
    """Find two or more columns that hold 0, 1 and blanks. A few other cells are slips, for their rows to report."""

    def is_class(index: int) -> bool:
        cells = (row[index] for row in rows if index < len(row))
        flags = [flag_of(cell) for cell in cells if text_of(cell) not in ("", header.names[index])]
        return bool(flags) and 4 * flags.count(None) <= len(flags)

    found = [i for i, key in enumerate(header.keys) if i not in taken and key not in _BOOKKEEPING and is_class(i)]
    return tuple(found) if len(found) > 1 else ()


def _box_keys(keys: list[str]) -> tuple[str, ...]:
    # Corners come first, since beside them `width` and `height` describe the whole image.
    spellings = (*_CORNERS, *_CORNER_AND_SIZE)
    for spelling in spellings:
        if all(key in keys for key in spelling):
            return spelling
    for spelling in spellings:
        missing = [key for key in spelling if key not in keys]
        # Beside a lone `x` or `top`, a width and a height describe the image.
        if len(missing) == 1 and (spelling in _CORNERS or missing[0] in spelling[2:]):
            raise ClassrepError(f"the box has no column {missing[0]}. It needs {', '.join(spelling)}.")
    if "bbox" in keys or any(key in keys for key in _CENTRES):
        raise ClassrepError(
            "boxes given by their centre or in one column aren't read. "
            "Use the columns left, top, right and bottom, in pixels."
        )
    # The JSON Lines that classrep writes have the four corners in one list.
    return ("box",) if "box" in keys and "confidence" in keys else ()


def _spellings(chosen: str | None, ranks: Iterable[tuple[str, ...]]) -> set[str]:
    return {_key(chosen)} if chosen else {spelling for rank in ranks for spelling in rank}


def _key(cell: str) -> str:
    key = re.sub(r"\(.*\)|\[.*\]|[\s_\-:#*.\ufeff\u200b]", "", unicodedata.normalize("NFKC", cell).casefold())
    return re.sub(r"^b?box(?=.)", "", key)
