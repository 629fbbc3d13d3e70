"""What every head does. Nothing outside this folder asks which kind of head it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from classrep.model.folds import Fold

if TYPE_CHECKING:
    from classrep.features.builder import Builder


class Match(NamedTuple):
    """Two (n, classes) arrays: `scores` choose the class, and `likeness` judges whether it is any of them."""

    scores: np.ndarray
    likeness: np.ndarray


class Head(ABC):
    """Matches the pooled fp32 features of one look against the classes. A model adds up several heads' matches.

    A head is a frozen dataclass of arrays and plain values, which is all that the model file needs to store it.
    """

    @abstractmethod
    def match(self, features: np.ndarray) -> Match:
        """Match (n, width) features. Each row's result depends on that row alone."""

    @abstractmethod
    def add_match(self, op: Builder, features: str) -> tuple[str, str]:
        """Do as `match` does in ONNX, for one row."""

    @property
    def parameters(self) -> int:
        """The number of weights that were trained."""
        return 0

    def summary(self) -> Mapping[str, Any]:
        """Give what this head adds to a model's description."""
        return {}


# Matches rows of the sample table.
RowMatcher: TypeAlias = Callable[[np.ndarray], Match]


class Draft(ABC):
    """A head that has just been derived, with the working that lets it forget a fold.

    `weight` is how much its scores count before the folds have their say. `judges_unknowns` says whether it gives
    a likeness, which is then minus a distance. An optional head is dropped unless the folds show that it helps.
    """

    head: Head
    weight: float
    judges_unknowns = True
    is_optional = False

    @abstractmethod
    def without(self, fold: Fold) -> RowMatcher:
        """Give the head that the other folds alone would have made."""
