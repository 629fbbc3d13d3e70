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
from classrep.features.embedded import Embedded
from classrep.features.embedder import Embedder
from classrep.features.space import FeatureSpace
from classrep.images.item import Item
from classrep.images.settling import Measure, measure
from classrep.model.answers import Prediction
from classrep.model.representative import features_id
from classrep.predicting import Predictor
from classrep.spark.references import PREFIX, source_of
from classrep.spark.storage import fetch, is_uri
from classrep.threads import ordered_map

# Where no column is named, the first of these that the frame has is taken.
USUAL_COLUMNS = ("features", "image", "content", "path")
# Objects are fetched this many at a time, since each waits on the network.
FETCHES = 4
SPACE_KEY = "classrep_space_id"


@dataclass(frozen=True)
class Input:
    """The column of a frame that holds image bytes, paths or ready features, and any that holds boxes."""

    name: str
    is_features: bool
    value: Column
    box: Column
    # The feature space that `add_features` noted on the column.
    space_id: str | None = None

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
            return cls(name, True, value.cast("array<float>"), boxes, frame.schema[name].metadata.get(SPACE_KEY))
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
    """Give one result for each value, in order, with every look."""
    if is_features:
        return (_ready(embedder.space, value) for value in values)
    fetched = _Fetched(values, boxes)
    results = enumerate(embedder.stream(fetched))
    return (replace(result, error=fetched.errors.get(place, result.error)) for place, result in results)


def settle_or_embed_values(
    embedder: Embedder, values: Iterable[Any], boxes: Iterable[Any]
) -> Iterator[Embedded | Measure]:
    """Embed images as `embed_values` does, but give only the measure of one that bears on the model's levels."""
    fetched, reading, measures = _Fetched(values, boxes), embedder.space.reading, dict[int, Measure]()

    def screened() -> Iterator[Item]:
        for place, item in enumerate(fetched):
            if (found := measure(item, reading)) is not None and found.matters_to(reading):
                measures[place], item = found, Item(b"")
            yield item

    for place, result in enumerate(embedder.stream(screened())):
        yield measures.get(place) or replace(result, error=fetched.errors.get(place, result.error))


def answer_values(
    predictor: Predictor, embedder: Embedder, values: Iterable[Any], boxes: Iterable[Any], *, is_features: bool
) -> Iterator[Prediction]:
    """Give one answer for each value, in order."""
    if is_features:
        results = [_ready(embedder.space, value) for value in values]
        found = iter(predictor.of_embedded([result for result in results if result.error is None]))
        return (Prediction(error=result.error) if result.error else next(found) for result in results)
    fetched = _Fetched(values, boxes)
    answers = enumerate(predictor.of_items(embedder, fetched))
    return (replace(answer, error=fetched.errors.get(place, answer.error)) for place, (_, answer) in answers)


class _Fetched:
    """The items of some rows. One that can't be fetched is an empty image, with its cause in `errors` by place."""

    def __init__(self, values: Iterable[Any], boxes: Iterable[Any]) -> None:
        rows = zip(values, boxes, strict=True)
        self._items = [Item(value, box=None if box is None else tuple(box)) for value, box in rows]
        self.errors: dict[int, str] = {}

    def __iter__(self) -> Iterator[Item]:
        places = range(len(self._items))
        is_remote = any(isinstance(item.source, str) and is_uri(item.source) for item in self._items)
        return ordered_map(self._fetch, places, FETCHES) if is_remote else map(self._fetch, places)

    def _fetch(self, place: int) -> Item:
        item = self._items[place]
        try:
            return replace(item, source=_local(item.source))
        except ImageError as error:
            self.errors[place] = str(error)
            return Item(b"")


def _local(source: Any) -> Any:
    """Give a value as bytes, or as something to read on this machine."""
    if not isinstance(source, str | bytes | bytearray):
        raise ImageError("the image is null")
    if isinstance(source, str) and source.startswith(PREFIX):
        return source_of(source)
    if isinstance(source, str) and source.startswith("file:/"):
        # The form in which Spark's own readers give a local path; some of them escape it.
        path = "/" + source.removeprefix("file:").lstrip("/")
        return path if Path(path).exists() else unquote(path)
    return fetch(source) if isinstance(source, str) and is_uri(source) else source


def _ready(space: FeatureSpace, value: Any) -> Embedded:
    item = Item(b"")
    if value is None:
        return Embedded(item, error="the features are null")
    vector = np.asarray(value, np.float32)
    if np.isnan(vector).any():
        return Embedded(item, error="the features hold values that aren't numbers")
    try:
        return Embedded(item, features_id(vector), ready_features(vector[None], space)[0])
    except ClassrepError as error:
        return Embedded(item, error=str(error))
