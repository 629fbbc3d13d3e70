"""Assemble backbones' whole graph: pixels in, named outputs out."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from classrep.features.builder import FLOAT, UINT8, Builder, Signature
from classrep.features.families import family_of
from classrep.features.graphs import features_output
from classrep.features.pooling import add_block
from classrep.features.space import Backbone, map_output
from classrep.files import PathLike


def assemble(backbones: Sequence[Backbone], *, int8: bool, weights: PathLike | None = None) -> onnx.ModelProto:
    """Give the graph from `pixels`, (size, size, 3) uint8, to each backbone's features and each tapped layer's map."""
    op, family = Builder(), family_of(backbones[0])
    maps = family.add_maps(op, "pixels", backbones, int8=int8, folder=weights)
    outputs = {map_output(layer): value for layer, value in maps.items()}
    for backbone in backbones:
        blocks = [add_block(op, maps[tap.layer], tap) for tap in backbone.taps]
        outputs[features_output(backbone)] = op("Concat", *blocks, axis=1)
    for name, value in outputs.items():
        op.name(value, name)
    has_one_shape = len(backbones) == 1 and not family.takes_any_shape(backbones[0])
    side = backbones[0].size
    inputs: Signature = {"pixels": (UINT8, (side, side, 3) if has_one_shape else ("height", "width", 3))}
    return op.model(inputs, dict.fromkeys(outputs, (FLOAT, None)))
