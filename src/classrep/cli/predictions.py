"""Print predictions as they come: a table for people, CSV or JSON lines for programs."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, TextIO

from classrep.cli.terminal import SIZING_ROWS, note, percent, table

if TYPE_CHECKING:
    from classrep.answer_files import Columns
    from classrep.images.item import Item
    from classrep.model.answers import Prediction


def print_predictions(
    predictions: Iterable[Prediction], columns: Columns, style: str = "table", stream: TextIO | None = None
) -> tuple[int, int]:
    """Print rows, and give the numbers of images and of unreadable ones. CSV and JSON can go to another `stream`."""
    from classrep.answer_files import write_csv, write_jsonl
    from classrep.model.answers import LIKENESS

    count = failures = 0

    def watched() -> Iterator[Prediction]:
        nonlocal count, failures
        for prediction in predictions:
            count += 1
            if prediction.error is not None:
                failures += 1
                note(f"Skipped {image_name(prediction)}: {prediction.error}.")
            yield prediction

    if style == "jsonl":
        write_jsonl(watched(), stream or sys.stdout)
    elif style == "csv":
        write_csv(watched(), columns, stream or sys.stdout)
    else:
        print_table(watched(), columns)
        note(columns.answer_type.KEY + columns.ranked * f" Likeness is {LIKENESS}.")
    return count, failures


def print_table(predictions: Iterable[Prediction], columns: Columns) -> None:
    predictions, headings = iter(predictions), columns.answer_type.headings(columns.top)
    first, unreadable = list(islice(predictions, SIZING_ROWS)), ["(unreadable)", *[""] * (len(headings) - 2), "-"]
    # It comes last and has a heading only if it is used, so images with no capture time show no trace of it.
    last = "taken" if any(each.taken for each in first) else ""
    rows = (
        [
            image_name(each),
            *(each.cells(columns.top) if each.error is None else unreadable),
            *columns.ranked * [percent(each.likeness)],
            each.taken or "",
        ]
        for each in chain(first, predictions)
    )
    table(["image", *headings, *columns.ranked * ["likeness"], last], rows, left=len(headings))


def image_name(prediction: Prediction | Item) -> str:
    name = str(prediction.path)
    if prediction.time is not None:
        name += f" at {prediction.time:.3f} s"
    if prediction.box is not None:
        name += f" [{', '.join(f'{edge:g}' for edge in prediction.box)}]"
    return name
