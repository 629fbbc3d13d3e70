"""Trace what contributes to a part's neurons (DPE Eq. 1), and cut the rest away."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from classrep.errors import ClassrepError
from classrep.parts import cores
from classrep.parts.circuit import ACTIVATIONS, INPUT, Circuit, Node

# The neurons wanted from each node.
Outputs: TypeAlias = Mapping[str, Sequence[int]]
# Widths are multiples of this, as CPU kernels would pad them to it anyway.
WIDTH_STEP = 16
# How sharply a budget's price rises as it runs out.
SCARCITY = 4
# A complex part drops the weakest connections of each neuron, which together give it this share.
COMPLEX_LOSS = 0.15


class _Ranking(NamedTuple):
    order: list[int]
    unexplained: list[float]  # the share of the contribution still lost after each neuron is kept
    required: int  # how many come first because they are the part's own


def contributions(circuit: Circuit, values: Mapping[str, Tensor], conv: Node, rows: Sequence[int]) -> Tensor:
    """Give Eq. 1, |b * df/db|, summed over places and images, for some rows of a convolution: (rows, reads).

    b is the convolution's input, and f is the sum of one neuron's map after its activation.
    """
    assert conv.weight is not None
    (inputs,), slope = circuit.inputs_of(conv, values), _activation_slope(circuit, values, conv)
    strides, pads, gaps = (conv.options[name] for name in ("stride", "padding", "dilation"))
    sides = zip(inputs.shape[2:], conv.weight.shape[2:], strides, pads, gaps, strict=True)
    spare = [(side + 2 * pad - gap * (kernel - 1) - 1) % stride for side, kernel, stride, pad, gap in sides]
    weights = []
    for row in rows:
        gradient = functional.conv_transpose2d(
            slope[:, [row]], conv.weight[[row]], output_padding=spare, **conv.options
        )
        weights.append((inputs * gradient).abs().sum(dim=(0, 2, 3)))
    return torch.stack(weights)


def cut_by_threshold(circuit: Circuit, outputs: Outputs, images: Tensor, *, complex: bool) -> Circuit:
    """The paper's rule: a neuron keeps the inputs that contribute more than (max - min) / 2."""
    values = circuit.run(images)

    def connect(conv: Node, rows: list[int]) -> Tensor:
        weights = contributions(circuit, values, conv, rows)
        links = weights > (weights.amax(dim=1, keepdim=True) - weights.amin(dim=1, keepdim=True)) / 2
        if conv.inputs == (INPUT,):
            return torch.ones_like(links)
        return links if complex else links.any(dim=0).expand_as(links)

    return circuit.cut(outputs, connect)


