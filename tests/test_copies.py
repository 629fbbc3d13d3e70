"""Which images the audit takes for copies."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance
from sklearn.datasets import load_sample_image

from classrep import Item
from classrep.analysis import duplicates
from classrep.analysis.sketches import sketches_of
from classrep.images.reading import Reading

PHOTO = Image.fromarray(load_sample_image("china.jpg"))


def sets_of(images):
    return duplicates.copy_sets(list(sketches_of(map(Item, images), Reading(), 1)))


def jpeg(image, size=None, quality=75):
    image.convert("RGB").resize(size or image.size).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return stream.getvalue()


def part(rng, shift=1.5):
    """A ring under a fixed camera, placed a little differently each time."""
    image, (x, y) = Image.new("L", (1024, 1024), 250), 4 * rng.uniform(-shift, shift, 2)
    ImageDraw.Draw(image).ellipse((100 + x, 100 + y, 900 + x, 900 + y), 40, 110, 60)
    angle = rng.uniform(0, 360)
    ImageDraw.Draw(image).arc((200 + x, 200 + y, 800 + x, 800 + y), angle, angle + 25, 140, 20)
    return image.reduce(4)


@pytest.mark.parametrize("count", [3, 60])
def test_parts_under_a_fixed_camera_are_not_copies_but_a_resized_one_is(count):
    rng = np.random.default_rng(0)
    parts = [part(rng) for _ in range(count)]
    sets = sets_of([*map(jpeg, parts), jpeg(parts[1], (150, 150))])
    assert (len(set(sets)), sets[-1]) == (count, sets[1])


def test_noisy_frames_of_a_still_scene_are_not_copies():
    rng, scene = np.random.default_rng(0), np.asarray(PHOTO.resize((160, 120)))
    frames = [np.uint8((scene + rng.normal(0, 3, scene.shape)).clip(0, 255)) for _ in range(40)]
    assert len(set(sets_of(frames))) == 40


def test_a_small_thing_or_another_colour_makes_another_picture():
    visited, painted = PHOTO.copy(), np.array(PHOTO.convert("YCbCr"))
    ImageDraw.Draw(visited).ellipse((500, 40, 512, 52), "black")
    painted[200:300, 100:200, 2] += 30
    assert len(set(sets_of([PHOTO, visited, Image.fromarray(painted, "YCbCr").convert("RGB")]))) == 3


def test_any_size_compression_or_slight_retouching_is_the_same_picture():
    lighter = ImageEnhance.Brightness(PHOTO).enhance(0.96)
    copies = [jpeg(PHOTO, size) for size in ((2001, 1335), (224, 224), (64, 43))] + [jpeg(PHOTO, quality=25), lighter]
    assert [len(set(sets_of([PHOTO, copy]))) for copy in copies] == [1] * 5


def test_resized_copies_of_small_tiles_are_found_across_blocks(monkeypatch):
    monkeypatch.setattr(duplicates, "BLOCK", 16)
    tiles = [PHOTO.crop((x, y, x + 64, y + 64)) for x in range(0, 576, 64) for y in range(192, 384, 64)]
    sets = sets_of(tiles + [jpeg(tile, (side, side)) for side in (40, 96) for tile in tiles]).reshape(3, -1)
    assert (sets == sets[0]).all() and len(set(sets[0])) == len(tiles)


def test_plain_pictures_are_copies_only_if_their_bytes_are():
    plain = [Image.new("RGB", (64, 64), (level,) * 3) for level in (0, 1, 200, 200)]
    assert len(set(sets_of(plain))) == 3


def test_real_bottles_and_satellite_tiles(data):
    if not (bottles := sorted(data.glob("inspection/bottle/t*/*/*"))):
        pytest.skip("no bottles")
    assert len(set(sets_of(bottles))) == len(bottles)
    tiles = sorted(data.glob("eurosat/train/*/*"))
    sets = sets_of(tiles + [jpeg(Image.open(tile), (48, 48), 85) for tile in tiles[::4]])
    assert len(set(sets[: len(tiles)])) == len(tiles)
    # Some tiles of open water are a flat colour.
    assert np.mean(sets[len(tiles) :] == sets[: len(tiles) : 4]) >= 0.96
