"""SortedFolder: add copies to a folder of class folders, and take back only those that are still `sort`'s own."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from classrep.errors import ClassrepError, ImageError, option
from classrep.files import PathLike, locked, remove_drafts, replacing
from classrep.images.content import read_head
from classrep.images.formats import format_of
from classrep.labelling.copies import Copy, checksum_of
from classrep.labelling.ledger import LEDGER_FILE, Entry, Ledger, is_plain_name
from classrep.labelling.naming import folded, numbered, safe_name
from classrep.sources import tree
from classrep.sources.names import APART_FOLDERS
from classrep.sources.sorted_layout import CLASSES_FILE, classes_by_folder


class Present(NamedTuple):
    """The files that already stand for an image."""

    own: list[Entry]  # as `sort` wrote them
    users: list[str]  # the folder of each one that the user put there, moved or changed


def check_folder(output: PathLike) -> None:
    """Refuse an output before any work is done for it."""
    nearest = next(path for path in (Path(output), *Path(output).absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise ClassrepError(f"{nearest} is a file, not a folder. Move it away, or sort into another folder.")
    if not os.access(nearest, os.W_OK):
        raise ClassrepError(f"The folder {nearest} isn't writable. Choose another.")


class SortedFolder:
    def __init__(self, root: Path, ledger: Ledger, classes: dict[str, str]) -> None:
        self.root, self._ledger, self._classes = root, ledger, classes
        self._folders = {label: folder for folder, label in classes.items() if is_plain_name(folder)}
        self._taken = cache(self._names_in)
        self._users_files = cache(self._users_files_by_size)
        self._users_checksum = cache(checksum_of)
        self._numbering: dict[str, Iterator[str]] = {}

    @classmethod
    @contextmanager
    def opened(cls, output: PathLike) -> Iterator[SortedFolder]:
        """Make the folder if need be, and keep any other `sort` waiting meanwhile."""
        check_folder(output)
        root = Path(output).resolve()
        root.mkdir(parents=True, exist_ok=True)
        with locked(root / LEDGER_FILE):
            ledger = Ledger.read(root)
            folder = cls(root, ledger, classes_by_folder(str(root)))
            # Copies are written one at a time, so only the last can have been cut short.
            if ledger.last is not None:
                remove_drafts(folder._path_of(ledger.last))
            remove_drafts(root / CLASSES_FILE)
            ledger.save()
            folder._save_classes()
            try:
                yield folder
            finally:
                ledger.save()

    def folder_for(self, label: str) -> str:
        """Give a class's folder, which stays the same from run to run. One of the user's with that name is used."""
        if label not in self._folders:
            reserved = {folded(name) for name in (*APART_FOLDERS, *self._classes)}
            existing = {folded(path.name) for path in self.root.iterdir()}
            name = next(
                name
                for name in numbered(safe_name(label))
                if folded(name) not in reserved
                and (folded(name) not in existing or (name == label and (self.root / name).is_dir()))
            )
            self._folders[label], self._classes[name] = name, label
            self._save_classes()
        return self._folders[label]

    def folder_of(self, path: PathLike) -> str | None:
        """Give the subfolder that a file lies in, "" for the top, and None if it lies outside."""
        parent = Path(path).parent.resolve()
        return (*parent.relative_to(self.root).parts, "")[0] if parent.is_relative_to(self.root) else None

    def is_in_a_class(self, path: PathLike) -> bool:
        return self.folder_of(path) in self._classes

    def entry_at(self, path: PathLike) -> Entry | None:
        """Give the entry of a file inside, if it is as `sort` wrote it."""
        entry = self._ledger.entries.get(folded(f"{self.folder_of(path)}/{Path(path).name}"))
        is_there = entry is not None and self._path_of(entry) == Path(path).parent.resolve() / Path(path).name
        return entry if entry and is_there and self._is_own(entry) else None

    def find(self, copy: Copy, folders: Collection[str], *, count_edits: bool) -> Present:
        """Look for an image where the ledger says, in the folders that it should be in, and wherever it was moved."""
        present, entries = Present([], []), self._ledger.about(copy.image, copy.source)
        checksums, is_moved = {copy.checksum, *(entry.checksum for entry in entries)}, False
        for entry in entries:
            path = self._path_of(entry)
            if not os.path.lexists(path):
                is_moved = True
            elif not self._is_own(entry):
                if count_edits and _is_image(path):
                    present.users.append(entry.folder)
            elif not entry.is_link or not path.exists() or checksum_of(path) == copy.checksum:
                present.own.append(entry)
        originals = {entry.source for entry in entries} if is_moved else set()
        for searched in [""] if is_moved else folders:
            for path in self._users_files(searched).get(len(copy.data), ()):
                folder = self.folder_of(path) or ""
                if (folder in folders or str(path) not in originals) and self._users_checksum(path) in checksums:
                    present.users.append(folder)
        return present

    def is_broken(self, entry: Entry) -> bool:
        return not self._path_of(entry).exists()

    def write(self, copy: Copy, folder: str, *, link: bool) -> None:
        """Write a copy or a link, under a name that nothing else has."""
        if not (self.root / folder).is_dir():
            check_folder(self.root / folder)
            (self.root / folder).mkdir()
        entry = Entry(folder, self._free_name(copy, folder), copy.image, copy.checksum, copy.source, link)
        self._ledger.add(entry)
        path, original = self._path_of(entry), copy.source if copy.is_whole_file else None
        if link:
            assert original is not None
            try:
                path.symlink_to(original)
            except OSError as error:
                way = f"Leave out {option('link')} to copy instead; on Windows, links need Developer Mode"
                raise ClassrepError(f"Can't make the link {path}: {error.strerror}. {way}.") from error
            return
        with replacing(path, like=original) as stream:
            stream.write(copy.data)
        if original is not None:
            # Without a capture time, a file's date is all that tells when a photo was taken.
            with suppress(OSError):
                status = Path(original).stat()
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def remove(self, entry: Entry) -> bool:
        """Remove a file if it is still as it was written, and then its folder if that is empty."""
        if not self._is_own(entry):
            return False
        path = self._path_of(entry)
        if os.name == "nt" and not entry.is_link:
            path.chmod(0o600)  # Windows won't delete a read-only file.
        path.unlink()
        self._ledger.forget(entry)
        self._taken(entry.folder).discard(folded(entry.name))
        with suppress(OSError):
            path.parent.rmdir()
        return True

    def _path_of(self, entry: Entry) -> Path:
        return self.root / entry.folder / entry.name

    def _is_own(self, entry: Entry) -> bool:
        path = self._path_of(entry)
        if path.is_symlink():
            return entry.is_link and os.path.realpath(path) == os.path.realpath(entry.source or "")
        return not entry.is_link and checksum_of(path) == entry.checksum

    def _free_name(self, copy: Copy, folder: str) -> str:
        def is_free(name: str) -> bool:
            earlier = self._ledger.entries.get(folded(f"{folder}/{name}"))
            is_taken = folded(name) in self._taken(folder) or os.path.lexists(self.root / folder / name)
            return not is_taken and (earlier is None or earlier.image == copy.image)

        # Counting on from the last number keeps a pile of same-named files quick.
        key = f"{folder}/{copy.stem}{copy.ending}"
        if not is_free(name := copy.stem + copy.ending):
            name = next(filter(is_free, self._numbering.setdefault(key, numbered(copy.stem, copy.ending))))
        self._taken(folder).add(folded(name))
        return name

    def _names_in(self, folder: str) -> set[str]:
        return {folded(path.name) for path in (self.root / folder).glob("*")}

    def _users_files_by_size(self, folder: str) -> dict[int, list[Path]]:
        by_size = defaultdict(list)
        for path in map(Path, tree.walk(str(self.root / folder))) if (self.root / folder).is_dir() else ():
            if folded(path.relative_to(self.root).as_posix()) not in self._ledger.entries:
                with suppress(OSError):
                    by_size[path.stat().st_size].append(path)
        return by_size

    def _save_classes(self) -> None:
        with replacing(self.root / CLASSES_FILE) as stream:
            stream.write(json.dumps(self._classes, indent=2, sort_keys=True).encode())


def _is_image(path: Path) -> bool:
    try:
        return format_of(read_head(str(path))) is not None
    except ImageError:
        return False
