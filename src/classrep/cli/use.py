"""Commands that use a model, or need none."""

from __future__ import annotations

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from classrep.cli import options as o
from classrep.cli.predictions import print_predictions
from classrep.cli.reports import print_info, print_skipped
from classrep.cli.terminal import counted, note, print_json, say
from classrep.errors import ClassrepError
from classrep.files import check_output, replacing


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


def predict(
    model_file: o.Model,
    paths: o.Paths,
    top: Annotated[int | None, Option(metavar="K", help="How many classes to list: 1, or 5 in jsonl.")] = None,
    pass_rate: o.PassRate = 0.95,
    style: Annotated[Format, Option("--format", help="How to print the answers.")] = Format.table,
    only: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Answer only with this class. Repeat it.")
    ] = None,
    rank: Annotated[
        str | None,
        Option(metavar="CLASS", help="List the images likeliest to be of this class first; --top keeps K of them."),
    ] = None,
    spark: o.Spark = None,
    parquet: Annotated[
        str | None,
        Option("--output", "-o", metavar="DIR", help="With --spark, write Parquet here instead of printing."),
    ] = None,
    force: o.Force = False,
    *,
    run: o.Run,
) -> None:
    """Classify images."""
    from classrep.classifier import Classifier
    from classrep.model.answers import UNCALIBRATED
    from classrep.sources.find import unlabelled

    if parquet and not spark:
        raise ClassrepError("-o writes Parquet from Spark. Add --spark, or redirect the output to a file.")
    if rank and (spark or only):
        raise ClassrepError("--rank goes with neither --spark nor --class. Leave one out.")
    items = [] if spark else list(unlabelled(paths))
    with run.over(items) as settings:
        model = Classifier.load(model_file, settings=settings, editable=False)
        usual = 5 if style == Format.jsonl or parquet else 1
        question = model.question(usual if top is None else top, pass_rate, only)
        listed, boxes = min(question.top, len(question.classes or model.classes)), any(item.box for item in items)
        if model.fitted.calibration is None:
            note(UNCALIBRATED)
        if spark:
            from classrep.cli.cluster import predict_on

            count, failures = predict_on(spark, paths, model, replace(question, top=listed), style, parquet, force)
        elif rank:
            ranking = model.rank(items, rank, pass_rate=pass_rate)
            kept = [each for place, each in enumerate(ranking) if each.error or place < (top or len(ranking))]
            count, failures = print_predictions(kept, style, 1, boxes, ranked=True)
        else:
            predictions = model.predict_stream(items, top=listed, pass_rate=pass_rate, classes=only)
            count, failures = print_predictions(predictions, style, listed, boxes)
    print_skipped(failures)
    if failures == count:
        raise Exit(1)


def info(model_file: o.Model, as_json: o.Json = False) -> None:
    """Describe a model."""
    from classrep.classifier import Classifier

    model = Classifier.load(model_file, editable=False)
    if as_json:
        print_json(model.info())
    else:
        print_info(model_file, model.info(), str(model.space))


def embed(
    paths: o.Paths,
    output: o.Output,
    backbone: o.Backbone = None,
    size: o.Size = None,
    layer: o.Layer = None,
    pool: o.Pool = None,
    window: o.Window = None,
    force: o.Force = False,
    *,
    run: o.Run,
) -> None:
    """Write images' features to an .npz file, as `paths`, `features`, `ids` and `space_id`."""
    import numpy as np

    from classrep import embedding
    from classrep.sources.find import unlabelled

    check_output(output, force=force)
    items = list(unlabelled(paths))
    with run.over(items) as settings:
        result = embedding.embed(
            items, backbone=o.backbones(backbone), size=size, layer=layer, pool=pool, window=window, settings=settings
        )
    print_skipped(len(result.skipped))
    if not result.paths:
        raise ClassrepError("No image could be read, so nothing was written.")
    check_output(output, force=force)
    with replacing(output) as stream:
        np.savez(
            stream,
            paths=np.array(result.paths, str),
            features=result.features,
            ids=result.ids,
            space_id=result.space_id,
        )
    say(f"Wrote {output}: {counted(len(result.paths), 'image')}, {result.features.shape[1]:,} features each.")


def demo(
    keep: Annotated[Path | None, Option(metavar="DIR", help="Keep the pictures and the model here.")] = None,
    *,
    run: o.Run,
) -> None:
    """Fit, predict, meet an unknown and add a class, on drawn pictures."""
    from classrep import tour

    with run.over() as settings:
        steps = tour.demo(keep, settings=settings)
    for step in steps:
        say(step.story)
        say()
        print_predictions([replace(p, path=Path(str(p.path)).name) for p in step.predictions], "table", key=False)
        say()
    say("Now try your own: classrep fit FOLDER_OF_CLASS_FOLDERS -o model.crl")
