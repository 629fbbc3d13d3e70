"""List a pile of images, without the copies that sorting it has made."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from classrep.errors import ClassrepError
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.labelling.ledger import LEDGER_FILE, Ledger
from classrep.sources.arguments import Images, items_of
from classrep.sources.objects import sources_in

log = logging.getLogger(__name__)


def list_pile(images: Images, output: PathLike | None = None) -> list[Item]:
    """List a pile, without any copies that were sorted from it, nor an `output` that lies inside it."""
    items, target = list[Item](), None if output is None else Path(output).resolve()
    for data in sources_in(images):
        found = list(items_of(data))
        if target and isinstance(data.source, str | os.PathLike) and Path(data.source).resolve() in target.parents:
            found = _outside(found, [target])
        items += found
    if not items:
        raise ClassrepError(f"No images were found{f' outside {output}' if output else ''}. Pass at least one.")
    return without_copies(items)


def without_copies(items: Iterable[Item]) -> list[Item]:
    """Leave out the folders that an earlier `sort` filled from others of these items."""
    items = list(items)
    above = {folder for parent in set(_parents(items)) if parent for folder in (parent, *parent.parents)}
    for output in sorted(folder for folder in above if os.path.isfile(folder / LEDGER_FILE)):  # noqa: PTH113
        entries = Ledger.read(output).entries.values()
        sources = {entry.source for entry in entries}
        others = _outside(items, [output / folder for folder in {entry.folder for entry in entries}])
        if len(others) < len(items) and any(item.path and os.path.realpath(item.path) in sources for item in others):
            log.info("Left out the folders in %s that were sorted from these images.", output)
            items = others
    return items


def _outside(items: list[Item], folders: list[Path]) -> list[Item]:
    is_inside = cache(lambda parent: parent is not None and any(map(parent.is_relative_to, folders)))
    return [item for item, parent in zip(items, _parents(items), strict=True) if not is_inside(parent)]


def _parents(items: list[Item]) -> list[Path | None]:
    """Give the real folder of each file. A link lies where it was made, wherever it leads."""
    real = cache(lambda folder: Path(os.path.realpath(folder)))
    return [real(Path(item.path).parent) if item.path else None for item in items]
