"""Checks on the names of classes that users pass."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable

from classrep.errors import ClassrepError, option


def require_classes(labels: Iterable[str], known: Collection[str]) -> None:
    for label in labels:
        if label not in known:
            closest = difflib.get_close_matches(label, known, n=10, cutoff=0)
            listing = "Its classes are" if len(closest) == len(known) else "The closest names are"
            raise ClassrepError(f"The model has no class {label!r}. {listing}: {', '.join(closest)}.")


def check_renaming(old: str, new: str, known: Collection[str], *, merge: bool = False) -> None:
    require_classes([old], known)
    if new != old and new in known and not merge:
        raise ClassrepError(
            f"There is already a class {new!r}. Choose another name, or pass {option('merge')} to join them."
        )
