"""What one cell of a table says."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError, multi_label_advice
from classrep.images.item import Box, Stored
from classrep.sources.labels import class_name, group_name, is_missing
from classrep.sources.names import names_an_image

# No number of a box in fractions is larger, even if it overhangs, and no box in pixels is this small.
MAX_FRACTION = 1.5
# Apostrophes before a formula are escaped as well, so that the reader can always take one off.
_NEEDS_ESCAPE = re.compile(r"'*[=+\-@\s]")
_COMMA_OF_EITHER_KIND = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_POINT_OF_EITHER_KIND = re.compile(r"[1-9]\.\d{3}")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([,.'\u2019\s])\d{3}(?!\1)[,.]\d+|-?[1-9]\d{0,2}(['\u2019\s])\d{3}")
# What spreadsheets and data frames write where a value is missing. "NA" may be a real name.
_NO_VALUE = frozenset({"<NA>", "NaN", "nan", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NV", "#N/D"})
_LIST_AS_TEXT = re.compile(r"""\[\s*(['"].*['"]|[\d.]+[,\s][\d.,\s]+)?\s*\]|\{\s*['"].*\}""", re.DOTALL)
_FLAGS = {"": False, "0": False, "1": True}
_FLAGS |= dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), False)
_FLAGS |= dict.fromkeys(("true", "yes", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True)


def csv_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Reading removes it."""
    return f"'{text}" if _NEEDS_ESCAPE.match(text) else text


def text_of(cell: object) -> str:
    """Give a cell as text, which is empty for a missing value."""
    if not isinstance(cell, str):
        return group_name(cell) or ""
    text = cell.strip().strip("\ufeff\u200b\x1a")
    if text.startswith("'") and _NEEDS_ESCAPE.match(text, 1):
        return text[1:]
    return "" if text in _NO_VALUE else text


def is_blank(cell: object) -> bool:
    return not text_of(cell) if isinstance(cell, str) else is_missing(cell)


def holds_image(cell: object) -> bool:
    if isinstance(cell, dict):
        return "bytes" in cell
    if isinstance(cell, np.ndarray):
        return cell.ndim > 1
    return isinstance(cell, Stored | Image.Image | bytes) or names_an_image(text_of(cell))


def flag_of(cell: object) -> bool | None:
    """Read yes or no, as spreadsheets and programs write them. Anything else gives None."""
    text = unicodedata.normalize("NFKC", text_of(cell)).lower()
    # NumPy's `savetxt` writes 1 as 1.000000000000000000e+00.
    return _FLAGS.get(re.sub(r"(?<=\d)([.,]0*)?(e[+-]?0+)?$", "", text))


def label_of(cell: object, names: Sequence[str] | None) -> str | None:
    """Give a cell's class. With `names` the cell is a class's number, and -1 is none."""
    if is_blank(cell):
        return None
    if names is not None and isinstance(cell, int):
        if cell >= len(names):
            raise ClassrepError(
                f"the class number is {cell}, but only {len(names)} classes are named. Export it again."
            )
        return None if cell < 0 else class_name(names[cell])
    if isinstance(cell, str) and _LIST_AS_TEXT.fullmatch(text_of(cell)):
        raise ClassrepError(f"the label {cell} is a list. Give each image one name or number. {multi_label_advice()}")
    return class_name(text_of(cell) if isinstance(cell, str) else cell)


def seconds_of(cell: object) -> float | None:
    try:
        seconds = float(text_of(cell).replace(",", "."))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None


def box_of(cells: Sequence[object], has_size: bool, separator: str | None) -> Box | None:
    if len(cells) == 1:
        cells = cells[0] if isinstance(cells[0], list) and len(cells[0]) == 4 else [cells[0]] * 4
    if all(map(is_blank, cells)):
        return None
    # Where spreadsheets separate cells with semicolons, a point may group thousands.
    pointed = [text for cell in cells if "." in (text := text_of(cell))]
    if separator == ";" and pointed and all(map(_POINT_OF_EITHER_KIND.fullmatch, pointed)):
        text = pointed[0]
        raise ClassrepError(f"the box value {text} is ambiguous. Write {text.replace('.', '')} or {text}0.")
    left, top, right, bottom = numbers = [_number(text_of(cell)) for cell in cells]
    if has_size:
        right, bottom = left + right, top + bottom
    if max(numbers) <= MAX_FRACTION and left < right and top < bottom:
        shown = ", ".join(map(text_of, cells))
        raise ClassrepError(f"the box {shown} looks like fractions of the image. Give pixels.")
    return left, top, right, bottom


def _number(text: str) -> float:
    if _COMMA_OF_EITHER_KIND.fullmatch(text):
        raise ClassrepError(
            f"the box value {text} is ambiguous. Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    digits = unicodedata.normalize("NFKC", text).removeprefix("'").replace("\u2212", "-")
    if grouped := _THOUSANDS.fullmatch(digits):
        digits = digits.replace(grouped[1] or grouped[2], "")
    try:
        number = float(digits.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        value = f"the box value {text!r}" if text else "a missing box value"
        raise ClassrepError(f"{value} isn't a number. Give all four in pixels, or none.")
    return number
