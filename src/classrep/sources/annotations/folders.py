"""Recognise a detection data set, and read it."""

# ruff: noqa: PTH118
from __future__ import annotations

import os

from classrep.errors import ClassrepError
from classrep.images.item import Item
from classrep.sources import tree
from classrep.sources.annotations.boxes import Annotated, items_of_annotated
from classrep.sources.annotations.coco import coco_files, read_coco
from classrep.sources.annotations.voc import read_voc, voc_files
from classrep.sources.annotations.yolo import Layout, read_yolo, yolo_layout
from classrep.sources.data import Data
from classrep.sources.names import is_candidate, some, training_split


def boxes_in_folder(folder: str, data: Data, *, need_labels: bool) -> list[Item] | None:
    """Give a folder's boxes, or None if it isn't laid out as COCO, YOLO or VOC.

    Text and XML files that lie beside loose images count only if labels are needed, since they may be an earlier
    detector's.
    """
    if layout := yolo_layout(folder, from_images=need_labels):
        _check_one_split(layout, need_labels)
        images = read_yolo(layout)
    elif notes := voc_files(folder, beside_images=need_labels and not tree.listing_or_refuse(folder).folders):
        images = read_voc(notes, folder, data)
    elif documents := coco_files(folder):
        if len(documents) > 1:
            raise ClassrepError(f"{folder} has several COCO files ({some(list(documents))}). Pass one of them.")
        images = read_coco(*documents.popitem(), data)
    else:
        return None
    return boxes_of(images if need_labels else [*images, *_unlisted(images)], folder, data, need_labels=need_labels)


def boxes_of(images: list[Annotated], source: str, data: Data, *, need_labels: bool) -> list[Item]:
    if items := list(items_of_annotated(images, with_background=data.several_labels or not need_labels)):
        return items
    raise ClassrepError(f"{source} has no image with a box. Check that annotations and images have the same names.")


def _unlisted(images: list[Annotated]) -> list[Annotated]:
    """Give the images that lie beside the annotated ones, so that classifying a folder passes over none of them."""
    listed = {os.path.split(image.path) for image in images}
    return [
        Annotated(os.path.join(folder, name), [])
        for folder in sorted({folder for folder, _ in listed})
        for name in tree.listing_or_empty(folder).without_sidecars().files
        if is_candidate(name) and (folder, name) not in listed
    ]


def _check_one_split(layout: Layout, need_labels: bool) -> None:
    folders = tree.listing_or_refuse(layout.images).folders
    if need_labels and (split := training_split(folders)):
        raise ClassrepError(
            f"{layout.images} holds the splits of a data set ({some(folders)}). "
            f"Pass one of them, such as {os.path.join(layout.images, split)}."
        )
