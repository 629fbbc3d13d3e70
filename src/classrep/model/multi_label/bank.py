"""LabelBank: every image's labels, and the regions of a bounded sample. Every change gives a new bank."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from classrep.features.space import FeatureSpace
from classrep.model.base import BaseBank
from classrep.model.class_names import check_renaming, require_classes
from classrep.model.container import Pieces
from classrep.model.multi_label.model import LabelModel
from classrep.model.multi_label.records import Names, Record, records_from_arrays, records_to_arrays, union
from classrep.model.multi_label.regions import Grid, Sample
from classrep.model.multi_label.sampling import kept

# The sample is cut back whenever it has grown by this many images, so that memory doesn't grow with their number.
BATCH = 1024


class Row(NamedTuple):
    """One image, with what was said of it."""

    id: int
    features: np.ndarray
    record: Record


@dataclass(frozen=True, eq=False)
class LabelBank(BaseBank):
    """Both mappings go by content id."""

    grid: Grid
    records: Mapping[int, Record] = field(default_factory=dict)
    samples: Mapping[int, Sample] = field(default_factory=dict)

    model_type = LabelModel

    @classmethod
    def empty(cls, space: FeatureSpace) -> LabelBank:
        return cls(Grid.of(space))

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(label for record in self.records.values() for label in record.shown).items()))

    @cached_property
    def names(self) -> Names:
        """All the labels that some image was judged for, even those that none shows."""
        return frozenset().union(*{record.judged for record in self.records.values()})

    @property
    def images(self) -> int:
        return len(self.records)

    def ids_of(self, label: str | None = None) -> np.ndarray:
        """Give the content ids of the images that show a label, or of all images, ascending."""
        chosen = (key for key, record in self.records.items() if label is None or label in record.shown)
        return np.array(sorted(chosen), np.uint64)

    def holds(self, ids: np.ndarray) -> np.ndarray:
        return np.array([key in self.records for key in ids.tolist()], bool)

    def add(self, rows: Iterable[Row], *, corrected: bool = False) -> LabelBank:
        """Learn images, or more labels of those already held.

        With `corrected`, what the rows say of an image replaces what was known, for every label that there now is.
        An image that was judged for no label in particular is taken to show none of the bank's.
        """
        records, samples, names = dict(self.records), dict(self.samples), self.names
        limit, seen = len(samples) + BATCH, set[int]()
        for key, features, record in rows:
            if corrected or not record.judged:
                judged = union(record.judged, self.names)
                record = record._replace(judged=judged, settled=judged if corrected else frozenset())
            if not record.judged:
                continue
            if key in records:
                replaces = corrected and key not in seen
                record = records[key].replaced_by(record) if replaces else records[key].joined(record)
            seen.add(key)
            records[key], names = record, union(names, record.judged)
            if key not in samples:
                samples[key] = Sample.of(self.grid.split(features[None])[0])
            if len(samples) > limit:
                samples = {each: samples[each] for each in kept(samples, records, len(names))}
                limit = len(samples) + BATCH
        return self._of(records, samples)

    def forget(self, ids: Iterable[int]) -> LabelBank:
        """Drop images. A label that loses them all goes, and the sample doesn't refill."""
        gone = set(map(int, ids))
        return self._of({key: record for key, record in self.records.items() if key not in gone}, self.samples)

    def remove(self, labels: Collection[str]) -> LabelBank:
        """Drop labels. Their images stay, unless they were judged for nothing else."""
        require_classes(labels, self.counts)
        return self._without(frozenset(labels)) if labels else self

    def rename(self, old: str, new: str, *, merge: bool = False) -> LabelBank:
        check_renaming(old, new, self.counts, merge=merge)
        # What was said of a name that no image shows was said of something else.
        bank = self if new in self.counts else self._without(frozenset([new]))
        return self._of({key: record.renamed(old, new) for key, record in bank.records.items()}, bank.samples)

    def merge(self, other: LabelBank) -> LabelBank:
        both = {key: self.records[key].joined(other.records[key]) for key in self.records.keys() & other.records.keys()}
        return self._of({**self.records, **other.records, **both}, {**other.samples, **self.samples})

    def is_same(self, other: LabelBank) -> bool:
        return self.records == other.records and self.samples.keys() == other.samples.keys()

    def derive(self, space: FeatureSpace, head: str, threads: int | None) -> LabelModel:
        from classrep.model.multi_label.derive import derive

        return derive(self, space, threads).model

    def to_arrays(self, labels: Sequence[str]) -> dict[str, Pieces]:
        ids, shape = sorted(self.samples), (0, self.grid.regions, self.grid.channels)
        return {
            **records_to_arrays(self.records),
            "sample_ids": np.array(ids, np.uint64),
            "sample_levels": [np.zeros(shape, np.int8), *(self.samples[key].levels[None] for key in ids)],
            "sample_steps": [np.zeros(shape[:2], np.float32), *(self.samples[key].steps[None] for key in ids)],
        }

    @classmethod
    def from_arrays(cls, counts: Mapping[str, int], arrays: Mapping[str, np.ndarray], space: FeatureSpace) -> LabelBank:
        grid, samples = Grid.of(space), map(Sample, arrays["sample_levels"], arrays["sample_steps"])
        bank = cls(grid, records_from_arrays(arrays), dict(zip(arrays["sample_ids"].tolist(), samples, strict=True)))
        is_whole = bank.counts == counts and bank.samples.keys() <= bank.records.keys()
        if not is_whole or arrays["sample_levels"].shape[1:] != (grid.regions, grid.channels):
            raise ValueError("the samples are for other features or other images")
        return bank

    def _without(self, labels: Names) -> LabelBank:
        left = ((key, record.without(labels)) for key, record in self.records.items())
        return self._of({key: record for key, record in left if record.judged}, self.samples)

    def _of(self, records: Mapping[int, Record], samples: Mapping[int, Sample]) -> LabelBank:
        chosen = kept(samples.keys() & records.keys(), records, len(LabelBank(self.grid, records).names))
        return LabelBank(self.grid, records, {key: samples[key] for key in chosen})
