"""Files that users of similar tools have reported, and their siblings."""

import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, PngImagePlugin

from classrep import extras
from classrep.errors import ClassrepError, ImageError
from classrep.images.decode import declared_pixels, decode
from classrep.images.header import upright_size
from classrep.images.original import Original
from classrep.images.reading import Reading

NOISE = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
PHOTO = Image.fromarray(NOISE).resize((96, 64), Image.Resampling.BICUBIC)
RGB, GREY = np.asarray(PHOTO), np.asarray(PHOTO.convert("L"))
VERSION_1 = Reading(version=1)


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, **options)
    return file.getvalue()


def distance(data, expected, reading=None):
    """Mean difference in 8-bit levels. An unrelated picture is about 70 away."""
    return np.abs(np.asarray(decode(data, reading=reading)) - np.atleast_3d(np.asarray(expected, float))).mean()


def ring(colour):
    image = Image.new("RGBA", (32, 32), (0, 0, 0, 0))
    ImageDraw.Draw(image).ellipse((4, 4, 28, 28), outline=colour, width=4)
    return image


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_white_shapes_on_transparency_are_shown_on_black(mode):
    data = saved(ring("white").convert(mode), "PNG")
    assert distance(data, ring("white").getchannel("A")) < 0.5
    assert distance(data, [[255]], VERSION_1) < 0.5


@pytest.mark.parametrize("colour", ["black", "red", "yellow", "grey"])
def test_other_shapes_on_transparency_stay_on_white(colour):
    data = saved(ring(colour), "PNG")
    assert decode(data).getpixel((0, 0)) == (255, 255, 255)
    assert distance(data, decode(data, reading=VERSION_1)) == 0


@pytest.mark.parametrize("flavour", [{"imagej": True}, {"ome": True, "photometric": "minisblack"}])
@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)])
def test_declared_channels_are_channels(flavour, gain):
    channels = np.moveaxis(RGB, -1, 0) * gain
    data = tiff(channels, metadata={"axes": "CYX"}, **flavour)
    assert distance(data, RGB) == 0
    assert distance(data, RGB[..., 0], VERSION_1) == 0
    assert distance(data, RGB[..., 2], Reading(bands=(3,))) == 0
    assert distance(tiff(channels[:2], metadata={"axes": "CYX"}, **flavour), RGB * [1, 1, 0]) == 0
    assert distance(tiff(np.stack([channels, channels // 2]), metadata={"axes": "ZCYX"}, **flavour), RGB) == 0
    assert distance(tiff(channels, metadata={"axes": "ZYX"}, **flavour), RGB[..., 0]) == 0


def test_channels_that_are_stored_outermost():
    stack = np.stack([np.moveaxis(RGB, -1, 0), np.zeros((3, 64, 96), np.uint8)], axis=1)
    assert distance(tiff(stack, ome=True, photometric="minisblack", metadata={"axes": "CZYX"}), RGB) == 0


def test_bands_are_chosen_by_number():
    bands = RGB[..., np.arange(13) % 3].astype(np.uint16) * 257
    planes = np.moveaxis(bands, -1, 0)
    for data in (
        tiff(bands, photometric="minisblack", planarconfig="contig"),
        tiff(planes, photometric="minisblack", planarconfig="separate"),
        tiff(planes, imagej=True, metadata={"axes": "CYX"}),
        bands,
        planes,
    ):
        with pytest.raises(ImageError, match="`bands`"):
            decode(data)
        assert distance(data, RGB[..., ::-1], Reading(bands=(6, 5, 13))) == 0
        with pytest.raises(ImageError, match="has 13 bands, and the model reads band 14"):
            decode(data, reading=Reading(bands=(14,)))


def test_bands_leave_ordinary_pictures_alone():
    reading = Reading(bands=(4, 1, 2))
    for data in (saved(PHOTO, "PNG"), saved(PHOTO, "TIFF"), RGB):
        assert distance(data, RGB, reading) == 0
    infrared = tiff(np.dstack([RGB, GREY]), photometric="rgb", extrasamples=["unspecified"])
    assert distance(infrared, np.dstack([GREY, RGB[..., :2]]), reading) == 0


@pytest.mark.parametrize("bands", [(), (0, 1), (1, 2, 3, 4), ("red",)])
def test_bad_bands_are_refused(bands):
    with pytest.raises(ClassrepError, match="one to three band numbers"):
        Reading(bands=bands)


def test_refusing_a_tiff_prints_nothing():
    script = (
        "import sys; from classrep.images.decode import decode\n"
        "try: decode(sys.stdin.buffer.read())\nexcept ValueError as error: print(error)"
    )
    data = tiff(np.zeros((8, 8, 13), np.uint16), photometric="minisblack", planarconfig="contig")
    run = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert (b"13 bands" in run.stdout, run.stderr) == (True, b"")


def test_signed_bytes_do_not_wrap():
    assert distance(tiff((GREY.astype(np.int16) - 128).astype(np.int8)), GREY) == 0


@pytest.mark.parametrize("pixels", [RGB, GREY], ids=["rgb", "grey"])
@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.jpeg2k_encode,
        lambda values: imagecodecs.jpeg2k_encode(values, bitspersample=12, codecformat="j2k"),
        lambda values: imagecodecs.jpeg8_encode(values, level=98, bitspersample=12, subsampling="444"),
        lambda values: imagecodecs.jpeg8_encode(values, bitspersample=16, lossless=True),
        lambda values: imagecodecs.jpegxl_encode(values, lossless=True),
    ],
)
def test_twelve_bits_in_any_format_show_the_picture(encode, pixels):
    data = bytes(encode(pixels.astype(np.uint16) * 16))
    assert distance(data, pixels) < 1
    assert upright_size(data) == (96, 64)


def test_a_large_lossless_jpeg_is_not_drafted():
    large = np.asarray(PHOTO.resize((800, 800)))
    data = bytes(imagecodecs.jpeg8_encode(large, lossless=True))
    for reading in (VERSION_1, Reading()):
        assert np.array_equal(Original(data, reading).picture(min_side=50), large)


JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True, "subsampling": 0}]


