"""Work out what a manifest's columns mean from its header."""

from __future__ import annotations

import re
from dataclasses import dataclass

from classrep.errors import ClassrepError

# Spellings in lower case without punctuation. The first of each outranks the others.
_PATH = ("path", "filepath", "imagepath", "imgpath", "file", "filename", "image", "imagename", "img")
_LABEL = ("label", "labels", "class", "classname", "category")
_GROUP = ("group", "groupid")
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


@dataclass(frozen=True, slots=True)
class Columns:
    """The position of each column. With `box_has_size`, the box's last two are width and height."""

    path: int
    label: int | None
    group: int | None
    error: int | None
    box: tuple[int, ...]
    box_has_size: bool


def header_score(cells: list[str]) -> int:
    """Rate a row as the header: 0 without a path column, else the number of columns that we know."""
    keys = set(map(_key, cells))
    return 0 if keys.isdisjoint(_PATH) else len(keys.intersection((*_PATH, *_LABEL, *_GROUP)))


def find_columns(header: list[str]) -> Columns:
    """Read a header whose score is above 0."""
    keys = [_key(cell) for cell in header]

    def find(*spellings: str) -> int | None:
        wanted = spellings[:1] if spellings[0] in keys else spellings
        found = [index for index, key in enumerate(keys) if key in wanted]
        if len(found) > 1:
            names = " and ".join(repr(header[index].strip()) for index in found)
            raise ClassrepError(f"the columns {names} compete. Name exactly one of them {spellings[0]}.")
        return found[0] if found else None

    path = find(*_PATH)
    assert path is not None
    box_keys = _box_keys(keys)
    box = tuple(index for key in box_keys if (index := find(key)) is not None)
    return Columns(path, find(*_LABEL), find(*_GROUP), find("error"), box, box_keys in _CORNER_AND_SIZE)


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
    return ()


def _key(cell: str) -> str:
    key = re.sub(r"\(.*\)|\[.*\]|[\s_\-:#]", "", cell.lower())
    return re.sub(r"^b?box(?=.)", "", key)
