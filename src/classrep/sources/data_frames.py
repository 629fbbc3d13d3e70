"""Take tables that are held in memory: pandas, Polars and Arrow frames, and Hugging Face data sets.

Each is known by its type's package, so none of those libraries is imported here.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from classrep.errors import ClassrepError
from classrep.images.item import Stored
from classrep.sources.table import Row, Table

_TABLE_TYPES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame",),
    "pyarrow": ("Table", "RecordBatch"),
    "datasets": ("Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict"),
}


@dataclass(frozen=True, eq=False)
class DatasetCell(Stored):
    """An image in a Hugging Face data set, which keeps its files on disk."""

    dataset: Any
    column: str
    index: int

    @property
    def path(self) -> None:
        return None

    def fetch(self) -> bytes:
        return self.dataset[self.index][self.column]["bytes"]


def is_table(value: object) -> bool:
    return _library_of(value) is not None


def is_streamed(value: object) -> bool:
    return is_table(value) and not hasattr(value, "__len__")


def table_of(frame: Any) -> Table:
    library = _library_of(frame)
    if library == "datasets":
        return _data_set(frame)
    if library == "pandas":
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        header, rows = list(frame.columns), frame.itertuples(index=False, name=None)
    elif library == "polars":
        header, rows = frame.columns, frame.iter_rows()
    else:
        header, rows = frame.column_names, zip(*(column.to_pylist() for column in frame.columns), strict=True)
    return Table("The data frame", list(map(str, header)), list(enumerate(rows)))


def _library_of(value: object) -> str | None:
    for kind in type(value).__mro__:
        library = kind.__module__.partition(".")[0]
        if kind.__name__ in _TABLE_TYPES.get(library, ()):
            return library
    return None


def _data_set(dataset: Any) -> Table:
    if isinstance(dataset, dict):
        splits = list(map(str, dataset))
        raise ClassrepError(f"The data set has splits ({', '.join(splits)}). Pass one, such as data[{splits[0]!r}].")
    features = dataset.features or {}
    pictures = [name for name, feature in features.items() if type(feature).__name__ == "Image"]
    dataset = dataset.with_format(None)
    for name in pictures:
        # Left as files, they have the same ids and pixels as they would on disk.
        dataset = dataset.cast_column(name, type(features[name])(decode=False))
    header = list(features or next(iter(dataset), ()))

    def rows() -> Iterator[Row]:
        for index, record in enumerate(dataset):
            for name in () if is_streamed(dataset) else pictures:
                if record[name] and record[name]["bytes"]:
                    record[name] = DatasetCell(dataset, name, index)
            yield index, [record.get(name) for name in header]

    # A column of lists declares what they hold as its `feature`.
    kinds = {name: getattr(feature, "feature", feature) for name, feature in features.items()}
    return Table(
        "The data set",
        header,
        rows() if is_streamed(dataset) else list(rows()),
        class_names={name: kind.names for name, kind in kinds.items() if hasattr(kind, "names")},
        image_column=pictures[0] if len(pictures) == 1 else None,
    )
