"""Heat maps over images, and sheets of captioned pictures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

TILE, GAP, CAPTION = 256, 12, 42
COLUMNS = 4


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


def sheet(rows: Sequence[Sequence[tuple[Image.Image, str]]]) -> Image.Image:
    """Lay out rows of (picture, caption); a long row wraps."""
    lines = [row[start : start + COLUMNS] for row in rows for start in range(0, len(row), COLUMNS)]
    size = (GAP + max(map(len, lines)) * (TILE + GAP), GAP + len(lines) * (TILE + CAPTION + GAP))
    canvas = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(15)
    for row, line in enumerate(lines):
        for column, (picture, caption) in enumerate(line):
            left, top = GAP + column * (TILE + GAP), GAP + row * (TILE + CAPTION + GAP)
            tile = fitted(picture)
            canvas.paste(tile, (left + (TILE - tile.width) // 2, top + TILE - tile.height))
            text = "\n".join(part if len(part) <= 34 else part[:33] + "…" for part in caption.split("\n")[:2])
            pen.multiline_text((left, top + TILE + 4), text, "black", font)
    return canvas
