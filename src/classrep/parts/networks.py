"""Hand parts on as ONNX graphs, so that what is built from them runs without PyTorch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch.nn import functional

from classrep.features.builder import FLOAT, Builder
from classrep.features.space import Backbone, FeatureSpace, Tap, Weights, map_output
from classrep.model.heads.trained import PartMap
from classrep.parts.circuit import INPUT, Circuit, Node
from classrep.parts.extraction import outputs_of
from classrep.parts.part import Part
from classrep.parts.sharing import is_within, share

# A part is measured at its best place, and in this many bands from top to bottom, which gives its arrangement.
BANDS = 3
_OPERATORS = {
    "relu": "Relu",
    "gelu": "Gelu",
    "sigmoid": "Sigmoid",
    "hardswish": "HardSwish",
    "add": "Add",
    "mul": "Mul",
    "mean": "GlobalAveragePool",
    "max_pool": "MaxPool",
    "avg_pool": "AveragePool",
}


def backbone_of(circuit: Circuit, parts: Sequence[Part], *, length: float | None = None) -> Backbone:
    """Describe a circuit that holds these parts, with the pooled taps of each of their layers."""
    origin, outputs, op = parts[0].origin, outputs_of(parts), Builder()
    names = {INPUT: INPUT}

    def pick(name: str, neurons: Sequence[int]) -> str:
        whole = tuple(neurons) == circuit.neurons(name)
        return names[name] if whole else op("Gather", names[name], circuit.places(name, neurons), axis=1)

    for node in circuit.nodes:
        names[node.name] = _add_node(op, node, [pick(name, node.reads) for name in node.inputs])
    values = circuit.run(torch.zeros(1, 3, origin.size, origin.size), outputs)
    taps = []
    for name, neurons in outputs.items():
        (rows, columns), maps = values[name].shape[2:], pick(name, neurons)
        shares = functional.adaptive_avg_pool1d(torch.eye(rows), BANDS).T.numpy()
        op.name(maps, map_output(name))
        op.name(op("MatMul", shares, op("ReduceMean", maps, [3])), map_output(f"{name} in bands"))
        taps.append(Tap(name, (len(neurons), rows, columns), "max", length=length))
        taps.append(Tap(f"{name} in bands", (len(neurons), BANDS, 1), "none", length=length))
    model = op.model(
        {INPUT: (FLOAT, [1, 3, origin.size, origin.size])},
        {map_output(tap.layer): (FLOAT, [1, *tap.shape]) for tap in taps},
    )
    weights = Weights.of_graph(model.SerializeToString())
    return Backbone(
        "onnx",
        f"parts of {origin.name}",
        weights,
        origin.size,
        tuple(taps),
        circuit.parameters,
        origin.mean,
        origin.std,
    )


def part_maps(parts: Sequence[Part], index: int, start: int) -> list[PartMap]:
    """Locate the parts of the backbone number `index`, whose features begin at column `start`."""
    maps = []
    for node, neurons in outputs_of(parts).items():
        for part in (part for part in parts if part.node == node):
            channels = [neurons.index(neuron) for neuron in part.pick.neurons]
            bands = [len(neurons) + channel * BANDS + band for channel in channels for band in range(BANDS)]
            maps.append(PartMap(part.name, index, node, channels, [start + column for column in channels + bands]))
        start += (1 + BANDS) * len(neurons)
    return maps


def as_backbone(parts: Sequence[Part]) -> FeatureSpace:
    """Give parts as a backbone for `fit`. Those that agree on their common layers share them."""
    sets: list[list[Part]] = []
    for part in parts:
        fitting = (own for own in sets if own[0].origin == part.origin and is_within(part, share([*own, part])))
        if (home := next(fitting, None)) is None:
            sets.append([part])
        else:
            home.append(part)
    return FeatureSpace.of(*(backbone_of(share(own), own, length=1.0) for own in sets))


def _add_node(op: Builder, node: Node, inputs: list[str]) -> str:
    if node.op == "relu6":
        return op("Clip", inputs[0], 0.0, 6.0)
    if node.op == "silu":
        return op("Mul", inputs[0], op("Sigmoid", inputs[0]))
    if node.op == "hardsigmoid":
        return op("HardSigmoid", inputs[0], alpha=1 / 6, beta=0.5)
    attributes = _attributes(node.options)
    if node.weight is None or node.bias is None:
        return op(_OPERATORS[node.op], *inputs, **attributes)
    group = len(node.neurons) if node.op == "depthwise" else 1
    return op("Conv", *inputs, node.weight.numpy(), node.bias.numpy(), group=group, **attributes)


def _attributes(options: Mapping[str, list[int]]) -> dict[str, object]:
    names = {"stride": "strides", "dilation": "dilations", "kernel_size": "kernel_shape", "padding": "pads"}
    return {names.get(key, key): value * 2 if key == "padding" else value for key, value in options.items()}
