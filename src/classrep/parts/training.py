"""Train the fully connected layers on pooled features. The parts stay frozen, so they remain what was shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from classrep.model.heads.trained import Dense

STEPS, RATE = 200, 0.03
# Weight decay of the final layer and of the first level, against the summed loss.
DECAY, FIRST_DECAY = 1.0, 0.1
# Old classes' scores are this much harder to move than new ones, and losing an image of theirs costs more.
STIFFNESS, OLD_WEIGHT = 30.0, 2.0


@dataclass(frozen=True)
class Branch:
    """Columns that reach the final layer through `hidden` first-level units or, with 0, directly.

    `classes` marks columns that already are those classes' scores, and are passed on as they are.
    """

    columns: Sequence[int]
    hidden: int = 0
    classes: Sequence[int] = ()


@torch.enable_grad()
def train_layers(
    values: np.ndarray,
    labels: np.ndarray,
    branches: Sequence[Branch],
    class_count: int,
    *,
    seed: int,
    watch: Callable[[int, list[Dense]], None] | None = None,
) -> list[Dense]:
    """Fit the layers to (n, width) values."""
    rng, width = torch.Generator().manual_seed(seed), values.shape[1]
    mean, spread = values.mean(axis=0), values.std(axis=0)
    spread = np.where(spread > 1e-6, spread, np.inf).astype(np.float32)
    inputs, targets = torch.from_numpy((values - mean) / spread), torch.from_numpy(labels)
    balance = 1 / torch.bincount(targets, minlength=class_count).clamp(min=1).float()

    deep = [column for branch in branches if branch.hidden for column in branch.columns]
    direct = [column for branch in branches if not branch.hidden for column in branch.columns]
    links = torch.block_diag(*(torch.ones(b.hidden, len(b.columns)) for b in branches if b.hidden), torch.ones(0, 0))
    first = torch.randn(links.shape, generator=rng) * links / links.sum(dim=1, keepdim=True).sqrt()
    final = 0.01 * torch.randn(class_count, len(direct) + len(links), generator=rng)
    passed, stiffness = torch.zeros(class_count, len(direct)), torch.ones(class_count, 1)
    for branch in branches:
        for label, column in zip(branch.classes, branch.columns, strict=False):
            passed[label, direct.index(column)], stiffness[label] = 1.0, STIFFNESS
            balance[label] *= OLD_WEIGHT
    kept = torch.from_numpy(values[:, direct]) @ passed.T
    first_bias, final_bias = torch.zeros(len(links)), torch.zeros(class_count)
    optimiser = torch.optim.Adam([each.requires_grad_() for each in (first, first_bias, final, final_bias)], RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)

    @torch.no_grad()
    def layers() -> list[Dense]:
        """Fold the standardisation into the weights."""
        weight = (first * links).numpy() / spread[deep]
        hidden = Dense(np.array(deep, np.int64), weight, first_bias.numpy() - weight @ mean[deep], relu=True)
        weight = final.numpy().copy()
        weight[:, : len(direct)] /= spread[direct]
        bias = final_bias.numpy() - weight[:, : len(direct)] @ mean[direct]
        weight[:, : len(direct)] += passed.numpy()
        last = Dense(np.array([*direct, *range(width, width + len(links))], np.int64), weight, bias, relu=False)
        return [hidden, last] if deep else [last]

    deep_inputs, direct_inputs = inputs[:, deep], inputs[:, direct]
    for step in range(1, STEPS + 1):
        units = functional.relu(deep_inputs @ (first * links).T + first_bias)
        scores = kept + torch.cat([direct_inputs, units], dim=1) @ final.T + final_bias
        penalty = DECAY * (stiffness * final.square()).sum() + FIRST_DECAY * first.square().sum()
        optimiser.zero_grad()
        (functional.cross_entropy(scores, targets, balance) + penalty / len(labels)).backward()
        optimiser.step()
        schedule.step()
        if watch is not None:
            watch(step, layers())
    return layers()
