"""Read a folder: its class folders, or the table in it that says better what the classes are."""

# pathlib would respell the paths that the user typed, and is slow over a million files.
# ruff: noqa: PTH118, PTH119
from __future__ import annotations

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain

from classrep.errors import ClassrepError
from classrep.images.item import Item
from classrep.sources import tree
from classrep.sources.columns import NoLabelColumn, find_columns
from classrep.sources.data import Data
from classrep.sources.documents import NotATable
from classrep.sources.labels import class_name, twin_of
from classrep.sources.names import (
    APART_FOLDERS,
    NO_LABELS_FOLDER,
    is_candidate,
    is_label_file,
    is_manifest,
    may_be_table,
    some,
    training_split,
)
from classrep.sources.rows import items_in
from classrep.sources.sorted_layout import CLASSES_FILE, classes_by_folder
from classrep.sources.table import Table
from classrep.sources.table_files import read_table

logger = logging.getLogger(__name__)

# Folders with such names only hold images, and say nothing of their class.
_STORAGE = re.compile(r"(part|shard|batch|chunk|images?|imgs?|photos|data|files|upload|train)([\W_]|\d|part|images)*")
_CAMERA_FOLDER = re.compile(r"[1-9]\d\d[0-9A-Z_]{5}")
_MAX_TABLES = 20


def check_classes(root: str, folders: list[str], files: list[str], *, is_sorted: bool = False) -> None:
    """Refuse a data folder whose entries, by these names, aren't classes; and warn of loose images.

    In a folder that `sort` wrote, even `train` and `test` are classes.
    """
    loose = list(filter(is_candidate, files))
    manifest = next((os.path.join(root, name) for name in files if is_manifest(name)), None)
    if not folders:
        found = f"only loose images ({len(loose)})" if loose else "no images"
        raise ClassrepError(
            f"{root} holds {found} and no class folders. Pass a folder with one subfolder for each class, "
            f"or a table of path and label{f' such as {manifest}' if manifest else ''}."
        )
    if not is_sorted and (split := training_split(folders)):
        raise ClassrepError(
            f"{root} holds the splits of a data set ({some(folders)}), not classes. Pass one of them, "
            f"such as {os.path.join(root, split)}{f', or a table such as {manifest}' if manifest else ''}."
        )
    if not is_sorted and _is_camera_card(root, folders):
        raise ClassrepError(
            f"{root} is laid out as a camera's card ({some(folders)}), and its folders aren't classes. "
            "Copy some photos of each class into a folder named for it, or list them in a table of path and label."
        )
    if loose:
        logger.warning(
            "Left out %d loose %s in %s (%s): only files inside a class folder have a class.",
            len(loose),
            "image" if len(loose) == 1 else "images",
            root,
            some(loose),
        )


def class_folders(root: str, *, several_labels: bool = False) -> list[Item]:
    """With `several_labels`, the folder `_no-labels` holds the images that show none."""
    above = tree.lineage(root)
    entries = tree.listing_or_refuse(root).without_sidecars()
    folders = [name for name in entries.folders if tree.identity(os.path.join(root, name)) not in above]
    classes, items = classes_by_folder(root), list[Item]()
    if several_labels and NO_LABELS_FOLDER in folders:
        folders.remove(NO_LABELS_FOLDER)
        items += (Item(path) for path in tree.walk(os.path.join(root, NO_LABELS_FOLDER)) if not _is_label_file(path))
    folders = [name for name in without_apart(root, folders) if not _is_leftover(os.path.join(root, name), classes)]
    check_classes(root, folders, entries.files, is_sorted=not classes.keys().isdisjoint(folders))
    for name in folders:
        folder = os.path.join(root, name)
        if not name.strip():
            raise ClassrepError(f"The class folder {folder!r} has a blank name. Rename it.")
        label = class_name(classes.get(unicodedata.normalize("NFC", name), name))
        items += (Item(path, label) for path in files_in(folder, "Add images of this class, or remove the folder."))
    if len(folders) == 1 and len(tree.listing(only := os.path.join(root, folders[0])).folders) > 1:
        # Unpacking an archive often puts one more folder around the data.
        logger.warning(
            "%s is the only class folder, so all the images are one class. If that is wrong, pass %s.", only, only
        )
    return items


def without_apart(root: str, folders: list[str]) -> list[str]:
    """Leave out the folders in which `sort` puts the images that it gives no class."""
    if apart := [name for name in folders if name in APART_FOLDERS]:
        logger.warning(
            "Left out %s in %s, where `sort` puts images of no class. Move an image to a class's folder to learn it.",
            " and ".join(apart),
            root,
        )
    return [name for name in folders if name not in apart]


def files_in(folder: str, advice: str) -> Iterator[str]:
    """Walk a folder, refusing it unless some file in it may be an image."""
    paths = (path for path in tree.walk(folder) if not _is_label_file(path))
    seen = []
    for path in paths:
        seen.append(path)
        if is_candidate(os.path.basename(path)):
            return chain(seen, paths)
    raise ClassrepError(f"{folder} holds no images. {advice}")


