"""Read and set the labels of single images in a bank, which knows them by content id.

The bank is the only record of the user's labels. So a renamed file keeps its label, and the command line's edits show.
"""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from classrep.model.bank import Bank, Row
from classrep.model.base import BaseBank
from classrep.model.multi_label.bank import LabelBank
from classrep.model.multi_label.bank import Row as LabelRow
from classrep.model.multi_label.records import Place, Record, union

Labels: TypeAlias = tuple[str, ...]


class Example(NamedTuple):
    """What a bank holds of an image, in plain values. With `labels` of None it holds nothing.

    `insisted` are the labels that are corrections, which the model must give. The last two are as in a `Record`.
    """

    id: int
    labels: Sequence[str] | None
    group: int
    insisted: Sequence[str] = ()
    judged: Sequence[str] = ()
    places: Sequence[Sequence[Any]] = ()


class Holdings(ABC):
    @staticmethod
    def of(bank: BaseBank) -> Holdings:
        if isinstance(bank, LabelBank):
            return _LabelSets(bank)
        assert isinstance(bank, Bank)
        return _Classes(bank)

    @abstractmethod
    def labels_by_row(self, ids: np.ndarray) -> dict[int, Labels]:
        """Give the labels of those of these images that the bank holds, by their places among the ids."""

    @abstractmethod
    def example(self, content_id: int, labels: Labels | None, group: int) -> Example:
        """Give all that is held of an image that has these labels."""

    @abstractmethod
    def revised(self, example: Example, labels: Labels | None, judged: Collection[str], insist: bool) -> Example:
        """Give an example with new labels, from a user who has decided on the `judged` ones."""

    @abstractmethod
    def with_examples(self, examples: Sequence[Example], features: np.ndarray) -> BaseBank: ...

    @abstractmethod
    def restorable_to(self, current: BaseBank, at_hand: Mapping[int, int], features: np.ndarray) -> BaseBank:
        """Give these removed classes, less what the user has decided since. `at_hand` gives rows of `features`."""

    def undecided(self, content_id: int, names: Collection[str]) -> Labels:
        """Give those of the names that the user has said nothing of, for an image that the bank holds."""
        return ()

    def fingerprint(self, names: Collection[str] | None = None) -> str:
        """Give a value that changes when these classes, or any by default, gain or lose an image."""
        return hashlib.sha256(ascii(self._summary(names)).encode()).hexdigest()

    @abstractmethod
    def _summary(self, names: Collection[str] | None) -> object: ...


@dataclass(frozen=True)
class _Classes(Holdings):
    bank: Bank

    def labels_by_row(self, ids: np.ndarray) -> dict[int, Labels]:
        if not self.bank.classes or not len(ids):
            return {}
        names, order = self.bank.labels, np.argsort(ids)
        held = np.concatenate([self.bank.classes[name].ids for name in names])
        owners = np.repeat(np.arange(len(names)), list(self.bank.counts.values()))
        rows = order[np.searchsorted(ids[order], held).clip(max=len(ids) - 1)]
        is_here, labels = ids[rows] == held, dict[int, Labels]()
        for row, owner in zip(rows[is_here].tolist(), owners[is_here].tolist(), strict=True):
            labels[row] = (*labels.get(row, ()), names[owner])
        return labels

    def example(self, content_id: int, labels: Labels | None, group: int) -> Example:
        return Example(content_id, labels, group, (labels or ()) if content_id in self._corrections else ())

    def revised(self, example: Example, labels: Labels | None, judged: Collection[str], insist: bool) -> Example:
        if labels == example.labels:
            return example
        return example._replace(labels=labels, insisted=(labels or ()) if insist else ())

    def with_examples(self, examples: Sequence[Example], features: np.ndarray) -> Bank:
        pairs = list(zip(examples, features, strict=True))
        bank = self._without({each.id: values for each, values in pairs})
        for corrected in (False, True):
            chosen = ((each, values) for each, values in pairs if bool(each.insisted) == corrected)
            rows = (Row(name, each.id, values, each.group) for each, values in chosen for name in each.labels or ())
            bank = bank.add(rows, corrected=corrected)
        return bank

    def restorable_to(self, current: BaseBank, at_hand: Mapping[int, int], features: np.ndarray) -> Bank:
        leaving = {}
        for own in self.bank.classes.values():
            sampled = dict(zip(own.sample_ids.tolist(), own.sample, strict=True))
            for each in own.ids[current.holds(own.ids)].tolist():
                if each in sampled or each in at_hand:
                    leaving[each] = sampled[each] if each in sampled else features[at_hand[each]]
        return self._without(leaving)

    def _without(self, features: Mapping[int, np.ndarray]) -> Bank:
        # No class has the empty name, so this takes the images out of them all.
        return self.bank.move([Row("", each, values) for each, values in features.items()])

    @cached_property
    def _corrections(self) -> set[int]:
        classes = self.bank.classes.values()
        return {each for own in classes for each in own.sample_ids[own.sample_corrected == 1].tolist()}

    def _summary(self, names: Collection[str] | None) -> object:
        chosen = (name for name in self.bank.labels if names is None or name in names)
        return [(name, hashlib.sha256(self.bank.classes[name].ids.tobytes()).digest()) for name in chosen]


@dataclass(frozen=True)
class _LabelSets(Holdings):
    bank: LabelBank

    def labels_by_row(self, ids: np.ndarray) -> dict[int, Labels]:
        records = self.bank.records
        return {row: tuple(sorted(records[each].shown)) for row, each in enumerate(ids.tolist()) if each in records}

    def example(self, content_id: int, labels: Labels | None, group: int) -> Example:
        own = self.bank.records.get(content_id, Record(group=group))
        return Example(content_id, labels, own.group, sorted(own.settled), sorted(own.judged), sorted(own.places))

    def revised(self, example: Example, labels: Labels | None, judged: Collection[str], insist: bool) -> Example:
        if labels is None:
            return Example(example.id, None, example.group, [], [], [])
        changed = set(labels) ^ set(labels if example.labels is None else example.labels)
        return example._replace(
            labels=labels,
            insisted=sorted({*example.insisted, *changed}),
            judged=sorted({*example.judged, *judged}),
            places=[place for place in example.places if place[0] in labels],
        )

    def with_examples(self, examples: Sequence[Example], features: np.ndarray) -> LabelBank:
        def record(each: Example) -> Record:
            shown, places = frozenset(each.labels or ()), frozenset(Place(*place) for place in each.places)
            return Record(shown, union(frozenset(each.judged), shown), frozenset(each.insisted), each.group, places)

        pairs = zip(examples, features, strict=True)
        rows = (LabelRow(each.id, values, record(each)) for each, values in pairs if each.labels is not None)
        return self.bank.forget(each.id for each in examples).add(rows)

    def restorable_to(self, current: BaseBank, at_hand: Mapping[int, int], features: np.ndarray) -> LabelBank:
        return self.bank.remove(self.bank.counts.keys() & current.counts.keys())

    def undecided(self, content_id: int, names: Collection[str]) -> Labels:
        return tuple(name for name in names if name not in self.bank.records[content_id].judged)

    def _summary(self, names: Collection[str] | None) -> object:
        records = sorted(self.bank.records.items())
        if names is None:
            return [(each, sorted(own.shown), len(own.judged)) for each, own in records]
        return [(each, shown) for each, own in records if (shown := sorted(own.shown.intersection(names)))]
