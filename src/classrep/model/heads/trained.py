"""TrainedHead: the trained fully connected layers of a model made from parts (DPE Sections 2.3 to 2.5)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from classrep.model.heads.base import Head, Match

if TYPE_CHECKING:
    from classrep.features.builder import Builder


@dataclass(frozen=True, eq=False)
class Dense:
    """A layer reads `inputs` from the features followed by all earlier layers' outputs."""

    inputs: np.ndarray  # (i,) columns
    weight: np.ndarray  # (o, i)
    bias: np.ndarray  # (o,)
    relu: bool


@dataclass(frozen=True)
class PartMap:
    """Where a part is: some channels of one backbone's layer, and the feature columns pooled from them."""

    name: str
    backbone: int
    layer: str
    channels: Sequence[int]
    columns: Sequence[int]


@dataclass(frozen=True, eq=False)
class TrainedHead(Head):
    """The last layer gives the classes' scores. It has no opinion on unknowns."""

    layers: tuple[Dense, ...]
    parts: tuple[PartMap, ...]
    typical: np.ndarray  # (width,) the mean of the training features

    @classmethod
    def among(cls, heads: Iterable[Head]) -> TrainedHead | None:
        """Find the trained layers of a model, for the tools that work on parts."""
        return next((head for head in heads if isinstance(head, cls)), None)

    def match(self, features: np.ndarray) -> Match:
        scores = scores_of(self.layers, features)
        return Match(scores, np.zeros_like(scores))

    def add_match(self, op: Builder, features: str) -> tuple[str, str]:
        for layer in self.layers:
            outputs = op.linear(op("Gather", features, layer.inputs, axis=1), layer.weight, layer.bias, int8=False)
            features = op("Concat", features, op("Relu", outputs) if layer.relu else outputs, axis=1)
        return outputs, op("Mul", outputs, 0.0)

    @property
    def parameters(self) -> int:
        return int(sum(np.count_nonzero(layer.weight) + len(layer.bias) for layer in self.layers))

    def summary(self) -> Mapping[str, Any]:
        return {"parts": [part.name for part in self.parts]}

    def credits(self, features: np.ndarray, label: int, rival: int) -> np.ndarray:
        """Give what each part adds to one image's lead of `label` over `rival`, against its typical response."""
        rows = np.tile(features.astype(np.float32), (len(self.parts) + 1, 1))
        for row, part in zip(rows[1:], self.parts, strict=True):
            row[list(part.columns)] = self.typical[list(part.columns)]
        scores = scores_of(self.layers, rows)
        leads = scores[:, label] - scores[:, rival]
        return leads[0] - leads[1:]


def forward(layers: Sequence[Dense], features: np.ndarray) -> np.ndarray:
    """Give the features followed by every layer's outputs."""
    values = features.astype(np.float32)
    for layer in layers:
        outputs = values[:, layer.inputs] @ layer.weight.T + layer.bias
        values = np.hstack([values, outputs.clip(min=0) if layer.relu else outputs])
    return values


def scores_of(layers: Sequence[Dense], features: np.ndarray) -> np.ndarray:
    return forward(layers, features)[:, -len(layers[-1].bias) :]
