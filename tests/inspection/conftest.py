import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from classrep import Classifier


def plate(seed, mark=None, size=(200, 150)):
    """A grainy plate with an arrow that points right. `mark` is the box of a blot."""
    rng = np.random.default_rng(seed)
    grain = Image.fromarray(rng.normal(150 + rng.normal() * 3, 25, size[::-1]).clip(0, 255).astype(np.uint8))
    image = grain.filter(ImageFilter.GaussianBlur(1)).convert("RGB")
    pen, (x, y) = ImageDraw.Draw(image), rng.uniform(-5, 5, 2)
    pen.polygon([(x + 20, y + 20), (x + 90, y + 45), (x + 20, y + 60)], (40, 60, 130))
    if mark:
        pen.ellipse(mark, (150, 40, 30))
    return image


@pytest.fixture(scope="session", name="plate")
def plate_fixture():
    return plate


@pytest.fixture(scope="session")
def plates(tmp_path_factory):
    """`train/good` has 20, `test/good` 6, and `test/blot` 4, with masks. Blot n is at 110 + 15 n, 100."""
    root = tmp_path_factory.mktemp("plates")
    for folder in ("train/good", "test/good", "test/blot", "masks/blot"):
        (root / folder).mkdir(parents=True)
    for number in range(26):
        plate(number).save(root / ("train" if number < 20 else "test") / f"good/{number}.png")
    for number in range(4):
        box = (110 + 15 * number, 100, 134 + 15 * number, 124)
        plate(100 + number, box).save(root / f"test/blot/{number}.png")
        ImageDraw.Draw(mask := Image.new("L", (200, 150))).ellipse(box, 1)
        mask.save(root / f"masks/blot/{number}_mask.png")
    return root


@pytest.fixture(scope="session")
def learnt(plates, cache_dir):
    return Classifier.from_folder(plates / "train/good", task="inspect", size=112)


@pytest.fixture
def inspector(learnt):
    return learnt.copy()
