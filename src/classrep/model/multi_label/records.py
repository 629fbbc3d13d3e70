"""Record: what a model was told of one image. Joining two records gives the same, whichever came first."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from classrep.model.representative import NO_GROUP

Names: TypeAlias = frozenset[str]
# A box's edges are whole steps of this many across the image.
STEPS = 255


class Place(NamedTuple):
    """A box around one thing."""

    label: str
    left: int
    top: int
    right: int
    bottom: int


class Record(NamedTuple):
    """`judged` are the labels that the image was looked at for, and `shown` those of them that it has.

    For any other label it is unlabelled. `settled` are the labels for which a correction has the last word.
    """

    shown: Names = frozenset()
    judged: Names = frozenset()
    settled: Names = frozenset()
    group: int = NO_GROUP
    places: frozenset[Place] = frozenset()

    def joined(self, other: Record) -> Record:
        """One side's seeing a label outweighs the other's missing it, unless only the other is a correction."""
        shown = self._standing_against(other) | other._standing_against(self)
        return Record(
            shown,
            union(self.judged, other.judged),
            union(self.settled, other.settled),
            max(self.group, other.group),
            frozenset(place for place in self.places | other.places if place.label in shown),
        )

    def replaced_by(self, other: Record) -> Record:
        """Take a correction. What it doesn't mention stays: the group, and the boxes of labels that it keeps."""
        unplaced = other.shown - {place.label for place in other.places}
        places = other.places | {place for place in self.places if place.label in unplaced}
        return other._replace(group=other.group or self.group, places=places)

    def without(self, labels: Names) -> Record:
        sets = (_without(each, labels) for each in (self.shown, self.judged, self.settled))
        places = frozenset(place for place in self.places if place.label not in labels)
        return Record._make((*sets, self.group, places))

    def renamed(self, old: str, new: str) -> Record:
        sets = (_renamed(each, old, new) for each in (self.shown, self.judged, self.settled))
        places = frozenset(place._replace(label=new) if place.label == old else place for place in self.places)
        return Record._make((*sets, self.group, places))

    def _standing_against(self, other: Record) -> Names:
        return frozenset(label for label in self.shown if label in self.settled or label not in other.settled)


# Most images are judged for the same labels. These caches let them all share one set, however long it is.
@lru_cache(maxsize=256)
def union(first: Names, second: Names) -> Names:
    return first if second <= first else first | second


@lru_cache(maxsize=256)
def _without(names: Names, labels: Names) -> Names:
    return names - labels


@lru_cache(maxsize=256)
def _renamed(names: Names, old: str, new: str) -> Names:
    return names - {old} | {new} if old in names else names


def membership(sets: Sequence[Names], labels: Sequence[str]) -> np.ndarray:
    """Give (sets, labels): whether each set holds each label."""
    rows = {names: np.array([label in names for label in labels], bool) for names in set(sets)}
    return np.array([rows[names] for names in sets], bool).reshape(len(sets), len(labels))


def records_to_arrays(records: Mapping[int, Record]) -> dict[str, np.ndarray]:
    """Each distinct set of labels is stored once, as a row of bits."""
    ids = sorted(records)
    ordered = [records[key] for key in ids]
    numbers: dict[Names, int] = {}
    sets = [[numbers.setdefault(each, len(numbers)) for each in (r.shown, r.judged, r.settled)] for r in ordered]
    columns = {name: column for column, name in enumerate(sorted(set().union(*numbers)))}
    places = [
        [row, columns[label], *edges] for row, record in enumerate(ordered) for label, *edges in sorted(record.places)
    ]
    return {
        "names": np.frombuffer(json.dumps(list(columns)).encode(), np.uint8),
        "sets": np.packbits(membership(list(numbers), list(columns)), axis=1),
        "ids": np.array(ids, np.uint64),
        "image_sets": np.array(sets, np.int32),
        "groups": np.array([record.group for record in ordered], np.uint64),
        "places": np.array(places, np.int32).reshape(-1, 6),
    }


def records_from_arrays(arrays: Mapping[str, np.ndarray]) -> dict[int, Record]:
    names = json.loads(arrays["names"].tobytes())
    sets = [frozenset(names[column] for column in np.flatnonzero(np.unpackbits(row))) for row in arrays["sets"]]
    places = defaultdict(list)
    for row, column, *edges in arrays["places"].tolist():
        places[row].append(Place(names[column], *edges))
    rows = zip(*(arrays[name].tolist() for name in ("ids", "image_sets", "groups")), strict=True)
    return {
        key: Record(sets[shown], sets[judged], sets[settled], group, frozenset(places.get(row, ())))
        for row, (key, (shown, judged, settled), group) in enumerate(rows)
    }
