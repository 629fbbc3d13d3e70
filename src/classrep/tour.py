"""A first tour of the product, on pictures that it draws."""

from __future__ import annotations

import math
import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_image

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.settings import Settings
from classrep.files import PathLike
from classrep.model.answers import Prediction

SIDE = 320
EXAMPLES = 12


@dataclass(frozen=True)
class Step:
    story: str
    predictions: list[Prediction]


def demo(folder: PathLike | None = None, *, settings: Settings | None = None) -> list[Step]:
    """Fit, predict, meet an unknown, and add its class. The pictures and model stay in `folder`, if given."""
    if folder is not None and Path(folder).exists() and (Path(folder).is_file() or any(Path(folder).iterdir())):
        raise ClassrepError(f"{folder} isn't an empty folder. Name a new one.")
    with tempfile.TemporaryDirectory() as scratch:
        root, rng = Path(folder or scratch), random.Random(0)
        for name in _SHAPES:
            examples = root / ("later" if name == "face" else "train") / name
            examples.mkdir(parents=True)
            for number in range(EXAMPLES):
                draw(name, rng).save(examples / f"{number}.png")
        (root / "new").mkdir()
        for name in _SHAPES:
            draw(name, rng).save(root / "new" / f"{name}.png")
        Image.fromarray(load_sample_image("flower.jpg")).save(root / "new" / "flower.png")

        model = Classifier.from_folder(root / "train", settings=settings)
        story = f"Fitted {', '.join(model.classes)} from {EXAMPLES} drawings each. It has seen no face or flower:"
        steps = [Step(story, model.predict(root / "new"))]
        model.add(root / "later")
        model.save(root / "shapes.crl")
        story = f"Added the class face from {EXAMPLES} drawings, without reading the others again:"
        return [*steps, Step(story, model.predict(root / "new"))]


def draw(name: str, rng: random.Random) -> Image.Image:
    """Draw a star, a target, a house or a face, of any colour, size and tilt."""
    ground = tuple(rng.randint(200, 255) for _ in range(3))
    image = Image.new("RGB", (SIDE, SIDE), ground)
    colour = f"hsl({rng.randrange(360)}, 70%, 45%)"
    _SHAPES[name](ImageDraw.Draw(image), colour, SIDE / 2, SIDE * rng.uniform(0.25, 0.4))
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


_SHAPES: dict[str, Callable[[ImageDraw.ImageDraw, str, float, float], None]] = {
    "star": _star,
    "target": _target,
    "house": _house,
    "face": _face,
}
