"""Place an annotated image's boxes in its pixels."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from classrep.errors import ClassrepError, ImageError
from classrep.images.content import read_file, read_head
from classrep.images.formats import format_of
from classrep.images.header import upright_size
from classrep.images.item import Box, ImageLike, Item, Unreadable
from classrep.images.original import Original
from classrep.sources import tree
from classrep.sources.cells import MAX_FRACTION

# Two sizes are of one picture, resized, if their shapes agree to this share.
_SAME_SHAPE = 0.02


@dataclass(frozen=True, slots=True)
class Annotated:
    """An image and its labelled boxes, where None is the whole image. `size` is the one that the annotation gives.

    `judged` are all the labels that its annotators looked for, if the format lists them.
    """

    path: str
    boxes: list[tuple[str, Box | None]]
    size: tuple[float, float] | None = None
    judged: frozenset[str] | None = None


def items_of_annotated(images: Sequence[Annotated], *, with_background: bool) -> Iterator[Item]:
    """Yield an item for each box. An image without any is background."""
    for image in images:
        if not image.boxes and with_background:
            yield Item(image.path, judged=image.judged)
        try:
            boxes = _in_pixels(image)
        except ImageError as error:
            source = Unreadable(image.path, str(error)) if tree.is_file(image.path) else image.path
            yield from (Item(source, label) for label, _ in image.boxes)
        else:
            for (label, _), box in zip(image.boxes, boxes, strict=True):
                yield Item(image.path, label, box=box, judged=image.judged)


def numbers(values: Sequence[object]) -> list[float]:
    try:
        found = [float(str(value).replace(",", ".")) for value in values]
    except ValueError:
        found = [math.nan]
    if not all(map(math.isfinite, found)):
        raise ClassrepError(f"the box {list(values)} isn't made of numbers. Export the annotations again.")
    return found


def declared_size(width: object, height: object) -> tuple[float, float] | None:
    """Tools that don't know the size leave it out, or write 0."""
    try:
        across, down = numbers([width, height])
    except ClassrepError:
        return None
    return (across, down) if across > 1 and down > 1 else None


def _in_pixels(image: Annotated) -> list[Box | None]:
    given = [box for _, box in image.boxes if box is not None]
    # Judged over the whole image, so that a speck in its corner isn't taken for a fraction.
    are_fractions = bool(given) and max(map(max, given)) <= MAX_FRACTION
    if not given or not (are_fractions or image.size):
        return [box for _, box in image.boxes]
    width, height = size_of(image.path)
    drawn_width, drawn_height = (1, 1) if are_fractions or image.size is None else image.size
    if (width, height) == (drawn_width, drawn_height):
        return [box for _, box in image.boxes]
    if not are_fractions and abs(width * drawn_height / (height * drawn_width) - 1) > _SAME_SHAPE:
        raise ImageError(
            f"its boxes were drawn on {drawn_width:g} x {drawn_height:g} pixels, but upright it is {width} x {height}; "
            "use the image that was annotated, without an EXIF rotation"
        )
    return [box and _scaled(box, width / drawn_width, height / drawn_height) for _, box in image.boxes]


def _scaled(box: Box, across: float, down: float) -> Box:
    """Round to whole pixels, since fractions are written to a few digits and 9.9998 means 10."""
    left, top = round(box[0] * across), round(box[1] * down)
    right, bottom = round(box[2] * across), round(box[3] * down)
    return left, top, max(right, left + (box[2] > box[0])), max(bottom, top + (box[3] > box[1]))


def size_of(source: ImageLike) -> tuple[int, int]:
    """Give an image's upright width and height. Of a file, only the header is read."""
    if not isinstance(source, str | os.PathLike):
        return Original(source).picture().size
    path = os.fspath(source)
    head = read_head(path)
    try:
        if format_of(head) == "Jpeg":
            return upright_size(head)
    except ImageError:
        pass  # Its metadata is longer than usual.
    return upright_size(read_file(path))
