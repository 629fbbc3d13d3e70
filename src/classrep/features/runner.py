"""Runner: what the scheduler asks of whatever runs backbones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.space import Backbone

# From (size, size, 3) uint8 images to their (n, width) features.
Run: TypeAlias = Callable[[Sequence[np.ndarray]], np.ndarray]


class Runner(Protocol):
    """Any number of threads may call one. `name` tells apart runners whose values differ, for the cache."""

    name: str
    batch_size: int

    def open(self, backbone: Backbone, threads: int) -> Run:
        """Load a backbone, unless it is loaded, to run each call on so many threads."""

    def maps(self, backbone: Backbone, pixels: np.ndarray, threads: int = 1) -> dict[str, np.ndarray]:
        """Give one image's (channels, rows, columns) map for each tapped layer, before any pooling."""


def as_stored(features: np.ndarray) -> np.ndarray:
    """Round to fp16, as caches and models store features, so that every route gives the same values."""
    if not np.abs(features).max(initial=0) <= np.finfo(np.float16).max:
        raise ClassrepError("The backbone gave values that are too large or not numbers. Tap another layer.")
    return features.astype(np.float16)
