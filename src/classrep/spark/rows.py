"""From a DataFrame's rows to embedded images, on an executor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import ArrayType, BinaryType, NumericType, StringType

from classrep.embedding import ready_features
from classrep.errors import ClassrepError, ImageError
from classrep.features.embedder import Embedded, Embedder
from classrep.images.item import Item
from classrep.model.representative import features_id
from classrep.spark.storage import fetch, is_uri
from classrep.threads import ordered_map

# Where no column is named, the first of these that the frame has is taken.
USUAL_COLUMNS = ("features", "image", "content", "path")
# Objects are fetched this many at a time, since each waits on the network.
FETCHES = 4


@dataclass(frozen=True)
class Input:
    """The column of a frame that holds image bytes, paths or ready features, and any that holds boxes."""

    name: str
    is_features: bool
    value: Column
    box: Column

    @classmethod
    def of(cls, frame: DataFrame, name: str | None, box: str | None) -> Input:
        name = name or next((usual for usual in USUAL_COLUMNS if usual in frame.columns), " or ".join(USUAL_COLUMNS))
        value, kind = column(frame, name), frame.schema[name].dataType
        box = box or ("box" if "box" in frame.columns else None)
        boxes = (column(frame, box) if box else functions.lit(None)).cast("array<double>")
        if isinstance(kind, BinaryType | StringType):
            return cls(name, False, value, boxes)
        if type(kind).__name__ == "VectorUDT":
            from pyspark.ml.functions import vector_to_array

            return cls(name, True, vector_to_array(value, "float32"), boxes)
        if isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType):
            return cls(name, True, value.cast("array<float>"), boxes)
        raise ClassrepError(
            f"The column {name} holds {kind.simpleString()}. Give image bytes, paths or feature vectors."
        )


def column(frame: DataFrame, name: str) -> Column:
    if name not in frame.columns:
        raise ClassrepError(f"The DataFrame has no column {name}. Its columns are: {', '.join(frame.columns)}.")
    return functions.col(f"`{name.replace('`', '``')}`")


def embed_values(
    embedder: Embedder, values: Iterable[Any], boxes: Iterable[Any], *, is_features: bool
) -> Iterator[Embedded]:
    """Give one result for each value, in order."""
    if is_features:
        return (_ready(embedder, value) for value in values)
    items = [Item(value, box=None if box is None else tuple(box)) for value, box in zip(values, boxes, strict=True)]
    is_remote = any(isinstance(item.source, str) and is_uri(item.source) for item in items)

    def embed(fetched: Item | Embedded) -> Embedded:
        return fetched if isinstance(fetched, Embedded) else embedder.one(fetched)

    fetched = ordered_map(_fetch, items, FETCHES) if is_remote else map(_fetch, items)
    return map(embed, fetched) if embedder.threads == 1 else ordered_map(embed, fetched, embedder.threads)


def _fetch(item: Item) -> Item | Embedded:
    if not isinstance(item.source, str | bytes | bytearray):
        return Embedded(item, error="the image is null")
    if isinstance(item.source, str) and item.source.startswith("file:/"):
        # The form in which Spark's own readers give a local path; some of them escape it.
        path = "/" + item.source.removeprefix("file:").lstrip("/")
        return replace(item, source=path if Path(path).exists() else unquote(path))
    if not isinstance(item.source, str) or not is_uri(item.source):
        return item
    try:
        return replace(item, source=fetch(item.source))
    except ImageError as error:
        return Embedded(item, error=str(error))


def _ready(embedder: Embedder, value: Any) -> Embedded:
    item = Item(b"")
    if value is None:
        return Embedded(item, error="the features are null")
    try:
        vector = np.asarray(value, np.float32)
        return Embedded(item, features_id(vector), ready_features(vector[None], embedder.space)[0])
    except ClassrepError as error:
        return Embedded(item, error=str(error))
