"""Print predictions as they come: a table for people, CSV or JSON lines for programs."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, TextIO

from classrep.cli.terminal import SIZING_ROWS, note, percent, table

if TYPE_CHECKING:
    from classrep.model.answers import Prediction


@dataclass(frozen=True)
class Shape:
    """A format and its columns: `top` classes, any boxes' edges, any frames' times, and a ranking's likeness.

    With `key`, a table is followed by a sentence on each of its scales.
    """

    style: str = "table"
    top: int = 1
    boxes: bool = False
    times: bool = False
    ranked: bool = False
    key: bool = True


def print_predictions(predictions: Iterable[Prediction], shape: Shape, stream: TextIO | None = None) -> tuple[int, int]:
    """Print rows, and give the numbers of images and of unreadable ones. CSV and JSON can go to another `stream`."""
    count = failures = 0

    def watched() -> Iterator[Prediction]:
        nonlocal count, failures
        for prediction in predictions:
            count += 1
            if prediction.error is not None:
                failures += 1
                note(f"Skipped {_image_name(prediction)}: {prediction.error}.")
            yield prediction

    if shape.style == "jsonl":
        for prediction in watched():
            print(json.dumps(prediction.to_dict()), file=stream)
    elif shape.style == "csv":
        _print_csv(watched(), shape, stream or sys.stdout)
    else:
        _print_table(watched(), shape)
    return count, failures


def _print_table(predictions: Iterator[Prediction], shape: Shape) -> None:
    from classrep.model.answers import CONFIDENCE, LIKENESS

    first = list(islice(predictions, SIZING_ROWS))
    header = ["image", "answer", *(["next"] if shape.top > 1 else []), "confidence"]
    # It comes last and has a heading only if it is used, so images with no capture time show no trace of it.
    last = "taken" if any(each.taken for each in first) else ""
    rows = (
        [*_table_row(each, shape.top), *shape.ranked * [percent(each.likeness)], each.taken or ""]
        for each in chain(first, predictions)
    )
    table([*header, *shape.ranked * ["likeness"], last], rows, left=len(header) - 1)
    if shape.key:
        note(f"Confidence is {CONFIDENCE}." + shape.ranked * f" Likeness is {LIKENESS}.")


def _image_name(prediction: Prediction) -> str:
    name = str(prediction.path)
    if prediction.time is not None:
        name += f" at {prediction.time:.3f} s"
    if prediction.box is not None:
        name += f" [{', '.join(f'{edge:g}' for edge in prediction.box)}]"
    return name


def _table_row(prediction: Prediction, top: int) -> list[str]:
    if prediction.error is not None:
        answer, confidence = "(unreadable)", None
    elif prediction.unknown:
        answer, confidence = f"unknown (closest: {prediction.label})", None
    else:
        answer, confidence = str(prediction.label), prediction.confidence
    others = ", ".join(
        other.label if confidence is None else f"{other.label} {percent(other.confidence)}"
        for other in prediction.top[1:]
    )
    return [_image_name(prediction), answer, *([others] if top > 1 else []), percent(confidence)]


def _print_csv(predictions: Iterable[Prediction], shape: Shape, stream: TextIO) -> None:
    from classrep.model.answers import ANSWER_FIELDS
    from classrep.sources.labels import readable
    from classrep.sources.manifest import csv_cell

    def cell(value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return f"{value:.6f}"
        return csv_cell(readable(value)) if isinstance(value, str) else value

    names = ["path", *(field.name for field in ANSWER_FIELDS if field.in_csv), *shape.ranked * ["likeness"]]
    ranks = [f"{name}_{rank}" for rank in range(2, shape.top + 1) for name in ("label", "confidence")]
    edges = ["left", "top", "right", "bottom"] if shape.boxes else []
    closing = [*shape.times * ["time"], "taken", "error"]
    writer = csv.DictWriter(stream, [*names, *ranks, *edges, *closing], lineterminator="\n")
    writer.writeheader()
    for prediction in predictions:
        row = {name: cell(getattr(prediction, name)) for name in (*names, *closing)}
        for rank, candidate in enumerate(prediction.top[1:], start=2):
            row |= {f"label_{rank}": cell(candidate.label), f"confidence_{rank}": cell(candidate.confidence)}
        writer.writerow(row | dict(zip(edges, prediction.box or (), strict=False)))
