"""ShaDPE: parts of one source share their common layers, and branch where they end (DPE Section 2.4)."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

import torch
from torch import Tensor

from classrep.parts.circuit import INPUT, Circuit, Node
from classrep.parts.extraction import Recipe, outputs_of
from classrep.parts.part import Part
from classrep.parts.repair import correlations, distil

UNCHANGED = 0.999
log = logging.getLogger(__name__)


def share(parts: Sequence[Part]) -> Circuit:
    """Give one network with the neurons of all the parts, and only the connections that some part has.

    Parts that were extracted together come through unchanged. Where others disagree on a neuron,
    the first one's filters stand.
    """
    versions: dict[str, list[Node]] = {}
    for part in parts:
        for node in part.circuit.nodes:
            versions.setdefault(node.name, []).append(node)
    order = TopologicalSorter({name: nodes[0].inputs for name, nodes in versions.items()}).static_order()
    return Circuit(tuple(_union(versions[name]) for name in order if name != INPUT))


def is_within(part: Part, circuit: Circuit) -> bool:
    """Whether a shared circuit holds exactly this part's filters, as it does for parts that were extracted together."""
    cut = circuit.cut(outputs_of([part]))
    ours = {node.name: (node.reads, weight) for node, weight, _ in part.circuit.cut(outputs_of([part])).weighted()}
    return all(
        ours[node.name][0] == node.reads and ours[node.name][1].equal(weight) for node, weight, _ in cut.weighted()
    )


def share_and_mend(parts: Sequence[Part], pixels: Tensor, recipe: Recipe) -> Circuit:
    """Share layers, then repair the result against the separate parts if that has changed any."""
    circuit, origin, outputs = share(parts), parts[0].origin, outputs_of(parts)
    some = pixels[:16]
    if all(
        correlations(replace(part, circuit=circuit).maps(some), part.maps(some)).min() > UNCHANGED for part in parts
    ):
        return circuit

    def teacher(images: Tensor) -> list[Tensor]:
        maps: dict[tuple[str, int], Tensor] = {}
        for part in reversed(parts):
            values = part.circuit.pick(part.circuit.run(images, [part.node]), part.node, part.pick.neurons)
            maps |= {(part.node, neuron): own for neuron, own in zip(part.pick.neurons, values.unbind(1), strict=True)}
        return [torch.stack([maps[node, neuron] for neuron in neurons], dim=1) for node, neurons in outputs.items()]

    log.info("The parts of %s were cut separately, so their shared layers are being repaired.", origin.name)
    rng = torch.Generator().manual_seed(recipe.seed)
    return distil(circuit, outputs, teacher, origin, pixels, steps=recipe.steps, rng=rng, progress=None)


def _union(versions: Sequence[Node]) -> Node:
    neurons = tuple(sorted({neuron for node in versions for neuron in node.neurons}))
    reads = tuple(sorted({neuron for node in versions for neuron in node.reads}))
    first = versions[0]
    if first.weight is None:
        return replace(first, neurons=neurons, reads=reads)
    weight = torch.zeros(len(neurons), len(reads) if first.op == "conv" else 1, *first.weight.shape[2:])
    bias = torch.zeros(len(neurons))
    for node in reversed(versions):
        assert node.weight is not None and node.bias is not None
        rows = torch.searchsorted(torch.tensor(neurons), torch.tensor(node.neurons))
        columns = torch.searchsorted(torch.tensor(reads), torch.tensor(node.reads)) if node.op == "conv" else [0]
        weight[rows] = 0
        weight[rows[:, None], columns] = node.weight
        bias[rows] = node.bias
    return replace(first, neurons=neurons, reads=reads, weight=weight, bias=bias)
