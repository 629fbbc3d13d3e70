"""`fit` and `predict` with --spark."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TextIO

from classrep.answer_files import Columns
from classrep.classifier import Classifier
from classrep.cli.predictions import print_predictions
from classrep.cli.terminal import counted, say
from classrep.model.answers import Candidate, Prediction, Question
from classrep.sources.data import Data
from classrep.spark import add_predictions, fit, labelled_frame, unlabelled_frame
from classrep.spark.answer_folder import check_answer_folder, write_answers
from classrep.spark.session import spark_session

# This comes after classrep.spark, which explains a missing extra.
# isort: split
from pyspark.sql import DataFrame, Row, functions


def fit_on(master: str, data: Data, blank: Classifier) -> Classifier:
    with spark_session(master) as spark:
        return fit(labelled_frame(spark, data), backbone=blank.space, head=blank.head, settings=blank.embedder.settings)


def predict_on(
    master: str,
    data: Data,
    model: Classifier,
    question: Question,
    columns: Columns,
    style: str,
    stream: TextIO | None,
    parquet: str | None,
    force: bool,
) -> tuple[int, int]:
    """Print the answers or write them as Parquet, and give the numbers of images and of unreadable ones."""
    if parquet:
        check_answer_folder(parquet, force=force)
    with spark_session(master) as spark:
        images = unlabelled_frame(spark, data, model=model).drop("label", "group")
        count, boxes, times = images.agg(*map(functions.count, ("*", "box", "time"))).collect()[0]
        top, pass_rate, classes = question.top, question.pass_rate, question.classes
        first = columns.answer_type.ANSWER[0]
        answers = add_predictions(images, model, prediction_col=first, top=top, pass_rate=pass_rate, classes=classes)
        if model.embedder.settings.strict:
            cause = functions.concat(functions.lit("Can't read "), "path", functions.lit(": "), "error")
            answers = answers.where(functions.assert_true(answers.error.isNull(), cause).isNull())
        if not parquet:
            columns = replace(columns, boxes=boxes > 0, times=times > 0)
            return print_predictions(_in_order(answers, columns.answer_type), columns, style, stream)
        errors = write_answers(answers.drop("image"), parquet, rows=count)
    say(f"Wrote {counted(count, 'row')} to {parquet}.")
    return count, errors


def _in_order(answers: DataFrame, answer_type: type[Prediction]) -> Iterator[Prediction]:
    # A plain sort would sample its input first, and so run the networks twice.
    for row in answers.repartition(1).sortWithinPartitions("position").toLocalIterator():
        answer = {name: _from_spark(row[name]) for name in (*answer_type.ANSWER, "box", "time", "taken", "error")}
        yield answer_type(row.path, **{name: value for name, value in answer.items() if value is not None})


def _from_spark(value: Any) -> Any:
    if isinstance(value, Row):
        return Candidate(*value)
    return tuple(map(_from_spark, value)) if isinstance(value, list) else value