@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_jpeg_may_lack_its_end_marker(options):
    whole = saved(PHOTO, "JPEG", quality=90, **options)
    for data in (whole[:-2], whole[:-1], whole[:-2] + bytes(500)):
        assert distance(data, decode(whole)) == 0
        assert decode(data, min_side=16).tobytes() == decode(whole, min_side=16).tobytes()


@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_jpeg_that_lacks_pixels_is_refused_wherever_it_was_cut(options):
    whole = saved(PHOTO, "JPEG", quality=90, **options)
    markers = [at for at in range(600, len(whole) - 2) if whole[at] == 0xFF and whole[at + 1]]
    for end in (*range(600, len(whole) - 6, 23), *markers):
        for padding in (b"", bytes(3000)):
            with pytest.raises(ImageError, match="truncated"):
                decode(whole[:end] + padding)


def test_a_png_may_have_large_metadata():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<li>edit</li>" * 90_000, zip=True)
    body = b"zTXt" + b"note\0\0" + zlib.compress(bytes(2_000_000))
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    plain = saved(PHOTO, "PNG")
    for data in (
        saved(PHOTO, "PNG", pnginfo=text),
        saved(PHOTO, "PNG", icc_profile=bytes(16) + b"CMYK" + bytes(1_300_000)),
        plain[:-12] + chunk + plain[-12:],
    ):
        assert distance(data, RGB) == 0
        assert declared_pixels(data) == 96 * 64


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("size", [(96, 64), (50, 50), (1001, 13)])
def test_jpeg_xl(size, container):
    pixels = np.asarray(PHOTO.resize(size))
    data = bytes(imagecodecs.jpegxl_encode(pixels, lossless=True, usecontainer=container))
    assert distance(data, pixels) == 0
    assert upright_size(data) == size


