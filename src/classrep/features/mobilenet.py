"""MobileNetV2 as an ONNX graph, assembled from timm's published weights."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from classrep.features.builder import Builder

# The blocks and the first stride of each inverted-residual stage.
STAGES = ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))


def mobilenet_map(op: Builder, image: str, weights: Mapping[str, np.ndarray]) -> str:
    """Add the network, from a normalised (1, 3, H, W) image to its last map. It stays fp32."""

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
        return op("Clip", result, 0.0, 6.0) if clip else result

    value = convolve(image, "conv_stem", "bn1", stride=2)
    value = convolve(value, "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    value = convolve(value, "blocks.0.0.conv_pw", "blocks.0.0.bn2", clip=False)
    for stage, (blocks, stride) in enumerate(STAGES, start=1):
        for index in range(blocks):
            block = f"blocks.{stage}.{index}"
            change = convolve(value, f"{block}.conv_pw", f"{block}.bn1")
            change = convolve(change, f"{block}.conv_dw", f"{block}.bn2", stride=1 if index else stride)
            change = convolve(change, f"{block}.conv_pwl", f"{block}.bn3", clip=False)
            value = op("Add", value, change) if index else change
    return convolve(value, "conv_head", "bn2")
