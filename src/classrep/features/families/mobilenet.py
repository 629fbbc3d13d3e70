"""MobileNetV2, assembled from timm's published weights. It stays in fp32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from classrep.features.families.base import Family, add_normalised
from classrep.features.space import Backbone
from classrep.features.weights import load_weights, weights_file
from classrep.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from classrep.features.builder import Builder

# The blocks and the first stride of each inverted-residual stage.
STAGES = ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))


class MobileNetV2(Family):
    """A layer is named after its batch norm, as in timm, and includes the activation that follows."""

    def add_maps(
        self, op: Builder, pixels: str, backbones: Sequence[Backbone], *, int8: bool, folder: PathLike | None
    ) -> dict[str, str]:
        (backbone,) = backbones
        weights, maps = load_weights(backbone.weights, folder), {}

        def convolve(value: str, convolution: str, norm: str, *, stride: int = 1, clip: bool = True) -> str:
            kernel = weights[f"{convolution}.weight"]
            gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
            result = op(
                "Conv",
                value,
                kernel * gain[:, None, None, None],
                weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain,
                strides=[stride] * 2,
                pads=[kernel.shape[2] // 2] * 4,
                group=len(kernel) if kernel.shape[1] == 1 else 1,
            )
            maps[norm] = op("Clip", result, 0.0, 6.0) if clip else result
            return maps[norm]

        value = convolve(add_normalised(op, pixels, backbone), "conv_stem", "bn1", stride=2)
        value = convolve(value, "blocks.0.0.conv_dw", "blocks.0.0.bn1")
        value = convolve(value, "blocks.0.0.conv_pw", "blocks.0.0.bn2", clip=False)
        for stage, (blocks, stride) in enumerate(STAGES, start=1):
            for index in range(blocks):
                block = f"blocks.{stage}.{index}"
                change = convolve(value, f"{block}.conv_pw", f"{block}.bn1")
                change = convolve(change, f"{block}.conv_dw", f"{block}.bn2", stride=1 if index else stride)
                change = convolve(change, f"{block}.conv_pwl", f"{block}.bn3", clip=False)
                value = op("Add", value, change) if index else change
        convolve(value, "conv_head", "bn2")
        return {tap.layer: maps[tap.layer] for tap in backbone.taps}

    def torch_module(self, backbone: Backbone, folder: PathLike | None) -> nn.Module:
        import timm
        from safetensors.torch import load_file

        from classrep.features.tapping import tapped

        module = timm.create_model("mobilenetv2_100")
        module.load_state_dict(load_file(weights_file(backbone.weights, folder)))
        return tapped(module, backbone)
