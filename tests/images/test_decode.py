import io
import os
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from classrep.errors import ImageError
from classrep.images.decode import decode

# Smooth, so that lossy codecs stay close, and with no symmetry, so that any flip shows.
NOISE = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
PHOTO = Image.fromarray(NOISE).resize((96, 64), Image.Resampling.BICUBIC)
PIXELS = np.asarray(PHOTO)
GREY = np.asarray(PHOTO.convert("L"))


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def tiff(array, **options):
    file = io.BytesIO()
    options.setdefault("photometric", "rgb" if array.ndim == 3 else "minisblack")
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def distance(image, expected):
    """Mean difference in 8-bit levels. An unrelated picture is about 70 away."""
    expected = np.atleast_3d(np.asarray(expected, float))
    assert (image.mode, image.size) == ("RGB", (expected.shape[1], expected.shape[0]))
    return np.abs(np.asarray(image) - expected).mean()


def deep(pixels, bits):
    return (pixels * ((2**bits - 1) / 255)).round().astype(np.uint16)


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "JPEG2000"])
def test_lossless_formats_are_exact(format):
    assert distance(decode(saved(PHOTO, format)), PIXELS) == 0


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF", "GIF"])
def test_lossy_formats_are_close(format):
    assert distance(decode(saved(PHOTO, format, quality=95, progressive=True)), PIXELS) < 7


def test_heic_is_read_without_registering_it():
    pillow_heif = pytest.importorskip("pillow_heif")
    file = io.BytesIO()
    pillow_heif.from_pillow(PHOTO).save(file, quality=95)
    openers = set(Image.OPEN)
    assert distance(decode(file.getvalue()), PIXELS) < 7
    assert "HEIF" not in set(Image.OPEN) - openers


def test_heic_without_its_package_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "TIFF", "MPO"])
def test_the_first_frame_is_used(format):
    data = saved(PHOTO, format, save_all=True, append_images=[ImageOps.invert(PHOTO)], quality=95)
    assert distance(decode(data), PIXELS) < 7


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_orientation_matches_pillow_through_both_doors(format, orientation):
    data = saved(PHOTO, format, exif=exif(orientation))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert distance(decode(data), expected) == 0
    assert distance(decode(Image.open(io.BytesIO(data))), expected) == 0
    assert distance(decode(decode(data)), expected) == 0


def test_a_deep_tiff_is_turned_upright():
    data = tiff(deep(np.rot90(PIXELS), 12), extratags=[(274, "H", 1, 6)])
    assert distance(decode(data), PIXELS) == 0


def test_damaged_exif_and_profile_are_ignored():
    data = saved(PHOTO, "PNG", exif=b"Exif\0\0nonsense", icc_profile=bytes(16) + b"RGB nonsense")
    assert distance(decode(data), PIXELS) == 0


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("pixels", [PIXELS, GREY], ids=["rgb", "grey"])
@pytest.mark.parametrize("encode", [np.asarray, tiff, imagecodecs.png_encode])
def test_any_depth_in_16_bits_gives_the_picture(encode, pixels, bits):
    assert distance(decode(encode(deep(pixels, bits))), pixels) == 0


@pytest.mark.parametrize("white", [1, 255, 4095, 65535])
@pytest.mark.parametrize("encode", [np.asarray, tiff])
def test_floats_in_any_usual_range_give_the_picture(encode, white):
    dull = PIXELS // 2
    assert distance(decode(encode((dull * (white / 255)).astype(np.float32))), dull) == 0


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (deep(PIXELS, 12).transpose(2, 0, 1), {"planarconfig": "separate", "photometric": "rgb"}),
        (deep(PIXELS, 12), {"compression": "lzw", "tile": (32, 32), "byteorder": ">"}),
        ((PIXELS / 255).astype(np.float16), {"photometric": "rgb"}),
        (PIXELS, {"photometric": "minisblack", "planarconfig": "contig"}),
        (np.dstack([PIXELS, GREY]), {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (deep(np.asarray(PHOTO.convert("CMYK")), 16), {"photometric": "separated"}),
    ],
)
def test_tiff_layouts(array, options):
    assert distance(decode(tiff(array, **options)), PIXELS) == 0


