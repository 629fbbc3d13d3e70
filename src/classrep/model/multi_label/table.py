"""LabelTable: a bank's sample as arrays, with its near-copies found and its folds assigned."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from classrep.features.space import FeatureSpace
from classrep.model.algebra import unit_rows
from classrep.model.folds import FOLDS
from classrep.model.multi_label.records import Record, membership
from classrep.model.multi_label.regions import Sample, overviews
from classrep.model.multi_label.sampling import stands_for
from classrep.model.related import find_relations
from classrep.model.representative import NO_GROUP, Representative

if TYPE_CHECKING:
    from classrep.model.multi_label.bank import LabelBank

# Near-copies are looked for among this many images of each label.
MAX_COMPARED = 1024
# At least this many images, or else half of them, count fully in the whitening.
ENOUGH_TO_WHITEN = 64


@dataclass(frozen=True, eq=False)
class LabelTable:
    """Rows are the sampled images, by ascending content id. Columns are the labels, by name."""

    ids: list[int]
    labels: list[str]
    records: list[Record]
    samples: list[Sample]
    overviews: np.ndarray  # (rows, 2 * channels)
    shown: np.ndarray  # (rows, labels)
    judged: np.ndarray  # (rows, labels)
    copies: np.ndarray  # (rows,) the number of each image's set of near-copies
    weights: np.ndarray  # (rows,) 1, shared among near-copies that have the same labels
    stands_for: np.ndarray  # (rows,) how many of the bank's images each one stands for
    folds: np.ndarray  # (rows,) under FOLDS

    @classmethod
    def of(cls, bank: LabelBank, threads: int) -> LabelTable:
        ids, labels = sorted(bank.samples), list(bank.counts)
        records, samples = [bank.records[key] for key in ids], [bank.samples[key] for key in ids]
        whole = np.concatenate([overviews(sample.regions()[None]) for sample in samples])
        shown = membership([record.shown for record in records], labels)
        judged = membership([record.judged for record in records], labels)
        groups = np.array([record.group for record in records], np.uint64)
        copies = _copies(whole, shown, groups, threads)
        _, alike, sizes = np.unique(np.column_stack([copies, shown]), axis=0, return_inverse=True, return_counts=True)
        grouped = np.flatnonzero(groups != NO_GROUP)
        units = _connected(len(ids), [(np.arange(len(ids)), copies), (grouped, groups[grouped])])
        weights, inverse_chances = 1 / sizes[alike.ravel()], stands_for(ids, bank.records, len(bank.names))
        folds = _folds(units, shown, judged)
        return cls(ids, labels, records, samples, whole, shown, judged, copies, weights, inverse_chances, folds)

    @property
    def whitening_weights(self) -> np.ndarray:
        """All labels share the whitening. To leave them be, images that came for just a few hardly count in it."""
        breadth = self.judged.sum(axis=1) + 1e-3
        full = np.sort(breadth)[::-1][min(ENOUGH_TO_WHITEN, len(breadth) // 2)]
        return self.weights * np.minimum(breadth / full, 1) ** 4

    @property
    def learns_from(self) -> np.ndarray:
        """(FOLDS + 1, rows): which images the fit of each fold may see. The last fit, the model's own, sees all."""
        return self.folds != np.arange(FOLDS + 1)[:, None]


def _copies(whole: np.ndarray, shown: np.ndarray, groups: np.ndarray, threads: int) -> np.ndarray:
    """Find near-copies as a classifier does, taking each label's images, and those with none, for a class."""
    members = [np.flatnonzero(column)[:MAX_COMPARED] for column in [*shown.T, ~shown.any(axis=1)] if column.any()]
    vectors, blank = unit_rows(whole), Representative.empty(whole.shape[1])
    # Each image is a unit of its own, so that the units that come back are the sets of near-copies and no more.
    classes = [
        replace(blank, sample=vectors[rows], sample_ids=rows, sample_groups=np.zeros_like(groups[rows]))
        for rows in members
    ]
    relations = find_relations(classes, FeatureSpace.of_vectors(whole.shape[1]), threads)
    links = []
    for rows, found in zip(members, relations, strict=True):
        # Images that the user put in different groups aren't copies, however alike they look.
        _, sets = np.unique(np.column_stack([found.units.astype(np.uint64), groups[rows]]), axis=0, return_inverse=True)
        links.append((rows, sets.ravel()))
    return _connected(len(whole), links)


def _connected(count: int, links: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Number the sets of rows that are linked. Each pair of arrays links those of its rows that have equal keys."""
    starts, ends = [], []
    for rows, keys in links:
        _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
        starts.append(rows)
        ends.append(rows[first][sets])
    edges = np.concatenate(starts), np.concatenate(ends)
    return np.asarray(connected_components(coo_array((np.ones(len(edges[0])), edges), (count, count)), False)[1])


def _folds(units: np.ndarray, shown: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Assign whole units to folds, so that related images never test each other, and spread each label evenly."""
    folds, sizes = np.full(units.max() + 1, -1), np.zeros(FOLDS, int)
    for rows in _in_turn(shown, judged):
        members = np.unique(units[rows])
        own = np.bincount(folds[members] + 1, minlength=FOLDS + 1)[1:]
        for unit in members[folds[members] < 0]:
            folds[unit] = fold = np.lexsort((sizes, own))[0]
            own[fold] += 1
            sizes[fold] += 1
    return folds[units]


def _in_turn(shown: np.ndarray, judged: np.ndarray) -> Iterator[Sequence[int]]:
    """Yield sets of rows: each label's, the rarest first, and then the rest. Ties go by content, not by name.

    The labels that were judged on the most images are dealt with first, so that a later label leaves their folds be.
    """
    counts = judged.sum(axis=0)
    for count in np.unique(counts)[::-1]:
        labels = [np.flatnonzero(column).tolist() for column in shown.T[counts == count]]
        yield from sorted(labels, key=lambda rows: (len(rows), rows))
        yield np.flatnonzero(judged[:, counts == count].any(axis=1)).tolist()
    yield range(len(shown))
