"""Read and set the labels of single images in a bank, which knows them by content id.

The bank is the only record of the user's labels. So a renamed file keeps its label, and the command line's edits show.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from classrep.model.bank import Bank, Row
from classrep.model.base import BaseBank

# How many examples stand for a model when it is compared with a pile: in all, and at least of each class.
ALL_SAMPLES, MIN_SAMPLES = 3000, 3


class Example(NamedTuple):
    """An image's labels; None takes it out of the model. A correction is a label that the model must then give."""

    id: int
    labels: Sequence[str] | None
    group: int
    is_correction: bool = False


def members(bank: BaseBank) -> dict[str, np.ndarray]:
    """Give the content ids of each class's images."""
    assert isinstance(bank, Bank)
    return {name: bank.classes[name].ids for name in bank.counts}


def samples(bank: BaseBank, width: int, *, except_ids: np.ndarray) -> np.ndarray:
    """Give the features of some examples of each class, other than these."""
    assert isinstance(bank, Bank)
    most, excluded = max(MIN_SAMPLES, ALL_SAMPLES // max(len(bank.classes), 1)), set(except_ids.tolist())
    rows = [
        own.sample[[place for place, each in enumerate(own.sample_ids.tolist()) if each not in excluded][:most]]
        for own in bank.classes.values()
    ]
    return np.concatenate([np.zeros((0, width), np.float16), *rows])


def corrections(bank: BaseBank) -> set[int]:
    assert isinstance(bank, Bank)
    return {each for own in bank.classes.values() for each in own.sample_ids[own.sample_corrected == 1].tolist()}


def relabelled(bank: BaseBank, examples: Sequence[Example], features: np.ndarray) -> BaseBank:
    assert isinstance(bank, Bank)
    pairs = list(zip(examples, features, strict=True))
    # No class has the empty name, so this takes the images out of them all.
    bank = bank.move([Row("", each.id, values) for each, values in pairs])
    for corrected in (False, True):
        chosen = ((each, values) for each, values in pairs if each.is_correction == corrected)
        rows = (Row(name, each.id, values, each.group) for each, values in chosen for name in each.labels or ())
        bank = bank.add(rows, corrected=corrected)
    return bank


def without_images(bank: BaseBank, ids: Collection[int], at_hand: Mapping[int, np.ndarray]) -> BaseBank:
    """Take out those of the images whose features are at hand, or are in the bank's own samples."""
    assert isinstance(bank, Bank)
    features = dict(at_hand)
    for own in bank.classes.values():
        features.update(zip(own.sample_ids.tolist(), own.sample, strict=True))
    return bank.move([Row("", each, features[each]) for each in ids if each in features])


def labels_by_row(bank: BaseBank, ids: np.ndarray) -> dict[int, tuple[str, ...]]:
    """Give the labels of those of these images that the bank holds, by their places among the ids."""
    held = members(bank)
    if not held or not len(ids):
        return {}
    names, every, order = list(held), np.concatenate(list(held.values())), np.argsort(ids)
    owners = np.repeat(np.arange(len(names)), [len(own) for own in held.values()])
    rows = order[np.searchsorted(ids[order], every).clip(max=len(ids) - 1)]
    is_here, labels = ids[rows] == every, dict[int, tuple[str, ...]]()
    for row, owner in zip(rows[is_here].tolist(), owners[is_here].tolist(), strict=True):
        labels[row] = (*labels.get(row, ()), names[owner])
    return labels


def fingerprint(bank: BaseBank, names: Collection[str] | None = None) -> str:
    """Give a value that changes when these classes, or any by default, gain or lose an image."""
    held = members(bank).items()
    parts = [(name, hashlib.sha256(ids.tobytes()).hexdigest()) for name, ids in held if names is None or name in names]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
