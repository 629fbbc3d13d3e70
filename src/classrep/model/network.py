"""NetworkHead: the trained fully connected layers of a model made from parts (DPE Sections 2.3 to 2.5)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from classrep.model.head import Head


@dataclass(frozen=True, eq=False)
class Dense:
    """A layer reads `inputs` from the features followed by all earlier layers' outputs."""

    inputs: np.ndarray  # (i,) columns
    weight: np.ndarray  # (o, i)
    bias: np.ndarray  # (o,)
    relu: bool


@dataclass(frozen=True)
class PartMap:
    """Where a part is: some channels of one network's layer, and the feature columns pooled from them."""

    name: str
    network: int
    layer: str
    channels: Sequence[int]
    columns: Sequence[int]


@dataclass(frozen=True, eq=False)
class NetworkHead:
    """The last layer gives the classes' scores. `familiar` matches the same features only to judge unknowns."""

    layers: tuple[Dense, ...]
    familiar: Head
    parts: tuple[PartMap, ...]
    typical: np.ndarray  # (width,) the mean of the training features
    form: str

    @property
    def parameters(self) -> int:
        return int(sum(np.count_nonzero(layer.weight) + len(layer.bias) for layer in self.layers))

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores_of(self.layers, features), self.familiar.match(features)[1]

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
