"""Assemble a Network's whole graph: pixels in, pooled and scaled features out."""

from __future__ import annotations

import logging

import numpy as np
import onnx
from safetensors.numpy import load_file

from classrep.errors import ClassrepError
from classrep.extras import require_extra
from classrep.features.builder import FLOAT, UINT8, Builder, output_name
from classrep.features.dinov2 import dinov2_maps
from classrep.features.mobilenet import mobilenet_map
from classrep.features.space import Network, Tap
from classrep.features.weights import weights_file
from classrep.files import PathLike

log = logging.getLogger(__name__)


def assemble(network: Network, *, int8: bool, weights: PathLike | None = None) -> onnx.ModelProto:
    """Give the graph from `pixels`, (size, size, 3) uint8, to `features`, (1, width)."""
    op = Builder()
    maps = _maps(op, network, int8, weights)
    blocks = [_block(op, value, tap) for value, tap in zip(maps, network.taps, strict=True)]
    op.name(op("Concat", *blocks, axis=1), "features")
    return op.model(
        {"pixels": (UINT8, [network.size, network.size, 3])},
        {"features": (FLOAT, [1, sum(tap.width for tap in network.taps)])},
    )


def _maps(op: Builder, network: Network, int8: bool, folder: PathLike | None) -> list[str]:
    if network.family == "dinov2":
        return dinov2_maps(op, "pixels", network, load_file(weights_file(network.weights, folder)), int8=int8)
    image = op("Cast", op("Unsqueeze", op("Transpose", "pixels", perm=[2, 0, 1]), [0]), to=FLOAT)
    mean, std = (np.reshape(values, (3, 1, 1)) * 255.0 for values in (network.mean, network.std))
    image = op("Mul", op("Sub", image, mean), 1 / std)
    if network.family == "mobilenetv2":
        return [mobilenet_map(op, image, load_file(weights_file(network.weights, folder)))]
    outputs = op.include(onnx.load_model_from_string(_exported(network, folder)), image)
    return [outputs[output_name(tap.layer)] for tap in network.taps]


def _exported(network: Network, folder: PathLike | None) -> bytes:
    if network.family == "timm":
        require_extra("torch", f"The first use of {network.name} on a machine")
        from classrep.features.tapping import export
        from classrep.features.timm_networks import load_module

        log.info("Exporting %s. This happens once.", network.name)
        return export(load_module(network, folder), list(dict.fromkeys(t.layer for t in network.taps)), network.size)
    if network.family == "vectors":
        raise ClassrepError("This model was built from feature vectors, so it can't read images. Give it such vectors.")
    if network.weights.graph is None:
        raise ClassrepError(f"This classrep can't run networks of the family {network.family!r}. Upgrade it.")
    return network.weights.graph


def _block(op: Builder, value: str, tap: Tap) -> str:
    if tap.pool != "none" and not tap.pools_late:
        if tap.window is None:
            value = op({"avg": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin"}[tap.pool], value, [2, 3])
        else:
            value = op("AveragePool", value, kernel_shape=[tap.window] * 2, strides=[tap.window] * 2)
    value = op("Flatten", value)
    return value if tap.length is None else op("Mul", op("Div", value, op.length(value)), float(tap.length))
