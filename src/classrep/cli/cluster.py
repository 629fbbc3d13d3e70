"""`fit` and `predict` with --spark."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.images.names import is_manifest
from classrep.model.predictor import Candidate, Prediction
from classrep.spark import add_predictions, fit, labelled_frame, unlabelled_frame
from classrep.spark.session import spark_session
from classrep.spark.storage import is_uri

from pyspark.sql import DataFrame, functions  # isort: skip  After classrep.spark, which explains a missing extra.


def fit_on(master: str, data: str, blank: Classifier) -> Classifier:
    with spark_session(master) as spark:
        return fit(labelled_frame(spark, data), backbone=blank.space, head=blank.head, settings=blank.embedder.settings)


@contextmanager
def predictions_on(
    master: str, paths: Sequence[str], model: Classifier, top: int, pass_rate: float, classes: Collection[str] | None
) -> Iterator[tuple[DataFrame, bool]]:
    """Give the frame of answers, which is not yet computed, and whether any image has a box."""
    model.question(top, pass_rate, classes)
    with spark_session(master) as spark:
        images = unlabelled_frame(spark, *paths).drop("label", "group")
        answers = add_predictions(images, model, prediction_col="label", top=top, pass_rate=pass_rate, classes=classes)
        if model.embedder.settings.strict:
            cause = functions.concat(functions.lit("Can't read "), "path", functions.lit(": "), "error")
            answers = answers.where(functions.assert_true(answers.error.isNull(), cause).isNull())
        has_boxes = any(map(is_manifest, paths)) and not images.where(images.box.isNotNull()).isEmpty()
        yield answers.drop("image"), has_boxes


def in_order(answers: DataFrame) -> Iterator[Prediction]:
    # A plain sort would sample its input first, and so run the networks twice.
    for row in answers.repartition(1).sortWithinPartitions("position").toLocalIterator():
        top, box = tuple(Candidate(*each) for each in row.top or ()), row.box and tuple(row.box)
        yield Prediction(row.path, row.label, row.confidence, row.unknown, row.familiarity, top, box, row.error)


def check_parquet(output: str, *, force: bool) -> None:
    """Spark replaces a folder by deleting it, so it may only be one that Spark wrote."""
    if not is_uri(output) and Path(output).exists():
        if not force:
            raise ClassrepError(f"{output} already exists. Choose another name, or pass --force to replace it.")
        if not Path(output, "_SUCCESS").exists():
            raise ClassrepError(f"{output} isn't a folder that Spark wrote, so it won't be replaced. Choose another.")


def write_parquet(answers: DataFrame, output: str, *, force: bool) -> tuple[int, int]:
    """Write from the executors, and give the numbers of rows and of errors."""
    target = output.replace("s3://", "s3a://", 1) if is_uri(output) else str(Path(output).absolute())
    answers.write.parquet(target, mode="overwrite" if force and not is_uri(output) else "errorifexists")
    # Counted from what was written, since a retried task would count twice in an accumulator.
    totals: Any = answers.sparkSession.read.parquet(target).agg(functions.count("*"), functions.count("error")).head()
    return totals[0], totals[1]
