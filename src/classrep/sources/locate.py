"""Find the file that a table or an annotation means.

Names are often not quite paths: they lack the extension or the folder, have another system's slashes, letter case or
accents, or start with the folders of the computer that wrote them.
"""

# pathlib would respell the paths that the user typed, and is slow over a million rows.
# ruff: noqa: PTH111, PTH118, PTH119, PTH120, PTH122
from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from urllib.parse import unquote

from classrep.errors import ClassrepError, option
from classrep.sources import tree
from classrep.sources.data import Data
from classrep.sources.labels import readable
from classrep.sources.names import is_candidate

# How far to search below a folder. A table may lie in a home folder, with a whole disk beneath it.
_SEARCH_DEPTH = 4
_SEARCH_FILES = 2_000_000
_FOREIGN = re.compile(r"[/\\~]|[a-zA-Z]:[/\\]|\w+://")
_WINDOWS = re.compile(r"[a-zA-Z]:[/\\]|\\\\")
_UNTELLING_WORDS = {"labels", "label", "images", "image", "annotations", "instances", "data", "csv"}
# Label Studio puts eight hex digits before the name of an uploaded file.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class Locator:
    """Resolves the names of one table. `names`, all or some of them, show whether its paths work as they are."""

    def __init__(self, table: str | None, data: Data, names: Iterable[str], *, folder: str | None = None) -> None:
        self._is_told = data.image_folder is not None
        self._table_folder = os.path.dirname(table or "")
        self._base = self._table_folder if folder is None else folder
        if data.image_folder is not None:
            self._base = self._told_folder(os.fspath(data.image_folder))
        self._words = _words(os.path.splitext(os.path.basename(table or ""))[0]) - _UNTELLING_WORDS
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._claims: dict[str, tuple[str, ...]] = {}
        # With no folder to start from, searching would roam over whatever the working directory holds.
        self._may_search = table is not None or self._is_told
        relative = [name for name in islice(names, 1000) if not _FOREIGN.match(name)]
        # If some paths work, one that doesn't is a missing file, and a namesake elsewhere must not stand in for it.
        self._lie_elsewhere = False
        if self._may_search and relative and not any(map(self._in_place, relative)):
            parent = os.path.normpath(os.path.join(self._base, os.pardir))
            nested = [] if self._is_told else [name for name in relative[:20] if "/" in name]
            if any(tree.is_file(os.path.join(parent, name)) for name in nested):
                self._base = parent
            else:
                # Nor may a few namesakes stand in for a table whose images are all gone.
                count = sum(bool(self._namesakes(name)) for name in relative)
                self._lie_elsewhere = self._is_told or 2 * count > len(relative)

    def find(self, name: str, label: str | None = None) -> str:
        """Give the file's path. If there is none, give the name as a path, so that reading it reports it missing."""
        is_foreign = _FOREIGN.match(name) is not None
        if "://" in name and not self._is_told:
            return name
        found = None if is_foreign and self._is_told else self._in_place(name)
        if found is None and self._may_search and (is_foreign or self._lie_elsewhere):
            found = self._elsewhere(name, label) or self._in_place(name)
        if found is not None:
            return found
        return name if "://" in name or _WINDOWS.match(name) else os.path.join(self._base, os.path.expanduser(name))

    def _told_folder(self, folder: str) -> str:
        for path in (folder, os.path.join(self._table_folder, folder)):
            if tree.is_folder(path):
                return path
        raise ClassrepError(f"{option('image_folder')} is {folder}, which isn't a folder. Check the path.")

    def _in_place(self, name: str) -> str | None:
        """Follow a name from the base, allowing for its spelling and a missing extension."""
        path = os.path.join(self._base, os.path.expanduser(name))
        if "\\" not in name and tree.is_file(path):
            return path
        if "\\" in name and os.path.lexists(path):
            return path
        path = os.sep if name.startswith("/") else self._base
        *folders, last = _parts(name) or [""]
        for part in folders:
            inside = [part] if part == ".." else self._named(path, part)
            inside = _closest(part, [each for each in inside if tree.is_folder(os.path.join(path, each))])
            if len(inside) != 1:
                return None
            path = os.path.join(path, inside[0])
        files = [os.path.join(path, each) for each in self._named(path, last)]
        return _one_of(name, _closest(last, [file for file in files if tree.is_file(file)]))

    def _named(self, folder: str, name: str) -> list[str]:
        if folder not in self._listings:
            entries = tree.listing_or_empty(folder).without_sidecars()
            self._listings[folder] = _by_key([*entries.folders, *filter(is_candidate, entries.files)])
        return _look_up(self._listings[folder], name)

    @cached_property
    def _below(self) -> dict[str, list[str]]:
        if not tree.is_folder(self._base or "."):
            return {}
        paths = islice(tree.walk(self._base, depth=_SEARCH_DEPTH), _SEARCH_FILES)
        return _by_key(path for path in paths if is_candidate(os.path.basename(path)))

    def _namesakes(self, name: str) -> list[str]:
        last = (_parts(_plain(name)) or [""])[-1]
        return _look_up(self._below, last) or _look_up(self._below, _UPLOAD_PREFIX.sub("", last))

    def _elsewhere(self, name: str, label: str | None) -> str | None:
        """Search below the base for a file whose path ends as the name does, or that the name ends with."""
        *folders, last = _parts(_plain(name)) or [""]
        wanted, namesakes = tuple(map(_fold, folders)), self._namesakes(name)
        depths = {path: depth for path in namesakes if (depth := _overlap(wanted, self._folders_of(path))) is not None}
        if not depths and len(namesakes) == 1 and (self._is_told or _FOREIGN.match(name)):
            depths = {namesakes[0]: 0}
        found = _closest(last, [path for path, depth in depths.items() if depth == max(depths.values())])
        for hints in (self._words, _words(label or "")):
            found = [path for path in found if hints & _words(" ".join(self._folders_of(path)))] or found
        path = _one_of(name, found)
        if path is not None and (other := self._claims.setdefault(path, wanted)) != wanted:
            raise ClassrepError(
                f"{name} and its namesake in {'/'.join(other) or '.'} can't both be {path}. "
                f"Give {option('image_folder')} a folder that has their subfolders."
            )
        return path

    def _folders_of(self, path: str) -> tuple[str, ...]:
        return tuple(map(_fold, _parts(path[len(self._base) :])[:-1]))