def parquet_shards(folder: str) -> list[str]:
    """Give the files of a folder that holds nothing but the parts of one Parquet table."""
    entries = tree.listing_or_refuse(folder)
    shards = [name for name in entries.files if name.lower().endswith(".parquet")]
    if entries.folders or any(map(is_candidate, entries.files)):
        return []
    if split := training_split({name.partition("-")[0].partition(".")[0] for name in shards}):
        raise ClassrepError(
            f"{folder} holds the splits of a data set ({some(shards)}). "
            f"Pass one file, or put those of {split} in a folder of their own."
        )
    return [os.path.join(folder, name) for name in shards]


def label_table(root: str, data: Data) -> Table | None:
    """Give the table that labels a folder's images, if there is one.

    A file named as label files are, such as `metadata.csv`, is believed over the subfolders' names if it lists most
    of the images. Any other table counts only where those names aren't classes.
    """
    entries = tree.listing_or_refuse(root).without_sidecars()
    if training_split(entries.folders):
        return None
    names = list(filter(may_be_table, entries.files))
    has_no_classes = data.label_column is not None or all(_STORAGE.fullmatch(name.lower()) for name in entries.folders)
    tables = [
        table
        for name in sorted(names, key=lambda name: not is_label_file(name))[:_MAX_TABLES]
        if (table := _with_labels(os.path.join(root, name), data, has_no_classes))
        and (has_no_classes or _overrules(table, root, entries.folders, data))
    ]
    tables = [table for table in tables if _is_label_file(table.name)] or tables
    if len(tables) > 1:
        raise ClassrepError(f"{root} has several tables of labels ({some([t.name for t in tables])}). Pass one.")
    return tables[0] if tables else None


def warn_of_unlisted(root: str, table: Table, items: list[Item]) -> None:
    if unlisted := _unlisted(root, items):
        logger.warning("Left out the images that %s doesn't list: %d (%s).", table.name, len(unlisted), some(unlisted))


def _is_leftover(folder: str, sorted_classes: dict[str, str]) -> bool:
    """Whether `sort` made a folder that is no class: one since emptied, or a whole output that lies among classes."""
    if os.path.basename(folder) in sorted_classes:
        return next(tree.walk(folder), None) is None
    if is_output := not sorted_classes and tree.is_file(os.path.join(folder, CLASSES_FILE)):
        logger.warning("Left out %s, which `sort` wrote. To learn its classes, pass it by itself.", folder)
    return is_output


def _unlisted(root: str, items: list[Item]) -> list[str]:
    listed = {os.path.normpath(item.path) for item in items if item.path}
    paths = (path for path in tree.walk(root) if is_candidate(os.path.basename(path)))
    return [path for path in paths if os.path.normpath(path) not in listed]


def _is_label_file(path: str) -> bool:
    return is_label_file(os.path.basename(path))


def _with_labels(path: str, data: Data, is_needed: bool) -> Table | None:
    """Read a table that may label the folder. Other files lie in folders too, so failing to be one is no error."""
    table = None
    try:
        table = read_table(path, data)
        columns = find_columns(table, data, need_labels=True)
    except ClassrepError as error:
        is_something_else = isinstance(error, NotATable) or (isinstance(error, NoLabelColumn) and not is_needed)
        if is_something_else or not _is_label_file(path):
            return None
        raise ClassrepError(str(error) if table is None else f"{path}: {error}") from None
    # The answers that `predict` wrote are guesses, and are learned only if they are passed by name.
    return table if not columns.are_answers or _is_label_file(path) else None


def _overrules(table: Table, root: str, folders: list[str], data: Data) -> bool:
    """Whether a table is believed over subfolders that could be classes. Where neither can be, refuse."""
    try:
        items = [item for item in items_in(table, data, need_labels=True) if item.path and tree.is_file(item.path)]
    except ClassrepError:
        if _is_label_file(table.name):
            raise
        return False
    if items and _is_label_file(table.name) and len(_unlisted(root, items)) <= len(items):
        return True
    classes = {class_name(name) for name in folders if name.strip()}
    labels = {item.label for item in items if item.label}
    if labels and not any(label in classes or twin_of(label, classes) for label in labels):
        raise ClassrepError(
            f"{root} has the subfolders {some(folders)}, but {table.name} labels their images {some(sorted(labels))}. "
            "Pass that table to use its labels, or move it away to use the folders' names."
        )
    return False


def _is_camera_card(root: str, folders: list[str]) -> bool:
    if any(name.upper() == "DCIM" for name in folders):
        return True
    is_dcim = os.path.basename(os.path.abspath(root)).upper() == "DCIM"  # noqa: PTH100
    return is_dcim and any(map(_CAMERA_FOLDER.fullmatch, folders))
