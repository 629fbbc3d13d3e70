"""Commands that take a pile of unlabelled images to sorted folders."""

from __future__ import annotations

import csv
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from classrep.cli import options as o
from classrep.cli.predictions import image_name
from classrep.cli.reports import print_skipped
from classrep.cli.terminal import counted, note, say, table
from classrep.cli.use import Format

if TYPE_CHECKING:
    from classrep.labelling.sorting import Sorted
    from classrep.labelling.suggesting import Suggestion


def suggest(
    paths: o.Paths,
    count: Annotated[int, Option(metavar="N", help="How many images to suggest.")] = 20,
    model_file: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Favour what this model doubts or has never seen.")
    ] = None,
    style: Annotated[Format, Option("--format", help="The csv has an empty label column to fill in.")] = Format.table,
    backbone: o.Backbone = None,
    *,
    pixels: o.Pixels,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """List the images that are most worth labelling, the most useful first."""
    from classrep.classifier import Classifier
    from classrep.labelling import suggesting
    from classrep.labelling.listing import list_pile

    items = list_pile(layout.of(paths))
    with run.over(items) as settings:
        model = Classifier.load(model_file, settings=settings) if model_file else None
        found = suggesting.suggest(
            items,
            count,
            model=model,
            backbone=o.backbones(backbone) if backbone else None,
            white_level=pixels.white_level,
            bands=pixels.band_numbers,
            settings=settings,
        )
    if style == Format.jsonl:
        for suggestion in found:
            print(json.dumps(suggestion.to_dict()))
    elif style == Format.csv:
        _print_form(found)
    else:
        _print_suggestions(found)
    if len(found) < count:
        lacking = " that the model hasn't learnt" if model_file else ""
        note(f"The pile has only {counted(len(found), 'different image')}{lacking}.")


def sort(
    model_file: o.Model,
    paths: o.Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to make a folder for each class.")],
    link: Annotated[bool, Option("--link", help="Make symbolic links, not copies.")] = False,
    min_confidence: Annotated[float, Option(help="An answer of less confidence goes into _unsure.")] = 0.7,
    pass_rate: o.PassRate = 0.95,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Copy each image into a folder for its class, with unknown and unsure ones apart."""
    from classrep.classifier import Classifier
    from classrep.labelling import sorting
    from classrep.labelling.listing import list_pile

    items = list_pile(layout.of(paths), output)
    with run.over(items) as settings:
        model = Classifier.load(model_file, settings=settings, editable=False)
        if model.fitted.lack:
            note(model.fitted.lack)
        result = sorting.sort(model, items, output, link=link, min_confidence=min_confidence, pass_rate=pass_rate)
    print_skipped(len(result.skipped))
    if not result.counts and not result.left:
        raise Exit(1)
    _print_sorted(result, output)


def _print_form(found: list[Suggestion]) -> None:
    """Print a table that `fit` and `add` read, once its labels are filled in."""
    from classrep.answer_files import EDGES
    from classrep.sources.manifest import csv_cell

    rows = [each.to_dict() for each in found]
    has_times, has_boxes = (any(name in row for row in rows) for name in ("time", "box"))
    names = ["path", "label", *has_times * ["time"], *has_boxes * EDGES]
    writer = csv.DictWriter(sys.stdout, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(row | {"path": csv_cell(row["path"])} | dict(zip(EDGES, row.get("box", ()), strict=False)))


def _print_suggestions(found: list[Suggestion]) -> None:
    headings = found[0].guess.headings(1) if found and found[0].guess else []
    rows = ([image_name(each.item), *(each.guess.cells(1) if each.guess else [])] for each in found)
    table(["image", *headings], rows, left=max(len(headings), 1))


def _print_sorted(result: Sorted, output: Path) -> None:
    from classrep.sources.names import APART_FOLDERS

    folders = sorted(result.counts, key=lambda folder: (folder in APART_FOLDERS, folder))
    table(["folder", "images"], ([folder, f"{result.counts[folder]:,}"] for folder in folders))
    say(f"Wrote {counted(result.written, 'new file')} in {output}.")
    if result.removed:
        say(f"Removed {counted(result.removed, 'earlier file')} whose answer has changed.")
    if result.left:
        say(f"Left {counted(result.left, 'image')} where you put {'it' if result.left == 1 else 'them'}.")
