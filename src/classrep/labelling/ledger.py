"""Ledger: the files that `sort` wrote in a folder, which are the only ones that it may ever remove."""

from __future__ import annotations

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from classrep.files import replacing
from classrep.labelling.naming import folded

LEDGER_FILE = ".classrep-sorted.jsonl"


class Entry(NamedTuple):
    """`image`, `checksum` and `source` are those of the Copy that was written."""

    folder: str
    name: str
    image: str
    checksum: str
    source: str | None
    is_link: bool

    @property
    def key(self) -> str:
        return folded(f"{self.folder}/{self.name}")


class Ledger:
    """An entry is appended before its file appears, so a kill leaves no file unlisted.

    An entry outlives a file that the user moves, which is how the next run knows to look for it.
    """

    def __init__(self, root: Path, entries: list[Entry]) -> None:
        self._path = root / LEDGER_FILE
        self.last = entries[-1] if entries else None
        self.entries: dict[str, Entry] = {}
        self._keys: defaultdict[str | None, set[str]] = defaultdict(set)
        for entry in entries:
            self._index(entry)

    @classmethod
    def read(cls, root: Path) -> Ledger:
        """A line that is cut short or damaged is passed over, and its file then counts as the user's."""
        entries = []
        with suppress(FileNotFoundError), (root / LEDGER_FILE).open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):
                    entry = Entry(**json.loads(line))
                    if is_plain_name(entry.folder) and is_plain_name(entry.name):
                        entries.append(entry)
        return cls(root, entries)

    def about(self, image: str, source: str | None) -> list[Entry]:
        """Give the entries of an image, and the links to its file, which may have been changed since."""
        entries = (self.entries.get(key) for key in sorted(self._keys[image] | self._keys[source]))
        return [each for each in entries if each and (each.image == image or (each.is_link and each.source == source))]

    def add(self, entry: Entry) -> None:
        with self._path.open("ab") as file:
            file.write(_line(entry))
        self._index(entry)

    def forget(self, entry: Entry) -> None:
        self.entries.pop(entry.key, None)

    def save(self) -> None:
        with replacing(self._path) as stream:
            stream.writelines(map(_line, self.entries.values()))

    def _index(self, entry: Entry) -> None:
        self.entries[entry.key] = entry
        self._keys[entry.image].add(entry.key)
        if entry.is_link:
            self._keys[entry.source].add(entry.key)


def is_plain_name(name: str) -> bool:
    """Whether a name that was read from a file stays inside the folder that it is joined to."""
    return Path(name).name == name and name not in ("", "..") and "\0" not in name


def _line(entry: Entry) -> bytes:
    return json.dumps(entry._asdict()).encode() + b"\n"
