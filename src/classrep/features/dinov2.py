"""DINOv2 as an ONNX graph, assembled from its published weights."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from PIL import Image

from classrep.features.builder import FLOAT, Builder
from classrep.features.presets import PATCH
from classrep.features.space import Network

HEAD_WIDTH = 64
TRAINED_TOKENS = 257
# In these blocks a few tokens reach huge values, and an int8 scale that fits them erases all the others.
OUTLIER_BLOCKS = {"dinov2-base": (8,)}


def attention_scale(size: int) -> float:
    """Give the factor on attention logits. Fewer tokens than in training make attention too sharp."""
    tokens = (size // PATCH) ** 2 + 1
    return min(1.0, math.sqrt(math.log(tokens) / math.log(TRAINED_TOKENS))) / math.sqrt(HEAD_WIDTH)


def parse_layer(layer: str) -> tuple[int, bool]:
    """Read `blocks.N` (its patch tokens) or `blocks.N:class` (its class token)."""
    block, _, token = layer.removeprefix("blocks.").partition(":")
    return int(block), token == "class"


def dinov2_maps(
    op: Builder, pixels: str, network: Network, weights: Mapping[str, np.ndarray], *, int8: bool
) -> list[str]:
    """Add the network, from (size, size, 3) uint8 pixels to a (1, C, H, W) map for each tap.

    Each tap goes through the final norm. Blocks after the last tap are left out, and a last block
    that feeds only class taps is computed for that token alone.
    """
    taps = [parse_layer(tap.layer) for tap in network.taps]
    last = max(block for block, _ in taps)
    count = (network.size // PATCH) ** 2 + 1
    tokens = _embed(op, pixels, network, weights)
    after = []
    for block in range(last + 1):
        prefix = f"encoder.layer.{block}."
        own = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
        kept = 1 if block == last and (last, False) not in taps else count
        outliers = block in OUTLIER_BLOCKS.get(network.name, ())
        tokens = _block(op, tokens, own, count, kept, attention_scale(network.size), int8, outliers)
        after.append(tokens)
    maps = []
    for tap, (block, is_class) in zip(network.taps, taps, strict=True):
        chosen = op.rows(after[block], 0, 1) if is_class else op.rows(after[block], 1, count)
        maps.append(op("Reshape", op("Transpose", _norm(op, chosen, weights, "layernorm")), [1, *tap.shape]))
    return maps


def _embed(op: Builder, pixels: str, network: Network, weights: Mapping[str, np.ndarray]) -> str:
    side = network.size // PATCH
    # Normalising the pixels is linear, so it is folded into the patch projection.
    kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1) / network.std
    bias = weights["embeddings.patch_embeddings.projection.bias"] - (kernel * network.mean).sum(axis=(1, 2, 3))
    positions = weights["embeddings.position_embeddings"][0]
    patches = op("Transpose", op("Reshape", pixels, [side, PATCH, side, PATCH * 3]), perm=[0, 2, 1, 3])
    patches = op("Cast", op("Reshape", patches, [side * side, -1]), to=FLOAT)
    projected = op("MatMul", patches, kernel.reshape(len(kernel), -1).T / 255)
    projected = op("Add", projected, _resample(positions[1:], side) + bias)
    return op("Concat", weights["embeddings.cls_token"][0] + positions[:1], projected, axis=0)


def _resample(positions: np.ndarray, side: int) -> np.ndarray:
    """Resize a square grid of position vectors, bicubically with antialiasing."""
    old = math.isqrt(len(positions))
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    mix = np.asarray(identity.resize((old, side), Image.Resampling.BICUBIC), dtype=np.float64)
    return np.kron(mix, mix) @ positions


def _block(
    op: Builder,
    tokens: str,
    own: Mapping[str, np.ndarray],
    count: int,
    kept: int,
    scale: float,
    int8: bool,
    outliers: bool,
) -> str:
    """One transformer block over `count` tokens, of which the first `kept` come out."""
    width = len(own["norm1.bias"])

    def linear(value: str, name: str, gain: np.ndarray, int8: bool) -> str:
        return op.linear(value, own[f"{name}.weight"] * gain[:, None], own[f"{name}.bias"] * gain, int8=int8)

    weight, bias = (
        np.concatenate(
            [own[f"attention.attention.query.{kind}"] * scale]
            + [own[f"attention.attention.{name}.{kind}"] for name in ("key", "value")]
        )
        for kind in ("weight", "bias")
    )
    joined = op.linear(_norm(op, tokens, own, "norm1"), weight, bias, int8=int8)
    heads = op("Transpose", op("Reshape", joined, [count, -1, HEAD_WIDTH]), perm=[1, 0, 2])
    queries, keys, values = op.several(3, "Split", heads, axis=0, num_outputs=3)
    if kept < count:
        queries, tokens = op.rows(queries, 0, kept, axis=1), op.rows(tokens, 0, kept)
    attention = op("Softmax", op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1])), axis=-1)
    mixed = op("Reshape", op("Transpose", op("MatMul", attention, values), perm=[1, 0, 2]), [kept, width])
    tokens = op("Add", tokens, linear(mixed, "attention.output.dense", own["layer_scale1.lambda1"], int8))
    hidden = op.linear(_norm(op, tokens, own, "norm2"), own["mlp.fc1.weight"], own["mlp.fc1.bias"], int8=int8)
    return op("Add", tokens, linear(op("Gelu", hidden), "mlp.fc2", own["layer_scale2.lambda1"], int8 and not outliers))


def _norm(op: Builder, tokens: str, weights: Mapping[str, np.ndarray], name: str) -> str:
    return op("LayerNormalization", tokens, weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon=1e-6)
