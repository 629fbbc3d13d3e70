"""COCO: one JSON file of images, categories and annotations."""

# ruff: noqa: PTH118, PTH119, PTH120
from __future__ import annotations

import os
from collections import defaultdict
from typing import Any

from classrep.errors import ClassrepError
from classrep.images.item import Box
from classrep.sources import tree
from classrep.sources.annotations.boxes import Annotated, declared_size, numbers
from classrep.sources.cells import flag_of
from classrep.sources.data import Data
from classrep.sources.documents import NotATable, read_json
from classrep.sources.labels import class_name
from classrep.sources.locate import Locator


def is_coco(document: object) -> bool:
    return isinstance(document, dict) and all(isinstance(document.get(key), list) for key in ("images", "categories"))


def coco_files(folder: str) -> dict[str, Any]:
    """Give the COCO documents in a folder or in its `annotations` folder, by path."""
    entries = tree.listing_or_refuse(folder).without_sidecars()
    paths = [os.path.join(folder, name) for name in entries.files]
    for name in entries.folders:
        if name.lower() == "annotations":
            inner = os.path.join(folder, name)
            paths += [os.path.join(inner, each) for each in tree.listing_or_empty(inner).files]
    paths = [path for path in paths if path.lower().endswith(".json")]
    documents = {}
    # More than a few are notes on single images.
    for path in paths if len(paths) <= 20 else ():
        try:
            if is_coco(document := read_json(path)):
                documents[path] = document
        except NotATable:
            continue
    return documents


def read_coco(path: str, document: dict[str, Any], data: Data) -> list[Annotated]:
    """An annotation without a box, as camera-trap sets have, labels the whole image.

    A crowd is no crop of its class, and is left out. It does count among an image's several labels.
    """
    folder = os.path.dirname(path)
    if os.path.basename(os.path.abspath(folder)).lower() == "annotations":  # noqa: PTH100
        folder = os.path.normpath(os.path.join(folder, os.pardir))
    try:
        names = {str(category["id"]): class_name(category["name"]) for category in document["categories"]}
        images = {str(image["id"]): image for image in document["images"]}
        boxes: dict[str, list[tuple[str, Box | None]]] = defaultdict(list)
        for note in document.get("annotations", ()):
            for key, known in (("category_id", names), ("image_id", images)):
                if str(note[key]) not in known:
                    raise ClassrepError(
                        f"an annotation has the {key} {note[key]}, which isn't listed. Export it again."
                    )
            if data.several_labels or not flag_of(note.get("iscrowd")):
                boxes[str(note["image_id"])].append((names[str(note["category_id"])], _corners(note.get("bbox"))))
        locator = Locator(path, data, (image["file_name"] for image in images.values()), folder=folder)
        sizes = {key: declared_size(each.get("width"), each.get("height")) for key, each in images.items()}
        judged = frozenset(names.values())
        return [
            Annotated(locator.find(each["file_name"]), boxes[key], sizes[key], judged) for key, each in images.items()
        ]
    except KeyError as error:
        raise ClassrepError(f"{path} is COCO, but an entry has no {error}. Export it again.") from None
    except ClassrepError as error:
        raise ClassrepError(f"{path}: {error}") from None
    except (TypeError, AttributeError, ValueError) as error:
        raise ClassrepError(f"{path} is COCO, but an entry has the wrong form ({error}). Export it again.") from None


def _corners(bbox: list[object] | None) -> Box | None:
    if not bbox:
        return None
    left, top, width, height = numbers(bbox)
    return left, top, left + width, top + height
