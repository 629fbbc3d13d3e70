"""Turn backbone names into a FeatureSpace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from classrep.errors import ClassrepError
from classrep.extras import require_extra
from classrep.features.space import FeatureSpace, Network, Tap, Weights, check_size
from classrep.files import PathLike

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
PATCH = 14


def dinov2_small(size: int) -> Network:
    return _dinov2("dinov2-small", DINOV2_SMALL, 384, 22_056_192, size)


def dinov2_base(size: int) -> Network:
    return _dinov2("dinov2-base", DINOV2_BASE, 768, 86_579_712, size)


def mobilenetv2(size: int) -> Network:
    side = -(-size // 32)
    return Network("mobilenetv2", "mobilenetv2", MOBILENETV2, size, (Tap("bn2", (1280, side, side)),), 2_223_872)


def _dinov2(name: str, weights: Weights, width: int, parameters: int, size: int) -> Network:
    if size % PATCH:
        lower = size // PATCH * PATCH
        raise ClassrepError(
            f"DINOv2 needs a size that is a multiple of {PATCH}, not {size}. Try {lower} or {lower + PATCH}."
        )
    side = size // PATCH
    # The class token says what the object is; the mean patch token of an earlier block adds texture.
    taps = (Tap("blocks.11:class", (width, 1, 1)), Tap("blocks.8", (width, side, side), length=0.85))
    return Network("dinov2", name, weights, size, taps, parameters)


def inception(size: int, window: int | None = None) -> Network:
    """The paper's `conv2d_94`, before its batch norm, with raw activations."""
    if size != 299:
        raise ClassrepError(
            f"The paper's network takes 299 px, not {size}. For another size, name it as a timm network."
        )
    tap = Tap(PAPER_LAYER, (192, 8, 8), "avg" if window else "none", window, length=None)
    return Network("timm", "inception_v3.tv_in1k", INCEPTION_V3, size, (tap,), 21_785_568, (0.5,) * 3, (0.5,) * 3)


PRESETS: dict[str, tuple[int, tuple[Callable[[int], Network], ...]]] = {
    "default": (154, (dinov2_small, mobilenetv2)),
    "fast": (112, (dinov2_small, mobilenetv2)),
    "best": (182, (dinov2_base, mobilenetv2)),
    "dinov2": (182, (dinov2_small,)),
    "paper": (299, (inception,)),
    "paper-compact": (299, (partial(inception, window=2),)),
}


def default_head(backbone: object) -> str:
    names = backbone if isinstance(backbone, list | tuple) else [backbone]
    return "cosine" if all(name in ("paper", "paper-compact") for name in names) else "whitened"


def feature_space(
    backbone: Any = "default",
    *,
    size: int | None = None,
    layer: str | Sequence[str] | None = None,
    pool: str | None = None,
    window: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    weights: PathLike | None = None,
) -> FeatureSpace:
    """Give the feature space of a preset, a timm name or an `nn.Module`, or of a list of them joined.

    `layer`, `pool` and `window` apply to timm networks and modules. One network may be tapped at several
    layers; several networks take a layer each, in order. `mean` and `std` are a module's normalisation.
    """
    if isinstance(backbone, FeatureSpace):
        if any(value is not None for value in (size, layer, pool, window)):
            raise ClassrepError("A FeatureSpace already has its size, layers and pooling. Leave those out.")
        return backbone
    if size is not None:
        check_size(size)
    members = list(backbone) if isinstance(backbone, list | tuple) else [backbone]
    if not members:
        raise ClassrepError(f"No backbone was given. Choose from: {', '.join(PRESETS)}.")
    layers = [layer] if isinstance(layer, str) else list(layer or ())
    others = sum(not (_is_preset(member) or isinstance(member, FeatureSpace)) for member in members)
    if not others and (layers or pool or window is not None):
        raise ClassrepError("A preset has its own layers and pooling. To choose them, name a timm network.")
    if others > 1 and len(layers) not in (0, others):
        raise ClassrepError(f"There are {others} networks but {len(layers)} layers. Give one layer for each, in order.")
    networks: list[Network] = []
    for member in members:
        if isinstance(member, FeatureSpace):
            networks += member.networks
            continue
        if _is_preset(member):
            usual_size, builders = PRESETS[member]
            networks += [build(size or usual_size) for build in builders]
            continue
        require_extra("torch", f"A backbone other than the presets ({', '.join(PRESETS)})")
        from classrep.features.timm_networks import module_network, timm_network

        own = [layers.pop(0)] if others > 1 and layers else layers
        if isinstance(member, str):
            networks.append(timm_network(member, size=size, layers=own, pool=pool, window=window, weights=weights))
        else:
            networks.append(module_network(member, size=size, layers=own, pool=pool, window=window, mean=mean, std=std))
    return FeatureSpace(tuple(dict.fromkeys(networks)))


def _is_preset(backbone: object) -> bool:
    return isinstance(backbone, str) and backbone in PRESETS
