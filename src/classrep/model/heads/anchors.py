"""AnchorHead: makes a corrected image, and whatever is very like it, get the label that the user gave."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from classrep.model.algebra import to_half_precision, unit_rows
from classrep.model.heads.base import Head, Match
from classrep.model.table import SampleTable

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# An anchor pulls fully within this share of its reach, and then less and less.
FULL_PULL = 0.5
# Its reach is at most the usual distance between neighbouring images, but that is taken to be between these.
USUAL_DISTANCE = (0.1, 0.5)
MIN_REACH = 1e-3
NEIGHBOUR_SAMPLES, CHUNK_ROWS = 256, 2048


@dataclass(frozen=True, eq=False)
class AnchorHead(Head):
    """Adds to a class's score and likeness near each of its anchors. A distance is 1 minus a cosine."""

    anchors: np.ndarray  # (k, width) of length 1
    owner: np.ndarray  # (k,) the class of each
    reaches: np.ndarray  # (k,) the distance at which its pull ends
    score_pulls: np.ndarray  # (k,)
    likeness_pulls: np.ndarray  # (k,)
    class_count: int

    def match(self, features: np.ndarray) -> Match:
        distances = 1 - unit_rows(features) @ self.anchors.T
        nearness = ((1 - distances / self.reaches) / np.float32(1 - FULL_PULL)).clip(0, 1)
        rows, near = np.nonzero(nearness)
        match = Match(*np.zeros((2, len(features), self.class_count), np.float32))
        for values, pulls in zip(match, (self.score_pulls, self.likeness_pulls), strict=True):
            np.maximum.at(values, (rows, self.owner[near]), nearness[rows, near] * pulls[near])
        return match

    def add_match(self, op: Builder, features: str) -> tuple[str, str]:
        cosines = op("MatMul", op("Div", features, op.length(features)), op.compact(self.anchors.T))
        inside = op("Sub", 1.0, op("Div", op("Sub", 1.0, cosines), self.reaches))
        nearness = op("Clip", op("Div", inside, 1 - FULL_PULL), 0.0, 1.0)
        scores, likeness = (
            op("Relu", op.highest_by(op("Mul", nearness, pulls), self.owner, self.class_count))
            for pulls in (self.score_pulls, self.likeness_pulls)
        )
        return scores, likeness


def anchor(
    table: SampleTable, rows: np.ndarray, pulls: tuple[np.ndarray, np.ndarray], look: Callable[[np.ndarray], np.ndarray]
) -> AnchorHead:
    """Anchor some rows, with the pulls on score and likeness that each needs. `look` gives rows' pooled features.

    An anchor reaches neither an example of another class nor as far as unrelated images usually are from each
    other. So one wrong correction can't capture the rest of its kind.
    """
    anchors = to_half_precision(unit_rows(look(rows)))
    some = np.sort(np.argsort(table.ids, kind="stable")[:NEIGHBOUR_SAMPLES])
    probes = unit_rows(look(some))
    rival, neighbour = np.full(len(rows), 2, np.float32), np.full(len(some), 2, np.float32)
    for chunk in np.split(np.arange(len(table.ids)), range(CHUNK_ROWS, len(table.ids), CHUNK_ROWS)):
        others = unit_rows(look(chunk))
        is_rival = table.labels[rows, None] != table.labels[chunk]
        rival = np.minimum(rival, np.where(is_rival, 1 - anchors @ others.T, 2).min(axis=1))
        is_unrelated = table.units[some, None] != table.units[chunk]
        neighbour = np.minimum(neighbour, np.where(is_unrelated, 1 - probes @ others.T, 2).min(axis=1))
    reaches = np.minimum(rival, np.median(neighbour).clip(*USUAL_DISTANCE)).clip(min=MIN_REACH)
    score_pulls, likeness_pulls = (each.astype(np.float32) for each in pulls)
    return AnchorHead(anchors, table.labels[rows], reaches, score_pulls, likeness_pulls, len(table.classes))
