"""What a family of backbones does. Its modules import ONNX and PyTorch only to build, which a warm run never does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from classrep.features.space import Backbone, map_output
from classrep.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from classrep.features.builder import Builder


class Family(ABC):
    """A backbone turns pixels into a (N, C, H, W) map for each layer that it taps. `folder` holds local weights."""

    latest_version = 1
    # Whether its int8 graph differs from its fp32 one.
    quantises = False

    def graph_key(self, backbone: Backbone) -> Hashable:
        """Backbones with equal keys run as one graph, which takes any of their sizes and holds their weights once."""
        return backbone

    def takes_any_shape(self, backbone: Backbone) -> bool:
        """Whether an image may have any sides that are whole patches, and not only the backbone's size."""
        return False

    @abstractmethod
    def add_maps(
        self, op: Builder, pixels: str, backbones: Sequence[Backbone], *, int8: bool, folder: PathLike | None
    ) -> dict[str, str]:
        """Add the graph of backbones of one key, from (size, size, 3) uint8 pixels to each tapped layer's map."""

    @abstractmethod
    def torch_module(self, backbone: Backbone, folder: PathLike | None) -> nn.Module:
        """Give a module from normalised (N, 3, size, size) images to each tap's map, in order."""


def add_normalised(op: Builder, pixels: str, backbone: Backbone) -> str:
    """Turn (size, size, 3) uint8 pixels into the usual (1, 3, size, size) input."""
    image = op.cast(op("Unsqueeze", op("Transpose", pixels, perm=[2, 0, 1]), [0]))
    mean, std = (np.reshape(values, (3, 1, 1)) * 255.0 for values in (backbone.mean, backbone.std))
    return op("Mul", op("Sub", image, mean), 1 / std)


def add_exported(op: Builder, pixels: str, backbone: Backbone, graph: bytes) -> dict[str, str]:
    """Add a graph that `tapping.export` wrote, or one like it."""
    import onnx

    outputs = op.include(onnx.load_model_from_string(graph), add_normalised(op, pixels, backbone))
    return {tap.layer: outputs[map_output(tap.layer)] for tap in backbone.taps}
