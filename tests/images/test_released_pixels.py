"""A version 1 model reads images as 956ccaa did, for good."""

from pathlib import Path

import numpy as np

from classrep.images.original import Original
from classrep.images.reading import Reading

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_version_1_gives_the_pixels_that_it_gave_when_released():
    views = [(path, None) for path in sorted((FIXTURES / "images").iterdir())]
    views.append((FIXTURES / "images/large.jpg", (150.5, 250, 620, 700)))
    expected = np.load(FIXTURES / "v1/reference.npz")["pixels"]
    for (path, box), reference in zip(views, expected, strict=True):
        pixels = Original(path, Reading(version=1)).view(box, {154}).pixels(154)[::5, ::5]
        # One level allows for another build of the JPEG codec. Another draft margin moves pixels by several.
        np.testing.assert_allclose(pixels, reference.astype(int), atol=1, err_msg=path.name)
