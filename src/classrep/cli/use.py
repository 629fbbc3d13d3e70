"""Commands that use a model, or need none."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TextIO

from typer import Exit, Option

from classrep.cli import options as o
from classrep.cli.outputs import spare_inputs
from classrep.cli.predictions import print_predictions, print_table
from classrep.cli.reports import print_info, print_skipped
from classrep.cli.terminal import counted, note, print_json, say, table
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
    style: Annotated[Format | None, Option("--format", help="How to print the answers; by default a table.")] = None,
    only: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Answer only with this class. Repeat it.")
    ] = None,
    rank: Annotated[
        str | None,
        Option(metavar="CLASS", help="List the images likeliest to be of this class first; --top keeps K of them."),
    ] = None,
    spark: o.Spark = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A .csv or .jsonl file; with --spark, also a Parquet folder."),
    ] = None,
    force: o.Force = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Classify images."""
    from classrep.answer_files import Columns
    from classrep.classifier import Classifier
    from classrep.sources.data import Data
    from classrep.sources.find import is_clip, unopened

    if rank and (spark or only):
        raise ClassrepError("--rank goes with neither --spark nor --class. Leave one out.")
    style, file, parquet = _destination(output, style, on_spark=bool(spark))
    if file:
        check_output(file, force=force)
    items = [] if spark else unopened(layout.of(paths))
    spare_inputs(output, [model_file, *paths, layout.image_folder], items, reads_labels=False)
    images, has_video = Data(items, every=layout.every), any(map(is_clip, items))
    with run.over(() if has_video else items) as settings, _stream_to(file) as stream:
        model = Classifier.load(model_file, settings=settings, editable=False)
        usual = 5 if style == Format.jsonl or parquet else 1
        question = model.question(usual if top is None else top, pass_rate, only)
        listed = min(question.top, len(question.classes or model.classes))
        labels = [label for label in model.classes if label in (question.classes or model.classes)]
        has_boxes = any(item.box for item in model.steps.subjects(items))
        columns = Columns(model.fitted.answer_type, labels, listed, has_boxes, has_video)
        if model.fitted.lack:
            note(model.fitted.lack)
        if spark:
            from classrep.cli.cluster import predict_on

            question = replace(question, top=listed)
            count, failures = predict_on(
                spark, layout.of(paths), model, question, columns, style, stream, parquet, force
            )
        elif rank:
            ranking = model.rank(images, rank, pass_rate=pass_rate)
            kept = [each for place, each in enumerate(ranking) if each.error or place < (top or len(ranking))]
            count, failures = print_predictions(kept, replace(columns, top=1, ranked=True), style, stream)
        else:
            predictions = model.predict_stream(images, top=listed, pass_rate=pass_rate, classes=only)
            count, failures = print_predictions(predictions, columns, style, stream)
        print_skipped(failures)
        if failures == count:
            raise Exit(1)
    if file:
        say(f"Wrote {counted(count, 'row')} to {file}.")


def _destination(output: str | None, style: Format | None, *, on_spark: bool) -> tuple[Format, str | None, str | None]:
    """Give the format, and the file or else the folder of Parquet that `-o` names."""
    if output is None:
        return style or Format.table, None, None
    ending = Path(output).suffix.lower().removeprefix(".")
    if ending in (Format.csv, Format.jsonl):
        if style not in (None, ending):
            raise ClassrepError(f"{output} is named as {ending}, but --format is {style}. Leave out --format.")
        return Format(ending), output, None
    if not on_spark:
        raise ClassrepError(f"{output} ends in neither .csv nor .jsonl. Rename it; or, for Parquet, add --spark.")
    return Format.table, None, output


@contextmanager
def _stream_to(file: str | None) -> Iterator[TextIO | None]:
    """Give a stream that becomes the file once all the answers are in; with no file, None."""
    if file is None:
        yield None
        return
    with replacing(file) as stream:
        text = io.TextIOWrapper(stream, "utf-8", newline="", write_through=True)
        try:
            yield text
        finally:
            text.detach()


def info(model_file: o.Model, as_json: o.Json = False) -> None:
    """Describe a model."""
    from classrep.classifier import Classifier

    model = Classifier.load(model_file, editable=False)
    if as_json:
        print_json(model.info())
    else:
        print_info(model_file, model)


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
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Write images' features to an .npz file, as `paths`, `features`, `ids` and `space_id`."""
    import numpy as np

    from classrep import embedding
    from classrep.sources.find import unlabelled

    check_output(output, force=force)
    items = list(unlabelled(layout.of(paths)))
    spare_inputs(output, [*paths, layout.image_folder, *(backbone or ())], items, reads_labels=False)
    with run.over(items) as settings:
        result = embedding.embed(
            items,
            backbone=o.backbones(backbone),
            size=size,
            layer=layer,
            pool=pool,
            window=window,
            white_level=pixels.white_level,
            bands=pixels.band_numbers,
            settings=settings,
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
    keep: Annotated[Path | None, Option(metavar="DIR", help="Keep the pictures and the models here.")] = None,
    *,
    run: o.Run,
) -> None:
    """Sort a pile, classify and inspect, on drawn pictures."""
    from classrep.answer_files import Columns
    from classrep.tour import jobs

    def show(step: jobs.Step, folder: Path) -> None:
        named = [replace(each, path=os.path.relpath(str(each.path), folder)) for each in step.predictions]
        say(f"{step.story}\n")
        print_table(named, Columns(type(named[0])))
        say()

    with jobs.workplace(keep) as root:
        with run.over() as settings:
            pile = jobs.sort_pile(root, settings)
        say(f"1. Sort a pile\n\n{pile.story}\n")
        table(["folder", "images"], ([name, str(count)] for name, count in pile.counts.most_common()))
        say("\nWith your own: classrep label FOLDER -o model.crl\n")

        with run.over() as settings:
            steps = jobs.classify_shapes(root, settings)
        say("2. Classify\n")
        for step in steps:
            show(step, root / "new")
        say("With your own: classrep fit FOLDER_OF_CLASS_FOLDERS -o model.crl\n")

        with run.over() as settings:
            step = jobs.inspect_parts(root, settings)
        say("3. Inspect\n")
        show(step, root / "parts/test")
        say("With your own: classrep fit FOLDER_OF_GOOD_PARTS --task inspect -o model.crl")