def test_white_is_zero_through_both_doors():
    data = tiff(65535 - deep(GREY, 16), photometric="miniswhite")
    assert distance(decode(data), GREY) == 0
    assert distance(decode(Image.open(io.BytesIO(data))), GREY) == 0


def test_a_multispectral_tiff_is_refused():
    with pytest.raises(ImageError, match="13 bands"):
        decode(tiff(np.zeros((8, 8, 13), np.uint16), photometric="minisblack", planarconfig="contig"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([False, True]), [0, 255]),
        (np.array([0, 1]), [0, 255]),
        (np.array([0, 30]), [0, 30]),
        (np.array([0, 1], np.uint8), [0, 1]),
        (np.array([257, 2570], np.uint16), [1, 10]),
        (np.array([-1024, 0, 4095], np.int16), [0, 51, 255]),
        (np.array([-3, 0, 4095], np.int16), [0, 0, 255]),
        (np.array([-128, 0, 127], np.int8), [0, 128, 255]),
        (np.array([280.0, 310.0]), [70, 77]),
        (np.array([-1, -0.6, 1]), [0, 51, 255]),
        (np.array([-0.05, 0.2, 1.1]), [0, 51, 255]),
        (np.array([np.nan, 0.2, np.inf]), [0, 51, 255]),
        (np.array([0.0, 0.0]), [0, 0]),
        (np.array([-4.0, -3.0]), [0, 64]),
    ],
)
def test_value_ranges(values, expected):
    assert np.asarray(decode(values[None]))[0, :, 0].tolist() == expected


def test_array_layouts():
    assert distance(decode(PIXELS.transpose(2, 0, 1)), PIXELS) == 0
    assert distance(decode(PIXELS[::-1, ::2]), PIXELS[::-1, ::2]) == 0
    assert distance(decode(GREY[..., None]), GREY) == 0


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 8, 8, 3)), "one image"),
        (np.zeros((8, 8, 7)), "1 to 4 channels"),
        (np.zeros((0, 8)), "empty"),
        (np.array([["a"]]), "holds <U1"),
        (np.full((2, 2), np.nan), "NaN"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "over the limit"),
    ],
)
def test_bad_arrays_name_the_cause(array, cause):
    with pytest.raises(ImageError, match=cause):
        decode(array)


def test_transparency_is_composited_on_white():
    rgba = np.array([[[0, 0, 0, 0], [0, 0, 0, 51], [10, 20, 30, 255]]], np.uint8)
    expected = [[[255, 255, 255], [204, 204, 204], [10, 20, 30]]]
    image = Image.fromarray(rgba)
    for data in (rgba, rgba / 255, saved(image, "PNG"), saved(image.quantize(), "PNG")):
        assert distance(decode(data), expected) == 0
    assert distance(decode(rgba[..., 2:]), [[255, 204, 30]]) == 0
    keyed = saved(Image.fromarray(np.array([[0, 65535, 257]], np.uint16)), "PNG", transparency=0)
    assert distance(decode(keyed), [[255, 255, 1]]) == 0


def test_cmyk_and_lab():
    assert distance(decode(saved(PHOTO.convert("CMYK"), "JPEG", quality=95)), PIXELS) < 3
    assert distance(decode(saved(PHOTO.convert("LAB"), "TIFF")), PIXELS) < 3


def test_a_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"tmp!").replace(b"bXYZ", b"rXYZ").replace(b"tmp!", b"bXYZ")
    assert distance(decode(saved(PHOTO, "PNG", icc_profile=srgb)), PIXELS) == 0
    stored = Image.fromarray(PIXELS[..., ::-1])
    for mode in ("RGB", "RGBA"):
        assert distance(decode(saved(stored.convert(mode), "PNG", icc_profile=swapped)), PIXELS) < 0.5


def test_a_box_is_in_upright_pixels_and_is_clipped():
    data = saved(Image.fromarray(np.rot90(PIXELS)), "PNG", exif=exif(6))
    assert distance(decode(data, box=(70.5, -3, 200, 20.2)), PIXELS[:21, 70:]) == 0


@pytest.mark.parametrize(
    ("box", "cause"), [((5, 5, 5, 9), "empty"), ((0, 0, np.nan, 9), "empty"), ((96, 0, 99, 9), "96 x 64")]
)
def test_bad_boxes_name_the_cause(box, cause):
    with pytest.raises(ImageError, match=cause):
        decode(PHOTO, box=box)


