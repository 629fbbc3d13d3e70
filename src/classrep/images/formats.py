"""Recognise a file by its first bytes, whatever its name, and open it.

Pillow's plugin classes are called directly. `Image.open` would apply the process-wide pixel limit, which is
below a 200 MP photo and isn't ours to change, and would need HEIF registered for the whole process.
"""

from __future__ import annotations

import importlib
import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType
from typing import TYPE_CHECKING

from PIL import ImageFile

from classrep.errors import ImageError
from classrep.extras import advice_for_an_image

if TYPE_CHECKING:
    from tifffile import TiffFile

_HEAD_BYTES = 272
# In order of trial. AVIF comes before HEIF, whose container brands it shares.
_SIGNATURES = {
    "Jpeg": rb"\xff\xd8\xff",
    "Png": rb"\x89PNG",
    "WebP": rb"RIFF....WEBP",
    "Tiff": rb"II[*+]\x00|MM\x00[*+]",
    "Gif": rb"GIF8[79]a",
    "Bmp": rb"BM.{12}[\x0c-\x7c]\x00\x00\x00",
    "Avif": rb"....ftyp(....){0,13}avi[fs]",
    "Heif": rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
    "Jpeg2K": rb"\xff\x4f\xff\x51|\x00\x00\x00\x0cjP  ",
    "Ppm": rb"P[1-6f]\s",
    "JpegXl": rb"\xff\x0a|\x00\x00\x00\x0cJXL ",
    "Raw": rb"....ftypcrx |FUJIFILMCCD|IIR[OS]|MMOR|IIU\x00|\x00MRM|II\x1a\x00\x00\x00HEAPCCDR",
    "Dicom": rb".{128}DICM",
}
_EXPORT = "export it as PNG, JPEG or TIFF"
_BY_ITSELF = "pass its own path to have it read"
# What else a file may be, and the way out.
_OTHER_FILES = {
    rb"%PDF|%!PS": ("a PDF or PostScript document", "export its pages as images"),
    rb"....ftypM4A |RIFF....WAVE|ID3[\x02-\x04]|fLaC": ("a sound recording", "save its spectrogram as an image"),
    rb"....(ftyp|moov|mdat)|RIFF....AVI |\x1a\x45\xdf\xa3|FLV\x01|\x00\x00\x01\xba|\x30\x26\xb2\x75": (
        "a video",
        "pass the path of a file whose name ends as a video's does, such as .mp4",
    ),
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": (
        "an office document",
        "a workbook that lists images is read if you pass its own path",
    ),
    rb"PK\x03\x04|PK\x05\x06": ("a zip archive", f"{_BY_ITSELF}, under a name that ends in .zip"),
    rb"PAR1": ("a Parquet table", _BY_ITSELF),
    rb"\x1f\x8b": ("a gzip archive", "unpack it"),
    rb".{257}ustar": ("a tar archive", "unpack it"),
    rb"7z\xbc\xaf": ("a 7-Zip archive", "unpack it"),
    rb"Rar!\x1a": ("a RAR archive", "unpack it"),
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": ("a bzip2, xz or Zstandard archive", "unpack it"),
    rb"\x93NUMPY": ("a NumPy file", "load it in Python and pass the array"),
    rb"\x89HDF": ("an HDF5 file", "load it in Python and pass the arrays"),
    rb"MATLAB \d": ("a MATLAB file", "load it in Python and pass the arrays"),
    rb"\x80[\x02-\x05][\x95\]}(c]": ("a Python pickle", "load it in Python and pass the arrays"),
    rb"ARROW1|\xff\xff\xff\xff..\x00\x00\x10": ("an Arrow or Feather table", "save it as Parquet"),
    rb"SQLite format": ("an SQLite database", "export its table as CSV"),
    rb'.{8}\{"(__metadata__|[\w.]+":\{"dtype)': (
        "a model or other safetensors file",
        "check the order of the arguments",
    ),
    rb"8BPS": ("a Photoshop document", _EXPORT),
    rb"gimp xcf": ("a GIMP document", _EXPORT),
    rb"\x76\x2f\x31\x01": ("an OpenEXR picture", _EXPORT),
    rb"#\?(RADIANCE|RGBE)": ("a Radiance HDR picture", _EXPORT),
    rb"SIMPLE  =": ("a FITS file", _EXPORT),
    rb"ZISRAWFILE": ("a Zeiss CZI file", "export it as OME-TIFF"),
    rb"\xda\xce\xbe\x0a": ("a Nikon ND2 file", "export it as OME-TIFF"),
    rb"\x5c\x01\x00\x00|NRRD000": ("a NIfTI or NRRD volume", "export its slices as images"),
    rb"\x00\x00\x01\x00[\x01-\x20]\x00": ("a Windows icon", _EXPORT),
    rb"DDS \x7c": ("a DirectDraw texture", _EXPORT),
    rb"qoif": ("a QOI picture", _EXPORT),
    rb"version https://git-lfs": ("a Git LFS pointer", "run `git lfs pull`"),
    rb"\s*<[!?a-zA-Z]": ("HTML, SVG or other markup", "save the picture as PNG or JPEG"),
}
_THREAD_SETTING_LOCK = threading.Lock()


def format_of(data: bytes) -> str | None:
    """Name an image's format, as Pillow's plugins spell it where there is one."""
    head = data[:_HEAD_BYTES]
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


def other_kind(data: bytes) -> tuple[str, str] | None:
    """Say what a file that isn't a readable image is, and what to do with it."""
    head = data[:_HEAD_BYTES]
    return next((kind for signature, kind in _OTHER_FILES.items() if re.match(signature, head, re.DOTALL)), None)


def identify(data: bytes) -> str:
    """Name the format, or raise ImageError to say what else the file is."""
    if name := format_of(data):
        return name
    if kind := other_kind(data):
        raise ImageError(f"it is {kind[0]}, which isn't read as an image; {kind[1]}")
    raise ImageError(
        "it is not an image in a supported format "
        "(JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF, BMP, JPEG 2000, JPEG XL, PNM, DICOM, camera raw)"
    )


def open_image(data: bytes, name: str) -> ImageFile.ImageFile:
    """Read the header of a file in one of Pillow's formats. It will be decoded on the caller's thread alone."""
    if name == "Heif":
        try:
            from pillow_heif import HeifImageFile, options
        except ImportError:
            raise ImageError(f"reading HEIC needs pillow-heif: {advice_for_an_image('pillow-heif')}") from None
        with _one_thread(options, "DECODE_THREADS"):
            return HeifImageFile(io.BytesIO(data))
    plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
    with _one_thread(plugin, "DEFAULT_MAX_THREADS") if name == "Avif" else nullcontext():
        return getattr(plugin, f"{name}ImageFile")(io.BytesIO(data))


@contextmanager
def open_tiff(data: bytes) -> Iterator[TiffFile]:
    from tifffile import TiffFile

    # tifffile's objects refer to each other, and would keep an open stream's bytes until a garbage collection.
    with io.BytesIO(data) as stream, TiffFile(stream) as file:
        yield file


@contextmanager
def _one_thread(module: ModuleType, setting: str) -> Iterator[None]:
    """These codecs take their thread count from a global as a file is opened, so it is changed for just that long."""
    with _THREAD_SETTING_LOCK:
        before = getattr(module, setting)
        setattr(module, setting, 1)
        try:
            yield
        finally:
            setattr(module, setting, before)
