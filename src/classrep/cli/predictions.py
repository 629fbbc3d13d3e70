"""Print predictions as they come: a table for people, CSV or JSON lines for programs."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from classrep.cli.terminal import note, percent, table

if TYPE_CHECKING:
    from classrep.model.predictor import Prediction


def print_predictions(
    predictions: Iterable[Prediction], style: str, top: int = 1, boxes: bool = False, ranked: bool = False
) -> tuple[int, int]:
    """Print rows of `top` classes each, and give the numbers of images and of unreadable ones."""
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
        rows = (_table_row(p, top) + ranked * ["-" if p.likeness is None else f"{p.likeness:.3f}"] for p in watched())
        table(header + ranked * ["likeness"], rows, left=len(header) - 1)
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
    from classrep.sources.manifest import csv_cell

    ranks = [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "confidence")]
    edges = ["left", "top", "right", "bottom"] if boxes else []
    header = ["path", "label", "confidence", "unknown", *ranked * ["likeness"], *ranks, *edges, "error"]
    writer = csv.DictWriter(sys.stdout, header, lineterminator="\n")
    writer.writeheader()
    for prediction in predictions:
        row: dict[str, object] = {
            "path": csv_cell(prediction.path or ""),
            "error": csv_cell(prediction.error or ""),
        }
        row |= dict(zip(edges, prediction.box or (), strict=False))
        if prediction.likeness is not None:
            row["likeness"] = f"{prediction.likeness:.6f}"
        if prediction.unknown is not None:
            row["unknown"] = str(prediction.unknown).lower()
        for rank, candidate in enumerate(prediction.top, start=1):
            suffix = f"_{rank}" if rank > 1 else ""
            row[f"label{suffix}"] = csv_cell(candidate.label)
            row[f"confidence{suffix}"] = None if candidate.confidence is None else f"{candidate.confidence:.6f}"
        writer.writerow(row)