@pytest.mark.parametrize(
    ("box", "min_side", "size"),
    [
        (None, None, (960, 640)),
        (None, 80, (120, 80)),
        (None, 81, (240, 160)),
        (None, 700, (960, 640)),
        ((700, 100, 2000, 500), 80, (130, 200)),
    ],
)
def test_draft_keeps_both_sides_long_enough(box, min_side, size):
    large = PHOTO.resize((960, 640))
    data = saved(large.rotate(90, expand=True), "JPEG", exif=exif(6), quality=95)
    expected = decode(large, box=box).resize(size, Image.Resampling.BOX)
    assert distance(decode(data, box=box, min_side=min_side), expected) < 3


def test_a_shared_image_is_left_alone_by_many_threads():
    data = saved(PHOTO.resize((600, 400)), "JPEG", exif=exif(6))
    expected = decode(data, min_side=None)
    shared = Image.open(io.BytesIO(data))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: decode(image, min_side=20), [shared] * 8))
    assert [distance(result, expected) for result in results] == [0] * 8
    assert (shared.size, shared.getexif()[274]) == ((600, 400), 6)
    assert decode(PHOTO) is not PHOTO


def test_a_closed_image_names_the_cause():
    with Image.open(io.BytesIO(saved(PHOTO, "PNG"))) as image:
        pass
    with pytest.raises(ImageError, match="closed"):
        decode(image)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP", "AVIF"])
def test_truncated_files_are_refused(format):
    data = saved(PHOTO, format)
    with pytest.raises(ImageError, match="truncated"):
        decode(data[: len(data) // 2])


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"BMW parts list, second edition", "not an image"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"%PDF-1.7", "PDF"),
        (b"\0\0\0\x14ftypqt  ", "video"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"II*\0\xff\0\0\0", "truncated"),
    ],
)
def test_other_files_are_named(data, cause):
    with pytest.raises(ImageError, match=cause):
        decode(data)


def test_too_many_pixels_are_refused_from_the_header():
    data = saved(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    with pytest.raises(ImageError, match="60000 x 60000 pixels, over the limit of 250,000,000"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.parametrize(
    ("format", "mode"), [("JPEG", "RGB"), ("PNG", "RGB"), *(("TIFF", m) for m in ("RGB", "P", "1", "CMYK"))]
)
def test_pillows_own_pixel_limit_is_neither_used_nor_changed(format, mode, monkeypatch):
    data = saved(PHOTO.convert(mode), format)
    expected = decode(data, box=(0, 0, 50, 50))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert distance(decode(data, box=(0, 0, 50, 50)), expected) == 0
    assert Image.MAX_IMAGE_PIXELS == 100


def test_a_plain_jpeg_imports_no_other_codec():
    script = (
        "import sys; from classrep.images.decode import decode; decode(sys.stdin.buffer.read());"
        "print({'pillow_heif', 'tifffile', 'imagecodecs', 'PIL.ImageCms'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script], input=saved(PHOTO, "JPEG"), capture_output=True)
    assert run.stdout.strip() == b"set()"


@pytest.fixture
def formats():
    folder = Path(os.environ.get("CLASSREP_TEST_DATA", "")) / "formats"
    if not folder.is_dir():
        pytest.skip("CLASSREP_TEST_DATA has no formats folder")
    return folder


def test_every_real_file_is_read(formats):
    pytest.importorskip("pillow_heif")
    refused = {}
    for path in formats.glob("*/*"):
        try:
            assert decode(path.read_bytes(), min_side=64).mode == "RGB"
        except ImageError as error:
            refused[path.name] = str(error)
    # This file ends where its pixels should start.
    assert refused == {"ultrahdr.jpg": "the image is truncated; copy or export it again"}


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("exif-orientation-examples/Landscape_6.jpg", "exif-orientation-examples/Landscape_1.jpg"),
        ("pillow/hopper.avif", "pillow/hopper.png"),
        ("pillow/12bit.cropped.tif", "pillow/12in16bit.tif"),
        ("pillow/pil_sample_cmyk.jpg", "pillow/pil_sample_rgb.jpg"),
    ],
)
def test_real_files_of_one_picture_agree(formats, name, reference):
    assert distance(decode((formats / name).read_bytes()), decode((formats / reference).read_bytes())) < 7
