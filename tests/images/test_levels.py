"""Black and white levels belong to the model."""

import io
import json
from dataclasses import asdict
from itertools import permutations

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from classrep.errors import ClassrepError, ImageError
from classrep.images import settling
from classrep.images.decode import decode
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.images.settling import settle

NOISE = np.random.default_rng(0).integers(0, 256, (4, 6), np.uint8)
GREY = np.asarray(Image.fromarray(NOISE).resize((192, 128), Image.Resampling.BICUBIC))
DEEP = GREY.astype(np.uint16)


def tiff(array, no_data=None):
    tifffile.imwrite(file := io.BytesIO(), array, extratags=[] if no_data is None else [(42113, "s", 0, str(no_data))])
    return file.getvalue()


def shown(data, reading=None):
    return np.asarray(decode(data, reading=reading))[..., 0].astype(int)


def settled(*images, reading=None):
    return settle(reading or Reading(), map(Item, images), threads=2)


@pytest.mark.parametrize("encode", [tiff, imagecodecs.png_encode, np.asarray, Image.fromarray])
def test_deep_images_of_one_model_differ_as_their_values_do(encode):
    images = [encode(np.full((16, 16), value, np.uint16)) for value in (1000, 4000, 16000)]
    reading = settled(*images)
    assert reading.white_level == 16383
    assert [shown(image, reading).max() for image in images] == [16, 62, 249]
    assert {shown(image, Reading(version=1)).max() for image in images} == {249}


def test_order_and_splitting_give_one_reading():
    images = [tiff(DEEP * 4), tiff(DEEP * 16), tiff(DEEP.astype(np.int16) * 8 - 1000), tiff(GREY / 255), tiff(GREY)]
    expected = Reading(white_level=4095, black_level=-1024, float_white_level=1)
    assert {settled(*order) for order in permutations(images, 5)} == {expected}
    assert settled(*images[:3]).joined(settled(*images[3:])) == expected
    assert settled(*images[:3], reading=settled(*images[3:])) == expected


def test_models_of_different_levels_are_not_merged():
    with pytest.raises(ClassrepError, match=r"white level is 1023\.0 and 4095\.0.*the same `white_level`"):
        settled(tiff(DEEP * 4)).joined(settled(tiff(DEEP * 16)))


def test_a_reading_survives_json():
    reading = settled(tiff(DEEP * 4), reading=Reading.chosen(bands=[4, 3, 2]))
    assert {Reading(**json.loads(json.dumps(asdict(reading))))} == {reading}


def test_a_level_that_is_set_is_kept():
    chosen = Reading.chosen(white_level=2040)
    assert settled(tiff(DEEP * 4), tiff(DEEP * 9), reading=chosen) == chosen
    assert np.array_equal(shown(tiff(DEEP * 8), chosen), GREY)
    assert settled(tiff(DEEP * 4), reading=Reading(version=1)) == Reading(version=1)
    with pytest.raises(ClassrepError, match="`white_level` is -1"):
        Reading.chosen(white_level=-1)


def test_an_image_that_the_level_would_wash_out_is_refused():
    with pytest.raises(ClassrepError, match="above the model's white level of 1023"):
        settled(tiff(DEEP * 64), reading=settled(tiff(DEEP * 4)))
    with pytest.raises(ImageError, match="run up to 255, and the model shows all above 1 as white"):
        decode(GREY.astype(float), reading=settled(GREY / 255))


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[0, 0], 65535),
        (np.s_[5::9, 3::7], 60000),
        (np.s_[10:14, 10:14], 30000),
        (np.s_[40], 50000),
        (np.s_[:, 41], 50000),
        (np.s_[:30], 65535),
    ],
    ids=["pixel", "scattered", "cluster", "row", "column", "border"],
)
def test_hot_pixels_change_only_themselves(where, value):
    hot = DEEP * 4
    hot[where] = value
    assert settled(tiff(hot)) == settled(tiff(DEEP * 4))
    assert np.array_equal(shown(tiff(hot))[hot != value], shown(tiff(DEEP * 4))[hot != value])


@pytest.mark.parametrize("where", [np.s_[:2, :2], np.s_[:70]], ids=["corner", "half"])
@pytest.mark.parametrize(
    ("clean", "value", "is_declared"),
    [
        ((GREY / 255).astype(np.float32), -9999, True),
        ((GREY / 255).astype(np.float32), -9999, False),
        ((GREY / 255).astype(np.float32), 1e20, True),
        ((GREY / 255).astype(np.float32), -3.4028235e38, False),
        ((GREY / 255).astype(np.float32), np.nan, True),
        (DEEP.astype(np.int16) * 16, -32768, False),
        (DEEP.astype(np.int16) * 16, -5000, True),
        (DEEP * 16, 65535, True),
    ],
)
def test_no_data_is_black_and_changes_nothing_else(clean, value, is_declared, where):
    marked, expected = clean.copy(), shown(tiff(clean))
    marked[where], expected[where] = value, 0
    data = tiff(marked, value if is_declared else None)
    assert np.array_equal(shown(data), expected)
    assert settled(data) == settled(tiff(clean))


def test_blank_and_unreadable_images_set_no_level():
    assert settled(tiff(DEEP * 0), b"not an image", "missing.tif", tiff(DEEP)[:200]) == Reading()


def test_files_of_8_bits_are_not_read_whole(tmp_path, monkeypatch):
    paths = [tmp_path / f"1.{ending}" for ending in ("jpg", "png", "webp", "bmp")]
    for path in paths:
        Image.fromarray(GREY).save(path)
    monkeypatch.setattr(settling, "read", lambda source: pytest.fail(f"{source} was read"))
    assert settled(*paths) == Reading()
