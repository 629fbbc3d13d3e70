"""InspectionBank: sketches of some good parts, and of some defects of each kind."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.patches import TURNS
from classrep.features.sketch import Sketch
from classrep.features.space import FeatureSpace
from classrep.model.base import BaseBank
from classrep.model.class_names import check_renaming, require_classes
from classrep.model.container import Pieces
from classrep.model.inspection.model import GOOD, MOST_HELD_OUT, InspectionModel


class Depth(NamedTuple):
    """How many patches of an image are kept: upright, and of each turn."""

    upright: int
    turned: int = 0


FULL, BRIEF = Depth(512, 200), Depth(256)
# The images with the lowest ids are kept, which is a fair draw that doesn't depend on their order.
FULL_GOOD, KEPT_GOOD, KEPT_DEFECTS = 16, MOST_HELD_OUT, 32


def means_good(name: str) -> bool:
    """Under any of its usual names, a folder of good parts mustn't be taken for a kind of defect."""
    return name.casefold() in (GOOD, "ok", "okay", "normal", "pass")


def depth_of(label: str, rank: int) -> Depth | None:
    """Say how much is kept of the image that has this rank by id in its class."""
    if label == GOOD and rank < FULL_GOOD:
        return FULL
    return BRIEF if rank < (KEPT_GOOD if label == GOOD else KEPT_DEFECTS) else None


class Example(NamedTuple):
    """One image. Its sketches are the upright one, then any turned ones; there are none if it only counts."""

    id: int
    group: int
    sketches: tuple[Sketch, ...]

    def cut_to(self, depth: Depth) -> Example:
        turned = (sketch.first(depth.turned) for sketch in self.sketches[1:] if depth.turned)
        return self._replace(sketches=(self.sketches[0].first(depth.upright), *turned))

    @property
    def size(self) -> int:
        return sum(map(len, self.sketches))


@dataclass(frozen=True, eq=False)
class Kind:
    """All the content ids of a class, and the examples that it keeps. Both ascend."""

    ids: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    examples: tuple[Example, ...] = ()

    def joined(self, label: str, ids: np.ndarray, examples: Iterable[Example]) -> Kind:
        """Gives this very object if the images tell it nothing new."""
        by_id: dict[int, Example] = {}
        for new in (*self.examples, *examples):
            old = by_id.get(new.id, new)
            by_id[new.id] = max(old, new, key=lambda each: each.size)._replace(group=max(old.group, new.group))
        ranked = enumerate(by_id[key] for key in sorted(by_id) if by_id[key].sketches)
        kept = tuple(each.cut_to(depth) for rank, each in ranked if (depth := depth_of(label, rank)))
        result = Kind(np.union1d(self.ids, ids), kept)
        return self if result._outline() == self._outline() else result

    def without(self, ids: np.ndarray) -> Kind:
        """The examples don't refill."""
        gone = set(np.intersect1d(self.ids, ids).tolist())
        return Kind(np.setdiff1d(self.ids, ids), tuple(e for e in self.examples if e.id not in gone)) if gone else self

    def _outline(self) -> object:
        return len(self.ids), [(each.id, each.group, each.size) for each in self.examples]


