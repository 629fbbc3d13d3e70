"""The edits that the page makes to a model's bank. Each can be stored, and comes with the edit that undoes it.

An edit's `at_stake` sums up what it would overwrite in a model, so that an undo can tell if others have changed that.
"""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypeAlias

import numpy as np

from classrep.classifier import Classifier
from classrep.images.reading import Reading
from classrep.labelling.holdings import Example, Holdings


@dataclass(frozen=True, eq=False)
class Relabel:
    """Give images these labels in place of any that they had. `arrays` holds their features, so it needs no pile."""

    examples: Sequence[Sequence[Any]]
    reading: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, examples: Sequence[Example], features: np.ndarray, reading: Reading) -> Relabel:
        return cls(examples, asdict(reading), {"features": features})

    def applied(self, model: Classifier) -> Classifier:
        space = model.space.joined(model.space.with_reading(Reading(**self.reading)))
        examples = [Example(*each) for each in self.examples]
        bank = Holdings.of(model.bank).with_examples(examples, self.arrays["features"])
        return Classifier.of(model.contents.with_bank(bank).in_space(space), model.embedder.with_reading(space.reading))

    def at_stake(self, model: Classifier) -> str:
        ids = np.array([Example(*each).id for each in self.examples], np.uint64)
        held = Holdings.of(model.bank).labels_by_row(ids)
        return hashlib.sha256(ascii([held.get(row, ()) for row in range(len(ids))]).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Rename:
    """Rename a class, or merge it into the one that has the new name."""

    old: str
    new: str
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def applied(self, model: Classifier) -> Classifier:
        return model.with_bank(model.bank.rename(self.old, self.new, merge=True))

    def at_stake(self, model: Classifier) -> str:
        return "a merge" if self.new in model.classes else "nothing"


@dataclass(frozen=True, eq=False)
class Replace:
    """Drop the classes that have these `names`, and put in those of `counts` and `arrays`, if there are any."""

    names: Sequence[str]
    counts: dict[str, int] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def as_in(cls, model: Classifier, names: Sequence[str]) -> Replace:
        """Give the edit that makes these classes what they are in this model."""
        kept = model.bank.remove(model.classes.keys() - set(names))
        pieces = kept.to_arrays(list(kept.counts)) if kept.counts else {}
        arrays = {name: own if isinstance(own, np.ndarray) else np.concatenate(own) for name, own in pieces.items()}
        return cls(names, kept.counts, arrays)

    def applied(self, model: Classifier) -> Classifier:
        bank = model.bank.remove(model.classes.keys() & set(self.names))
        if self.counts:
            bank = bank.merge(bank.from_arrays(self.counts, self.arrays, model.space))
        return model.with_bank(bank)

    def at_stake(self, model: Classifier) -> str:
        return Holdings.of(model.bank).fingerprint(self.names)


Edit: TypeAlias = Relabel | Rename | Replace
_KINDS: dict[str, type[Edit]] = {"Relabel": Relabel, "Rename": Rename, "Replace": Replace}


def to_bytes(edit: Edit) -> bytes:
    plain = {each.name: getattr(edit, each.name) for each in fields(edit) if each.name != "arrays"}
    head = np.frombuffer(json.dumps([type(edit).__name__, plain]).encode(), np.uint8)
    arrays: dict[str, Any] = {"_head": head, **edit.arrays}
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def from_bytes(stored: bytes) -> Edit:
    arrays = dict(np.load(io.BytesIO(stored), allow_pickle=False))
    kind, plain = json.loads(arrays.pop("_head").tobytes())
    return _KINDS[kind](**plain, arrays=arrays)
