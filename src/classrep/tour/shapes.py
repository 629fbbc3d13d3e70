"""Draw simple shapes, to sort and classify."""

from __future__ import annotations

import math
import random
from collections.abc import Callable

from PIL import Image, ImageDraw

SIDE = 320


def draw(name: str, rng: random.Random) -> Image.Image:
    """Draw a star, a target, a house or a face, of any colour, size and tilt."""
    ground = tuple(rng.randint(200, 255) for _ in range(3))
    image = Image.new("RGB", (SIDE, SIDE), ground)
    colour = f"hsl({rng.randrange(360)}, 70%, 45%)"
    SHAPES[name](ImageDraw.Draw(image), colour, SIDE / 2, SIDE * rng.uniform(0.25, 0.4))
    shift = (rng.randint(-20, 20), rng.randint(-20, 20))
    return image.rotate(rng.uniform(-15, 15), Image.Resampling.BICUBIC, translate=shift, fillcolor=ground)


def _star(pen: ImageDraw.ImageDraw, colour: str, middle: float, radius: float) -> None:
    corners = [(step * math.pi / 5, radius * (0.4 if step % 2 else 1)) for step in range(10)]
    pen.polygon([(middle + r * math.sin(angle), middle - r * math.cos(angle)) for angle, r in corners], colour)


def _target(pen: ImageDraw.ImageDraw, colour: str, middle: float, radius: float) -> None:
    for ring in range(5):
        pen.circle((middle, middle), radius * (1 - ring / 5), "white" if ring % 2 else colour)


def _house(pen: ImageDraw.ImageDraw, colour: str, middle: float, radius: float) -> None:
    def place(*values: float) -> list[float]:
        return [middle + radius * value for value in values]

    pen.rectangle(place(-0.7, -0.2, 0.7, 0.9), colour)
    pen.polygon(place(-0.95, -0.2, 0, -1, 0.95, -0.2), "saddlebrown")
    pen.rectangle(place(-0.5, 0.3, -0.1, 0.9), "black")
    pen.rectangle(place(0.15, 0.05, 0.5, 0.4), "white")


def _face(pen: ImageDraw.ImageDraw, colour: str, middle: float, radius: float) -> None:
    pen.circle((middle, middle), radius, colour)
    for side in (-1, 1):
        pen.circle((middle + side * radius * 0.35, middle - radius * 0.3), radius * 0.13, "black")
    pen.arc([middle - radius * 0.6] * 2 + [middle + radius * 0.6] * 2, 20, 160, "black", round(radius / 10))


SHAPES: dict[str, Callable[[ImageDraw.ImageDraw, str, float, float], None]] = {
    "star": _star,
    "target": _target,
    "house": _house,
    "face": _face,
}
