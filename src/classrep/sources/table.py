"""Table: rows under a header, from whatever format they came in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

# A row's number, as its author would count it, and its cells.
Row: TypeAlias = tuple[int, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Table:
    """`name` and `unit` place an error: "labels.csv, line 3". `path` is None for a table held in memory.

    `rows` is a list unless the source is a stream. A cell holds text, a number, an image or a missing value.
    `class_names` gives, for a column of class numbers, the name of each. `image_column` is the column that the format
    itself declares to hold images. `separator` is that of a CSV file.
    """

    name: str
    header: list[str]
    rows: Iterable[Row]
    path: str | None = None
    unit: str = "row"
    header_number: int | None = None
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    image_column: str | None = None
    separator: str | None = None

    def place(self, number: int | None) -> str:
        return self.name if number is None else f"{self.name}, {self.unit} {number}"