def refuse_if_none_found(table: str, paths: list[str], *, only_from_windows: bool) -> None:
    """One missing file is skipped and counted. All of them missing is a mistake about where they are."""
    paths = [path for path in paths if "://" not in path]
    if not paths or (only_from_windows and not _WINDOWS.match(paths[0])) or any(map(tree.is_file, paths)):
        return
    cause = "is a path on a Windows computer" if _WINDOWS.match(paths[0]) and os.name != "nt" else "doesn't exist"
    raise ClassrepError(
        f"{table}: none of its images was found. The first, {paths[0]}, {cause}. "
        f"Say where the images are with {option('image_folder')}."
    )


def _one_of(name: str, found: list[str]) -> str | None:
    if len(found) > 1:
        raise ClassrepError(
            f"{name} could be {found[0]} or {found[1]}. "
            f"Give the whole path, or say where the images are with {option('image_folder')}."
        )
    return found[0] if found else None


def _closest(name: str, paths: list[str]) -> list[str]:
    """Keep the files that are spelled most like the name."""
    if len(paths) > 1:
        for spell in (str, _fold):
            for cut in (str, _stem):
                if same := [path for path in paths if spell(cut(os.path.basename(path))) == spell(name)]:
                    return same
    return paths


def _overlap(wanted: tuple[str, ...], actual: tuple[str, ...]) -> int | None:
    """Count the folders that two paths end with, if the shorter is all of the longer one's end."""
    depth = min(len(wanted), len(actual))
    return depth if not depth or wanted[-depth:] == actual[-depth:] else None


def _by_key(paths: Iterable[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for path in paths:
        name = _fold(os.path.basename(path))
        for key in {name, _stem(name), _number(_stem(name))}:
            index[key].append(path)
        if readable(own := os.path.basename(path)) != own:
            # Its bytes aren't UTF-8, so a table may show them in any code page.
            index[_without_accents(name)].append(path)
    return index


def _look_up(index: dict[str, list[str]], name: str) -> list[str]:
    folded = _fold(name)
    return index.get(folded) or index.get(_number(folded)) or index.get(_without_accents(folded), [])


def _without_accents(name: str) -> str:
    return re.sub(r"[^\0-\x7f]+", "\0", name)


def _number(stem: str) -> str:
    """A spreadsheet turns the id 007 into 7."""
    return (stem.lstrip("0") or "0") if stem.isdecimal() else stem


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _fold(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", readable(name)).casefold()


def _plain(name: str) -> str:
    """Give the path in an address, or in Label Studio's `/data/local-files/?d=PATH`."""
    if "?d=" in name:
        return unquote(name.partition("?d=")[2])
    return unquote(name.partition("?")[0]) if "://" in name else name


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", _fold(text)))
