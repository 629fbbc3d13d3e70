"""The model file's envelope: safetensors, with one JSON document and a checksum over every byte."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from safetensors import SafetensorError, safe_open

from classrep.errors import ModelFileError
from classrep.files import PathLike

Pieces: TypeAlias = np.ndarray | list[np.ndarray]

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 100_000_000
# The document opens with its checksum, which covers the whole file but for those eight digits.
_MARK = b'"classrep":"{\\"checksum\\": \\"'
_DIGITS = 8
_WAY_OUT = "Restore it from a backup, or fit it again."


def write(stream: IO[bytes], document: Mapping[str, Any], arrays: Mapping[str, Pieces]) -> str:
    """Write a model, and give its checksum. A list of arrays is stored as their concatenation.

    safetensors' own writer would hold three more copies of a large model in memory.
    """
    text = json.dumps({"checksum": "0" * _DIGITS, "format_version": FORMAT_VERSION, **document}, allow_nan=False)
    lists = {name: value if isinstance(value, list) else [value] for name, value in arrays.items()}
    table: dict[str, Any] = {"__metadata__": {"classrep": text}}
    chunks, end = list[np.ndarray](), 0
    # The widest types go first, which keeps every array aligned.
    for name in sorted(lists, key=lambda name: (-lists[name][0].itemsize, name)):
        first, size = lists[name][0], sum(piece.nbytes for piece in lists[name])
        shape = [sum(map(len, lists[name])), *first.shape[1:]]
        kind = f"{first.dtype.kind.upper()}{8 * first.itemsize}"
        table[name] = {"dtype": kind, "shape": shape, "data_offsets": [end, end := end + size]}
        chunks += [np.ascontiguousarray(piece, first.dtype.newbyteorder("<")) for piece in lists[name]]
    header = json.dumps(table, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    header = len(header).to_bytes(8, "little") + header
    checksum, start = _header_checksum(header), header.index(_MARK) + len(_MARK)
    for chunk in chunks:
        checksum = zlib.crc32(chunk.data, checksum)
    stream.write(header[:start] + b"%08x" % checksum + header[start + _DIGITS :])
    stream.writelines(chunk.data for chunk in chunks if chunk.size)
    return f"{checksum:08x}"


def read(path: PathLike, wanted: Callable[[str], bool]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Check the whole file, then give its document and the wanted arrays."""
    try:
        with Path(path).open("rb") as stream:
            header, document = _read_header(stream, path)
            checksum = _header_checksum(header)
            while chunk := stream.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
        if f"{checksum:08x}" != document["checksum"]:
            raise ModelFileError(f"{path} is damaged or cut short: its checksum is wrong. {_WAY_OUT}")
        # A writer may have replaced the file since, so the document is taken again with the arrays.
        with safe_open(path, framework="numpy") as file:
            names = filter(wanted, file.keys())
            return json.loads(file.metadata()["classrep"]), {name: file.get_tensor(name) for name in names}
    except FileNotFoundError:
        raise ModelFileError(f"There is no model file {path}. Check the path, or make one with `fit`.") from None
    except OSError as error:
        raise ModelFileError(f"Can't read the model {path}: {error.strerror or error}.") from error
    except (SafetensorError, TypeError) as error:
        raise damaged(path, error) from error


def stored_document(path: PathLike) -> dict[str, Any] | None:
    """Give a file's document without checking the rest; None if it is no model."""
    try:
        with Path(path).open("rb") as stream:
            return _read_header(stream, path)[1]
    except (OSError, ModelFileError):
        return None


def stored_checksum(path: PathLike) -> str | None:
    """Give the checksum that a file claims, which tells its versions apart; None if it is no model."""
    return None if (document := stored_document(path)) is None else str(document["checksum"])


def is_model_file(path: PathLike) -> bool:
    """Whether a path is meant as a model, by its name or by how it begins. It may still be missing or damaged."""
    if Path(path).suffix.lower() == ".crl":
        return True
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as stream:
        return stream.read(64)[8:].startswith(b'{"__metadata__":{"classrep"')


def damaged(path: PathLike, cause: object) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {cause}. {_WAY_OUT}")


def _header_checksum(header: bytes) -> int:
    start = header.index(_MARK) + len(_MARK)
    return zlib.crc32(header[:start] + header[start + _DIGITS :])


def _read_header(stream: IO[bytes], path: PathLike) -> tuple[bytes, dict[str, Any]]:
    opening = stream.read(64)
    length = int.from_bytes(opening[:8], "little")
    if b'"classrep"' not in opening:
        cause = "it is empty" if not opening else "it doesn't begin like one"
        raise ModelFileError(f"{path} is not a classrep model, or is damaged: {cause}. Give a file made by `fit`.")
    if length > MAX_HEADER_BYTES:
        raise damaged(path, f"it declares a header of {length:,} bytes, over the limit of {MAX_HEADER_BYTES:,}")
    stream.seek(0)
    header = stream.read(8 + length)
    try:
        document = json.loads(json.loads(header[8:])["__metadata__"]["classrep"])
        newer = document["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError):
        raise damaged(path, "its header is cut short or can't be read") from None
    if newer:
        raise ModelFileError(
            f"{path} has format version {document['format_version']}, which is newer than this classrep "
            f"reads ({FORMAT_VERSION}). Upgrade classrep."
        )
    if _MARK not in header:
        raise damaged(path, "its checksum is missing")
    return header, document
