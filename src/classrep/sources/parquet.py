"""Read Parquet tables. Images that are stored in one stay there until they are read."""

from __future__ import annotations

import json
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from classrep.errors import ClassrepError, ImageError
from classrep.extras import require_extra
from classrep.images.archive import in_archive
from classrep.images.item import Stored
from classrep.sources import tree
from classrep.sources.table import Row, Table

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_BATCH_ROWS = 16
_KEPT_BYTES = 64_000_000


@dataclass(frozen=True)
class ParquetCell(Stored):
    """`row` counts from 0 in the file, and `first_row` is the first of its row group."""

    file: str
    column: str
    row_group: int
    first_row: int
    row: int
    stamp: tuple[int, int]

    @property
    def path(self) -> str:
        return f"{self.file}#{self.row + 1}"

    def fetch(self) -> bytes:
        import pyarrow as pa

        cursor = _cursor(self.file, self.column, self.row_group, self.stamp, os.getpid())
        try:
            value = cursor.value(self.row - self.first_row)
        except (OSError, StopIteration, pa.ArrowException) as error:
            raise ImageError(f"its Parquet file can't be read ({error}); copy or export it again") from error
        return value["bytes"] if isinstance(value, dict) else value


def read_parquet(path: str) -> Table:
    require_extra("parquet", f"Reading {path}, a Parquet table,")
    import pyarrow as pa

    try:
        with _open(path) as file:
            schema = file.schema_arrow
            stored = [field.name for field in schema if _holds_files(field.type)]
            rows = list(_rows(file, path, stored))
    except (OSError, pa.ArrowException) as error:
        raise ClassrepError(
            f"{path} is a Parquet file that can't be read ({error}). Copy or export it again."
        ) from None
    image_column = stored[0] if len(stored) == 1 else None
    return Table(path, schema.names, rows, path, class_names=_class_names(schema), image_column=image_column)


def _open(path: str) -> pq.ParquetFile:
    import pyarrow.parquet as pq

    # Given a path, pyarrow would take a URI for a remote file system.
    return pq.ParquetFile(tree.open_file(path), buffer_size=1 << 20, pre_buffer=False)


def _holds_files(kind: pa.DataType) -> bool:
    """Whether a column holds bytes, bare or as Hugging Face's pair of `bytes` and `path`."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)


def _rows(file: pq.ParquetFile, path: str, stored: list[str]) -> Iterator[Row]:
    stamp = tree.size_of(path), 0 if in_archive(path) else os.stat(path).st_mtime_ns  # noqa: PTH116
    row = 0
    for group in range(file.num_row_groups):
        first = row
        for batch in file.iter_batches(_BATCH_ROWS if stored else 4096, row_groups=[group], use_threads=False):
            for record in batch.to_pylist():
                for column in stored:
                    value = record[column]
                    if value["bytes"] if isinstance(value, dict) else value:
                        record[column] = ParquetCell(path, column, group, first, row, stamp)
                row += 1
                yield row, list(record.values())


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Hugging Face stores class numbers, and their names in the file's metadata."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {name: kind.get("feature", kind) for name, kind in features.items() if isinstance(kind, dict)}
        return {name: kind["names"] for name, kind in kinds.items() if "names" in kind}
    return {}


class _Cursor:
    """Reads one column of a row group forwards, since a row group may be larger than memory.

    The latest batches are kept, for threads that ask a little out of order.
    """

    def __init__(self, path: str, column: str, row_group: int) -> None:
        self._path, self._column, self._row_group = path, column, row_group
        self._lock = threading.Lock()
        self._kept: OrderedDict[int, pa.Array] = OrderedDict()
        self._batches: Iterator[tuple[int, pa.Array]] = self._read()

    def value(self, row: int) -> Any:
        with self._lock:
            if self._kept and row < next(iter(self._kept)):
                self._kept.clear()
                self._batches = self._read()
            while (start := next((s for s, kept in self._kept.items() if s <= row < s + len(kept)), None)) is None:
                first, values = next(self._batches)
                self._kept[first] = values
                while len(self._kept) > 2 and (len(self._kept) > 256 or self._kept_bytes() > _KEPT_BYTES):
                    self._kept.popitem(last=False)
            return self._kept[start][row - start].as_py()

    def _kept_bytes(self) -> int:
        return sum(values.nbytes for values in self._kept.values())

    def _read(self) -> Iterator[tuple[int, pa.Array]]:
        file, first = _open(self._path), 0
        try:
            for batch in file.iter_batches(_BATCH_ROWS, [self._row_group], [self._column], use_threads=False):
                yield first, batch.column(0)
                first += len(batch)
        finally:
            file.close(force=True)


@lru_cache(maxsize=3)
def _cursor(path: str, column: str, row_group: int, stamp: tuple[int, int], process: int) -> _Cursor:
    """The stamp and the process are in the key, so that a rewritten file or a forked worker gets a new cursor."""
    return _Cursor(path, column, row_group)
