"""Print predictions as they come: a table for people, CSV or JSON lines for programs."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from classrep.cli.terminal import note, percent, table

if TYPE_CHECKING:
    from classrep.model.answers import Prediction


def print_predictions(
    predictions: Iterable[Prediction],
    style: str,
    top: int = 1,
    boxes: bool = False,
    ranked: bool = False,
    key: bool = True,
) -> tuple[int, int]:
    """Print rows of `top` classes each, and give the numbers of images and of unreadable ones.

    With `key`, a table is followed by a sentence on each of its scales.
    """
    count = failures = 0

    def watched() -> Iterator[Prediction]:
        nonlocal count, failures
        for prediction in predictions:
            count += 1
            if prediction.error is not None:
                failures += 1
                note(f"Skipped {prediction.path}: {prediction.error}.")
            yield prediction

    if style == "jsonl":
        for prediction in watched():
            print(json.dumps(prediction.to_dict()))
    elif style == "csv":
        _print_csv(watched(), top, boxes, ranked)
    else:
        header = ["image", "answer", *(["next"] if top > 1 else []), "confidence"]
        rows = (_table_row(p, top) + ranked * [percent(p.likeness)] for p in watched())
        table(header + ranked * ["likeness"], rows, left=len(header) - 1)
        if key:
            from classrep.model.answers import CONFIDENCE, LIKENESS

            note(f"Confidence is {CONFIDENCE}." + ranked * f" Likeness is {LIKENESS}.")
    return count, failures


def _table_row(prediction: Prediction, top: int) -> list[str]:
    image = str(prediction.path)
    if prediction.box is not None:
        image += f" [{', '.join(f'{edge:g}' for edge in prediction.box)}]"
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
    return [image, answer, *([others] if top > 1 else []), percent(confidence)]


def _print_csv(predictions: Iterable[Prediction], top: int, boxes: bool, ranked: bool) -> None:
    from classrep.model.answers import ANSWER_FIELDS
    from classrep.sources.manifest import csv_cell

    def cell(value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return f"{value:.6f}"
        return csv_cell(value) if isinstance(value, str) else value

    names = ["path", *(field.name for field in ANSWER_FIELDS if field.in_csv), *ranked * ["likeness"]]
    ranks = [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "confidence")]
    edges = ["left", "top", "right", "bottom"] if boxes else []
    writer = csv.DictWriter(sys.stdout, [*names, *ranks, *edges, "error"], lineterminator="\n")
    writer.writeheader()
    for prediction in predictions:
        row = {name: cell(getattr(prediction, name)) for name in (*names, "error")}
        for rank, candidate in enumerate(prediction.top[1:], start=2):
            row |= {f"label_{rank}": cell(candidate.label), f"confidence_{rank}": cell(candidate.confidence)}
        writer.writerow(row | dict(zip(edges, prediction.box or (), strict=False)))
