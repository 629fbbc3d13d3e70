"""Find the images in whatever a user passes: folders, archives, tables, annotations, video and objects in memory."""

# pathlib would respell the paths that the user typed, and is slow over a million files.
# ruff: noqa: PTH118, PTH119, PTH120
from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from classrep.errors import ClassrepError, worded
from classrep.images.formats import format_of, other_kind
from classrep.images.item import Item, Unreadable
from classrep.sources import data_frames, tree
from classrep.sources.annotations.coco import is_coco, read_coco
from classrep.sources.annotations.folders import boxes_in_folder, boxes_of
from classrep.sources.annotations.voc import is_voc, read_voc
from classrep.sources.data import Data, as_data
from classrep.sources.documents import NotATable, not_a_table, read_json
from classrep.sources.folders import check_classes as check_classes
from classrep.sources.folders import class_folders, files_in, label_table, parquet_shards, warn_of_unlisted
from classrep.sources.label_sets import gathered, refuse_repeats
from classrep.sources.labels import class_name
from classrep.sources.locate import refuse_if_none_found
from classrep.sources.names import is_candidate, is_label_file, is_manifest, is_video, may_be_table
from classrep.sources.objects import in_memory, sources_in
from classrep.sources.rows import items_in
from classrep.sources.sorted_layout import classes_by_folder
from classrep.sources.spelling import refuse_twins, with_one_number_form, with_one_spelling
from classrep.sources.table import Table
from classrep.sources.table_files import json_table, read_table
from classrep.sources.video import Frame, frames_of

_YAML = (".yaml", ".yml")
_SPLIT = re.compile(r"(train|val|valid|test)\w*")


def labelled(source: str | os.PathLike[str] | Data, *, label: object = None) -> list[Item]:
    """List class folders, a table or annotations. Files on disk are sorted by class and path.

    With `label`, the source may also be one image or video, and all its images get that label.
    Files that turn out not to be images are listed too, so that reading them names and counts them.
    With `several_labels`, each image is listed once, with all its labels.
    """
    data = as_data(source)
    if data_frames.is_table(data.source):
        items = _listed(data_frames.table_of(data.source), data, need_labels=label is None)
    elif not tree.is_file(path := os.fspath(data.source)) and not tree.is_folder(path):
        spark = worded(python="classrep.spark", command="--spark")
        advice = f"Object stores are read with {spark}." if "://" in path else "Check the path."
        raise ClassrepError(f"{path} doesn't exist. {advice}")
    elif label is not None:
        items = _found(path, data)
    elif tree.is_folder(path):
        items = _labelled_folder(path, data)
    else:
        items = _labelled_file(path, data)
    listed = list(items) if label is None else [replace(item, label=class_name(label)) for item in items]
    listed = with_one_number_form(listed)
    if not data_frames.is_table(data.source) and all(isinstance(item.source, str) for item in listed):
        listed.sort(key=lambda item: (item.label or "", item.source))
    refuse_twins(listed)
    if data.several_labels:
        listed = gathered(listed)
    else:
        refuse_repeats(listed, "The table" if data_frames.is_table(data.source) else os.fspath(data.source))
    return list(_with_frames(listed, data.every))


def unlabelled(sources: Iterable[Any] | Data) -> Iterator[Item]:
    """Expand folders, archives, tables, annotations and video lazily, in the order given.

    Anything else is taken for one image. Items keep whatever labels their source gives them.
    """
    return (item for data in sources_in(sources) for item in expand(data))


def unopened(data: Data) -> list[Item]:
    """List as `unlabelled` does, but with each video as one item, so that its length costs no memory."""
    return [item for each in sources_in(data) for item in _found(each.source, each)]


def has_labels(data: Data, *, zipped_folder_counts: bool) -> bool:
    """Whether a source says what its images show: by class folders, a table or annotations.

    A zip that holds one folder of images may be one class, or just that folder. `zipped_folder_counts` says the first.
    """
    if isinstance(data.source, Item):
        return data.source.label is not None
    if isinstance(data.source, str | os.PathLike):
        if tree.is_folder(root := os.fspath(data.source)):
            inside = tree.listing_or_refuse(root)
            is_one_zipped = tree.is_archive(root) and len(inside.folders) == 1 and not inside.files
            if inside.folders and (zipped_folder_counts or not is_one_zipped or _unwrapped(root) != root):
                return True
            if label_table(root, data) is not None or boxes_in_folder(root, data, need_labels=True) is not None:
                return True
    elif not data_frames.is_table(data.source):
        return False
    return any(item.label is not None for item in unopened(data))


def is_clip(item: Item) -> bool:
    """Whether an item names a video whose frames are yet to be listed."""
    return isinstance(item.source, str | os.PathLike) and is_video(item.path or "") and "://" not in str(item.path)


def expand(data: Data) -> Iterator[Item]:
    """Expand one source."""
    return _with_frames(_found(data.source, data), data.every)


