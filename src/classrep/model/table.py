"""SampleTable: all classes' samples as one table, from which heads are derived."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classrep.model.algebra import runs
from classrep.model.related import Relations
from classrep.model.representative import Representative, sample_size

EVERY_COLUMN = slice(None)


@dataclass(frozen=True, eq=False)
class SampleTable:
    """Each array has one entry for each sampled image, class by class. See `Relations` for the last four."""

    classes: Sequence[Representative]
    labels: np.ndarray  # the class's number
    places: np.ndarray  # in the class's sample
    ids: np.ndarray
    is_corrected: np.ndarray
    units: np.ndarray
    weights: np.ndarray
    is_first: np.ndarray
    is_stray: np.ndarray

    @classmethod
    def of(cls, classes: Sequence[Representative], relations: Iterable[Relations] | None = None) -> SampleTable:
        """Without `relations`, only images that share a group are related."""
        sizes = [len(each.sample) for each in classes]
        return cls(
            classes,
            np.repeat(np.arange(len(classes)), sizes),
            np.concatenate(list(map(np.arange, sizes))),
            np.concatenate([each.sample_ids for each in classes]),
            np.concatenate([each.sample_corrected for each in classes]) == 1,
            *map(np.concatenate, zip(*(relations or map(Relations.as_given, classes)), strict=True)),
        )

    @cached_property
    def is_drawn(self) -> np.ndarray:
        """Whether a row is part of the fair draw of its class, rather than kept only as a correction."""
        return ~self.is_corrected | (self.places < sample_size(len(self.classes[0].total)))

    def total_by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels, values, len(self.classes))

    def independent_counts(self) -> np.ndarray:
        """Give each class's number of images, with near-copies counted once. Past the sample it is an estimate."""
        drawn, first = self.total_by_class(self.is_drawn), self.total_by_class(self.is_drawn & self.is_first)
        shares = np.where(drawn > 0, first / drawn.clip(min=1), 1)
        return np.round(shares * [each.count for each in self.classes]).astype(np.int64)

    def features(self, rows: np.ndarray, columns: slice = EVERY_COLUMN) -> np.ndarray:
        """Gather rows' features in fp32. They stay in their classes, since a copy of all could be large."""
        labels, places = self.labels[rows], self.places[rows]
        gathered = np.empty((len(labels), len(self.classes[0].total[columns])), np.float32)
        for own in runs(labels):
            gathered[own] = self.classes[labels[own.start]].sample[places[own], columns]
        return gathered

    def spread(self, wanted: np.ndarray, limit: int, *, run: int = 1) -> np.ndarray:
        """Choose up to `limit` of the wanted rows, evenly over the classes, whatever those are named.

        They are taken in runs of `run` from each class, corrections first. A class of one such row is left
        out: it shows no variation, and can't be held out.
        """
        rows = np.flatnonzero(wanted & (self.total_by_class(wanted)[self.labels] > 1))
        rows = rows[np.lexsort((~self.is_corrected[rows], self.labels[rows]))]
        start = np.searchsorted(self.labels[rows], self.labels[rows])
        rank = np.arange(len(rows)) - start
        return np.sort(rows[np.lexsort((rank, self.ids[rows][start], rank // run))[:limit]])
