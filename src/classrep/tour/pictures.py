"""Write the tour's folders of pictures. They are the same every time, and need no network."""

from __future__ import annotations

import random
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_sample_image

from classrep.tour.shapes import SHAPES, draw
from classrep.tour.washers import DEFECTS, draw_part

EXAMPLES = 12
PILE = {"star": 26, "target": 17, "house": 11, "face": 6}
GOOD_PARTS, GOOD_TEST_PARTS, TEST_PARTS_A_DEFECT = 16, 4, 3


def write_shapes(root: Path) -> None:
    """Write the class folders of `train` and `later`, and the pictures to classify in `new`."""
    rng = random.Random(0)
    for name in SHAPES:
        for number in range(EXAMPLES):
            _save(draw(name, rng), root / ("later" if name == "face" else "train") / name / f"{number}.png")
    for name in SHAPES:
        _save(draw(name, rng), root / "new" / f"{name}.png")
    _save(Image.fromarray(load_sample_image("flower.jpg")), root / "new" / "flower.png")


def write_pile(root: Path) -> dict[str, str]:
    """Write `pile`, whose file names tell nothing, and give the shape that each file shows."""
    rng = random.Random(1)
    names = rng.sample(list(PILE), sum(PILE.values()), counts=list(PILE.values()))
    shown = {f"{number:02}.png": name for number, name in enumerate(names)}
    for file, name in shown.items():
        _save(draw(name, rng), root / "pile" / file)
    return shown


def write_parts(root: Path) -> None:
    """Write `parts`: `train/good`, `test/good`, and `test/KIND` and `masks/KIND` for each kind of defect."""
    rng, parts = random.Random(2), root / "parts"
    for split, count in (("train", GOOD_PARTS), ("test", GOOD_TEST_PARTS)):
        for number in range(count):
            _save(draw_part(rng)[0], parts / split / "good" / f"{number}.png")
    for defect in DEFECTS:
        for number in range(TEST_PARTS_A_DEFECT):
            for split, image in zip(("test", "masks"), draw_part(rng, defect), strict=True):
                _save(image, parts / split / defect / f"{number}.png")


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, compress_level=1)
