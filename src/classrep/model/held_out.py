"""HeldOut: how each head matched each query while the query's fold was taken out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from classrep.model.algebra import top_classes
from classrep.model.folds import Folds
from classrep.model.heads.base import Draft, Match
from classrep.model.table import SampleTable
from classrep.threads import ordered_map

# Classes further down than this hold too little probability to matter. With very many queries, fewer are kept.
MAX_RIVALS, MIN_RIVALS, MAX_ENTRIES = 64, 12, 2**20
CHUNK_VALUES = 2**22
# Stands for the score of a class that a fold lacks. It is finite, so that sums and differences stay numbers.
ABSENT = -1e4


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A query's columns are its own class, and then its closest rivals."""

    classes: np.ndarray  # (queries, columns)
    is_present: np.ndarray  # (queries, columns) whether the fold has that class
    folds: np.ndarray  # (queries,)
    is_stray: np.ndarray  # (queries,)
    scores: np.ndarray  # (heads, queries, columns)
    likeness: np.ndarray  # (heads, queries, columns)

    @classmethod
    def of(
        cls,
        table: SampleTable,
        folds: Folds,
        drafts: Sequence[Draft],
        rough_scores: Callable[[np.ndarray], np.ndarray],
        threads: int,
    ) -> HeldOut:
        """`rough_scores` gives rows' scores for all classes, to choose their rivals by."""
        step = max(1, CHUNK_VALUES // max(len(table.classes), len(table.classes[0].total)))

        def chunks(values: np.ndarray) -> list[np.ndarray]:
            return np.split(values, range(step, len(values), step))

        def columns_of(rows: np.ndarray) -> np.ndarray:
            needs_choice = columns < len(table.classes)
            scores = rough_scores(rows) if needs_choice else np.zeros((len(rows), columns))
            scores[np.arange(len(rows)), table.labels[rows]] = np.inf
            return top_classes(scores, columns)

        columns = min(len(table.classes), int(np.clip(MAX_ENTRIES // len(folds.queries), MIN_RIVALS, MAX_RIVALS)))
        classes = np.concatenate(list(ordered_map(columns_of, chunks(folds.queries), threads)))
        matches = np.empty((2, len(drafts), *classes.shape), np.float32)

        def score(number: int) -> None:
            for fold in folds:
                matcher = drafts[number].without(fold)
                for places in chunks(fold.places):
                    for kept, values in zip(matches, matcher(folds.queries[places]), strict=True):
                        kept[number, places] = np.take_along_axis(values, classes[places], axis=1)

        list(ordered_map(score, range(len(drafts)), threads))
        numbers = folds.numbers[folds.queries]
        return cls(
            classes, folds.has_class[numbers[:, None], classes], numbers, table.is_stray[folds.queries], *matches
        )

    @property
    def labels(self) -> np.ndarray:
        return self.classes[:, 0]

    def only_heads(self, heads: Sequence[int]) -> HeldOut:
        return replace(self, scores=self.scores[list(heads)], likeness=self.likeness[list(heads)])

    def only_queries(self, wanted: np.ndarray) -> HeldOut:
        plain = self.classes[wanted], self.is_present[wanted], self.folds[wanted], self.is_stray[wanted]
        return HeldOut(*plain, self.scores[:, wanted], self.likeness[:, wanted])

    def scores_by(self, weights: np.ndarray) -> np.ndarray:
        return np.where(self.is_present, np.tensordot(weights.astype(np.float32), self.scores, 1), ABSENT)

    def match_by(self, score_weights: np.ndarray, likeness_weights: np.ndarray) -> Match:
        return Match(self.scores_by(score_weights), np.tensordot(likeness_weights, self.likeness, 1))


def is_right(scores: np.ndarray) -> np.ndarray:
    """Whether each query's own class beats all its rivals."""
    return np.asarray(scores[:, 0] > scores[:, 1:].max(axis=1, initial=ABSENT))
