"""What the model of every task does. The file, the scheduler and the doors know only these."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from classrep.accounts import Account
from classrep.features.embedded import Embedded, Skipped
from classrep.features.pooling import pooled
from classrep.features.space import FeatureSpace
from classrep.model.answers import Prediction, Question
from classrep.model.container import Pieces

if TYPE_CHECKING:
    from classrep.features.builder import Builder
    from classrep.features.looks import Looks

# From a look and some of a batch's rows to their pooled fp32 features.
TakeLook: TypeAlias = Callable[[int, np.ndarray], np.ndarray]
BATCH = 256


class Output(NamedTuple):
    """One output of an exported graph: its value, its element type and its shape."""

    value: str
    kind: type
    shape: Sequence[int | str]


class GraphLooks(Protocol):
    """The features of an exported graph's one image."""

    def take(self, look: int, *, exactly: bool = False) -> str:
        """Add one look's nodes, and give its (1, width) pooled features. `exactly` resizes as the library does."""

    def patch_map(self, of_patches: Callable[[str], str]) -> str:
        """In a tiled space, give a (rows, columns) map. `of_patches` turns a tile's features into a value for each."""


class Heat(NamedTuple):
    """A (rows, columns) map that covers the whole image, on a fixed scale: 0 is quiet, and 1 or more is full."""

    caption: str
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class BaseModel(ABC):
    """The immutable result of a fit. `counts` gives each class's name and number of images, in the model's order.

    A subclass's own fields are what the model file stores; `storing.TYPES` lists what they may hold.
    """

    space: FeatureSpace
    counts: Mapping[str, int]

    task: ClassVar[str]
    answer_type: ClassVar[type[Prediction]]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.counts)

    @property
    def images(self) -> int:
        return sum(self.counts.values())

    @property
    @abstractmethod
    def lack(self) -> str | None:
        """Why the answers aren't calibrated, and what to do about it; None if they are."""

    @property
    def parameters(self) -> int:
        """The number of weights that were trained."""
        return 0

    def renamed(self, old: str, new: str) -> Self:
        return replace(self, counts={new if label == old else label: count for label, count in self.counts.items()})

    @abstractmethod
    def check_fits(self) -> None:
        """Raise ValueError if the parts of a model that was just read don't belong together."""

    @abstractmethod
    def check(self, question: Question) -> None:
        """Refuse a question that this model can't answer, before any image is read."""

    @abstractmethod
    def answer(self, take: TakeLook, count: int, question: Question) -> list[Prediction]:
        """Answer for a batch of `count` images, taking only the looks that it needs."""

    def answer_images(self, looks: Looks, question: Question) -> list[Prediction]:
        return self.answer(
            lambda look, rows: pooled(looks.take(look, rows), self.space.taps_of(look)), len(looks), question
        )

    def answer_embedded(self, results: Sequence[Embedded], question: Question) -> list[Prediction]:
        """Answer for readable images that have had every look."""
        return self.predict(np.array([result.features for result in results]), question)

    def predict(self, features: np.ndarray, question: Question) -> list[Prediction]:
        """Answer for (n, width) features that hold every look, stored or pooled, just as their images would be."""
        batches = (features[start : start + BATCH] for start in range(0, len(features), BATCH))
        return [each for batch in batches for each in self.answer(self._looks_in(batch), len(batch), question)]

    @abstractmethod
    def add_outputs(self, op: Builder, looks: GraphLooks, pass_rate: float) -> dict[str, Output]:
        """Do as `answer` does in ONNX, for one image and a calibrated model."""

    def heats(self, result: Embedded, prediction: Prediction) -> list[Heat] | None:
        """Show where an image's answer came from; None if the model sees only whole images."""
        return None

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Give what the model adds to `info`, with `calibrated` among it."""

    @abstractmethod
    def account(self, *, by_class: bool) -> Account:
        """Say how well the model should do. With `by_class`, each class gets a row."""

    def _looks_in(self, features: np.ndarray) -> TakeLook:
        space = self.space
        if features.shape[1] == space.width:
            return lambda look, rows: pooled(features[rows, space.columns[look]], space.taps_of(look))
        return lambda look, rows: features[rows, space.pooled_columns[look]].astype(np.float32)


class BaseBank(ABC):
    """What a model keeps of its images, and what edits change. Every change gives a new bank, whatever their order."""

    model_type: ClassVar[type[BaseModel]]

    @classmethod
    @abstractmethod
    def empty(cls, space: FeatureSpace) -> Self: ...

    @property
    @abstractmethod
    def counts(self) -> dict[str, int]:
        """Each class's name and number of images, sorted by name."""

    @property
    def images(self) -> int:
        return sum(self.counts.values())

    @abstractmethod
    def holds(self, ids: np.ndarray) -> np.ndarray:
        """Say which of these content ids the bank has learnt."""

    def contested(self) -> np.ndarray:
        """Give the ids of images that are in several classes, where each should be in one."""
        return np.zeros(0, np.uint64)

    @abstractmethod
    def remove(self, labels: Collection[str]) -> Self: ...

    @abstractmethod
    def rename(self, old: str, new: str, *, merge: bool = False) -> Self: ...

    @abstractmethod
    def merge(self, other: Self) -> Self:
        """Join two banks; classes of the same name become one."""

    @abstractmethod
    def is_same(self, other: Self) -> bool:
        """Whether both hold the very same things, as they do after a change that changed nothing."""

    @abstractmethod
    def derive(self, space: FeatureSpace, head: str, threads: int | None) -> BaseModel: ...

    @abstractmethod
    def to_arrays(self, labels: Sequence[str]) -> dict[str, Pieces]:
        """Give the arrays for the model file, whose classes are in the order of `labels`."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, counts: Mapping[str, int], arrays: Mapping[str, np.ndarray], space: FeatureSpace) -> Self:
        """Undo `to_arrays`, or raise ValueError."""


class BaseEvaluation(Protocol):
    """How a model did on labelled images."""

    @property
    def skipped(self) -> Sequence[Skipped]: ...

    def to_dict(self) -> dict[str, Any]: ...

    def account(self) -> Account: ...
