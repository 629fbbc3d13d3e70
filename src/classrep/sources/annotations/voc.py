"""Pascal VOC: an XML file for each image."""

# ruff: noqa: PTH118, PTH119, PTH122
from __future__ import annotations

import os
import re
from xml.etree import ElementTree

from classrep.errors import ClassrepError
from classrep.images.item import Box
from classrep.sources import tree
from classrep.sources.annotations.boxes import Annotated, declared_size, numbers
from classrep.sources.data import Data
from classrep.sources.documents import NotATable, read_bytes, read_text
from classrep.sources.labels import class_name
from classrep.sources.locate import Locator

_NOTE_FOLDERS = ("annotations", "annotation", "xmls", "xml", "labels")
_IMAGE_FOLDERS = ("jpegimages", "images", "imgs", "img")


def is_voc(path: str) -> bool:
    return path.lower().endswith(".xml") and re.search(rb"<annotation[\s>]", read_bytes(path)[:4096]) is not None


def voc_files(folder: str, *, beside_images: bool) -> list[str]:
    """Give the VOC files in a folder's `Annotations`, or those that lie in the folder itself."""
    entries = tree.listing_or_refuse(folder)
    found = [
        path
        for name in entries.folders
        if name.lower() in _NOTE_FOLDERS
        for path in tree.walk(os.path.join(folder, name))
        if path.lower().endswith(".xml")
    ]
    if not found and beside_images:
        found = [os.path.join(folder, name) for name in entries.files if name.lower().endswith(".xml")]
    return found if any(map(is_voc, found[:3])) else []


def read_voc(paths: list[str], root: str, data: Data) -> list[Annotated]:
    if os.path.basename(os.path.abspath(root)).lower() in _NOTE_FOLDERS:  # noqa: PTH100
        root = os.path.normpath(os.path.join(root, os.pardir))
    # Masks have the same names as their photos, so the photos' own folder is searched alone.
    inner = next((name for name in tree.listing_or_empty(root).folders if name.lower() in _IMAGE_FOLDERS), None)
    stems = [os.path.splitext(os.path.basename(path))[0] for path in paths]
    locator = Locator(paths[0], data, stems, folder=root if inner is None else os.path.join(root, inner))
    images = []
    for path, stem in zip(paths, stems, strict=True):
        note = _parse(path)
        try:
            # The name inside is often stale, after images and annotations were renamed together.
            image, named = locator.find(stem), (note.findtext("filename") or "").strip()
            if named and not tree.is_file(image):
                image = locator.find(named)
            size = declared_size(note.findtext("size/width"), note.findtext("size/height"))
            boxes = [(class_name(each.findtext("name") or ""), _corners(each)) for each in note.findall("object")]
        except ClassrepError as error:
            raise ClassrepError(f"{path}: {error}") from None
        images.append(Annotated(image, list(boxes), size))
    return images


def _parse(path: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise NotATable(f"{path} isn't well-formed XML ({error}). Export the annotations again.") from None


def _corners(thing: ElementTree.Element) -> Box:
    left, top, right, bottom = numbers([thing.findtext(f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")])
    return left, top, right, bottom
