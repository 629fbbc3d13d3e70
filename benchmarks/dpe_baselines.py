"""What the DPE benchmark compares parts with. Each gives its test answers by training iteration."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import timm
import torch
from peers import logistic_regression, unit
from torch import Tensor, nn
from torch.nn import functional

from classrep import Item, Settings
from classrep.images.reading import Reading
from classrep.parts import Source
from classrep.parts.circuit import INPUT, Circuit
from classrep.parts.networks import BANDS
from classrep.parts.pictures import Pictures

STEPS, BATCH, EVERY = 100, 25, 20
Curve = dict[int, np.ndarray]


@dataclass(frozen=True)
class Split:
    names: list[str]
    images: Tensor
    labels: Tensor
    test: Tensor

    @classmethod
    def of(cls, source: Source, train: Sequence[Item], test: Sequence[Item]) -> Split:
        names = sorted({item.label for item in train})
        images, queries = (
            source.origin.normalise(Pictures.load(items, source.origin.size, Reading(), Settings()).pixels)
            for items in (train, test)
        )
        return cls(names, images, torch.tensor([names.index(item.label) for item in train]), queries)


class Untrained(nn.Module):
    """A part network's architecture with fresh weights, and with batch norms so that it can be trained."""

    def __init__(self, circuit: Circuit, classes: int) -> None:
        super().__init__()
        self.circuit, self.layers = circuit, nn.ModuleList()
        for node, weight, _ in circuit.weighted():
            conv = nn.Conv2d(weight.shape[1], len(weight), weight.shape[2:], bias=False, **node.options)
            self.layers.append(nn.Sequential(conv, nn.BatchNorm2d(len(weight))))
        self.head = nn.Linear((1 + BANDS) * len(circuit.nodes[-1].neurons), classes)

    def forward(self, images: Tensor) -> Tensor:
        values, layers = {INPUT: images}, iter(self.layers)
        for node in self.circuit.nodes:
            maps = values[node.name] = (node if node.weight is None else next(layers))(
                *self.circuit.inputs_of(node, values)
            )
        return self.head(
            torch.cat([maps.amax(dim=(2, 3)), functional.adaptive_avg_pool2d(maps, (BANDS, 1)).flatten(1)], 1)
        )


def train(network: nn.Module, split: Split, rate: float, frozen: Callable[[Tensor], Tensor] = lambda x: x) -> Curve:
    with torch.no_grad():
        views, test = torch.stack([frozen(split.images), frozen(split.images.flip(3))]), frozen(split.test)
    optimiser, curve = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True), {}
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for step in range(1, STEPS + 1):
        rows = torch.randperm(len(split.labels))[:BATCH]
        optimiser.zero_grad()
        functional.cross_entropy(
            network.train()(views[torch.randint(2, rows.shape), rows]), split.labels[rows]
        ).backward()
        optimiser.step()
        schedule.step()
        if step % EVERY == 0:
            with torch.no_grad():
                curve[step] = np.array(split.names)[network.eval()(test).argmax(dim=1)]
    return curve


def from_scratch(source: Source, split: Split) -> Curve:
    return train(timm.create_model(source.origin.name, num_classes=len(split.names)), split, 1e-3)


def small_from_scratch(circuit: Circuit, split: Split) -> Curve:
    return train(Untrained(circuit, len(split.names)), split, 2e-3)


def fine_tuned(source: Source, split: Split) -> Curve:
    """Freeze a ResNet's first three stages, and train the last with a new classifier."""
    net = copy.deepcopy(source.module)
    top = nn.Sequential(net.layer4, net.global_pool, nn.Linear(net.num_features, len(split.names)))
    return train(
        top, split, 2e-4, nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1, net.layer2, net.layer3)
    )


@torch.no_grad()
def with_linear_head(source: Source, split: Split) -> nn.Module:
    """Give the whole source with logistic regression on its normalised output."""
    features, labels = unit(source.module(split.images).numpy()), split.labels.numpy()
    fitted, head = logistic_regression(features, labels), nn.Linear(features.shape[1], len(split.names))
    # With two classes there is one row, for the second.
    rows = slice(-len(fitted.coef_), None)
    head.weight.zero_()[rows], head.bias.zero_()[rows] = torch.tensor(fitted.coef_), torch.tensor(fitted.intercept_)
    return nn.Sequential(source.module, Unit(), head).eval()


class Unit(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return functional.normalize(features)


@torch.no_grad()
def answers_of(network: nn.Module, split: Split) -> Curve:
    return {0: np.array(split.names)[network(split.test).argmax(dim=1)]}
