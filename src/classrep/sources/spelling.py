"""Deal with classes of one data set that differ only in how they are written."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from classrep.errors import ClassrepError
from classrep.images.item import Item
from classrep.sources.labels import twins_among

logger = logging.getLogger(__name__)


def with_one_number_form(items: list[Item]) -> list[Item]:
    """Read the class `1.0` as `1` where there are both."""
    labels = {item.label for item in items if item.label is not None}
    wholes = {label: label.rstrip("0").removesuffix(".") for label in labels if "." in label}
    return _renamed(items, {old: new for old, new in wholes.items() if new in labels and new.lstrip("-").isdecimal()})


def with_one_spelling(items: list[Item], table: str) -> list[Item]:
    """Give each class its commonest spelling, since a table is typed row by row and `Cat` beside `cat` is a slip."""
    items = with_one_number_form(items)
    counts = Counter(item.label for item in items if item.label is not None)
    names: dict[str, str] = {}
    for twins in twins_among(counts):
        usual = max(twins, key=lambda twin: (counts[twin], twin))
        logger.warning("%s spells one class as %s. All are read as %r.", table, " and ".join(map(repr, twins)), usual)
        names |= dict.fromkeys(twins, usual)
    return _renamed(items, names)


def refuse_twins(items: Iterable[Item]) -> None:
    names = {label for item in items for label in (item.label, *(item.labels or ())) if label}
    for first, second, *_ in twins_among(names):
        raise ClassrepError(
            f"The classes {first!r} and {second!r} differ only in how they are written. "
            "If they are one class, spell them alike; if they are two, name them more differently."
        )


def _renamed(items: list[Item], names: dict[str, str]) -> list[Item]:
    return [replace(item, label=names[item.label]) if item.label in names else item for item in items]
