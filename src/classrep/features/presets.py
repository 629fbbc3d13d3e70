"""Turn backbone names into a FeatureSpace."""

from __future__ import annotations

from collections.abc import Sequence

from classrep.errors import ClassrepError
from classrep.features.space import FeatureSpace, Network, Tap, Weights, check_size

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


PRESETS = {
    "default": (154, (dinov2_small, mobilenetv2)),
    "fast": (112, (dinov2_small, mobilenetv2)),
    "best": (182, (dinov2_base, mobilenetv2)),
    "dinov2": (182, (dinov2_small,)),
}


def resolve(backbone: str | Sequence[str] = "default", *, size: int | None = None) -> FeatureSpace:
    """Give the feature space of a preset, or of several joined."""
    if size is not None:
        check_size(size)
    networks: list[Network] = []
    for name in [backbone] if isinstance(backbone, str) else backbone:
        if name not in PRESETS:
            raise ClassrepError(f"There is no backbone {name!r}. Choose from: {', '.join(PRESETS)}.")
        usual_size, members = PRESETS[name]
        networks += [member(size or usual_size) for member in members]
    if not networks:
        raise ClassrepError(f"No backbone was given. Choose from: {', '.join(PRESETS)}.")
    return FeatureSpace(tuple(dict.fromkeys(networks)))
