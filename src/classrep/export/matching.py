"""The head, calibration and unknown rule as ONNX nodes. Tests hold them to the NumPy in `classrep.model`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from classrep.features.builder import Builder
from classrep.model.head import Head
from classrep.model.layout import Block
from classrep.model.network import NetworkHead
from classrep.model.predictor import Predictor


def add_pooling(op: Builder, features: str, blocks: Sequence[Block]) -> str:
    """Apply the pooling that the head would, to (1, width) features."""
    pooled, start = [], 0
    for block in blocks:
        value = op.rows(features, start, start := start + block.width, axis=1)
        if block.pool is not None:
            sign, window = 1.0 if block.pool == "max" else -1.0, [block.window] * 2
            cells = op("Mul", op("Reshape", value, [1, *block.shape]), sign)
            value = op("Mul", op("Flatten", op("MaxPool", cells, kernel_shape=window, strides=window)), sign)
        pooled.append(value)
    return op("Concat", *pooled, axis=1)


def add_answers(op: Builder, features: str, predictor: Predictor, pass_rate: float) -> None:
    """Add the outputs `probabilities` and `unknown`, from pooled features."""
    head, calibration = predictor.head, predictor.calibration
    assert calibration is not None
    if isinstance(head, NetworkHead):
        scores, likeness = _add_layers(op, features, head), _add_match(op, features, head.familiar)[1]
    else:
        scores, likeness = _add_match(op, features, head)
    op.name(op("Reshape", op("Softmax", op("Mul", scores, calibration.sharpness)), [-1]), "probabilities")
    op.name(op("Less", likeness, calibration.threshold(pass_rate)), "unknown")


def _add_match(op: Builder, features: str, head: Head) -> tuple[str, str]:
    """Give the (1, classes) scores and the (1,) best likeness."""
    matcher, blocks, start = head.matcher, [], 0
    for factor in head.factors:
        value = op.rows(features, start, start := start + factor.shape[1], axis=1)
        if factor.shape[0] == factor.shape[1]:
            value = op("MatMul", value, factor)
        elif len(factor):
            basis = op.constant(factor)
            value = op("Sub", value, op("MatMul", op("Gemm", value, basis, transB=1), basis))
        blocks.append(value)
    vector = op("Concat", *blocks, axis=1)
    products, centred = op("MatMul", vector, matcher.means.T), op("Sub", vector, matcher.centre)
    offsets = op("Add", op("MatMul", centred, matcher.centre[:, None]), matcher.mean_offsets)
    scores = op("Div", op("Mul", op("Sub", products, offsets), matcher.score_scales), op.length(centred))
    likeness = op("Div", op("Mul", products, matcher.likeness_scales), op.length(vector))
    # Each class lists its means, repeating its last one to fill the row.
    counts = np.bincount(matcher.owner)
    table = matcher.starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    by_class = op("ReduceMax", op("Gather", scores, table.astype(np.int64), axis=1), [2], keepdims=0)
    return by_class, op("ReduceMax", likeness, [1], keepdims=0)


def _add_layers(op: Builder, values: str, head: NetworkHead) -> str:
    for layer in head.layers:
        outputs = op.linear(op("Gather", values, layer.inputs, axis=1), layer.weight, layer.bias, int8=False)
        values = op("Concat", values, op("Relu", outputs) if layer.relu else outputs, axis=1)
    return outputs
