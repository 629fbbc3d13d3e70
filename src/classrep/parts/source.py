"""Source: a trained network that parts are taken from."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from classrep.errors import ClassrepError, option
from classrep.features import timm_modules
from classrep.features.space import check_size
from classrep.features.tapping import check_layer, watching
from classrep.files import PathLike
from classrep.parts import cores
from classrep.parts.circuit import ACTIVATIONS, Circuit, Node
from classrep.parts.conversion import Conversion

DEFAULT_SOURCE, DEFAULT_SIZE = "resnet18.tv_in1k", 96
# Neurons about this many pixels apart see parts; later ones see whole objects.
PART_STRIDE = 16


@dataclass(frozen=True)
class Origin:
    """What a part remembers of its source. Parts of equal origin can share layers."""

    name: str
    digest: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    parameters: int

    def normalise(self, pixels: Tensor) -> Tensor:
        """Turn (n, size, size, 3) pixels of 0 to 255 into the network's input."""
        return ((pixels - torch.tensor(self.mean) * 255) / (torch.tensor(self.std) * 255)).permute(0, 3, 1, 2)


class Source:
    """A timm network by name, or a copy of any `nn.Module` with its input's `mean` and `std`.

    `operations` counts the multiply-adds that the whole network spends on an image.
    """

    def __init__(
        self,
        network: str | nn.Module | None = None,
        *,
        size: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        weights: PathLike | None = None,
    ) -> None:
        size = DEFAULT_SIZE if size is None else size
        network = DEFAULT_SOURCE if network is None else network
        check_size(size)
        if isinstance(network, str):
            loaded = timm_modules.TimmModule(network, size=size, weights=weights)
            name, self.module = loaded.name, loaded.module
        else:
            name, self.module = type(network).__name__, copy.deepcopy(network).cpu().float().eval()
        digest = hashlib.sha256()
        for value in self.module.state_dict().values():
            digest.update(value.numpy().tobytes())
        _, mean, std = timm_modules.input_of(self.module, size, mean, std)
        self.origin = Origin(name, digest.hexdigest(), size, mean, std, timm_modules.parameters(self.module))
        self.operations = self._count_operations()

    def circuit(self, layers: Sequence[str]) -> tuple[Circuit, dict[str, str]]:
        """Give the network up to these layers, and the node that holds each."""
        conversion = Conversion(self.module, layers)
        for layer in layers:
            check_layer(layer, conversion.layers, self.origin.name)
        nodes = {layer: conversion.node_of(layer) for layer in layers}
        with cores.using(1):
            conversion.check(layers, self.origin.size)
        whole = conversion.circuit
        return whole.cut({node: whole.neurons(node) for node in nodes.values()}, _everything), nodes

    def outputs(self, pixels: Tensor) -> Tensor:
        """Give what the whole network makes of each image, as a row of length 1. Maps are averaged."""

        def run(batch: Tensor) -> Tensor:
            output = self.module(self.origin.normalise(batch))
            while not isinstance(output, Tensor):
                output = next(iter(output.values() if isinstance(output, Mapping) else output))
            return output.mean(dim=(2, 3)) if output.ndim == 4 else output.reshape(len(batch), -1)

        return functional.normalize(cores.by_batch(run, pixels))

    @torch.no_grad()
    def _count_operations(self) -> int:
        counts, size = [], self.origin.size

        def count(name: str, output: Tensor) -> None:
            if isinstance(layer := self.module.get_submodule(name), nn.Conv2d | nn.Linear):
                counts.append(output.numel() * layer.weight[0].numel())

        try:
            with watching(self.module, count):
                self.module(torch.zeros(1, 3, size, size))
        except Exception as error:  # This runs the network's own code, which may raise anything.
            cause = str(error).partition("\n")[0]
            raise ClassrepError(
                f"{self.origin.name} fails on an RGB image of {size} px ({cause}). Give its own {option('size')}."
            ) from error
        return sum(counts)

    @cached_property
    def part_layer(self) -> str:
        """The layer to look in by default: the second activation whose neurons are 16 pixels apart.

        In AlexNet that is the paper's Conv4. Each later layer makes a part much harder to keep small.
        """
        conversion, size = Conversion(self.module), self.origin.size
        values = conversion.circuit.run(torch.zeros(1, 3, size, size))
        activations = [n.name for n in conversion.circuit.nodes if n.op in ACTIVATIONS and values[n.name].shape[2] > 1]
        if coarse := [name for name in activations if values[name].shape[2] <= -(-size // PART_STRIDE)]:
            return conversion.layer_of(coarse[:2][-1])
        if activations and conversion.is_complete:
            return conversion.layer_of(activations[-1])
        for layer in conversion.layers:
            conversion.node_of(layer)  # Names the layer that is in the way, if one is.
        raise ClassrepError(f"{self.origin.name} has no activation to take parts from. Name a layer.")


def _everything(node: Node, rows: list[int]) -> Tensor:
    return torch.ones(len(rows), len(node.reads), dtype=torch.bool)
