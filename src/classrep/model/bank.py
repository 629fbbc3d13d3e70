"""Bank: the representatives of a model's classes, by name. Every change gives a new bank."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded
from classrep.features.space import FeatureSpace
from classrep.model.base import BaseBank
from classrep.model.class_names import check_renaming, require_classes
from classrep.model.container import Pieces
from classrep.model.model import Model
from classrep.model.representative import NO_GROUP, Representative, group_id, parent_group

# Rows are summed in batches of about this many values, so that memory doesn't grow with their number.
BATCH_VALUES = 2**22
_SAMPLE_ARRAYS = ("sample", "sample_ids", "sample_groups", "sample_corrected")


class Row(NamedTuple):
    """One labelled image."""

    label: str
    id: int
    features: np.ndarray
    group: int = NO_GROUP

    @classmethod
    def of(cls, result: Embedded) -> Row:
        assert result.features is not None
        return cls(result.item.label or "", result.id, result.features, group_of(result))


def group_of(result: Embedded) -> int:
    """Boxes of one image share a group, unless the user named another."""
    group = group_id(result.item.group)
    return parent_group(result.parent_id) if group == NO_GROUP and result.item.box is not None else group


@dataclass(frozen=True, eq=False)
class Bank(BaseBank):
    width: int
    classes: Mapping[str, Representative] = field(default_factory=dict)

    model_type = Model

    @classmethod
    def empty(cls, space: FeatureSpace) -> Bank:
        return cls(space.width)

    @property
    def labels(self) -> list[str]:
        return sorted(self.classes)

    @cached_property
    def counts(self) -> dict[str, int]:
        return {label: self.classes[label].count for label in self.labels}

    def add(self, rows: Iterable[Row], *, corrected: bool = False) -> Bank:
        """With `corrected`, the images are marked as corrections, which a class always keeps."""
        classes, rows = dict(self.classes), iter(rows)
        while batch := list(islice(rows, max(1, BATCH_VALUES // self.width))):
            by_label = defaultdict(list)
            for row in batch:
                by_label[row.label].append(row)
            for label, own in by_label.items():
                classes[label] = classes.get(label, Representative.empty(self.width)).add(
                    np.array([row.id for row in own], np.uint64),
                    np.stack([row.features for row in own]),
                    np.array([row.group for row in own], np.uint64),
                    corrected=corrected,
                )
        return Bank(self.width, classes)

    def remove_images(self, rows: Collection[Row]) -> Bank:
        """Subtract images from every class that holds them. The rows' labels are ignored."""
        left = self._subtract(rows, {})
        for label in self.classes.keys() - left.classes.keys():
            raise ClassrepError(f"That would leave the class {label!r} with no image. Remove the class by its name.")
        return left

    def move(self, rows: Collection[Row]) -> Bank:
        """Subtract images from every class but the ones that the rows name. A class that loses them all goes."""
        spare = defaultdict(list)
        for row in rows:
            spare[row.label].append(row.id)
        return self._subtract(rows, spare)

    def heeding_corrections(self) -> Bank:
        """Take each corrected image out of any class that holds it uncorrected, whichever came first."""
        contested, rows = self.contested(), list[Row]()
        for label, each in self.classes.items() if len(contested) else ():
            places = np.flatnonzero(each.sample_corrected & np.isin(each.sample_ids, contested))
            rows += [Row(label, int(each.sample_ids[place]), each.sample[place]) for place in places]
        return self.move(rows)

    def _subtract(self, rows: Collection[Row], spare: Mapping[str, Collection[int]]) -> Bank:
        if not rows:
            return self
        ids, features = (
            np.array([row.id for row in rows], np.uint64),
            np.stack([row.features for row in rows]),
        )
        classes = dict(self.classes)
        for label, representative in self.classes.items():
            leaving = representative.holds(ids)
            if label in spare:
                leaving &= ~np.isin(ids, np.fromiter(spare[label], np.uint64))
            if leaving.any():
                classes[label] = representative.remove(ids[leaving], features[leaving])
        return Bank(self.width, {label: kept for label, kept in classes.items() if kept.count})

    def remove(self, labels: Collection[str]) -> Bank:
        require_classes(labels, self.classes)
        return Bank(self.width, {label: kept for label, kept in self.classes.items() if label not in labels})

    def rename(self, old: str, new: str, *, merge: bool = False) -> Bank:
        check_renaming(old, new, self.classes, merge=merge)
        return self.remove([old]).merge(Bank(self.width, {new: self.classes[old]}))

    def merge(self, other: Bank) -> Bank:
        classes = dict(self.classes)
        for label, theirs in other.classes.items():
            try:
                classes[label] = classes[label].merge(theirs) if label in classes else theirs
            except ClassrepError as error:
                raise ClassrepError(
                    f"Can't merge the class {label!r} exactly: {error}. "
                    "Use `add` with one side's images, which skips those already held."
                ) from None
        return Bank(self.width, classes).heeding_corrections()

    def is_same(self, other: Bank) -> bool:
        return self.classes == other.classes

    def holds(self, ids: np.ndarray) -> np.ndarray:
        return np.isin(ids, self._ids())

    def contested(self) -> np.ndarray:
        ids, counts = np.unique(self._ids(), return_counts=True)
        return ids[counts > 1]

    def derive(self, space: FeatureSpace, head: str, threads: int | None) -> Model:
        from classrep.model.derive import derive

        return derive(self, space, head, threads)

    def to_arrays(self, labels: Sequence[str]) -> dict[str, Pieces]:
        classes = [self.classes[label] for label in labels]
        arrays: dict[str, Pieces] = {
            name: [getattr(each, name) for each in classes] for name in ("ids", *_SAMPLE_ARRAYS)
        }
        arrays["totals"] = [each.total[None] for each in classes]
        arrays["sample_counts"] = np.array([len(each.sample) for each in classes], np.int64)
        return arrays

    @classmethod
    def from_arrays(cls, counts: Mapping[str, int], arrays: Mapping[str, np.ndarray], space: FeatureSpace) -> Bank:
        if arrays["totals"].shape[1] != space.width or sum(counts.values()) != len(arrays["ids"]):
            raise ValueError("the representatives are for other features or other images")
        ids = np.split(arrays["ids"], np.cumsum(list(counts.values()))[:-1])
        edges = np.cumsum(arrays["sample_counts"])[:-1]
        samples = (np.split(arrays[name], edges) for name in _SAMPLE_ARRAYS)
        return cls(space.width, dict(zip(counts, map(Representative, arrays["totals"], ids, *samples), strict=True)))

    def _ids(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.uint64), *(each.ids for each in self.classes.values())])
