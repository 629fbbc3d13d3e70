"""Contents: all that a classifier holds, and its file stores. Every change gives new contents."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

from classrep.errors import ClassrepError, worded
from classrep.features.space import FeatureSpace
from classrep.model.answers import OwnLabel
from classrep.model.base import BaseBank, BaseModel
from classrep.model.class_names import check_renaming


@dataclass(frozen=True, eq=False)
class Contents(ABC):
    """`head` names the recipe, or the form of a trained network. `own_labels` are those that weren't given as text."""

    space: FeatureSpace
    head: str
    own_labels: Mapping[str, OwnLabel]

    kind: ClassVar[str] = "representatives"

    @property
    @abstractmethod
    def counts(self) -> Mapping[str, int]: ...

    @property
    @abstractmethod
    def task(self) -> str: ...

    @property
    @abstractmethod
    def images(self) -> int: ...

    @property
    def has_bank(self) -> bool:
        """Whether the representatives are at hand, so that images and classes can be added and removed."""
        return False

    @abstractmethod
    def require_bank(self) -> BaseBank: ...

    @abstractmethod
    def model(self, threads: int | None = None) -> BaseModel: ...

    @abstractmethod
    def renamed(self, old: str, new: str) -> Contents:
        """Rename a class, and recompute nothing."""

    def with_bank(self, bank: BaseBank, own_labels: Mapping[str, OwnLabel] | None = None) -> Contents:
        kept = {name: own for name, own in {**self.own_labels, **(own_labels or {})}.items() if name in bank.counts}
        if bank.is_same(self.require_bank()):
            return self if kept == self.own_labels else replace(self, own_labels=kept)
        return Editable(self.space, self.head, kept, bank)

    def in_space(self, space: FeatureSpace) -> Contents:
        """Give the same representatives in this space, which is theirs with more of its levels filled in."""
        return self if space == self.space else Editable(space, self.head, self.own_labels, self.require_bank())

    def _own_labels_without(self, name: str) -> Mapping[str, OwnLabel]:
        return {other: own for other, own in self.own_labels.items() if other != name}


@dataclass(frozen=True, eq=False)
class Editable(Contents):
    """Representatives. Their model is derived when it is first needed, and then kept in `derived`."""

    bank: BaseBank
    derived: list[BaseModel] = field(default_factory=list)

    @property
    def counts(self) -> Mapping[str, int]:
        return self.bank.counts

    @property
    def task(self) -> str:
        return self.bank.model_type.task

    @property
    def images(self) -> int:
        return self.bank.images

    @property
    def has_bank(self) -> bool:
        return True

    def require_bank(self) -> BaseBank:
        return self.bank

    def model(self, threads: int | None = None) -> BaseModel:
        if not self.derived:
            if not self.counts:
                raise ClassrepError("The model has no classes yet. Add some images first.")
            self.derived.append(self.bank.derive(self.space, self.head, threads))
        return self.derived[0]

    def renamed(self, old: str, new: str) -> Contents:
        bank, derived = self.bank.rename(old, new), [model.renamed(old, new) for model in self.derived[:1]]
        return replace(self, own_labels=self._own_labels_without(old), bank=bank, derived=derived)


@dataclass(frozen=True, eq=False)
class _Finished(Contents):
    fitted: BaseModel

    @property
    def counts(self) -> Mapping[str, int]:
        return self.fitted.counts

    @property
    def task(self) -> str:
        return self.fitted.task

    @property
    def images(self) -> int:
        return self.fitted.images

    def model(self, threads: int | None = None) -> BaseModel:
        return self.fitted


class Trained(_Finished):
    """A network that was trained on parts. It has no representatives."""

    kind = "network"

    def require_bank(self) -> BaseBank:
        extend, learn = (worded(python=f"parts.{name}", command=f"parts {name}") for name in ("extend", "learn"))
        raise ClassrepError(
            f"This model is a trained network, with no representatives. Add classes with `{extend}`; "
            f"for anything else, run `{learn}` again."
        )

    def renamed(self, old: str, new: str) -> Contents:
        check_renaming(old, new, self.counts)
        return replace(self, own_labels=self._own_labels_without(old), fitted=self.fitted.renamed(old, new))


class ReadOnly(_Finished):
    """A model whose representatives were left on disk."""

    def require_bank(self) -> BaseBank:
        raise ClassrepError("This model was loaded with editable=False. Load it again without that.")

    def renamed(self, old: str, new: str) -> Contents:
        return self.with_bank(self.require_bank())
