"""Add predictions or features as columns, to batch and streaming DataFrames alike."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import pandas as pd
from pyspark.sql import DataFrame, functions

from classrep.classifier import Classifier
from classrep.embedding import require_space_id
from classrep.errors import ClassrepError
from classrep.features.pooling import pooled
from classrep.features.presets import BackboneChoice
from classrep.features.settings import Settings
from classrep.model.answers import EXTRA_FIELDS
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.spark.delivery import deliver
from classrep.spark.fitting import signed
from classrep.spark.rows import SPACE_KEY, Input, answer_values, embed_values

# From a batch's values and boxes to its new columns, row by row.
_Rows = Callable[[pd.Series, pd.Series], Iterator[tuple[Any, ...]]]
_PLAIN_TYPES = {str: "string", float: "double", bool: "boolean"}


def add_predictions(
    frame: DataFrame,
    model: Classifier,
    *,
    input_col: str | None = None,
    box_col: str | None = None,
    prediction_col: str | None = None,
    top: int = 5,
    pass_rate: float = DEFAULT_PASS_RATE,
    classes: Collection[object] | None = None,
) -> DataFrame:
    """Add a column for each field of the answer; `taken`; and `error`, for a bad row.

    `prediction_col` names the first: `label`, which is `prediction` by default, or a multi-label model's `labels`.
    """
    source, question = Input.of(frame, input_col, box_col), model.question(top, pass_rate, classes)
    require_space_id(source.space_id, model.space)
    is_features = source.is_features
    if is_features and model.space.tiling is not None:
        raise ClassrepError(f"An inspection needs images, and {source.name} holds features. Give another input_col.")
    delivery = deliver(frame.sparkSession, model, backbones=not is_features, heads=True)
    fields = [*model.fitted.answer_type.answer_fields(), EXTRA_FIELDS["taken"]]
    kinds = {field.name: _spark_type(field.kind) for field in fields} | {"error": "string"}

    def rows(values: pd.Series, boxes: pd.Series) -> Iterator[tuple[Any, ...]]:
        predictor, embedder = delivery.predictor(question), delivery.embedder()
        for prediction in answer_values(predictor, embedder, values, boxes, is_features=is_features):
            yield tuple(map(prediction.to_dict().get, kinds))

    names = {"label": "prediction"} if prediction_col is None else {fields[0].name: prediction_col}
    columns = {names.get(name, name): kind for name, kind in kinds.items()}
    return _add_columns(frame, source, columns, rows)


def add_features(
    frame: DataFrame,
    backbone: BackboneChoice = "default",
    *,
    input_col: str | None = None,
    box_col: str | None = None,
    white_level: float | None = None,
    bands: Sequence[int] | None = None,
    settings: Settings | None = None,
) -> DataFrame:
    """Add `features`, `classrep_id` and `error`. Fitting those with the same backbone equals fitting the images.

    Each row stands alone, so deep images are scaled alike only by a `white_level`, or by a model's space as `backbone`.
    """
    source = Input.of(frame, input_col, box_col)
    if source.is_features:
        raise ClassrepError(f"The column {source.name} already holds features. Name the images' column as input_col.")
    model = Classifier(backbone, white_level=white_level, bands=bands, settings=settings)
    delivery = deliver(frame.sparkSession, model, backbones=True, heads=False)

    def rows(values: pd.Series, boxes: pd.Series) -> Iterator[tuple[Any, ...]]:
        embedder = delivery.embedder()
        for result in embed_values(embedder, values, boxes, is_features=False):
            if result.features is None:
                yield None, None, result.error
            else:
                yield pooled(result.features[None], embedder.space.taps)[0], signed(result.id), None

    added = _add_columns(frame, source, {"features": "array<float>", "classrep_id": "long", "error": "string"}, rows)
    return added.withMetadata("features", {SPACE_KEY: model.space.digest})


def _spark_type(kind: Any) -> str:
    """Give the column type of one of an answer's fields."""
    if get_origin(kind) is UnionType:
        return _spark_type(next(each for each in get_args(kind) if each is not NoneType))
    if get_origin(kind) is tuple:
        return f"array<{_spark_type(get_args(kind)[0])}>"
    if get_origin(kind) is dict:
        return f"map<{', '.join(map(_spark_type, get_args(kind)))}>"
    if is_dataclass(kind):
        return f"struct<{', '.join(f'{name}: {_spark_type(own)}' for name, own in get_type_hints(kind).items())}>"
    return _PLAIN_TYPES[kind]


def _add_columns(frame: DataFrame, source: Input, columns: dict[str, str], rows: _Rows) -> DataFrame:
    # An earlier step's `error` is kept, since it is the first cause.
    if taken := [name for name in columns if name in frame.columns and name != "error"]:
        raise ClassrepError(f"The DataFrame already has a column {taken[0]}. Rename or drop it.")
    fields = [f"field{index}" for index in range(len(columns))]

    def compute(batches: Iterator[tuple[pd.Series, pd.Series]]) -> Iterator[pd.DataFrame]:
        for values, boxes in batches:
            yield pd.DataFrame(list(rows(values, boxes)), columns=fields, dtype=object)

    schema = ", ".join(f"{field} {kind}" for field, kind in zip(fields, columns.values(), strict=True))
    # Otherwise a filter on the result would run the backbones a second time.
    function = functions.pandas_udf(compute, schema).asNondeterministic()  # type: ignore[call-overload]
    added = {name: functions.col(f"_classrep.{field}") for name, field in zip(columns, fields, strict=True)}
    if "error" in frame.columns:
        added["error"] = functions.coalesce(functions.col("error"), added["error"])
    return frame.withColumn("_classrep", function(source.value, source.box)).withColumns(added).drop("_classrep")
