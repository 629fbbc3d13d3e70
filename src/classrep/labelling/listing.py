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
    """List a pile, without any sorted folder in it that was made from it, nor an `output` that lies in it."""
    items, real_folder = list[Item](), cache(lambda folder: Path(folder).resolve())
    target = output and Path(output).resolve()
    for data in sources_in(images):
        found = list(items_of(data))
        if target and isinstance(data.source, str | os.PathLike) and Path(data.source).resolve() in target.parents:
            found = [each for each in found if not real_folder(Path(each.path or "").parent).is_relative_to(target)]
        items += found
    if not items:
        raise ClassrepError(f"No images were found{f' outside {output}' if output else ''}. Pass at least one.")
    return without_copies(items)


def without_copies(items: Iterable[Item]) -> list[Item]:
    """Leave out the items in any sorted folder that was made from others of these items."""
    items, real_folder = list(items), cache(lambda folder: Path(folder).resolve())
    parents = [real_folder(Path(item.path).parent) if item.path else None for item in items]
    above = {folder for parent in set(parents) if parent for folder in (parent, *parent.parents)}
    outputs = sorted(folder for folder in above if os.path.isfile(folder / LEDGER_FILE))  # noqa: PTH113
    copies: set[Path | None] = set()
    for output in outputs:
        inside = {parent for parent in set(parents) if parent and parent.is_relative_to(output)}
        sources = {entry.source for entry in Ledger.read(output).entries.values()}
        outside = (item.path for item, parent in zip(items, parents, strict=True) if parent not in inside)
        if any(path and os.path.realpath(path) in sources for path in outside):
            log.info("Left out %s, which was sorted from these images.", output)
            copies |= inside
    return [item for item, parent in zip(items, parents, strict=True) if parent not in copies]
