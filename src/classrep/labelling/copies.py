"""Copy: the file that stands for an item in a sorted folder."""

from __future__ import annotations

import hashlib
import io
import os
from dataclasses import dataclass
from pathlib import Path

from classrep.images.content import read
from classrep.images.formats import format_of
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.labelling.naming import safe_name
from classrep.sources.names import is_candidate, names_an_image

JPEG_QUALITY = 95
_ENDINGS = {"Jpeg": ".jpg", "Heif": ".heic", "Jpeg2K": ".jp2", "JpegXl": ".jxl", "Dicom": ".dcm"}
_MAX_ENDING = 8


@dataclass(frozen=True, eq=False)
class Copy:
    """`image` identifies what is shown, and `checksum` the file's bytes. They differ only for a box or a frame.

    `source` is the real path that it comes from, if any. `is_whole_file` says that those are that file's very bytes.
    """

    image: str
    checksum: str
    data: bytes
    stem: str
    ending: str
    source: str | None
    is_whole_file: bool

    @classmethod
    def of(cls, item: Item, reading: Reading | None = None) -> Copy:
        """Take a file's bytes as they are, or else make an upright picture. Raises ImageError."""
        content = read(item.source)
        source = item.path and os.path.realpath(item.path)
        name = Path(item.path or "image")
        if isinstance(content.data, bytes) and item.box is None:
            is_on_disk = isinstance(item.source, str | os.PathLike) and name.is_file()
            stem, ending = name.stem, name.suffix
            if not (names_an_image(name.name) or (is_on_disk and _is_own_ending(ending))):
                kind = format_of(content.data) or "image"
                stem, ending = name.name, _ENDINGS.get(kind, f".{kind.lower()}")
            checksum = content.digest.hex()
            return cls(checksum, checksum, content.data, safe_name(stem), ending, source, is_on_disk)

        original, stream = Original(content.data, reading), io.BytesIO()
        # What was compressed with loss would gain nothing from a file ten times as large.
        is_lossy = item.time is not None or (isinstance(content.data, bytes) and format_of(content.data) == "Jpeg")
        if is_lossy:
            original.picture(item.box).save(stream, "JPEG", quality=JPEG_QUALITY, subsampling=0)
        else:
            original.picture(item.box).save(stream, "PNG")
        stem = safe_name(name.stem)
        if item.time is not None:
            stem += f"_{item.time:09.3f}s"
        if item.box is not None:
            stem += "_box_" + "_".join(f"{edge:.6g}" for edge in item.box)
        image, checksum = original.digest(item.box).hex(), hashlib.sha256(stream.getvalue()).hexdigest()
        return cls(image, checksum, stream.getvalue(), stem, ".jpg" if is_lossy else ".png", source, False)


def checksum_of(path: Path) -> str | None:
    """Give None for anything but a readable file, or a link to one."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _is_own_ending(ending: str) -> bool:
    """Whether an ending that classrep doesn't know by name, such as a rare camera's, can stay."""
    return ending[1:].isalnum() and len(ending) <= _MAX_ENDING and is_candidate(f"image{ending}")