def cut_to_budget(circuit: Circuit, outputs: Outputs, images: Tensor, *, parameters: int, operations: int) -> Circuit:
    """Keep the neurons that contribute most for their cost, within so many parameters and multiply-adds.

    Layers that are added together must keep the same neurons, so they form one group, ranked together.
    """
    group, values = _groups(circuit), circuit.run(images[:1])
    convs = [node for node in circuit.nodes if node.op == "conv" and node.inputs != (INPUT,)]
    ranks = _rank_neurons(circuit, outputs, images, group)
    readers = Counter(group[conv.inputs[0]] for conv in convs)

    def cut(widths: Mapping[str, int]) -> Circuit:
        def connect(conv: Node, rows: list[int]) -> Tensor:
            links = torch.ones(len(rows), len(conv.reads), dtype=torch.bool)
            if (name := group[conv.inputs[0]]) in widths:
                links[:, ranks[name].order[widths[name] :]] = False
            return links

        return circuit.cut(outputs, connect)

    def usage(widths: Mapping[str, int]) -> np.ndarray:
        """Give the shares of the two budgets that a cut to these widths takes, at most."""
        total = np.zeros(2)
        for node, weight, _ in whole.weighted():
            rows = widths.get(group[node.name], len(weight))
            filters = (
                rows
                * weight[0, 0].numel()
                * (widths.get(group[node.inputs[0]], len(node.reads)) if node.op == "conv" else 1)
            )
            total += (filters + rows) / parameters, filters * values[node.name].shape[2:].numel() / operations
        return total

    whole = cut({})
    if usage({}).max() <= 1:
        return whole
    widths = {name: min(len(rank.order), max(WIDTH_STEP, rank.required)) for name, rank in ranks.items()}
    if (times := usage(widths).max()) > 1:
        raise ClassrepError(f"These neurons need at least {times:.1f} times the budget. Raise it, or pick fewer.")
    while True:
        used, offers = usage(widths), []
        for name, (order, unexplained, _) in ranks.items():
            wider = widths | {name: min(len(order), (widths[name] // WIDTH_STEP + 1) * WIDTH_STEP)}
            if wider != widths and (after := usage(wider)).max() <= 1:
                gain = readers[name] * (unexplained[widths[name] - 1] - unexplained[wider[name] - 1])
                # The budget that is nearer to running out is the dearer one.
                offers.append((gain / ((after - used) @ used**SCARCITY), name, wider))
        if not offers:
            return cut(widths)
        widths = max(offers)[2]


def prune_connections(circuit: Circuit, outputs: Outputs, images: Tensor) -> Circuit:
    """Make a simple part complex, by dropping the connections that contribute least to each neuron."""
    values = circuit.run(images)

    def connect(conv: Node, rows: list[int]) -> Tensor:
        weights, order = contributions(circuit, values, conv, rows).sort(dim=1)
        strong = weights.cumsum(dim=1) >= COMPLEX_LOSS * weights.sum(dim=1, keepdim=True)
        return torch.zeros_like(strong).scatter(1, order, strong) | (conv.inputs == (INPUT,))

    return circuit.cut(outputs, connect)


def _activation_slope(circuit: Circuit, values: Mapping[str, Tensor], conv: Node) -> Tensor:
    """Give the derivative of the activation that follows a convolution, past any addition."""
    node = conv
    while users := circuit.users[node.name]:
        if users[0].op in ACTIVATIONS and users[0].neurons == conv.neurons:
            with torch.enable_grad():
                before = circuit.inputs_of(users[0], values)[0].detach().requires_grad_()
                return torch.autograd.grad(users[0](before).sum(), before)[0]
        if users[0].op != "add":
            break
        node = users[0]
    return torch.ones_like(values[conv.name])


def _groups(circuit: Circuit) -> dict[str, str]:
    """Name, for each node, the set of nodes whose neurons stand or fall with its own."""
    group = {INPUT: INPUT}
    for node in circuit.nodes:
        joined = set() if node.op == "conv" else {group[name] for name in node.inputs}
        group = {name: node.name if own in joined else own for name, own in group.items()} | {node.name: node.name}
    return group


def _rank_neurons(circuit: Circuit, outputs: Outputs, images: Tensor, group: Mapping[str, str]) -> dict[str, _Ranking]:
    """Order each group's neurons by Eq. 1, taken from the part's neurons all the way down.

    A neuron that those before it already predict comes later, since repair can do without it.
    """
    feeding = sorted({node.inputs[0] for node in circuit.nodes if node.op == "conv"} - {INPUT})

    def trace(batch: Tensor) -> list[tuple[str, Tensor, Tensor]]:
        """Give each feeding node's contributions, and the covariance of its neurons."""
        with torch.enable_grad():
            values = circuit.run(batch.clone().requires_grad_())
            totals = [circuit.pick(values, name, neurons).abs().sum() for name, neurons in outputs.items()]
            gradients = torch.autograd.grad(totals, [values[name] for name in feeding])
        traces = []
        for name, gradient in zip(feeding, gradients, strict=True):
            value = values[name].detach()
            rows = value.movedim(1, 3).flatten(0, 2)
            traces.append((name, (value * gradient).abs().sum(dim=(0, 2, 3)), torch.cov(rows.T, correction=0)))
        return traces

    weights: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    moments: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    for name, weight, moment in chain.from_iterable(cores.each(trace, images.split(16) if feeding else ())):
        weights[group[name]] = weights[group[name]] + weight
        moments[group[name]] = moments[group[name]] + moment
    ranks = {}
    for name, weight in weights.items():
        required = [n for node, neurons in outputs.items() if group[node] == name for n in neurons]
        ranks[name] = _order(weight, moments[name], list(dict.fromkeys(required)))
    return ranks


def _order(weights: Tensor, covariance: Tensor, first: list[int]) -> _Ranking:
    """Pick, each time, the neuron that explains the most of the contributions still unexplained."""
    scale = weights.double() / covariance.diagonal().double().sqrt().clamp(min=1e-9)
    left = covariance.double() * scale * scale[:, None]
    floor, order = 1e-9 * float(left.diagonal().max()) + 1e-30, list[int]()
    total, unexplained = float(left.trace()) + floor, []
    while len(order) < len(weights):
        gains = left.square().sum(dim=0) / (left.diagonal().clamp(min=0) + floor)
        gains[order] = -1
        order.append(first[len(order)] if len(order) < len(first) else int(gains.argmax()))
        column = left[:, order[-1]].clone()
        left -= torch.outer(column, column / (column[order[-1]].clamp(min=0) + floor))
        unexplained.append(float(left.trace()) / total)
    return _Ranking(order, unexplained, len(first))
