"""A convolutional network as plain data, which can be run, cut, saved and exported without its source."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

INPUT = "input"
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "relu6": functional.relu6,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "sigmoid": torch.sigmoid,
    "hardswish": functional.hardswish,
    "hardsigmoid": functional.hardsigmoid,
}
_OPERATIONS: dict[str, Callable[..., Tensor]] = ACTIVATIONS | {
    "add": torch.add,
    "mul": torch.mul,
    "mean": lambda maps: maps.mean(dim=(2, 3), keepdim=True),
    "max_pool": functional.max_pool2d,
    "avg_pool": functional.avg_pool2d,
}


@dataclass(frozen=True, eq=False)
class Node:
    """One layer. A neuron is a channel, and keeps the number that it had in the source network.

    A `conv` makes each of its `neurons` from all that it `reads`. Every other operation, `depthwise`
    included, makes each neuron from the one of the same number. A zero filter is a pruned connection.
    """

    name: str
    op: str
    inputs: tuple[str, ...]
    neurons: tuple[int, ...]
    reads: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    weight: Tensor | None = None
    bias: Tensor | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        if self.weight is None:
            return _OPERATIONS[self.op](*inputs, **self.options)
        groups = len(self.neurons) if self.op == "depthwise" else 1
        return functional.conv2d(inputs[0], self.weight, self.bias, groups=groups, **self.options)

    @property
    def connections(self) -> Tensor:
        """Which (neuron, read) pairs have a filter."""
        assert self.weight is not None
        return (self.weight != 0).flatten(2).any(dim=2)


@dataclass(frozen=True, eq=False)
class Circuit:
    """Nodes in running order. `INPUT` is a normalised RGB image."""

    nodes: tuple[Node, ...]

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def neurons(self, name: str) -> tuple[int, ...]:
        return (0, 1, 2) if name == INPUT else self.by_name[name].neurons

    def places(self, name: str, neurons: Iterable[int]) -> list[int]:
        """Give the channels at which a node holds these neurons."""
        channel = {neuron: index for index, neuron in enumerate(self.neurons(name))}
        return [channel[neuron] for neuron in neurons]

    def pick(self, values: Mapping[str, Tensor], name: str, neurons: Sequence[int]) -> Tensor:
        return values[name] if tuple(neurons) == self.neurons(name) else values[name][:, self.places(name, neurons)]

    def inputs_of(self, node: Node, values: Mapping[str, Tensor]) -> list[Tensor]:
        return [self.pick(values, name, node.reads) for name in node.inputs]

    def run(self, images: Tensor, keep: Collection[str] | None = None) -> dict[str, Tensor]:
        """Give the maps of the nodes in `keep`, or of all."""
        values = {INPUT: images}
        for node in self.nodes:
            values[node.name] = node(*self.inputs_of(node, values))
            for name in set(node.inputs):
                if keep is not None and name not in keep and self.users[name][-1] is node:
                    del values[name]
        return values

    @cached_property
    def users(self) -> dict[str, list[Node]]:
        users: dict[str, list[Node]] = {name: [] for name in (INPUT, *self.by_name)}
        for node in self.nodes:
            for name in node.inputs:
                users[name].append(node)
        return users

    def weighted(self) -> Iterator[tuple[Node, Tensor, Tensor]]:
        for node in self.nodes:
            if node.weight is not None and node.bias is not None:
                yield node, node.weight, node.bias

    def with_nodes(self, changed: Iterable[Node]) -> Circuit:
        return Circuit(tuple((self.by_name | {node.name: node for node in changed}).values()))

    @property
    def parameters(self) -> int:
        """The weights held, pruned connections included."""
        return sum(weight.numel() + bias.numel() for _, weight, bias in self.weighted())

    def cut(
        self, outputs: Mapping[str, Collection[int]], connect: Callable[[Node, list[int]], Tensor] | None = None
    ) -> Circuit:
        """Keep only what these neurons need.

        `connect(conv, rows)` says which of its reads each of those rows keeps. By default that is every
        connection that it has, so the outputs don't change.
        """
        needed = {name: set(neurons) for name, neurons in outputs.items()}
        kept = []
        for node in reversed(self.nodes):
            if node.name not in needed:
                continue
            neurons = reads = tuple(sorted(needed[node.name]))
            rows, weight, bias = self.places(node.name, neurons), node.weight, node.bias
            if weight is not None and bias is not None:
                weight, bias = weight[rows], bias[rows]
                if node.op == "conv":
                    links = connect(node, rows) if connect else node.connections[rows]
                    # A layer needs some input, even if all its filters are zero.
                    columns = links.any(dim=0).nonzero().flatten().tolist() or [0]
                    weight = (weight * links[:, :, None, None])[:, columns]
                    reads = tuple(node.reads[column] for column in columns)
            kept.append(replace(node, neurons=neurons, reads=reads, weight=weight, bias=bias))
            for name in node.inputs:
                needed.setdefault(name, set()).update(reads)
        return Circuit(tuple(reversed(kept)))
