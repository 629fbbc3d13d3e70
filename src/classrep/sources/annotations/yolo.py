"""YOLO: a text file for each image, with a line for each box, in fractions of the image."""

# ruff: noqa: PTH118, PTH119, PTH122
from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from classrep.errors import ClassrepError
from classrep.images.item import Box
from classrep.sources import tree
from classrep.sources.annotations.boxes import Annotated, numbers
from classrep.sources.cells import MAX_FRACTION
from classrep.sources.documents import read_text
from classrep.sources.labels import class_name
from classrep.sources.names import is_candidate

_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+\d.,eE]+){4,}\s*$", re.MULTILINE)
_NAME_FILES = re.compile(r"classes\.txt|.*\.names|_darknet\.labels", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """The folder of the images, and that of their text files. They may be the same."""

    images: str
    labels: str


@dataclass(frozen=True)
class _Classes:
    names: dict[int, str] | None = None
    has_key_points: bool = False


def yolo_layout(folder: str, *, from_images: bool) -> Layout | None:
    """Recognise `images` beside `labels`. With `from_images`, also a folder of images whose labels can be found."""
    inside = {name.lower(): os.path.join(folder, name) for name in tree.listing_or_refuse(folder).folders}
    layouts = [Layout(inside["images"], inside["labels"])] if {"images", "labels"} <= inside.keys() else []
    if from_images:
        parts = Path(os.path.abspath(folder)).parts  # noqa: PTH100
        for depth in (1, 2):
            if parts[-depth:][0].lower() == "images":
                labels = os.path.join(folder, *[os.pardir] * depth, "labels", *parts[len(parts) - depth + 1 :])
                layouts.append(Layout(folder, os.path.normpath(labels)))
        if not inside:
            layouts.append(Layout(folder, folder))
    return next(filter(_has_boxes, layouts), None)


def read_yolo(layout: Layout) -> list[Annotated]:
    classes = _classes(layout)
    notes = {_key(path, layout.labels): path for path in _text_files(layout.labels)}
    keys = {
        path: _key(path, layout.images) for path in tree.walk(layout.images) if is_candidate(os.path.basename(path))
    }
    judged = frozenset(classes.names.values()) if classes.names else None
    return [
        Annotated(path, list(_boxes(notes[key], classes)) if key in notes else [], judged=judged)
        for path, key in keys.items()
    ]


def _has_boxes(layout: Layout) -> bool:
    if not tree.is_folder(layout.labels):
        return False
    texts = (read_text(path) for path in _text_files(layout.labels))
    return any(map(_LINE.match, islice(filter(str.strip, texts), 5)))


def _text_files(folder: str) -> Iterator[str]:
    return (path for path in tree.walk(folder, keep_sidecars=True) if path.lower().endswith(".txt"))


def _key(path: str, folder: str) -> str:
    return os.path.splitext(path[len(folder) :])[0].lstrip("/\\")


def _classes(layout: Layout) -> _Classes:
    """Look for the classes' names beside the labels, and up to the data set's root. Without them, numbers serve."""
    folder = layout.labels
    # `labels/train` and `train/labels` both lie two folders below the root.
    for _ in range(3 if layout.labels != layout.images else 2):
        files = tree.listing_or_empty(folder).files
        for name in sorted(files, key=lambda name: not name.lower().startswith("data")):
            if name.lower().endswith((".yaml", ".yml")) and (classes := _from_yaml(os.path.join(folder, name))):
                return classes
        if name := next(filter(_NAME_FILES.fullmatch, files), ""):
            lines = read_text(os.path.join(folder, name)).strip().splitlines()
            return _Classes({number: class_name(line) for number, line in enumerate(lines) if line.strip()})
        folder = os.path.normpath(os.path.join(folder, os.pardir))
    return _Classes()


def _from_yaml(path: str) -> _Classes | None:
    import yaml

    try:
        # This loader leaves all values as text, so that the classes `no` and `007` keep their names.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ClassrepError(f"{path} isn't YAML: {' '.join(str(error).split())}. Mend or remove it.") from None
    names = settings.get("names") if isinstance(settings, dict) else None
    if not isinstance(names, list | dict):
        return None
    try:
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return _Classes({int(number): class_name(name) for number, name in pairs}, "kpt_shape" in settings)
    except ValueError:
        raise ClassrepError(f"{path}: `names` must give each class number a name. Mend it.") from None


def _boxes(path: str, classes: _Classes) -> Iterator[tuple[str, Box]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        try:
            if line.strip():
                index, *values = numbers(line.split())
                yield _name(index, classes), _corners(values, classes)
        except ClassrepError as error:
            raise ClassrepError(f"{path}, line {number}: {error}") from None


def _name(index: float, classes: _Classes) -> str:
    if classes.names is None:
        return class_name(index)
    if index not in classes.names:
        raise ClassrepError(f"the class {index:g} has no name among the {len(classes.names)} listed. Add it to them.")
    return classes.names[int(index)]


def _corners(values: list[float], classes: _Classes) -> Box:
    """A line gives a centre and a size, which a confidence or key points may follow; or else an outline's points."""
    if len(values) < 4:
        raise ClassrepError("a box needs a class and four numbers. Export the annotations again.")
    if len(values) < 6 or classes.has_key_points:
        x, y, width, height = values[:4]
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        points = values[: len(values) // 2 * 2]
        box = min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    if max(box) > MAX_FRACTION:
        raise ClassrepError("the box isn't in fractions of the image, as YOLO's are. Export the annotations again.")
    return box