def dicom(values, interpretation="MONOCHROME2", encoded=None, **fields):
    pydicom = pytest.importorskip("pydicom")
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, interpretation, 8 * values.itemsize)
    dataset.update(fields)
    if encoded:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
        dataset.PixelData = pydicom.encaps.encapsulate([encoded])
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def test_dicom():
    values = GREY.astype(np.uint16) * 16
    lossless = bytes(imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=16))
    assert distance(dicom(values), GREY) < 1
    assert distance(dicom(values, encoded=lossless), GREY) < 1
    assert distance(dicom(np.stack([values, values // 2])), GREY) < 1
    assert distance(dicom(values, "MONOCHROME1"), 255 - GREY) < 1
    assert distance(dicom(RGB, "RGB"), RGB) == 0
    windowed = dicom(GREY + np.uint16(1024), RescaleSlope=1, RescaleIntercept=-1024, WindowCenter=128, WindowWidth=256)
    assert distance(windowed, GREY) == 0


def test_dicom_without_its_extra_names_the_format_and_the_extra(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ImageError, match=r'DICOM.*`dicom` extra.*pip install "pydicom'):
        decode(bytes(128) + b"DICM")


def dng(*, thumbnail, orientation=1, **options):
    light = (RGB / 255) ** 2.2 * 65535
    mosaic = np.zeros(GREY.shape, np.uint16)
    for y, x, colour in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 2)):
        mosaic[y::2, x::2] = light[y::2, x::2, colour]
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (50708, "s", 0, "Test camera"), (274, "H", 1, orientation)]
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        if thumbnail:
            writer.write(RGB[::4, ::4], photometric="rgb", subfiletype=1, subifds=1, extratags=camera, metadata=None)
        writer.write(mosaic, photometric="cfa", extratags=pattern + camera * (not thumbnail), metadata=None, **options)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
@pytest.mark.parametrize("thumbnail", [False, True])
def test_a_raw_file_gives_its_whole_picture(thumbnail, options):
    # LibRaw has a tone curve of its own.
    assert distance(dng(thumbnail=thumbnail, **options), RGB) < 15
    turned = dng(thumbnail=thumbnail, orientation=6, **options)
    assert distance(turned, np.rot90(RGB, -1)) < 15
    assert upright_size(turned) == (64, 96)


def test_version_1_keeps_a_raw_files_thumbnail():
    assert distance(dng(thumbnail=True), RGB[::4, ::4], VERSION_1) == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_the_capture_time_comes_from_exif(format):
    def taken(**tags):
        exif = Image.Exif()
        exif[0x8769] = {{"time": 36867, "zone": 36881}[name]: value for name, value in tags.items()}
        data = saved(PHOTO, format, exif=exif.tobytes())
        assert Original(Image.open(io.BytesIO(data))).taken() == Original(data).taken()
        return Original(data).taken()

    assert taken(time="2024:05:31 18:04:09") == "2024-05-31T18:04:09"
    assert taken(time="2024:05:31 18:04:09", zone="+02:00") == "2024-05-31T18:04:09+02:00"
    assert taken(time="0000:00:00 00:00:00") is None
    assert Original(saved(PHOTO, format)).taken() is None


def with_hot_pixel(values):
    values = values.copy()
    values[5, 5] = 65535
    return values


def with_no_data(values):
    values = values.astype(np.float32)
    values[:2, :2] = -9999
    return values


def twelve_bits(pixels):
    return np.round(pixels * (4095 / 255)).astype(np.uint16)


CASES = {
    "channels as pages": lambda pixels: tiff(np.moveaxis(pixels, -1, 0), metadata={"axes": "CYX"}, imagej=True),
    "no-data": lambda pixels: tiff(with_no_data(pixels), photometric="rgb"),
    "hot pixel": lambda pixels: tiff(with_hot_pixel(twelve_bits(pixels))),
    "signed bytes": lambda pixels: tiff((pixels.astype(int) - 128).astype(np.int8), photometric="rgb"),
    "deep JPEG 2000": lambda pixels: imagecodecs.jpeg2k_encode(twelve_bits(pixels), level=0),
    "no end marker": lambda pixels: saved(Image.fromarray(pixels), "JPEG", quality=95)[:-2],
    "lossless JPEG": lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True),
    "JPEG XL": lambda pixels: imagecodecs.jpegxl_encode(pixels, lossless=True, effort=1),
}


@pytest.mark.parametrize("case", CASES)
def test_a_model_answers_for_each_case_as_for_the_plain_picture(case, fitted, shapes):
    pictures = [np.asarray(Image.open(shapes / "test" / name / "0.png").convert("RGB")) for name in fitted.classes]
    files = list(map(CASES[case], pictures))
    assert [answer.label for answer in fitted.predict(files)] == list(fitted.classes)
    ours, plain = fitted.embed(files).features, fitted.embed(pictures).features
    # Another picture of the same class is at about 0.85.
    assert ((ours * plain).sum(axis=1) / (plain * plain).sum(axis=1)).min() > 0.95


def test_a_model_tells_white_shapes_on_transparency_apart(model):
    cross = Image.new("RGBA", (32, 32), (0, 0, 0, 0))
    ImageDraw.Draw(cross).line((4, 16, 28, 16, 16, 16, 16, 4, 16, 28), fill="white", width=4)
    model.fit([saved(ring("white"), "PNG"), saved(cross, "PNG")], ["ring", "cross"])
    larger = [saved(each.resize((48, 48)), "PNG") for each in (ring("white"), cross)]
    assert [answer.label for answer in model.predict(larger)] == ["ring", "cross"]
