"""Find images in folders and manifests."""

# pathlib would respell the paths that the user typed, and is slow over a million files.
# ruff: noqa: PTH110, PTH112, PTH116, PTH118, PTH119
from __future__ import annotations

import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from classrep.errors import ClassrepError, worded
from classrep.images.item import ImageLike, Item
from classrep.sources.labels import class_name
from classrep.sources.manifest import read_manifest
from classrep.sources.names import is_candidate, is_litter, is_manifest, sidecars, training_split

logger = logging.getLogger(__name__)

# Folders by device and inode, which a symbolic link can't disguise.
_Folders: TypeAlias = frozenset[tuple[int, int]]


def labelled(data: str | os.PathLike[str], *, label: str | None = None) -> list[Item]:
    """List a folder of class folders, or a manifest, sorted by class and path.

    With `label`, `data` is an image, a folder or a manifest, and all its images get that label.
    Files that turn out not to be images are listed too, so that reading them names and counts them.
    """
    path = os.fspath(data)
    if not os.path.exists(path):
        spark = worded(python="classrep.spark", command="--spark")
        advice = f"Object stores are read with {spark}." if "://" in path else "Check the path."
        raise ClassrepError(f"{path} doesn't exist. {advice}")
    if label is not None:
        name = class_name(label)
        items = [replace(item, label=name) for item in unlabelled([path])]
    elif os.path.isdir(path):
        items = _class_folders(path)
    elif is_candidate(os.path.basename(path)):
        raise ClassrepError(
            f"{path} is one file, with no class. Pass a folder of class folders or a .csv manifest, "
            "or give the image a label."
        )
    else:
        items = list(read_manifest(path))
    items.sort(key=lambda item: (item.label, item.source))
    _warn_of_twins({item.label for item in items if item.label})
    return items


def unlabelled(sources: Iterable[ImageLike | Item]) -> Iterator[Item]:
    """Expand folders and manifests lazily, in the order given. Anything else is taken for one image."""
    for source in sources:
        if isinstance(source, Item):
            yield source
        elif not isinstance(source, str | os.PathLike):
            yield Item(source)
        elif os.path.isdir(path := os.fspath(source)):
            yield from map(Item, _files(path, _ancestors(path), advice="Pass a folder that has some."))
        elif is_manifest(path) and os.path.exists(path):
            # Read whole, so that a bad row stops the run at its start rather than hours in.
            yield from list(read_manifest(path, need_labels=False))
        else:
            yield Item(path)


def check_classes(root: str, folders: list[str], files: list[str]) -> None:
    """Refuse a data folder whose entries, by these names, aren't classes; and warn of loose images."""
    loose = list(filter(is_candidate, files))
    manifest = _manifest_in(root, files)
    if not folders:
        found = f"only loose images ({len(loose)})" if loose else "no images"
        raise ClassrepError(
            f"{root} holds {found} and no class folders. Pass a folder with one subfolder for each class, "
            f"or a CSV of path and label{f' such as {manifest}' if manifest else ''}."
        )
    if split := training_split(folders):
        raise ClassrepError(
            f"{root} holds the splits of a data set ({_some(folders)}), "
            f"not classes. Pass one of them, such as {os.path.join(root, split)}."
        )
    if loose:
        logger.warning(
            "Left out %d loose %s in %s (%s): only files inside a class folder have a class.",
            len(loose),
            "image" if len(loose) == 1 else "images",
            root,
            _some(loose),
        )


def _manifest_in(root: str, files: Iterable[str]) -> str | None:
    return next((os.path.join(root, name) for name in files if is_manifest(name)), None)


def _class_folders(root: str) -> list[Item]:
    above = _ancestors(root) | {_identity(root)}
    entries = _list_or_refuse(root)
    folders = [entry for entry, is_folder in entries if is_folder and _identity(entry.path) not in above]
    files = [entry for entry, is_folder in entries if not is_folder]
    check_classes(root, [folder.name for folder in folders], [file.name for file in files])
    items: list[Item] = []
    for folder in folders:
        if not folder.name.strip():
            raise ClassrepError(f"The class folder {folder.path!r} has a blank name. Rename it.")
        label = class_name(folder.name)
        paths = _files(folder.path, above, advice="Add images of this class, or remove the folder.")
        items.extend(Item(path, label) for path in paths)
    if len(folders) == 1:
        _warn_of_wrapper(folders[0].path, _manifest_in(root, (file.name for file in files)))
    return items


def _warn_of_wrapper(folder: str, manifest: str | None) -> None:
    """Unpacking an archive often puts one more folder around the data."""
    if manifest or sum(is_folder for _, is_folder in _list(folder)) > 1:
        logger.warning(
            "%s is the only class folder, so all the images are one class. If that is wrong, pass %s.",
            folder,
            manifest or folder,
        )


def _warn_of_twins(labels: set[str]) -> None:
    first: dict[str, str] = {}
    twins = [
        f"{twin!r} and {label!r}"
        for label in sorted(labels)
        if (twin := first.setdefault(_loosely(label), label)) != label
    ]
    if twins:
        logger.warning("These classes are spelled almost alike, and are kept apart: %s.", _some(twins))


def _loosely(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().strip(".\0").split())


def _files(folder: str, above: _Folders, *, advice: str) -> Iterator[str]:
    """Walk a folder, refusing it unless some file in it may be an image."""
    paths = _walk(_list_or_refuse(folder), above | {_identity(folder)})
    seen = []
    for path in paths:
        seen.append(path)
        if is_candidate(os.path.basename(path)):
            return chain(seen, paths)
    raise ClassrepError(f"{folder} holds no images. {advice}")


def _walk(entries: list[tuple[os.DirEntry[str], bool]], above: _Folders) -> Iterator[str]:
    for entry, is_folder in entries:
        if not is_folder:
            yield entry.path
            continue
        try:
            identity = _identity(entry.path)
            inside = [] if identity in above else _list(entry.path)
        except OSError:
            yield entry.path  # Reading it reports the cause, and the run goes on.
        else:
            yield from _walk(inside, above | {identity})


def _list(folder: str) -> list[tuple[os.DirEntry[str], bool]]:
    """Give a folder's entries by name, without litter and sidecars, and whether each is a folder."""
    with os.scandir(folder) as scan:
        entries = [(entry, _is_folder(entry)) for entry in scan if not is_litter(entry.name)]
    entries.sort(key=lambda pair: pair[0].name)
    ignored = sidecars([entry.name for entry, is_folder in entries if not is_folder])
    return [pair for pair in entries if pair[0].name not in ignored] if ignored else entries


def _list_or_refuse(folder: str) -> list[tuple[os.DirEntry[str], bool]]:
    try:
        return _list(folder)
    except OSError as error:
        raise ClassrepError(f"{folder} can't be listed: {error.strerror}. Check its permissions.") from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _identity(folder: str | Path) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def _ancestors(folder: str) -> _Folders:
    """A link to any of these leads back to the folder, so it is a loop."""
    return frozenset(map(_identity, Path(folder).resolve().parents))


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
