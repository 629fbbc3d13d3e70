"""A model as one ONNX file, in standard operators."""

from __future__ import annotations

import json

import numpy as np
import onnx

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.builder import BOOL, FLOAT, UINT8, Builder, Signature
from classrep.features.graphs import features_output, graph_of
from classrep.features.pooling import add_pooled
from classrep.model.answers import UNCALIBRATED
from classrep.model.familiarity import DEFAULT_PASS_RATE, check_pass_rate

PRECISIONS = ("int8", "fp32")
IMAGE_SHAPE = ("height", "width", 3)


def export_onnx(
    model: Classifier, *, precision: str = "int8", head_only: bool = False, pass_rate: float = DEFAULT_PASS_RATE
) -> bytes:
    """Give a graph from `image`, (H, W, 3) uint8, to `probabilities`, (classes,), and `unknown`, (1,).

    With `head_only` the input is `features`, as `embed` and the service give them. `int8` is the
    precision that `predict` runs at on a CPU. A later look is inside an `If`, and runs only when it is needed.
    """
    if precision not in PRECISIONS:
        raise ClassrepError(f"There is no precision {precision!r}. Choose from: {', '.join(PRECISIONS)}.")
    fitted, space, op = model.fitted, model.space, Builder()
    if fitted.calibration is None:
        raise ClassrepError(f"Can't export: the file would have to give probabilities. {UNCALIBRATED}")

    def take(look: int) -> str:
        if head_only:
            row = op("Reshape", "features", [1, -1])
            return (
                op("Div", row, op.length(row)) if space.is_of_vectors else op.columns(row, space.pooled_columns[look])
            )
        return add_pooled(op, _add_look(op, model, look, int8=precision == "int8"), space.taps_of(look))

    outputs: Signature = {"probabilities": (FLOAT, [len(fitted.labels)]), "unknown": (BOOL, [1])}
    for value, name in zip(fitted.add_answer(op, take, check_pass_rate(pass_rate)), outputs, strict=True):
        op.name(value, name)
    inputs: Signature = {"features": (FLOAT, [space.pooled_width])} if head_only else {"image": (UINT8, IMAGE_SHAPE)}
    graph = op.model(inputs, outputs)
    metadata = {
        "labels": json.dumps(fitted.labels),
        "feature_space": model.space.digest,
        "pass_rate": str(pass_rate),
    }
    onnx.helper.set_model_props(graph, metadata)
    return bytes(graph.SerializeToString())


def _add_look(op: Builder, model: Classifier, look: int, *, int8: bool) -> str:
    """Give one look's features. The builder stores once the weights that two looks share."""
    planes, blocks = op("Unsqueeze", op("Transpose", "image", perm=[2, 0, 1]), [0]), []
    for backbone in model.space.looks[look]:
        # These attributes, on uint8, are Pillow's bicubic filter.
        attributes = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
        resized = op("Resize", planes, "", "", [1, 3, backbone.size, backbone.size], **attributes)
        pixels = op("Transpose", op("Squeeze", resized, [0]), perm=[1, 2, 0])
        graph = graph_of([backbone], int8=int8, weights=model.embedder.settings.weights)
        blocks.append(op.include(onnx.load_model_from_string(graph), pixels)[features_output(backbone)])
    # The library rounds features to fp16.
    return op.cast(op.cast(op("Concat", *blocks, axis=1), np.float16))
