"""Add predictions or features as columns, to batch and streaming DataFrames alike."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, functions

from classrep.classifier import Classifier
from classrep.embedding import Backbone, answer, pooled
from classrep.errors import ClassrepError
from classrep.features.embedder import Embedded, Settings
from classrep.model.calibration import DEFAULT_PASS_RATE
from classrep.spark.fitting import signed
from classrep.spark.rows import Input, embed_values
from classrep.spark.shipping import Shipment, ship

_PREDICTIONS = {
    "confidence": "double",
    "unknown": "boolean",
    "familiarity": "double",
    "top": "array<struct<label: string, confidence: double, score: double>>",
    "error": "string",
}


def add_predictions(
    frame: DataFrame,
    model: Classifier,
    *,
    input_col: str | None = None,
    box_col: str | None = None,
    prediction_col: str = "prediction",
    top: int = 5,
    pass_rate: float = DEFAULT_PASS_RATE,
    classes: Collection[object] | None = None,
) -> DataFrame:
    """Add `prediction`, `confidence`, `unknown`, `familiarity`, `top` and `error`. A bad row has only its error."""
    source, question = Input.of(frame, input_col, box_col), model.question(top, pass_rate, classes)
    shipment = ship(frame.sparkSession, model, networks=not source.is_features, head=True)

    def rows(results: Iterator[Embedded]) -> Iterator[tuple[Any, ...]]:
        for _, prediction in answer(shipment.predictor(), results, question):
            row = prediction.to_dict()
            yield row.get("label"), *map(row.get, _PREDICTIONS)

    return _add_columns(frame, source, shipment, {prediction_col: "string"} | _PREDICTIONS, rows)


def add_features(
    frame: DataFrame,
    backbone: Backbone = "default",
    *,
    input_col: str | None = None,
    box_col: str | None = None,
    settings: Settings | None = None,
) -> DataFrame:
    """Add `features`, `classrep_id` and `error`. Fitting those with the same backbone equals fitting the images."""
    source = Input.of(frame, input_col, box_col)
    if source.is_features:
        raise ClassrepError(f"The column {source.name} already holds features. Name the images' column as input_col.")
    shipment = ship(frame.sparkSession, Classifier(backbone, settings=settings), networks=True, head=False)

    def rows(results: Iterator[Embedded]) -> Iterator[tuple[Any, ...]]:
        for result in results:
            if result.features is None:
                yield None, None, result.error
            else:
                yield pooled(result.features[None], shipment.embedder().space)[0], signed(result.id), None

    return _add_columns(
        frame, source, shipment, {"features": "array<float>", "classrep_id": "long", "error": "string"}, rows
    )


def _add_columns(
    frame: DataFrame,
    source: Input,
    shipment: Shipment,
    columns: dict[str, str],
    rows: Callable[[Iterator[Embedded]], Iterator[tuple[Any, ...]]],
) -> DataFrame:
    # An earlier step's `error` is kept, since it is the first cause.
    if taken := [name for name in columns if name in frame.columns and name != "error"]:
        raise ClassrepError(f"The DataFrame already has a column {taken[0]}. Rename or drop it.")
    is_features, fields = source.is_features, [f"field{index}" for index in range(len(columns))]

    def compute(batches: Iterator[tuple[pd.Series, pd.Series]]) -> Iterator[pd.DataFrame]:
        for values, boxes in batches:
            results = embed_values(shipment.embedder(), values, boxes, is_features=is_features)
            yield pd.DataFrame(list(rows(results)), columns=fields, dtype=object)

    schema = ", ".join(f"{field} {kind}" for field, kind in zip(fields, columns.values(), strict=True))
    # Otherwise a filter on the result would run the networks a second time.
    function = functions.pandas_udf(compute, schema).asNondeterministic()  # type: ignore[call-overload]
    added = {name: functions.col(f"_classrep.{field}") for name, field in zip(columns, fields, strict=True)}
    if "error" in frame.columns:
        added["error"] = functions.coalesce(functions.col("error"), added["error"])
    return frame.withColumn("_classrep", function(source.value, source.box)).withColumns(added).drop("_classrep")