def _found(source: Any, data: Data) -> Iterable[Item]:
    if data_frames.is_table(source):
        return _listed(data_frames.table_of(source), data, need_labels=False)
    if not isinstance(source, str | os.PathLike):
        return [in_memory(source if isinstance(source, Item) else Item(source))]
    path = os.fspath(source)
    if tree.is_folder(path):
        return _unlabelled_folder(path, data)
    if (may_be_table(path) or path.lower().endswith((".xml", *_YAML))) and tree.is_file(path):
        try:
            return _in_file(path, data, need_labels=False)
        except NotATable as error:
            if is_manifest(path):
                raise
            # A shell's `*` brings notes and sidecars along, which mustn't stop the run.
            return [Item(Unreadable(path, f"it is neither an image nor a list of images: {error}".rstrip(".")))]
    return [Item(path)]


def _labelled_file(path: str, data: Data) -> Iterable[Item]:
    if is_candidate(os.path.basename(path)):
        with tree.reading(path) as file:
            head = file.read(512)
        if other_kind(head) and not (is_video(path) or format_of(head)):
            raise not_a_table(path, head)
        raise ClassrepError(
            f"{path} is one file, with no class. Pass a folder of class folders or a table, or give it a label."
        )
    return _in_file(path, data, need_labels=True)


def _in_file(path: str, data: Data, *, need_labels: bool) -> Iterable[Item]:
    """Read a table or an annotation file whole, so that a bad row stops the run at its start rather than hours in."""
    folder, lower = os.path.dirname(path) or os.curdir, path.lower()
    if lower.endswith(_YAML):
        if (items := _detection_set(folder, data, need_labels)) is None:
            raise NotATable(f"{path} has no YOLO `images` and `labels` beside it. Pass the folder that holds them.")
    elif is_voc(path):
        items = boxes_of(read_voc([path], folder, data), path, data, need_labels=need_labels)
    elif not lower.endswith(".json"):
        return _listed(read_table(path, data), data, need_labels=need_labels)
    elif is_coco(document := read_json(path)):
        items = boxes_of(read_coco(path, document, data), path, data, need_labels=need_labels)
    else:
        return _listed(json_table(path, document), data, need_labels=need_labels)
    return _checked(items, path, need_labels)


def _detection_set(root: str, data: Data, need_labels: bool) -> list[Item] | None:
    """Read the boxes of a folder, or of the one split in it."""
    if (items := boxes_in_folder(root, data, need_labels=need_labels)) is not None:
        return items
    folders = tree.listing_or_refuse(root).folders
    inner = [os.path.join(root, name) for name in folders if _SPLIT.fullmatch(name.lower())]
    if len(inner) == len(folders) == 1:
        return boxes_in_folder(inner[0], data, need_labels=need_labels)
    if len(inner) > 1 and need_labels and not classes_by_folder(root):
        check_classes(root, folders, [])
    return None


def _labelled_folder(root: str, data: Data) -> Iterable[Item]:
    root = _unwrapped(root)
    if shards := parquet_shards(root):
        return [item for shard in shards for item in _in_file(shard, data, need_labels=True)]
    if (items := _detection_set(root, data, need_labels=True)) is not None:
        return _checked(items, root, need_labels=True)
    if (table := label_table(root, data)) is not None:
        items = list(_listed(table, data, need_labels=True))
        warn_of_unlisted(root, table, items)
        return items
    return class_folders(root, several_labels=data.several_labels)


def _unlabelled_folder(root: str, data: Data) -> Iterable[Item]:
    root = _unwrapped(root)
    if shards := parquet_shards(root):
        return (item for shard in shards for item in _in_file(shard, data, need_labels=False))
    if (items := _detection_set(root, data, need_labels=False)) is not None:
        return items
    return map(Item, files_in(root, "Pass a folder that has some."))


def _unwrapped(root: str) -> str:
    """Step into the folder that was zipped, if an archive holds nothing else and that folder isn't just one class."""
    if tree.is_archive(root):
        outer = tree.listing(root)
        has_own_files = any(is_candidate(name) or _describes_images(name) for name in outer.files)
        if len(outer.folders) == 1 and not has_own_files and outer.folders[0].upper() != "DCIM":
            inner = tree.listing(folder := os.path.join(root, outer.folders[0]))
            if inner.folders or any(map(_describes_images, inner.files)):
                return folder
    return root


def _describes_images(name: str) -> bool:
    return is_manifest(name) or is_label_file(name) or name.lower().endswith((".json", ".xml", *_YAML))


def _listed(table: Table, data: Data, *, need_labels: bool) -> Iterable[Item]:
    items = map(in_memory, items_in(table, data, need_labels=need_labels))
    if not need_labels and not isinstance(table.rows, list):
        return items
    listed = _checked(list(items), table.name, need_labels)
    return with_one_spelling(listed, table.name) if need_labels else listed


def _checked(items: list[Item], name: str, need_labels: bool) -> list[Item]:
    if all(isinstance(item.source, str) for item in items):
        refuse_if_none_found(name, [str(item.source) for item in items], only_from_windows=not need_labels)
    return items


def _with_frames(items: Iterable[Item], every: float) -> Iterator[Item]:
    for item in items:
        if is_clip(item):
            yield from frames_of(item, every)
        elif item.time is not None and not isinstance(item.source, Frame):
            # In a table of stills, a `time` column means something else.
            yield replace(item, time=None)
        else:
            yield item
