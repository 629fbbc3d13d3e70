"""Turn backbone names into a FeatureSpace."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from classrep.errors import ClassrepError
from classrep.extras import require_extra
from classrep.features.families.dinov2 import PATCH
from classrep.features.space import Backbone, FeatureSpace, Tap, Tiling, Weights, check_size
from classrep.files import PathLike

# What a user may name: a preset, a timm name, a torch.nn.Module, a FeatureSpace, or a list of those.
BackboneChoice: TypeAlias = Any

DINOV2_SMALL = Weights(
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
)
DINOV2_BASE = Weights(
    "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    "facebook/dinov2-base",
    "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
)
MOBILENETV2 = Weights(
    "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
    "timm/mobilenetv2_100.ra_in1k",
    "5afa12513b048c79b9147a5d210e9bdc50035481",
)
INCEPTION_V3 = Weights(
    "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    "timm/inception_v3.tv_in1k",
    "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
)
PAPER_LAYER = "Mixed_7c.branch_pool.conv"
FIRST_SIZE, GLANCE_SIZE = 128, 112
# DINOv2's taps, with their prior weights, for each part that it plays.
GLANCE = {"object": 0.6, "texture": 0.2, "variety": 0.15}
CLOSE_LOOK = {"object": 1.0, "scene": 0.2}
ONLY_LOOK = {"object": 1.0, "texture": 0.15, "scene": 0.15, "variety": 0.1}
Looks: TypeAlias = tuple[tuple[Backbone, ...], ...]


def dinov2_small(size: int, weights: Mapping[str, float]) -> Backbone:
    return _dinov2("dinov2-small", DINOV2_SMALL, 384, 22_056_192, size, weights)


def dinov2_base(size: int, weights: Mapping[str, float]) -> Backbone:
    return _dinov2("dinov2-base", DINOV2_BASE, 768, 86_579_712, size, weights)


def mobilenetv2(size: int) -> Backbone:
    """Its last map, and the last depthwise output of stage 4, are good at fine colour and pattern."""
    last, middle = math.ceil(size / 32), math.ceil(size / 16)
    taps = Tap("bn2", (1280, last, last), weight=0.6), Tap("blocks.4.2.bn2", (576, middle, middle), weight=0.12)
    return Backbone("mobilenetv2", "mobilenetv2", MOBILENETV2, size, taps, 2_223_872)


def _dinov2(
    name: str, published: Weights, width: int, parameters: int, size: int, weights: Mapping[str, float]
) -> Backbone:
    """`weights` names the taps to take, and gives each one's prior weight."""
    if size % PATCH:
        lower = size // PATCH * PATCH
        raise ClassrepError(
            f"DINOv2 needs a size that is a multiple of {PATCH}, not {size}. Try {lower} or {lower + PATCH}."
        )
    patches = (width, size // PATCH, size // PATCH)
    choices = {
        "object": Tap("blocks.11:class", (width, 1, 1)),
        "texture": Tap("blocks.2", patches),
        "scene": Tap("blocks.8", patches),
        "variety": Tap("blocks.8", patches, "std"),
    }
    taps = tuple(replace(choices[tap], weight=weight) for tap, weight in weights.items())
    return Backbone("dinov2", name, published, size, taps, parameters, version=2)


def _in_regions(dinov2: Backbone) -> Backbone:
    """Take the last block's class token, and its patches in cells of 2 x 2."""
    width, side = {"dinov2-small": 384, "dinov2-base": 768}[dinov2.name], dinov2.size // PATCH
    whole = Tap("blocks.11:class", (width, 1, 1), length=None)
    return replace(dinov2, taps=(whole, Tap("blocks.11", (width, side, side), "cells", window=2, length=None)))


def inception(size: int, window: int | None = None) -> Backbone:
    """The paper's `conv2d_94`, before its batch norm, with raw activations."""
    if size != 299:
        raise ClassrepError(
            f"The paper's network takes 299 px, not {size}. For another size, name it as a timm network."
        )
    tap = Tap(PAPER_LAYER, (192, 8, 8), "avg" if window else "none", window, length=None)
    return Backbone("timm", "inception_v3.tv_in1k", INCEPTION_V3, size, (tap,), 21_785_568, (0.5,) * 3, (0.5,) * 3)


def _cascade(last: Callable[[int, Mapping[str, float]], Backbone], size: int) -> Looks:
    first = (mobilenetv2(min(size, FIRST_SIZE)),)
    if size <= 1.25 * GLANCE_SIZE:
        return first, (last(size, ONLY_LOOK),)
    return first, (dinov2_small(GLANCE_SIZE, GLANCE),), (last(size, CLOSE_LOOK),)


# Each takes the size of its last look.
PRESETS: dict[str, Callable[..., Looks]] = {
    "default": lambda size=196: _cascade(dinov2_small, size),
    "fast": lambda size=84: ((mobilenetv2(FIRST_SIZE), dinov2_small(size, ONLY_LOOK)),),
    "best": lambda size=224: _cascade(dinov2_base, size),
    "dinov2": lambda size=182: ((dinov2_small(size, ONLY_LOOK),),),
    "paper": lambda size=299: ((inception(size),),),
    "paper-compact": lambda size=299: ((inception(size, window=2),),),
}

# For the task multi-label. Each takes its size.
REGION_PRESETS: dict[str, Callable[..., Backbone]] = {
    "default": lambda size=210: _in_regions(dinov2_small(size, {})),
    "fast": lambda size=154: _in_regions(dinov2_small(size, {})),
    "best": lambda size=266: _in_regions(dinov2_base(size, {})),
}


# For each preset that can give patches: its network, and the side of the square whose area an image gets.
PATCH_PRESETS = {"default": (dinov2_small, 420), "fast": (dinov2_small, 308), "best": (dinov2_base, 448)}


def patch_space(preset: str, size: int | None, tiling: Tiling) -> FeatureSpace:
    """Give the space in which an image is a map of patches: a middle block's, and the last one's at half the size."""
    network, usual = PATCH_PRESETS[preset]
    fine = replace(network(size or usual, {"scene": 1.0}), version=3)
    coarse = network(max(2, fine.size // PATCH // 2) * PATCH, {"scene": 1.0})
    coarse = replace(coarse, taps=(replace(coarse.taps[0], layer="blocks.11"),), version=3)
    return FeatureSpace(((fine, coarse),), tiling=tiling)


def default_head(backbone: object) -> str:
    names = backbone if isinstance(backbone, list | tuple) else [backbone]
    return "cosine" if all(name in ("paper", "paper-compact") for name in names) else "whitened"


def feature_space(
    backbone: BackboneChoice = "default",
    *,
    size: int | None = None,
    layer: str | Sequence[str] | None = None,
    pool: str | None = None,
    window: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    weights: PathLike | None = None,
) -> FeatureSpace:
    """Give the feature space of a preset, a timm name or an `nn.Module`, or of a list of them as one look.

    `layer`, `pool` and `window` apply to timm networks and modules. One network may be tapped at several
    layers; several networks take a layer each, in order. `mean` and `std` are a module's normalisation.
    """
    members = list(backbone) if isinstance(backbone, list | tuple) else [backbone]
    if len(members) == 1 and isinstance(members[0], FeatureSpace):
        if size is not None or layer or pool is not None or window is not None:
            raise ClassrepError(
                "A model's or parts' feature space has its own size, layers and pooling. Leave those out."
            )
        return members[0]
    if size is not None:
        check_size(size)
    if not members:
        raise ClassrepError(f"No backbone was given. Choose from: {', '.join(PRESETS)}.")
    layers = [layer] if isinstance(layer, str) else list(layer or ())
    others = sum(not (_is_preset(member) or isinstance(member, FeatureSpace)) for member in members)
    if not others and (layers or pool or window is not None):
        raise ClassrepError("A preset has its own layers and pooling. To choose them, name a timm network.")
    if others > 1 and len(layers) not in (0, others):
        raise ClassrepError(f"There are {others} networks but {len(layers)} layers. Give one layer for each, in order.")
    backbones: list[Backbone] = []
    for member in members:
        if isinstance(member, FeatureSpace):
            if member.tiling is not None:
                raise ClassrepError("An inspection model's features can't be joined with others. Name it alone.")
            backbones += member.backbones
            continue
        if _is_preset(member):
            preset = FeatureSpace(PRESETS[member](size) if size else PRESETS[member]())
            if len(members) == 1:
                return preset
            backbones += preset.backbones
            continue
        require_extra("torch", f"A backbone other than the presets ({', '.join(PRESETS)})")
        from classrep.features.timm_modules import module_backbone, timm_backbone

        own = [layers.pop(0)] if others > 1 and layers else layers
        if isinstance(member, str):
            backbones.append(timm_backbone(member, size=size, layers=own, pool=pool, window=window, weights=weights))
        else:
            backbones.append(
                module_backbone(member, size=size, layers=own, pool=pool, window=window, mean=mean, std=std)
            )
    return FeatureSpace.of(*dict.fromkeys(backbones))


def _is_preset(backbone: object) -> bool:
    return isinstance(backbone, str) and backbone in PRESETS
