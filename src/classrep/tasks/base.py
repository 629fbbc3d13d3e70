"""Task: the question that a model answers, with the steps that differ by it and need more than arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from classrep.editing import Change
from classrep.errors import ClassrepError, option
from classrep.features.embedded import Embedded, Skipped
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice, feature_space
from classrep.features.space import FeatureSpace
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.model.base import BaseBank, BaseEvaluation
from classrep.model.contents import Contents
from classrep.sources.arguments import Images
from classrep.sources.data import Data

B = TypeVar("B", bound=BaseBank)


@dataclass(frozen=True)
class FeatureChoice:
    """What a user asked of a new model's features."""

    backbone: BackboneChoice = "default"
    size: int | None = None
    layer: str | Sequence[str] | None = None
    pool: str | None = None
    window: int | None = None
    weights: PathLike | None = None
    smallest_defect: float | None = None

    def space(self) -> FeatureSpace:
        """Give the space of whole images that was asked for."""
        if self.smallest_defect is not None:
            raise ClassrepError(f"{option('smallest_defect')} is for the task inspect. Give that {option('task')}.")
        space = feature_space(
            self.backbone, size=self.size, layer=self.layer, pool=self.pool, window=self.window, weights=self.weights
        )
        if space.tiling is not None:
            raise ClassrepError(f"Those are the features of an inspection. Give inspect as the {option('task')}.")
        return space


class Task(ABC, Generic[B]):
    bank_type: ClassVar[type[Any]]

    @abstractmethod
    def space(self, choice: FeatureChoice) -> FeatureSpace:
        """Give a new model's feature space, or refuse a choice that doesn't suit the task."""

    @abstractmethod
    def head(self, name: str | None, backbone: BackboneChoice) -> str:
        """Check the name of the head that was asked for, or give the usual one."""

    def for_new_model(self) -> Task[B]:
        """Give the steps for a model's first images, which may need fewer labels than later ones."""
        return self

    def with_masks(self, folder: PathLike | None) -> Task[B]:
        """Give the steps whose evaluation also judges maps, against the masks in a folder."""
        if folder is not None:
            raise ClassrepError(f"Only an inspection is judged by masks. Leave out {option('masks')}.")
        return self

    @abstractmethod
    def listed(self, data: Data, *, label: object = None) -> list[Item]:
        """List the labelled images of one source on the command line, or give them all one `label`."""

    @abstractmethod
    def items(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        label: object = None,
        groups: Iterable[object] | None = None,
    ) -> list[Item]:
        """Pair the images of a Python call with their labels. What `listed` gave passes through unchanged."""

    def subjects(self, items: Iterable[Item]) -> Iterable[Item]:
        """Give what gets an answer, of the items that some sources list. A list stays a list."""
        return items

    def names(self, items: Iterable[Item]) -> set[str]:
        """Give the classes that some items name."""
        return {item.label for item in items if item.label is not None}

    def embed(self, bank: B, embedder: Embedder, items: Sequence[Item], skipped: list[Skipped]) -> Iterator[Embedded]:
        """Yield what `add` needs of the readable images, then fail if some class had none."""
        return embedder.labelled(items, skipped)

    @abstractmethod
    def add(self, bank: B, results: Iterable[Embedded], *, move: bool) -> tuple[B, Change]:
        """With `move`, the labels are corrections, which replace those that the images had."""

    @abstractmethod
    def remove_images(self, bank: B, results: Sequence[Embedded]) -> B:
        """Forget images, of which the bank holds at least one."""

    @abstractmethod
    def evaluate(
        self, contents: Contents, embedder: Embedder, items: Sequence[Item], pass_rate: float
    ) -> BaseEvaluation: ...
