"""A model as one ONNX file, in standard operators."""

from __future__ import annotations

import json

import onnx

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.export.matching import add_answers, add_pooling
from classrep.features.builder import BOOL, FLOAT, UINT8, Builder
from classrep.features.graphs import network_graph
from classrep.model.calibration import DEFAULT_PASS_RATE, UNCALIBRATED
from classrep.model.network import NetworkHead

PRECISIONS = ("int8", "fp32")


def export_onnx(
    model: Classifier, *, precision: str = "int8", head_only: bool = False, pass_rate: float = DEFAULT_PASS_RATE
) -> bytes:
    """Give a graph from `image`, (H, W, 3) uint8, to `probabilities`, (classes,), and `unknown`, (1,).

    With `head_only` the input is `features`, as `embed` and the service give them. `int8` is the
    precision that `predict` runs at on a CPU.
    """
    if precision not in PRECISIONS:
        raise ClassrepError(f"There is no precision {precision!r}. Choose from: {', '.join(PRECISIONS)}.")
    predictor, op = model.predictor, Builder()
    if predictor.calibration is None:
        raise ClassrepError(f"Can't export: the file would have to give probabilities. {UNCALIBRATED}")
    head = predictor.head.familiar if isinstance(predictor.head, NetworkHead) else predictor.head
    inputs: dict[str, tuple[int, list[int | str]]]
    if head_only:
        inputs = {"features": (FLOAT, [len(head.matcher.centre)])}
        features = op("Reshape", "features", [1, -1])
    else:
        inputs = {"image": (UINT8, ["height", "width", 3])}
        features = add_pooling(op, _add_features(op, model, int8=precision == "int8"), head.blocks)
    add_answers(op, features, predictor, pass_rate)
    graph = op.model(inputs, {"probabilities": (FLOAT, [len(predictor.labels)]), "unknown": (BOOL, [1])})
    metadata = {
        "labels": json.dumps(predictor.labels),
        "feature_space": model.space.digest,
        "pass_rate": str(pass_rate),
    }
    onnx.helper.set_model_props(graph, metadata)
    return bytes(graph.SerializeToString())


def _add_features(op: Builder, model: Classifier, *, int8: bool) -> str:
    planes, pixels, blocks = op("Unsqueeze", op("Transpose", "image", perm=[2, 0, 1]), [0]), {}, []
    for size in sorted(model.space.sizes):
        # These attributes, on uint8, are Pillow's bicubic filter.
        attributes = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
        resized = op("Resize", planes, "", "", [1, 3, size, size], **attributes)
        pixels[size] = op("Transpose", op("Squeeze", resized, [0]), perm=[1, 2, 0])
    for network in model.space.networks:
        graph = network_graph(network, int8=int8, weights=model.embedder.settings.weights)
        blocks.append(op.include(onnx.load_model_from_string(graph), pixels[network.size])["features"])
    # The library rounds features to fp16.
    return op("Cast", op("Cast", op("Concat", *blocks, axis=1), to=onnx.TensorProto.FLOAT16), to=FLOAT)
