import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from classrep.features.builder import UINT8, Builder
from classrep.features.resizing import add_exactly_resized

SIZE, GAP = 42, 4.0


@pytest.fixture(scope="module")
def resize():
    op = Builder()
    op.name(add_exactly_resized(op, "image", [SIZE, SIZE], GAP), "resized")
    graph = op.model({"image": (UINT8, ["height", "width", 3])}, {"resized": (UINT8, [SIZE, SIZE, 3])})
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return lambda pixels: session.run(None, {"image": pixels})[0]


def pillows(pixels):
    return np.asarray(Image.fromarray(pixels).resize((SIZE, SIZE), Image.Resampling.BICUBIC, reducing_gap=GAP))


def test_every_pixel_is_pillows(resize):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (SIZE, SIZE), (SIZE, 84), (335, 335), (5, 300), *rng.integers(2, 336, (40, 2))]:
        pixels = rng.integers(0, 256, (*shape, 3), np.uint8)
        assert (resize(pixels) == pillows(pixels)).all(), shape


def test_a_very_large_image_comes_close(resize):
    small = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8))
    pixels = np.asarray(small.resize((900, 500)))
    assert np.abs(resize(pixels).astype(int) - pillows(pixels)).max() <= 2
