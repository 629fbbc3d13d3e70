"""Zip archives, read in place. A member's path runs through its archive, as in `photos.zip/moth/1.jpg`."""

# pathlib would respell the paths that the user typed.
# ruff: noqa: PTH100, PTH113, PTH116, PTH123
from __future__ import annotations

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO

from classrep.errors import ImageError

MAX_MEMBERS = 1_000_000
MAX_LISTING_BYTES = 200_000_000
# An archive may grow this many times when unpacked, or to the size below, whichever is more.
MAX_GROWTH = 200
ALWAYS_ALLOWED_BYTES = 1_000_000_000

_ZIP_IN_PATH = re.compile(r"\.zip(?=$|[/\\])", re.IGNORECASE)
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
# macOS and Linux write UTF-8 names without saying so, and Windows writes the code page of its console.
_NAME_ENCODINGS = ("utf-8", "cp850", "cp866", "cp932", "gb18030", "cp949")


class Archive:
    """`files` maps each member's `/`-separated name to its entry. `folders` maps each folder to the names in it."""

    def __init__(self, path: str, size: int) -> None:
        file = _ReopenedFile(path, size)
        with _as_archive_error():
            self._zip = zipfile.ZipFile(file)
        file.longest_read = size
        members = self._zip.infolist()
        _check_limits(members, size)
        self.files: dict[str, zipfile.ZipInfo] = {}
        self.folders: dict[str, set[str]] = {"": set()}
        for member, name in zip(members, _names(members), strict=True):
            parts = _parts(name)
            for depth, part in enumerate(parts):
                self.folders.setdefault("/".join(parts[:depth]), set()).add(part)
            if name.endswith(("/", "\\")):
                self.folders.setdefault("/".join(parts), set())
            else:
                self.files["/".join(parts)] = member

    def size(self, name: str) -> int:
        if name not in self.files:
            raise ImageError("it is a folder, not an image file" if name in self.folders else "no such file")
        return self.files[name].file_size

    def open(self, name: str) -> IO[bytes]:
        with _as_archive_error():
            return self._zip.open(self.files[name])

    def read(self, name: str, size: int) -> bytes:
        with self.open(name) as member, _as_archive_error():
            return member.read(size)


def in_archive(path: str) -> tuple[Archive, str] | None:
    """Give the archive that a path names or runs through, and the rest of the path. A bad one raises ImageError."""
    for match in _ZIP_IN_PATH.finditer(path):
        if os.path.isfile(file := path[: match.end()]):
            status = os.stat(file)
            archive = _archive(os.path.abspath(file), status.st_size, status.st_mtime_ns)
            return archive, "/".join(_parts(path[match.end() :]))
    return None


@lru_cache(maxsize=8)
def _archive(path: str, size: int, modified: int) -> Archive:
    return Archive(path, size)


class _ReopenedFile(io.RawIOBase):
    """Holds no handle between reads, so an archive can be deleted afterwards, and forked workers share no position."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._size, self._position = path, size, 0
        # The list of members is taken in one read, which lets it be refused before it is parsed.
        self.longest_read = MAX_LISTING_BYTES

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("the file is too short")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        if min(size, self._size) > self.longest_read:
            raise ImageError(f"the zip archive's list of files is over {MAX_LISTING_BYTES:,} bytes; split or unpack it")
        with open(self._path, "rb") as file:
            file.seek(self._position)
            data = file.read(min(size, self._size))
        self._position += len(data)
        return data


def _check_limits(members: list[zipfile.ZipInfo], size: int) -> None:
    if len(members) > MAX_MEMBERS:
        raise ImageError(
            f"the zip archive has {len(members):,} entries, over the limit of {MAX_MEMBERS:,}; split or unpack it"
        )
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(ALWAYS_ALLOWED_BYTES, MAX_GROWTH * size):
        raise ImageError(
            f"the zip archive would unpack to {unpacked:,} bytes, over the limit of {MAX_GROWTH} times its size; "
            "unpack it if you trust it"
        )
    for member in members:
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise ImageError("the zip archive has a password; unpack it")
        # Python can't bound what the other methods unpack to.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = zipfile.compressor_names.get(member.compress_type, "an unknown method")  # type: ignore[attr-defined]
            raise ImageError(f"the zip archive is compressed with {method}; unpack it, or zip it with deflate")


def _names(members: list[zipfile.ZipInfo]) -> list[str]:
    names = [member.filename for member in members]
    undeclared = {
        index: name.encode("cp437", "replace")
        for index, name in enumerate(names)
        if not (name.isascii() or members[index].flag_bits & _UTF8_FLAG or b"up" in members[index].extra)
    }
    if undeclared:
        import chardet

        found = chardet.detect(b"\n".join(undeclared.values()), include_encodings=_NAME_ENCODINGS)
        for index, name in undeclared.items():
            names[index] = name.decode(found["encoding"] or "cp850", "surrogateescape")
    return names


def _parts(name: str) -> list[str]:
    parts: list[str] = []
    for part in name.replace("\\", "/").split("/"):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return parts


@contextmanager
def _as_archive_error() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except PermissionError as error:
        raise ImageError("the zip archive can't be read: permission denied") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError) as error:
        raise ImageError(f"the zip archive is damaged or incomplete ({error}); copy it again") from error
