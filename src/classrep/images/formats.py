"""Recognise a file by its first bytes, whatever its name, and open it.

Pillow's plugin classes are called directly. `Image.open` would apply the process-wide pixel limit, which is
below a 200 MP photo and isn't ours to change, and would need HEIF registered for the whole process.
"""

from __future__ import annotations

import importlib
import io
import re

from PIL import ImageFile

from classrep.errors import ImageError

_HEAD_BYTES = 64
# In order of trial. AVIF comes before HEIF, whose container brands it shares.
_SIGNATURES = {
    "Jpeg": rb"\xff\xd8\xff",
    "Png": rb"\x89PNG",
    "WebP": rb"RIFF....WEBP",
    "Tiff": rb"II[*+]\x00|MM\x00[*+]",
    "Gif": rb"GIF8[79]a",
    "Bmp": rb"BM.{12}[\x0c-\x7c]\x00\x00\x00",
    "Avif": rb"....ftyp(....)*avi[fs]",
    "Heif": rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
    "Jpeg2K": rb"\xff\x4f\xff\x51|\x00\x00\x00\x0cjP  ",
    "Ppm": rb"P[1-6f]\s",
}
_OTHER_FILES = {
    rb"%PDF|%!PS": "it is a PDF or PostScript document; export its pages as images",
    rb"\xff\x0a|\x00\x00\x00\x0cJXL ": "JPEG XL isn't supported; convert it to PNG or JPEG",
    rb"....ftypcrx |FUJIFILMCCD|IIRO|IIU\x00": "it is a camera's raw file; export it as JPEG or TIFF",
    rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3": "it is a video, not an image; extract its frames",
    rb"PK\x03\x04|\x1f\x8b": "it is an archive, not an image; unpack it",
    rb"version https://git-lfs": "it is a Git LFS pointer, not an image; run `git lfs pull`",
    rb"\s*<[!?a-zA-Z]": "it is HTML, SVG or other markup, not an image; save the picture as PNG or JPEG",
}


def identify(data: bytes) -> str:
    """Name the format as Pillow's plugins spell it, or say what else the file is."""
    head = data[:_HEAD_BYTES]
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for signature, cause in _OTHER_FILES.items():
        if re.match(signature, head, re.DOTALL):
            raise ImageError(cause)
    raise ImageError(
        "it is not an image in a supported format (JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF, BMP, JPEG 2000, PNM)"
    )


def open_image(data: bytes, name: str) -> ImageFile.ImageFile:
    """Read the header of a file in the format that `identify` named."""
    if name == "Heif":
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise ImageError("reading HEIC needs pillow-heif: pip install pillow-heif") from None
        return HeifImageFile(io.BytesIO(data))
    plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
    return getattr(plugin, f"{name}ImageFile")(io.BytesIO(data))
