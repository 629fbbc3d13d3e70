"""How a user's label becomes a class's name."""

from __future__ import annotations

import math
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from enum import Enum

import numpy as np

from classrep.errors import ClassrepError, multi_label_advice

_NUMBER = re.compile(r"[+-]?\d{1,30}(\.0*)?")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_SEPARATORS = r"[\s_\-\u2010-\u2015]+"


def class_name(label: object) -> str:
    """Spell a label the one way that models store it, so that NFC and NFD are one class, and so are 1.0 and 1."""
    return str(plain_label(label))


def plain_label(label: object) -> str | int | float | bool:
    """Give a label as a JSON value that equals it, and whose `str` is its class's name. Refuse what is no label."""
    value = _scalar(label)
    if isinstance(value, str):
        if name := unicodedata.normalize("NFC", readable(value)).strip():
            return name
        raise ClassrepError("A class name is empty. Give each class a name.")
    if is_missing(value):
        raise ClassrepError(f"A label is missing ({label!r}). Give the image a label, or leave it out.")
    if isinstance(value, bool | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    shown = " ".join(repr(label).split())[:60]
    if isinstance(value, Collection) or hasattr(value, "shape"):
        raise ClassrepError(
            f"The label {shown} is a {type(label).__name__} of values. Give each image one name or number; "
            f"for one-hot rows, that is their argmax. {multi_label_advice()}"
        )
    raise ClassrepError(f"The label {shown} is of type {type(label).__name__}. Give a name or a number.")


def own_labels_of(given: Iterable[object]) -> dict[str, str | int | float | bool]:
    """Give, by class name, the labels that aren't text."""
    labels = (plain_label(label) for label in given if not is_missing(label) and not is_several(label))
    return {class_name(label): label for label in labels if not isinstance(label, str)}


def is_several(value: object) -> bool:
    """Whether a value is a list, a set or a row of an array, rather than one label."""
    return isinstance(_scalar(value), Collection) and not isinstance(_scalar(value), str)


def is_missing(value: object) -> bool:
    """Whether a value marks an empty cell: None, NaN, or pandas's NA and NaT."""
    if value is None or isinstance(value, str | int):
        return value is None
    pandas = sys.modules.get("pandas")
    if value is np.ma.masked or (pandas is not None and (value is pandas.NA or value is pandas.NaT)):
        return True
    return isinstance(scalar := _scalar(value), float) and math.isnan(scalar)


def group_name(group: object) -> str | None:
    """Spell a group, which may be anything with a name: a number, a date, a (site, day) pair."""
    if is_missing(group):
        return None
    value = _scalar(group)
    text = class_name(value) if isinstance(value, float) and math.isfinite(value) else str(value)
    return unicodedata.normalize("NFC", readable(text)) or None


def readable(name: str) -> str:
    """Give a file's name as text that can be printed and saved. Bytes that aren't UTF-8 are shown as Latin-1."""
    return name if name.isascii() else _UNDECODED_BYTE.sub(lambda match: chr(ord(match[0]) - 0xDC00), name)


def twin_of(name: str, known: Collection[str]) -> str | None:
    """Give the class that differs from a new name only in letter case, Unicode form, separators or number form.

    A name that is itself known has no twin. Nor are `A` and `a` twins, or `Aa` and `AA`: characters and genotypes
    differ by their case.
    """
    if name in known:
        return None
    loose = _loosely(name)
    return next((other for other in sorted(known) if _loosely(other) == loose), None)


def twins_among(names: Iterable[str]) -> list[list[str]]:
    """Give each set of names that are twins, sorted."""
    alike = defaultdict(list)
    for name in sorted(set(names)):
        alike[_loosely(name)].append(name)
    return [twins for twins in alike.values() if len(twins) > 1]


def _loosely(name: str) -> str:
    text = unicodedata.normalize("NFKC", name)
    text = "".join(each for each in text if unicodedata.category(each) != "Cf").strip().rstrip(".\0")
    if _NUMBER.fullmatch(text):
        return str(int(text.partition(".")[0]))
    folded = text.casefold()
    if len(set(folded)) > 1:
        text = folded
    # A dash at either end is a sign or a grade (-1, A-), and between digits a separator tells 1-12 from 11-2.
    text = re.sub(rf"(?<=[^\W_]){_SEPARATORS}(?=[^\W_])", " ", text)
    return re.sub(r"(?<!\d) | (?!\d)", "", text) or name


def _scalar(value: object) -> object:
    """Unwrap a value that stands for one name or number. Anything else is returned as it is."""
    if isinstance(value, Enum):
        return _scalar(value.value)
    if isinstance(value, np.floating | Decimal):
        # By way of its digits, so that float32's 0.1 isn't 0.10000000149.
        return float(str(value))
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if getattr(value, "ndim", None) == 0 and value is not np.ma.masked:
        if isinstance(value, np.generic):
            return value.item()
        return _scalar(np.asarray(value.tolist() if hasattr(value, "tolist") else value)[()])
    return value
