"""Repair a cut network against its source, on unlabelled images."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from classrep.parts import cores
from classrep.parts.circuit import INPUT, Circuit, Node
from classrep.parts.pictures import varied_views
from classrep.parts.source import Origin
from classrep.parts.tracing import Outputs

# From normalised images to the maps that each output should have.
Teacher: TypeAlias = Callable[[Tensor], Sequence[Tensor]]
REFIT_PLACES = 16_384
BATCH = 32
# Threads share a batch, but each needs this many images to be worth waking.
SMALLEST_SHARE = 4
# Each view is learned from this many times, since the source costs more to run than the part does to train.
PASSES = 4
MAX_VIEWS, MAX_VIEW_BYTES = 8000, 2**30
RATE = 0.01


@torch.no_grad()
def refit(part: Circuit, source: Circuit, images: Tensor, rng: torch.Generator) -> Circuit:
    """Refit each convolution in turn, by least squares, to give what the source gives there."""
    ours, theirs = {INPUT: images}, {INPUT: images}
    nodes, waiting = [], iter(source.nodes)
    for node in part.nodes:
        if node.op == "conv":
            # A branch that ends in an addition also makes up for the errors of the other branch.
            users = part.users[node.name]
            goal = users[0] if [user.op for user in users] == ["add"] and users[0].neurons == node.neurons else node
            others = [name for name in goal.inputs if name != node.name] if goal is not node else []
            if not all(name in ours for name in others):
                goal, others = node, []
            while goal.name not in theirs:
                step = next(waiting)
                theirs[step.name] = cores.by_batch(step, *source.inputs_of(step, theirs))
            target = source.pick(theirs, goal.name, node.neurons) - sum(
                part.pick(ours, n, node.neurons) for n in others
            )
            node = _least_squares(node, part.inputs_of(node, ours)[0], target, rng)
            _forget(theirs, source)
        ours[node.name] = cores.by_batch(node, *part.inputs_of(node, ours))
        nodes.append(node)
        _forget(ours, part)
    return Circuit(tuple(nodes))


def distil(
    part: Circuit,
    outputs: Outputs,
    teacher: Teacher,
    origin: Origin,
    pixels: Tensor,
    *,
    steps: int,
    rng: torch.Generator,
    progress: Callable[[int], None] | None,
) -> Circuit:
    """Train the part to give the teacher's maps on random views of `pixels`. Pruned connections stay pruned."""
    count = max(BATCH, min(steps * BATCH // PASSES, MAX_VIEWS, MAX_VIEW_BYTES // pixels[0].numel()))

    def taught(batch: Tensor) -> list[Tensor]:
        with _quick_precision():
            return [batch, *(maps.half() for maps in teacher(origin.normalise(batch)))]

    views, *targets = map(torch.cat, zip(*cores.each(taught, varied_views(pixels, count, rng)), strict=True))
    spreads = [maps[:512].float().std(dim=(0, 2, 3), keepdim=True) for maps in targets]
    spreads = [spread.clamp(min=0.1 * float(spread.mean()) + 1e-6) for spread in spreads]

    layout = torch.channels_last
    student = part.with_nodes(
        replace(node, weight=weight.clone(memory_format=layout).requires_grad_(), bias=bias.clone().requires_grad_())
        for node, weight, bias in part.weighted()
    )
    with torch.no_grad():
        optimiser = _Optimiser(student, student.run(origin.normalise(views[:32])))
    learned = [tensor for _, weight, bias in student.weighted() for tensor in (weight, bias)]

    @torch.enable_grad()
    def gradients(rows: Tensor) -> Sequence[Tensor]:
        """Give what some rows of a batch add to its gradients."""
        with _quick_precision():
            values = student.run(origin.normalise(views[rows]), outputs)
        errors = [
            ((student.pick(values, name, neurons).float() - target[rows]) / spread).square().mean(dim=(0, 2, 3))
            for (name, neurons), target, spread in zip(outputs.items(), targets, spreads, strict=True)
        ]
        return torch.autograd.grad(torch.cat(errors).mean() * (len(rows) / BATCH), learned)

    order = torch.cat([torch.randperm(len(views), generator=rng) for _ in range(steps * BATCH // len(views) + 1)])
    for step, batch in enumerate(order[: steps * BATCH].split(BATCH) if steps else ()):
        shares = cores.each(gradients, batch.tensor_split(min(cores.count(), BATCH // SMALLEST_SHARE)))
        for tensor, *own in zip(learned, *shares, strict=True):
            tensor.grad = reduce(torch.add, own)
        optimiser.step(RATE * min((step + 1) / 20, 1 - step / steps))
        if progress is not None:
            progress(BATCH)
    return part.with_nodes(
        replace(node, weight=weight.detach().contiguous(), bias=bias.detach())
        for node, weight, bias in student.weighted()
    )


def _quick_precision() -> torch.autocast:
    """Convolve in bfloat16 on CPUs that have instructions for it; on others it is slower. Weights stay in float32."""
    # Older versions of PyTorch don't say.
    abilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.autocast("cpu", torch.bfloat16, enabled=bool(abilities.get("avx512_bf16")), cache_enabled=False)


class _Optimiser:
    """Momentum with orthogonalised updates (Muon), which needs far fewer steps here than Adam.

    Each step is sized against the layer's own weights, since folded batch norms leave layers on any scale.
    """

    def __init__(self, circuit: Circuit, values: dict[str, Tensor]) -> None:
        self.layers = [
            (weight, node.connections[:, :, None, None], weight.flatten(1).norm(dim=1), torch.zeros_like(weight))
            for node, weight, _ in circuit.weighted()
        ]
        self.biases = torch.optim.Adam(
            [{"params": [bias], "scale": float(values[node.name].std())} for node, _, bias in circuit.weighted()]
        )

    @torch.no_grad()
    def step(self, rate: float) -> None:
        def move(layer: tuple[Tensor, Tensor, Tensor, Tensor]) -> None:
            weight, links, norms, momentum = layer
            assert weight.grad is not None
            gradient = weight.grad * links * norms[:, None, None, None]
            momentum.lerp_(gradient, 0.1)
            update = gradient.lerp(momentum, 0.9).flatten(1)
            update = _orthogonal(update) if weight.shape[1] > 1 else functional.normalize(update)
            weight -= (rate * norms[:, None] * update).view(weight.shape) * links

        cores.each(move, self.layers)
        for group in self.biases.param_groups:
            group["lr"] = rate * group["scale"] / 4
        self.biases.step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T * math.sqrt(len(matrix) / matrix.shape[1])
    # The steps act on the small Gram matrix, and touch the wide one only once.
    matrix = matrix / (matrix.norm() + 1e-20)
    gram, identity = matrix @ matrix.T, torch.eye(len(matrix))
    product = identity
    for _ in range(5):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        gram, product = factor @ gram @ factor, factor @ product
    return product @ matrix


def _least_squares(conv: Node, inputs: Tensor, target: Tensor, rng: torch.Generator) -> Node:
    assert conv.weight is not None
    share = min(1.0, REFIT_PLACES / target[:, 0].numel())
    rows, wanted = [], []
    for batch, maps in zip(inputs.split(16), target.split(16), strict=True):
        patches = functional.unfold(batch, conv.weight.shape[2:], **conv.options)
        places = torch.randperm(patches.shape[2], generator=rng)[: math.ceil(share * patches.shape[2])]
        rows.append(patches[:, :, places].transpose(1, 2).flatten(0, 1))
        wanted.append(maps.flatten(2)[:, :, places].transpose(1, 2).flatten(0, 1))
    x, y = torch.cat(rows), torch.cat(wanted)
    centred, old = x - x.mean(dim=0), conv.weight.flatten(1)
    gram = reduce(torch.add, cores.each(lambda own: own.T @ own, centred.tensor_split(cores.count()))).double()
    # The ridge pulls towards the source's own filters.
    gram += torch.diag(0.003 * gram.diagonal() + 1e-4 * gram.diagonal().mean() + 1e-12)
    change = torch.linalg.solve(gram, (centred.T @ (y - x @ old.T)).double()).T.float()
    weight = (old + change).view(conv.weight.shape)
    return replace(conv, weight=weight, bias=y.mean(dim=0) - weight.flatten(1) @ x.mean(dim=0))


def _forget(values: dict[str, Tensor], circuit: Circuit) -> None:
    """Free the maps that no later node reads, leaving their names as a record."""
    for name in values:
        if name != INPUT and circuit.users[name] and all(user.name in values for user in circuit.users[name]):
            values[name] = torch.zeros(0)


@torch.no_grad()
def correlations(ours: Tensor, theirs: Tensor) -> Tensor:
    """Give each neuron's Pearson correlation over all places of (n, neurons, rows, columns) maps."""
    ours, theirs = (maps.transpose(0, 1).flatten(1).double() for maps in (ours, theirs))
    equal = torch.isclose(ours, theirs, atol=1e-4).all(dim=1)
    ours, theirs = (functional.normalize(maps - maps.mean(dim=1, keepdim=True)) for maps in (ours, theirs))
    return torch.where(equal, 1.0, (ours * theirs).sum(dim=1))
