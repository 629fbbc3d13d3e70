"""Heat maps over images, and sheets of captioned pictures."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from classrep.analysis.lettering import Font, lettered
from classrep.analysis.short_names import cut_in_the_middle
from classrep.errors import ClassrepError
from classrep.files import PathLike, replacing
from classrep.images.item import Box

TILE, GAP, CAPTION = 256, 12, 42
COLUMNS, LINE = 4, 19
FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF"}
FORMATS |= {".bmp": "BMP", ".pdf": "PDF"}
LARGE_TILE, BOX_MARGIN = 384, 4


def heat_over(image: Image.Image, heat: np.ndarray, *, full: float | None = None) -> Image.Image:
    """Dim and grey an image where `heat` is 0, and light it orange where it is `full`, or else at its maximum."""
    levels = Image.fromarray(np.float32(heat / (full or max(heat.max(), 1e-12))))
    level = np.asarray(levels.resize(image.size, Image.Resampling.BICUBIC)).clip(0, 1)[:, :, None]
    cold = 0.55 * np.asarray(image.convert("L"), np.float32)[:, :, None]
    hot = 0.5 * np.asarray(image, np.float32) + 0.5 * np.array([255, 130, 0])
    return Image.fromarray((cold + level * (hot - cold)).astype(np.uint8))


def in_place(maps: np.ndarray) -> np.ndarray:
    """Resample a network's (rows, columns) map so that it lines up with the image.

    With padded convolutions a neuron looks at the top left corner of its cell, not at the middle.
    """
    rows, columns = maps.shape
    padded = Image.fromarray(np.pad(np.float32(maps), 1, "edge"))
    box = (1.5, 1.5, columns + 1.5, rows + 1.5)
    return np.asarray(padded.resize((8 * columns, 8 * rows), Image.Resampling.BILINEAR, box))


def fitted(image: Image.Image, side: int = TILE) -> Image.Image:
    scale = side / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def with_boxes(image: Image.Image, boxes: Sequence[Box], extent: Box) -> Image.Image:
    """Draw boxes on a copy of a picture that shows `extent` of the image that they are measured in."""
    canvas, (left, top, right, bottom) = image.copy(), extent
    pen, scale = ImageDraw.Draw(canvas), np.array([image.width / (right - left), image.height / (bottom - top)] * 2)
    for box in boxes:
        # Drawn just outside the box, so that a small defect isn't hidden.
        edges = (np.array(box) - [left, top] * 2) * scale + [-BOX_MARGIN, -BOX_MARGIN, BOX_MARGIN, BOX_MARGIN]
        pen.rectangle(edges.clip(0, [image.width - 1, image.height - 1] * 2).tolist(), outline=(255, 40, 40), width=2)
    return canvas


def sheet(rows: Sequence[Sequence[tuple[Image.Image, str]]], *, tile: int = TILE) -> Image.Image:
    """Lay out rows of (picture, caption); a long row wraps."""
    lines = [row[start : start + COLUMNS] for row in rows for start in range(0, len(row), COLUMNS)]
    size = (GAP + max(map(len, lines)) * (tile + GAP), GAP + len(lines) * (tile + CAPTION + GAP))
    canvas = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(canvas)
    for row, line in enumerate(lines):
        for column, (picture, caption) in enumerate(line):
            left, top = GAP + column * (tile + GAP), GAP + row * (tile + CAPTION + GAP)
            shown = fitted(picture, tile)
            canvas.paste(shown, (left + (tile - shown.width) // 2, top + tile - shown.height))
            for number, words in enumerate(caption.split("\n")[:2]):
                text, font = lettered(words)
                pen.text((left, top + tile + 4 + number * LINE), _within_a_tile(text, font, tile), "black", font)
    return canvas


def picture_format(path: PathLike) -> str:
    """Give the format that a file's ending names. Call it early, to refuse a bad name before any work."""
    ending = Path(path).suffix.lower()
    if ending not in FORMATS:
        raise ClassrepError(f"{path} doesn't end in a kind of picture that can be written. Use {', '.join(FORMATS)}.")
    return FORMATS[ending]


def save_picture(picture: Image.Image, path: PathLike) -> None:
    """Write a picture in the format that the file's ending names."""
    kind = picture_format(path)
    with replacing(path) as stream:
        picture.save(stream, kind, **({"quality": 92} if kind in ("JPEG", "WEBP") else {}))


def _within_a_tile(text: str, font: Font, tile: int) -> str:
    cuts = (cut_in_the_middle(text, length) for length in range(min(len(text), tile), 0, -1))
    return next((cut for cut in cuts if font.getlength(cut) <= tile), "")
