"""Several labels in one cell: a list, a list written as text, or names with a separator between them."""

from __future__ import annotations

import ast
import json
import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from classrep.errors import ClassrepError, multi_label_advice
from classrep.sources.cells import is_blank, label_of, text_of
from classrep.sources.labels import class_name, is_several

logger = logging.getLogger(__name__)

SEPARATORS = ";|,"
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_QUOTED_NAMES = re.compile(rf"{_QUOTED}(?:[,\s]+{_QUOTED})*,?", re.DOTALL)
_NUMBERS = re.compile(r"[\d.]+(?:[,\s]+[\d.]+)*")


@dataclass(frozen=True)
class LabelColumn:
    """How to read the cells of one column. `names` gives each class number's name."""

    separator: str = ";"
    is_multi_hot: bool = False
    names: Sequence[str] | None = None
    # Rows share one set, since a set for each would take memory in rows times labels.
    _judged_by_count: dict[int, frozenset[str]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, cells: Sequence[object], names: Sequence[str] | None = None) -> LabelColumn:
        """Names often hold a comma, so a comma parts labels only where the column shows that it does."""
        filled = [(cell, _members(cell)) for cell in cells if not is_blank(cell)]
        if filled and _are_multi_hot(filled):
            return cls(is_multi_hot=True, names=names)
        texts = {text_of(cell) for cell, members in filled if members is None}
        separator = next((each for each in SEPARATORS if any(each in text for text in texts)), ";")
        if separator == "," and not _plainly_parts(",", texts):
            example = min(text for text in texts if "," in text)
            logger.warning("%r is read as one label. To make it several, put ; between them.", example)
            separator = ";"
        return cls(separator, names=names)

    def shown(self, cell: object) -> list[str]:
        members = _members(cell)
        if members is None:
            members = text_of(cell).split(self.separator) if isinstance(cell, str) else [cell]
        elif self.is_multi_hot:
            members = [number for number, flag in enumerate(members) if flag]
        return [name for each in members if (name := self._name(each)) is not None]

    def judged(self, cell: object) -> frozenset[str] | None:
        """Give the labels that a cell speaks of, if the column declares them."""
        count = len(_members(cell) or ()) if self.is_multi_hot else len(self.names or ())
        if count not in self._judged_by_count:
            self._judged_by_count[count] = frozenset(str(self._name(number)) for number in range(count))
        return self._judged_by_count[count] or None

    def _name(self, member: object) -> str | None:
        if isinstance(member, str):
            return class_name(member) if member.strip() else None
        return label_of(member, self.names)


def label_cell(labels: Sequence[str]) -> str:
    """Write labels as one cell that reads back as the same. Names that could be misread go in a JSON list."""
    is_plain = all(text_of(label) == label and not set(label) & set(f"{SEPARATORS}[{{(") for label in labels)
    return ";".join(labels) if is_plain else json.dumps(list(labels), ensure_ascii=False)


def refuse_joined(cells: Iterable[object]) -> None:
    """Refuse, where each image has one class, a column whose cells plainly hold several."""
    texts = {text_of(cell) for cell in cells if isinstance(cell, str)}
    for separator in SEPARATORS:
        if _plainly_parts(separator, texts):
            example = min(text for text in texts if separator in text)
            raise ClassrepError(
                f"cells such as {example!r} hold several labels. {multi_label_advice()} "
                f"If each cell is one class, take the {separator!r} out of its name."
            )


def refuse_lists_as_text(labels: Iterable[object], where: str) -> None:
    """Check class names as a table's cells are checked, since they are often a column that the user has read."""
    texts = sorted({label for label in labels if isinstance(label, str)})
    try:
        refuse_joined(texts)
        for text in texts:
            label_of(text, None)
    except ClassrepError as error:
        raise ClassrepError(f"In {where}, {error}") from None


def _plainly_parts(separator: str, texts: Collection[str]) -> bool:
    """Whether most of the cells that hold a separator share a part with others, as lists do and names don't.

    In names such as `apple, red` and `animal;mammal;deer`, a part that comes first never comes later.
    """
    cells = [[part.strip() for part in text.split(separator) if part.strip()] for text in texts]
    joined, alone = [parts for parts in cells if len(parts) > 1], {parts[0] for parts in cells if len(parts) == 1}
    shared = {parts[0] for parts in cells if parts} & {part for parts in joined for part in parts[1:]}
    if separator != ",":
        shared |= alone
    return bool(joined) and 2 * sum(not shared.isdisjoint(parts) for parts in joined) >= len(joined)


def _are_multi_hot(cells: Sequence[tuple[object, list[Any] | None]]) -> bool:
    """Whether some cells' members are all rows of 0 and 1 of one length. A plain `[0]` or `[1]` is a class number."""
    lists = [members for _, members in cells]
    lengths = {None if members is None else len(members) for members in lists}
    if len(lengths) > 1 or lengths & {None, 0}:
        return False
    if lengths == {1} and not all(hasattr(cell, "ndim") for cell, _ in cells):
        return False
    return all(isinstance(flag, int | float) and flag in (0, 1) for members in lists for flag in members or ())


def _members(cell: Any) -> list[Any] | None:
    """Give what a list holds, or None if the cell is no list."""
    if isinstance(cell, str):
        return _written_list(text_of(cell))
    if isinstance(cell, Mapping):
        # Label Studio's form.
        return _members(cell["choices"]) if "choices" in cell else None
    if not is_several(cell):
        return None
    members = cell.tolist() if hasattr(cell, "tolist") else list(cell)
    return [each.item() if getattr(each, "ndim", None) == 0 else each for each in members]


def _written_list(text: str) -> list[Any] | None:
    """Read a list as JSON, Python and NumPy write it."""
    if text[:1] + text[-1:] not in ("[]", "()", "{}"):
        return None
    with suppress(ValueError, RecursionError):
        return _members(json.loads(text))
    inside = text[1:-1].strip()
    with suppress(ValueError, SyntaxError):
        if _NUMBERS.fullmatch(inside):
            return [ast.literal_eval(number) for number in re.findall(r"[\d.]+", inside)]
        if _QUOTED_NAMES.fullmatch(inside):
            return [ast.literal_eval(name) for name in re.findall(_QUOTED, inside, re.DOTALL)]
    if not inside or (text[0] == "[" and "," in inside):
        return inside.split(",")
    return None
