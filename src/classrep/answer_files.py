"""Write answers as they come, as CSV or as JSON lines."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from classrep.model.answers import Prediction
from classrep.sources.columns import PROBABILITY_PREFIX
from classrep.sources.label_lists import label_cell
from classrep.sources.labels import readable
from classrep.sources.manifest import csv_cell

EDGES = ("left", "top", "right", "bottom")


@dataclass(frozen=True)
class Columns:
    """What a table of answers shows, which must be known before the first of them.

    `answer_type` and `labels` are the model's. It has `top` classes, any boxes' edges, any frames' times, and a
    ranking's likeness.
    """

    answer_type: type[Prediction] = Prediction
    labels: Sequence[str] = ()
    top: int = 1
    boxes: bool = False
    times: bool = False
    ranked: bool = False

    @property
    def names(self) -> list[str]:
        spread = {
            "top": [f"{name}_{rank}" for rank in range(2, self.top + 1) for name in ("label", "confidence")],
            "probabilities": [_probability_column(label) for label in self.labels],
        }
        answer = [column for name in self.answer_type.ANSWER for column in spread.get(name, [name])]
        extras = [*self.ranked * ["likeness"], *self.boxes * EDGES, *self.times * ["time"]]
        return ["path", *answer, *extras, "taken", "error"]


def write_jsonl(predictions: Iterable[Prediction], stream: TextIO) -> None:
    for prediction in predictions:
        stream.write(json.dumps(prediction.to_dict()) + "\n")


def write_csv(predictions: Iterable[Prediction], columns: Columns, stream: TextIO) -> None:
    writer = csv.DictWriter(stream, columns.names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for prediction in predictions:
        writer.writerow(csv_row(prediction))


def csv_row(prediction: Prediction) -> dict[str, object]:
    row: dict[str, Any] = prediction.to_dict()
    for rank, candidate in enumerate(row.pop("top", [])[1:], start=2):
        row |= {f"label_{rank}": candidate["label"], f"confidence_{rank}": candidate["confidence"]}
    row |= {_probability_column(label): chance for label, chance in row.pop("probabilities", {}).items()}
    row["labels"] = label_cell(row.get("labels", ()))
    row["regions"] = ";".join(" ".join(f"{edge:.0f}" for edge in region) for region in row.get("regions", ()))
    return {name: _cell(value) for name, value in row.items()} | dict(zip(EDGES, prediction.box or (), strict=False))


def _probability_column(label: str) -> str:
    return PROBABILITY_PREFIX + readable(label)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6f}"
    return csv_cell(readable(value)) if isinstance(value, str) else value
