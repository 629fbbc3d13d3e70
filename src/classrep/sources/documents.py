"""Read a table or an annotation file whole, as bytes or as text."""

from __future__ import annotations

import json
from typing import Any

from classrep.errors import ClassrepError
from classrep.images.formats import format_of, other_kind
from classrep.sources import tree

MAX_DOCUMENT_BYTES = 1_000_000_000
# Unicode, and the code pages in which Excel saves CSV around the world.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5", "mac-roman"),
)


class NotATable(ClassrepError):
    """A file isn't a list of images at all, as opposed to one that has a mistake in it."""


def read_bytes(path: str) -> bytes:
    with tree.reading(path) as file:
        if (size := tree.size_of(path)) > MAX_DOCUMENT_BYTES:
            raise ClassrepError(f"{path} has {size:,} bytes, over the limit of {MAX_DOCUMENT_BYTES:,}. Split it.")
        return file.read(size)


def read_text(path: str) -> str:
    data = read_bytes(path)
    if data.isascii() and b"\0" not in data:
        return data.decode("ascii")
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise not_a_table(path, data)
    return data.decode(encoding, "surrogateescape" if "16" not in encoding and "32" not in encoding else "replace")


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise NotATable(f"{path}, line {error.lineno}: it isn't JSON ({error.msg}). Export it again.") from None
    except RecursionError:
        raise NotATable(f"{path} is nested too deeply to be a list of images. Export it again.") from None


def not_a_table(path: str, head: bytes) -> NotATable:
    """Refuse a file by its real name."""
    if kind := other_kind(head):
        advice = "save the table as CSV or .xlsx" if "markup" in kind[0] or "PDF" in kind[0] else kind[1]
        return NotATable(f"{path} is {kind[0]}, not a folder or a table of images. To use it, {advice}.")
    what = "an image" if format_of(head) else "binary data of an unknown kind"
    return NotATable(f"{path} is {what}, not a table. Pass a folder of class folders, or a table of paths and labels.")
