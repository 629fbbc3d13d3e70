"""Where a pile's images come from: a folder that is only read, and uploads that are kept beside the model."""

from __future__ import annotations

import hashlib
import os
import random
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from classrep.errors import ClassrepError
from classrep.features.embedder import Embedder
from classrep.files import replacing
from classrep.images.item import Item, Unreadable
from classrep.labelling.listing import without_copies
from classrep.sources import tree
from classrep.sources.data import Data
from classrep.sources.find import expand, is_clip, unopened
from classrep.sources.labels import readable
from classrep.store import private
from classrep.tasks.base import Task

# Files with these endings have 8 bits, almost without fail, so only a few are opened to look for deeper ones.
_PHOTOS, _PHOTOS_OPENED = (".jpg", ".jpeg", ".heic", ".webp"), 64
_MAX_NAME_BYTES = 200


class Intake:
    def __init__(self, folder: Data | None, uploads: Path) -> None:
        if folder is not None and not tree.is_folder(path := os.fspath(folder.source)):
            raise ClassrepError(f"{path} isn't a folder. Name the folder that holds the images.")
        self.folder, self._uploads = folder, uploads
        self._root = None if folder is None else Path(folder.source)

    @property
    def folder_name(self) -> str | None:
        return None if self._root is None else readable(self._root.resolve().name)

    def listed(self, task: Task[Any]) -> list[Item]:
        """List the files in a random order, so that the first to be read are a fair sample. Videos stay whole."""
        items = [Item(str(path)) for path in sorted(self._uploads.glob("*/[!.]*"))]
        if self.folder is not None and self._root is not None:
            root, own = self._root.resolve(), self._uploads.parent.resolve()
            for item in without_copies(task.subjects(unopened(self.folder))):
                real = Path(os.path.realpath(item.path or ""))
                if not real.is_relative_to(root):
                    items.append(Item(Unreadable(item.path, "it lies outside the folder, or is a link that leads out")))
                elif not real.is_relative_to(own):
                    items.append(replace(item, label=None, labels=None, judged=None, places=()))
        random.Random(0).shuffle(items)
        return items

    def with_frames(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            yield from expand(replace(self.folder, source=item)) if self.folder and is_clip(item) else [item]

    def is_upload(self, item: Item) -> bool:
        return PurePath(item.path or "").parent.parent == self._uploads

    def name_of(self, item: Item) -> str:
        """Give a file's path within the folder, or else only its name."""
        path = PurePath(item.path or "")
        is_inside = self._root is not None and not self.is_upload(item) and path.is_relative_to(self._root)
        return readable(path.relative_to(self._root or "").as_posix() if is_inside else path.name)

    def keep(self, name: str, content: bytes) -> Item:
        """Store an upload under its own name, in a folder that is named for its content."""
        folder = self._uploads / hashlib.sha256(content).hexdigest()[:16]
        with private("stored", "The upload"):
            self._uploads.parent.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
            if (path := next(folder.glob("[!.]*"), None)) is None:
                with replacing(path := folder / _file_name(name)) as stream:
                    stream.write(content)
        return Item(str(path))

    def delete_uploads(self) -> None:
        with private("deleted", "The uploads"):
            if self._uploads.exists():
                shutil.rmtree(self._uploads)


def settled(embedder: Embedder, items: Sequence[Item]) -> Embedder:
    """Do as `Embedder.settled` does, without opening every photo on a slow card before the first is shown."""
    photos = [item for item in items if (item.path or "").lower().endswith(_PHOTOS)]
    others = [item for item in items if not (item.path or "").lower().endswith(_PHOTOS) and not is_clip(item)]
    return embedder.settled(others + photos[:_PHOTOS_OPENED])


def _file_name(given: str) -> str:
    """Give a name that any system can store, and that leads nowhere else."""
    last = given.replace("\\", "/").rpartition("/")[2]
    plain = "".join(each if each.isprintable() and each not in '<>:"|?*' else "_" for each in last)
    return plain.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(". ") or "image"
