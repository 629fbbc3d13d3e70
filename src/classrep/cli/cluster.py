"""`fit` and `predict` with --spark."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from classrep.classifier import Classifier
from classrep.cli.predictions import print_predictions
from classrep.cli.terminal import counted, say
from classrep.errors import ClassrepError
from classrep.model.answers import ANSWER_FIELDS, Candidate, Prediction, Question
from classrep.sources.names import is_manifest
from classrep.spark import add_predictions, fit, labelled_frame, unlabelled_frame
from classrep.spark.session import spark_session
from classrep.spark.storage import is_uri

# These come after classrep.spark, which explains a missing extra.
# isort: split
from pyarrow.parquet import read_schema
from pyspark.sql import DataFrame, functions


def fit_on(master: str, data: str, blank: Classifier) -> Classifier:
    with spark_session(master) as spark:
        return fit(labelled_frame(spark, data), backbone=blank.space, head=blank.head, settings=blank.embedder.settings)


def predict_on(
    master: str,
    paths: Sequence[str],
    model: Classifier,
    question: Question,
    style: str,
    parquet: str | None,
    force: bool,
) -> tuple[int, int]:
    """Print the answers or write them as Parquet, and give the numbers of images and of unreadable ones."""
    if parquet:
        _check_parquet(parquet, force=force)
    with spark_session(master) as spark:
        images = unlabelled_frame(spark, *paths).drop("label", "group")
        top, pass_rate, classes = question.top, question.pass_rate, question.classes
        answers = add_predictions(images, model, prediction_col="label", top=top, pass_rate=pass_rate, classes=classes)
        if model.embedder.settings.strict:
            cause = functions.concat(functions.lit("Can't read "), "path", functions.lit(": "), "error")
            answers = answers.where(functions.assert_true(answers.error.isNull(), cause).isNull())
        if parquet:
            return _write_parquet(answers.drop("image"), parquet)
        has_boxes = any(map(is_manifest, paths)) and not images.where(images.box.isNotNull()).isEmpty()
        return print_predictions(_in_order(answers), style, top, has_boxes)


def _in_order(answers: DataFrame) -> Iterator[Prediction]:
    # A plain sort would sample its input first, and so run the networks twice.
    for row in answers.repartition(1).sortWithinPartitions("position").toLocalIterator():
        answer = {field.name: row[field.name] for field in ANSWER_FIELDS}
        answer["top"] = tuple(Candidate(*each) for each in row.top or ())
        yield Prediction(row.path, box=row.box and tuple(row.box), error=row.error, **answer)


def _check_parquet(output: str, *, force: bool) -> None:
    """Replacing a folder deletes it, so it may only be one of earlier answers."""
    if not is_uri(output) and Path(output).exists():
        if not force:
            raise ClassrepError(f"{output} already exists. Choose another name, or pass --force to replace it.")
        tables = list(Path(output).glob("part-*.parquet"))
        others = [path for path in Path(output).glob("[!._]*") if path not in tables]
        if others or not tables or "familiarity" not in read_schema(tables[0]).names:
            raise ClassrepError(f"{output} isn't a folder of earlier answers, so it won't be replaced. Choose another.")


def _write_parquet(answers: DataFrame, output: str) -> tuple[int, int]:
    """Write from the executors, and give the numbers of rows and of errors."""

    def write(target: str) -> Any:
        answers.write.parquet(target)
        # Counted from what was written, since a retried task would count twice in an accumulator.
        return answers.sparkSession.read.parquet(target).agg(functions.count("*"), functions.count("error")).head()

    if is_uri(output):
        rows, errors = write(output.replace("s3://", "s3a://", 1))
    elif not (folder := Path(output).absolute()).exists():
        rows, errors = write(str(folder))
    else:
        # Earlier answers stay until the new ones are whole.
        draft = folder.with_name(f"{folder.name}-draft-{uuid.uuid4().hex[:8]}")
        rows, errors = write(str(draft))
        shutil.rmtree(folder)
        draft.rename(folder)
    say(f"Wrote {counted(rows, 'row')} to {output}.")
    return rows, errors