@dataclass(frozen=True, eq=False)
class InspectionBank(BaseBank):
    """The class `good` holds good parts, and every other class is a kind of defect."""

    classes: Mapping[str, Kind] = field(default_factory=dict)

    model_type = InspectionModel

    @classmethod
    def empty(cls, space: FeatureSpace) -> InspectionBank:
        return cls()

    @cached_property
    def counts(self) -> dict[str, int]:
        return {label: len(self.classes[label].ids) for label in sorted(self.classes)}

    def holds(self, ids: np.ndarray) -> np.ndarray:
        return np.isin(ids, self._ids(self.classes))

    def contested(self) -> np.ndarray:
        ids, counts = np.unique(self._ids(self.classes), return_counts=True)
        return ids[counts > 1]

    def depths(self, label: str, new_ids: Iterable[int]) -> dict[int, Depth]:
        """Say which of some images a class would keep, and how much of each. The others needn't be looked at."""
        kept = (each.id for each in self.classes.get(label, Kind()).examples)
        ranked = enumerate(sorted({*kept, *new_ids}))
        return {key: depth for rank, key in ranked if (depth := depth_of(label, rank))}

    def add(self, label: str, examples: Sequence[Example]) -> InspectionBank:
        ids = np.array([each.id for each in examples], np.uint64)
        return InspectionBank({**self.classes, label: self.classes.get(label, Kind()).joined(label, ids, examples)})

    def without(self, ids: np.ndarray, *, spare: str | None = None) -> InspectionBank:
        """Take images out of every class but one. A class that loses them all goes."""
        left = {label: kind if label == spare else kind.without(ids) for label, kind in self.classes.items()}
        return InspectionBank({label: kind for label, kind in left.items() if len(kind.ids)})

    def remove(self, labels: Collection[str]) -> InspectionBank:
        require_classes(labels, self.classes)
        return InspectionBank({label: kind for label, kind in self.classes.items() if label not in labels})

    def rename(self, old: str, new: str, *, merge: bool = False) -> InspectionBank:
        check_renaming(old, new, self.classes, merge=merge)
        if old != new and (old == GOOD or (means_good(new) and not (merge and new == GOOD))):
            name = old if old == GOOD else new
            raise ClassrepError(f"To an inspection, {name!r} means good parts. Rename only kinds of defect.")
        return self.remove([old]).merge(InspectionBank({new: self.classes[old]}))

    def merge(self, other: InspectionBank) -> InspectionBank:
        classes = dict(self.classes)
        for label, theirs in other.classes.items():
            classes[label] = classes.get(label, Kind()).joined(label, theirs.ids, theirs.examples)
        return InspectionBank(classes)

    def is_same(self, other: InspectionBank) -> bool:
        return self.classes == other.classes

    def good_and_bad(self) -> tuple[list[Example], list[Example]]:
        """An image that was given as both is a defect, since it would otherwise teach the model to pass one."""
        kinds = [label for label in self.classes if label != GOOD]
        bad = {each.id: each for label in kinds for each in self.classes[label].examples}
        good = self.classes.get(GOOD, Kind()).without(self._ids(kinds))
        return list(good.examples), [bad[key] for key in sorted(bad)]

    def derive(self, space: FeatureSpace, head: str, threads: int | None) -> InspectionModel:
        from classrep.model.inspection.derive import derive

        return derive(self, space, threads)

    def to_arrays(self, labels: Sequence[str]) -> dict[str, Pieces]:
        kinds = [self.classes[label] for label in labels]
        examples = [each for kind in kinds for each in kind.examples]
        sketches = [sketch for each in examples for sketch in each.sketches]
        return {
            "ids": [kind.ids for kind in kinds],
            "example_counts": np.array([len(kind.examples) for kind in kinds], np.int64),
            "examples": np.array([(each.id, each.group, len(each.sketches)) for each in examples], np.uint64),
            "patch_counts": np.array(list(map(len, sketches)), np.int64),
            "codes": [sketch.codes for sketch in sketches],
            "lowest": [sketch.lowest[None] for sketch in sketches],
            "steps": [sketch.steps[None] for sketch in sketches],
        }

    @classmethod
    def from_arrays(
        cls, counts: Mapping[str, int], arrays: Mapping[str, np.ndarray], space: FeatureSpace
    ) -> InspectionBank:
        described = arrays["examples"].tolist()
        if sum(counts.values()) != len(arrays["ids"]) or any(
            views not in (1, 1 + len(TURNS)) for *_, views in described
        ):
            raise ValueError("the sketches are for other images")
        codes = np.split(arrays["codes"], np.cumsum(arrays["patch_counts"])[:-1])
        sketches = map(Sketch, codes, arrays["lowest"], arrays["steps"])
        examples = (Example(key, group, tuple(islice(sketches, views))) for key, group, views in described)
        ids = np.split(arrays["ids"], np.cumsum(list(counts.values()))[:-1])
        parts = zip(counts, ids, arrays["example_counts"].tolist(), strict=True)
        return cls({label: Kind(own, tuple(islice(examples, kept))) for label, own, kept in parts})

    def _ids(self, labels: Iterable[str]) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.uint64), *(self.classes[label].ids for label in labels)])
