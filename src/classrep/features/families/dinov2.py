"""DINOv2, assembled from its published weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from classrep.features.families.base import Family
from classrep.features.space import Backbone, spans
from classrep.features.weights import load_weights, weights_file
from classrep.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from classrep.features.builder import Builder

PATCH, HEAD_WIDTH = 14, 64
TRAINED_TOKENS = 257


@dataclass(frozen=True)
class Version:
    """Choices that change a feature's value. Saved models name a version, so a released one never changes."""

    # For each model, the (block, linear layer) pairs that int8 would spoil.
    fp32_layers: Mapping[str, tuple[tuple[int, str], ...]]
    # Whether the attention scale is kept out of the weights, so that one copy of them serves any size.
    any_size: bool
    # Whether it takes any number of rows and columns of patches, and not only its own square.
    any_shape: bool = False


# In that block a few tokens reach huge values, and an int8 scale that fits them erases all the others.
_FRAGILE = {"dinov2-small": (), "dinov2-base": ((8, "mlp.fc2"),)}
VERSIONS = {
    1: Version(_FRAGILE, any_size=False),
    2: Version(_FRAGILE, any_size=True),
    3: Version(_FRAGILE, any_size=False, any_shape=True),
}
_TIMM_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def attention_scale(size: int) -> float:
    """Give the factor on attention logits, in every version. Fewer tokens than in training make it too sharp."""
    tokens = (size // PATCH) ** 2 + 1
    return min(1.0, math.sqrt(math.log(tokens) / math.log(TRAINED_TOKENS))) / math.sqrt(HEAD_WIDTH)


class Dinov2(Family):
    """A layer is `blocks.N` (its patch tokens) or `blocks.N:class` (its class token), after the final norm."""

    latest_version = max(VERSIONS)
    quantises = True

    def graph_key(self, backbone: Backbone) -> Hashable:
        if VERSIONS[backbone.version].any_size:
            return backbone.weights, backbone.version, backbone.mean, backbone.std
        return backbone

    def takes_any_shape(self, backbone: Backbone) -> bool:
        return VERSIONS[backbone.version].any_shape

    def add_maps(
        self, op: Builder, pixels: str, backbones: Sequence[Backbone], *, int8: bool, folder: PathLike | None
    ) -> dict[str, str]:
        return _Transformer(op, pixels, backbones, load_weights(backbones[0].weights, folder), int8=int8).maps()

    def torch_module(self, backbone: Backbone, folder: PathLike | None) -> nn.Module:
        """Put the published weights into timm's ViT."""
        import timm
        import torch
        from safetensors.torch import load_file
        from timm.layers import resample_abs_pos_embed

        from classrep.features.tapping import tapped

        published, weights = load_file(weights_file(backbone.weights, folder)), {}
        for name, value in published.items():
            if ".query." in name:
                # timm scales attention logits by the usual factor, so the difference goes into the queries.
                queries = value * attention_scale(backbone.size) * HEAD_WIDTH**0.5
                value = torch.cat([queries, *(published[name.replace("query", part)] for part in ("key", "value"))])
                name = name.replace("attention.attention.query", "attn.qkv")
            for old, new in _TIMM_NAMES.items():
                name = name.replace(old, new)
            weights[name] = value
        architecture = f"vit_{backbone.name.removeprefix('dinov2-')}_patch14_dinov2"
        if VERSIONS[backbone.version].any_shape:
            module = timm.create_model(architecture, dynamic_img_size=True)
        else:
            weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], [backbone.size // PATCH] * 2)
            module = timm.create_model(architecture, img_size=backbone.size)
        module.load_state_dict({name: weights[name] for name in module.state_dict()})
        return tapped(module, backbone, final_norm="norm")


class _Transformer:
    """Writes the graph, which takes an image of any of the backbones' sizes."""

    def __init__(
        self, op: Builder, pixels: str, backbones: Sequence[Backbone], weights: Mapping[str, np.ndarray], *, int8: bool
    ) -> None:
        self.op, self.pixels, self.weights, self.int8 = op, pixels, weights, int8
        self.backbone, self.version = backbones[0], VERSIONS[backbones[0].version]
        self.layers = list(dict.fromkeys(tap.layer for backbone in backbones for tap in backbone.taps))
        self.sizes = sorted({backbone.size for backbone in backbones})
        self.width = len(weights["layernorm.bias"])

    def maps(self) -> dict[str, str]:
        """Blocks after the last tap are left out, and a last block that feeds only its class token computes no more."""
        op, blocks = self.op, {layer: int(layer.removeprefix("blocks.").partition(":")[0]) for layer in self.layers}
        last, tokens, after = max(blocks.values()), self._embed(), []
        for block in range(last + 1):
            tokens = self._block(tokens, block, class_only=block == last and f"blocks.{last}" not in blocks)
            after.append(tokens)
        maps = {}
        for layer, block in blocks.items():
            if layer.endswith(":class"):
                chosen, shape = op.rows(after[block], 0, 1), op.constant([1, self.width, 1, 1])
            else:
                chosen = op.rows(after[block], 1, np.iinfo(np.int32).max)
                shape = op("Concat", [1, self.width], self._grid(), axis=0)
            maps[layer] = op("Reshape", op("Transpose", self._norm(chosen, "layernorm")), shape)
        return maps

    def _by_size(self, value: Callable[[int], Any]) -> Any:
        """Give the value that belongs to the size of the image at hand."""
        op = self.op
        if len(self.sizes) == 1:
            return value(self.sizes[0])
        matches = op.cast(op("Equal", op("Shape", self.pixels, end=1), self.sizes), np.int32)
        return op("Gather", np.array(list(map(value, self.sizes))), op("ArgMax", matches, keepdims=0))

    def _grid(self) -> str:
        """Give the image's rows and columns of patches."""
        return self.op("Div", self.op("Shape", self.pixels, end=2), PATCH)

    def _embed(self) -> str:
        op, weights, mean, std = self.op, self.weights, self.backbone.mean, self.backbone.std
        # Normalising the pixels is linear, so it is folded into the patch projection.
        kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1) / std
        bias = weights["embeddings.patch_embeddings.projection.bias"] - (kernel * mean).sum(axis=(1, 2, 3))
        rows = op.rows(self._grid(), 0, 1)
        grid = op("Reshape", self.pixels, op("Concat", rows, [PATCH, -1, PATCH * 3], axis=0))
        patches = op.cast(op("Reshape", op("Transpose", grid, perm=[0, 2, 1, 3]), [-1, PATCH * PATCH * 3]))
        projected = op("MatMul", patches, kernel.reshape(len(kernel), -1).T / 255)

        published = weights["embeddings.position_embeddings"][0]
        positions = self._any_positions if self.version.any_shape else self._square_positions
        projected = op("Add", projected, positions(published[1:], bias))
        return op("Concat", weights["embeddings.cls_token"][0] + published[:1], projected, axis=0)

    def _square_positions(self, published: np.ndarray, bias: np.ndarray) -> str:
        positions = [_resample(published, size // PATCH) + bias for size in self.sizes]
        rows = dict(zip(self.sizes, spans(map(len, positions)), strict=True))
        start, stop = self._by_size(lambda size: [rows[size].start]), self._by_size(lambda size: [rows[size].stop])
        return self.op("Slice", np.concatenate(positions), start, stop, [0])

    def _any_positions(self, published: np.ndarray, bias: np.ndarray) -> str:
        """Do as `_resample` does, in the graph: down the rows, and then along them."""
        op, side = self.op, math.isqrt(len(published))

        def mix(axis: int) -> str:
            shape = op("Concat", [1, 1], op.rows(self._grid(), axis, axis + 1), [side], axis=0)
            return op("Squeeze", op.resized(np.eye(side)[None, None], shape), [0, 1])

        by_row = op("Reshape", op("MatMul", mix(0), (published + bias).reshape(side, -1)), [-1, side, self.width])
        return op("Reshape", op("MatMul", mix(1), by_row), [-1, self.width])

    def _block(self, tokens: str, block: int, *, class_only: bool) -> str:
        op, weights, prefix = self.op, self.weights, f"encoder.layer.{block}"

        def linear(value: str, name: str, gain_name: str | None = None) -> str:
            weight, bias = weights[f"{prefix}.{name}.weight"], weights[f"{prefix}.{name}.bias"]
            if gain_name is not None:
                gain = weights[f"{prefix}.{gain_name}.lambda1"]
                weight, bias = weight * gain[:, None], bias * gain
            is_fragile = (block, name) in self.version.fp32_layers[self.backbone.name]
            return op.linear(value, weight, bias, int8=self.int8 and not is_fragile)

        mixed = self._attend(self._norm(tokens, f"{prefix}.norm1"), f"{prefix}.attention.attention", class_only)
        tokens = op.rows(tokens, 0, 1) if class_only else tokens
        tokens = op("Add", tokens, linear(mixed, "attention.output.dense", "layer_scale1"))
        hidden = op("Gelu", linear(self._norm(tokens, f"{prefix}.norm2"), "mlp.fc1"))
        return op("Add", tokens, linear(hidden, "mlp.fc2", "layer_scale2"))

    def _attend(self, tokens: str, prefix: str, class_only: bool) -> str:
        op, weights = self.op, self.weights
        folded_scale = 1.0 if self.version.any_size else attention_scale(self.backbone.size)
        weight, bias = (
            np.concatenate(
                [weights[f"{prefix}.query.{kind}"] * folded_scale]
                + [weights[f"{prefix}.{name}.{kind}"] for name in ("key", "value")]
            )
            for kind in ("weight", "bias")
        )
        joined = op.linear(tokens, weight, bias, int8=self.int8)
        heads = op("Transpose", op("Reshape", joined, [0, -1, HEAD_WIDTH]), perm=[1, 0, 2])
        queries, keys, values = op.several(3, "Split", heads, axis=0, num_outputs=3)
        if class_only:
            queries = op.rows(queries, 0, 1, axis=1)
        if self.version.any_size:
            queries = op("Mul", queries, self._by_size(attention_scale))
        attention = op("Softmax", op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1])), axis=-1)
        return op("Reshape", op("Transpose", op("MatMul", attention, values), perm=[1, 0, 2]), [-1, self.width])

    def _norm(self, tokens: str, name: str) -> str:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.op("LayerNormalization", tokens, gain, bias, epsilon=1e-6)


def _resample(positions: np.ndarray, side: int) -> np.ndarray:
    """Resize a square grid of position vectors, bicubically with antialiasing."""
    old = math.isqrt(len(positions))
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    mix = np.asarray(identity.resize((old, side), Image.Resampling.BICUBIC), dtype=np.float64)
    return np.kron(mix, mix) @ positions
