"""A model as one ONNX file, in standard operators."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from classrep.classifier import Classifier
from classrep.errors import ClassrepError, option
from classrep.features.builder import FLOAT, UINT8, Builder, Signature
from classrep.features.graphs import features_output, graph_of
from classrep.features.pooling import add_pooled
from classrep.features.resizing import add_exactly_resized, add_resized
from classrep.features.scales import add_patch_features
from classrep.features.space import Backbone, FeatureSpace, map_output
from classrep.features.tiles import add_map
from classrep.model.familiarity import DEFAULT_PASS_RATE, check_pass_rate

PRECISIONS = ("int8", "fp32")
IMAGE_SHAPE = ("height", "width", 3)
# A caller may shrink a larger photo to this, since the graph shrinks it much further.
ENOUGH_PIXELS = 4_000_000


def export_onnx(
    model: Classifier, *, precision: str = "int8", head_only: bool = False, pass_rate: float = DEFAULT_PASS_RATE
) -> bytes:
    """Give a graph from `image`, (H, W, 3) uint8, to the task's answer. docs/shipping.md lists the outputs.

    With `head_only` the input is `features`, as `embed` and the service give them. `int8` is the
    precision that `predict` runs at on a CPU. A later look is inside an `If`, and runs only when it is needed.
    """
    if precision not in PRECISIONS:
        raise ClassrepError(f"There is no precision {precision!r}. Choose from: {', '.join(PRECISIONS)}.")
    fitted, space, op = model.fitted, model.space, Builder()
    if fitted.lack:
        raise ClassrepError(f"Can't export: the file's answers would have to be calibrated. {fitted.lack}")
    looks = _GivenFeatures(op, space) if head_only else _ImageLooks(op, model, int8=precision == "int8")
    outputs = {}
    for name, output in fitted.add_outputs(op, looks, check_pass_rate(pass_rate)).items():
        op.name(output.value, name)
        outputs[name] = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(output.kind)), output.shape
    inputs: Signature = {"features": (FLOAT, [space.pooled_width])} if head_only else {"image": (UINT8, IMAGE_SHAPE)}
    graph = op.model(inputs, outputs)
    metadata = {
        "task": model.task,
        "labels": json.dumps(fitted.labels),
        "feature_space": model.space.digest,
        "pass_rate": str(pass_rate),
    }
    if not head_only and not (space.tiling and space.tiling.smallest_defect):
        metadata["enough_pixels"] = str(max(ENOUGH_PIXELS, (2 * max(space.sizes)) ** 2))
    onnx.helper.set_model_props(graph, metadata)
    return bytes(graph.SerializeToString())


@dataclass(frozen=True)
class _GivenFeatures:
    op: Builder
    space: FeatureSpace

    def take(self, look: int, *, exactly: bool = False) -> str:
        op, space, row = self.op, self.space, self.op("Reshape", "features", [1, -1])
        return op("Div", row, op.length(row)) if space.is_of_vectors else op.columns(row, space.pooled_columns[look])

    def patch_map(self, of_patches: Callable[[str], str]) -> str:
        raise ClassrepError(f"This model needs the image itself, not its features. Leave out {option('head_only')}.")


@dataclass(frozen=True)
class _ImageLooks:
    """The builder stores once the weights that two looks share."""

    op: Builder
    model: Classifier
    int8: bool

    def take(self, look: int, *, exactly: bool = False) -> str:
        op, space = self.op, self.model.space

        def pixels(size: int) -> str:
            if exactly:
                return add_exactly_resized(op, "image", [size, size], space.reading.reducing_gap)
            return add_resized(op, "image", [size, size])

        blocks = [self._run(each, pixels(each.size))[features_output(each)] for each in space.looks[look]]
        # The library rounds features to fp16.
        return add_pooled(op, op.cast(op.cast(op("Concat", *blocks, axis=1), np.float16)), space.taps_of(look))

    def patch_map(self, of_patches: Callable[[str], str]) -> str:
        op, space = self.op, self.model.space

        def map_of(backbone: Backbone, pixels: str) -> str:
            return self._run(backbone, pixels)[map_output(backbone.taps[0].layer)]

        return add_map(
            op, "image", space, lambda tile: of_patches(add_patch_features(op, tile, space.backbones, map_of))
        )

    def _run(self, backbone: Backbone, pixels: str) -> dict[str, str]:
        graph = graph_of([backbone], int8=self.int8, weights=self.model.embedder.settings.weights)
        return self.op.include(onnx.load_model_from_string(graph), pixels)
