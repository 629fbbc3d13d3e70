"""The changes that users make to a bank, each with an account of what it did."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from classrep.errors import ClassrepError, option
from classrep.features.embedded import Embedded, Skipped
from classrep.model.bank import Bank, Row
from classrep.model.base import BaseBank
from classrep.sources.labels import twin_of, twins_among

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    """What a call did. `unchanged` counts images that were already held, or that weren't there to remove."""

    added: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: tuple[Skipped, ...] = ()


def refuse_twins(names: Iterable[str], known: Collection[str]) -> None:
    """A slip in a class's name would make a rival class, which takes most of the old one's images."""
    new = set(names).difference(known)
    # One pass finds the few names that are alike, so that no new name is compared with every class.
    alike = {name for twins in twins_among([*known, *new]) for name in twins} if new and known else set()
    for name in sorted(alike & new):
        if (twin := twin_of(name, alike - new)) is not None:
            raise ClassrepError(
                f"There is already a class {twin!r}, and {name!r} would be a new one beside it. Use the name "
                f"{twin!r}; or, if they really differ, give the new class another name and then rename it."
            )


def add_images(before: Bank, results: Iterable[Embedded], *, move: bool) -> tuple[Bank, Change]:
    """With `move`, the images are corrections: other classes give them up, and their own always keeps them."""
    seen = 0

    def counted() -> Iterator[Row]:
        nonlocal seen
        for result in results:
            seen += 1
            yield Row.of(result)

    if move:
        rows = list(counted())
        grown = before.add(rows, corrected=True)
        bank = grown.move(rows)
    else:
        unheeded = before.add(counted())
        bank = grown = unheeded.heeding_corrections()
        if overruled := unheeded.images - bank.images:
            advice = f"Add them with {option('move')} to correct them again."
            log.warning("Images that stay in the class that they were corrected to: %d. %s", overruled, advice)
    added = grown.images - before.images
    for label in sorted(before.classes.keys() - bank.classes.keys()):
        log.warning("The class %s is gone, as all its images have moved.", label)
    warn_of_contested(bank, before)
    return bank, Change(added, grown.images - bank.images, seen - added)


def check_held(before: BaseBank, results: Sequence[Embedded]) -> int:
    """Give how many of the images that are to be removed aren't there, and fail if none is."""
    held = before.holds(np.array([result.id for result in results], np.uint64))
    if not held.any():
        raise ClassrepError(
            "The model holds none of those images. They are matched by content: pass the very files that were added."
        )
    for index in np.flatnonzero(~held).tolist():
        log.warning("The model doesn't hold %s.", results[index].item.path or "one of the images")
    return int((~held).sum())


def warn_of_contested(bank: BaseBank, before: BaseBank) -> None:
    if count := len(np.setdiff1d(bank.contested(), before.contested())):
        advice = f"Add them with {option('move')} to keep each in one."
        log.warning("Images that now count in more than one class: %d. %s", count, advice)
