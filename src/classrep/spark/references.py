"""Name, in a column of text, the images that a path can't: frames, Parquet cells, and files whose names aren't UTF-8.

A reference is JSON and not a pickle, since it is read from whatever DataFrame a user passes.
"""

from __future__ import annotations

import json
import os
from dataclasses import asdict, replace
from pathlib import Path

from classrep.errors import ClassrepError, ImageError
from classrep.images.item import ImageLike, Stored, Unreadable
from classrep.sources.labels import readable
from classrep.sources.parquet import ParquetCell
from classrep.sources.playback import Clip
from classrep.sources.video import Frame
from classrep.spark.storage import is_uri

PREFIX = "classrep:"


def reference_to(source: ImageLike, here: Path) -> str:
    """Give text from which any executor can read the image. Relative paths start `here`."""
    match source:
        case str() | os.PathLike():
            path = _absolute(os.fspath(source), here)
            return path if readable(path) == path else PREFIX + json.dumps({"file": path})
        case Frame():
            clip = replace(source.clip, path=_absolute(source.clip.path, here))
            return PREFIX + json.dumps({"frame": asdict(replace(source, clip=clip))})
        case ParquetCell():
            return PREFIX + json.dumps({"cell": asdict(replace(source, file=_absolute(source.file, here)))})
        case Unreadable():
            return PREFIX + json.dumps({"unreadable": asdict(source)})
    raise ClassrepError(
        "Executors can't reach images that are held in this program's memory. "
        "Save them as files or as Parquet, or pass a Spark DataFrame that has a column of their bytes."
    )


def source_of(reference: str) -> str | Stored:
    """Undo `reference_to`, for text that starts with PREFIX."""
    try:
        match json.loads(reference.removeprefix(PREFIX)):
            case {"file": str(path)}:
                return path
            case {"frame": fields}:
                return Frame(**fields | {"clip": Clip(**fields["clip"])})
            case {"cell": fields}:
                return ParquetCell(**fields | {"stamp": tuple(fields["stamp"])})
            case {"unreadable": fields}:
                return Unreadable(**fields)
    except (ValueError, TypeError, KeyError) as error:
        raise ImageError(f"its reference is damaged ({error}); list the images again") from error
    raise ImageError("its reference is of an unknown kind; list the images again with this release")


def _absolute(path: str, here: Path) -> str:
    # pathlib would respell the path.
    return path if is_uri(path) else os.path.join(here, path)  # noqa: PTH118
