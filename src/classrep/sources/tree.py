"""Folders and files by their paths, whether they are on disk or in a zip archive."""

# pathlib would respell the paths that the user typed, and is slow over a million files.
# ruff: noqa: PTH110, PTH112, PTH116, PTH118, PTH123, PTH202
from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from classrep.errors import ClassrepError, ImageError
from classrep.images.archive import Archive, in_archive
from classrep.sources.names import is_litter, sidecars


@dataclass(frozen=True, slots=True)
class Listing:
    """The names in a folder, sorted and without litter."""

    folders: list[str]
    files: list[str]

    def without_sidecars(self) -> Listing:
        ignored = sidecars(self.files)
        return Listing(self.folders, [name for name in self.files if name not in ignored])


def is_folder(path: str) -> bool:
    """A zip archive counts as one."""
    found = _in_archive(path)
    return found[1] in found[0].folders if found else os.path.isdir(path)


def is_file(path: str) -> bool:
    found = _in_archive(path)
    return found[1] in found[0].files if found else os.path.lexists(path) and not os.path.isdir(path)


def is_archive(path: str) -> bool:
    found = _in_archive(path)
    return found is not None and not found[1]


def size_of(path: str) -> int:
    found = _in_archive(path)
    return found[0].size(found[1]) if found else os.path.getsize(path)


def open_file(path: str) -> IO[bytes]:
    if found := _in_archive(path):
        found[0].size(found[1])  # Says why, if there is no such member.
        return found[0].open(found[1])
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH113
        # Opening a FIFO would wait for a writer.
        raise ImageError("it is not a regular file")
    return open(path, "rb")


@contextmanager
def reading(path: str) -> Iterator[IO[bytes]]:
    """Open a table or another file that a run can't do without."""
    try:
        with open_file(path) as file:
            yield file
    except (OSError, ImageError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ClassrepError(f"{path} can't be read: {cause}. Check the path.") from error


def listing(folder: str) -> Listing:
    """List a folder, or raise OSError."""
    if found := _in_archive(folder):
        archive, inner = found
        prefix = f"{inner}/" if inner else ""
        entries = [(name, prefix + name in archive.folders) for name in archive.folders.get(inner, ())]
    else:
        with os.scandir(folder or ".") as scan:
            entries = [(entry.name, _is_directory(entry)) for entry in scan]
    entries = sorted(entry for entry in entries if not is_litter(entry[0]))
    return Listing([name for name, inside in entries if inside], [name for name, inside in entries if not inside])


def listing_or_refuse(folder: str) -> Listing:
    try:
        return listing(folder)
    except OSError as error:
        raise ClassrepError(f"{folder} can't be listed: {error.strerror}. Check its permissions.") from error


def listing_or_empty(folder: str) -> Listing:
    try:
        return listing(folder)
    except (OSError, ValueError):
        return Listing([], [])


def walk(folder: str, *, keep_sidecars: bool = False, depth: int = -1) -> Iterator[str]:
    """Yield the files below a folder lazily, by name, following links unless they lead back to a folder above.

    `depth`, if given, is how many levels of subfolders to enter.
    """

    def below(parent: str, entries: Listing, above: frozenset[Hashable], levels: int) -> Iterator[str]:
        folders = set(entries.folders)
        for name in sorted([*folders, *(entries if keep_sidecars else entries.without_sidecars()).files]):
            path = os.path.join(parent, name)
            if name not in folders:
                yield path
            elif levels:
                try:
                    own = identity(path)
                    inside = Listing([], []) if own in above else listing(path)
                except OSError:
                    yield path  # Reading it reports the cause, and the run goes on.
                else:
                    yield from below(path, inside, above | {own}, levels - 1)

    return below(folder, listing_or_refuse(folder), lineage(folder), depth)


def identity(folder: str) -> Hashable:
    """Identify a folder in a way that a symbolic link can't disguise."""
    if _in_archive(folder) is None and (status := os.stat(folder or ".")).st_ino:
        return status.st_dev, status.st_ino
    # WebDAV and some other mounts give every file the inode 0.
    return os.path.realpath(folder)


def lineage(folder: str) -> frozenset[Hashable]:
    """Identify a folder and all that it lies in, as written and as resolved. A link to any of them is a loop."""
    written = Path(os.path.abspath(folder))  # noqa: PTH100
    return frozenset(identity(str(path)) for path in (written, *written.parents, *Path(folder).resolve().parents))


def _in_archive(path: str) -> tuple[Archive, str] | None:
    try:
        return in_archive(path)
    except ImageError as error:
        raise ClassrepError(f"{path} can't be read: {error}.") from error


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False
