"""Folds: which samples are held out together, so that each is scored by heads that never saw it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from classrep.model.table import SampleTable

FOLDS = 10
MAX_QUERIES = 5000
NEVER_HELD = -1


class Fold(NamedTuple):
    held: np.ndarray  # (rows,) whether each row of the table is taken out
    places: np.ndarray  # which of the queries this fold scores


@dataclass(frozen=True, eq=False)
class Folds:
    """The queries are the rows that get scored. One image stands for each set of near-copies."""

    queries: np.ndarray  # (queries,) ascending rows of the table
    numbers: np.ndarray  # (rows,) each row's fold
    has_class: np.ndarray  # (FOLDS, classes) whether a class has any image left without that fold

    @classmethod
    def of(cls, table: SampleTable, limit: int = MAX_QUERIES) -> Folds:
        """A sample can't be a query if its fold holds all of its class, or all of the others."""
        queries = table.spread(table.is_first & table.is_drawn, limit)
        numbers = _assign(table, queries)
        has_class = np.array([table.total_by_class(numbers != n) > 0 for n in range(FOLDS)])
        has_rival = has_class.sum(axis=1) >= min(2, len(table.classes))
        own = numbers[queries]
        return cls(queries[has_class[own, table.labels[queries]] & has_rival[own]], numbers, has_class)

    def __iter__(self) -> Iterator[Fold]:
        own = self.numbers[self.queries]
        return (Fold(self.numbers == number, np.flatnonzero(own == number)) for number in np.unique(own))


def _assign(table: SampleTable, queries: np.ndarray) -> np.ndarray:
    """Assign whole units to folds, so that related images never test each other, and spread each class evenly."""
    # Classes go in the order of their content, so that their names change nothing.
    lowest = np.full(len(table.classes), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(lowest, table.labels, table.ids)
    order = queries[np.lexsort((table.units[queries], lowest[table.labels[queries]]))]
    units, first = np.unique(table.units[order], return_index=True)
    numbers = np.full(len(table.labels), NEVER_HELD)
    assigned = np.isin(table.units, units)
    numbers[assigned] = (np.argsort(np.argsort(first)) % FOLDS)[np.searchsorted(units, table.units[assigned])]
    return numbers
