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
    op = Builder()
    maps = family_of(backbones[0]).add_maps(op, "pixels", backbones, int8=int8, folder=weights)
    outputs = {map_output(layer): value for layer, value in maps.items()}
    for backbone in backbones:
        blocks = [add_block(op, maps[tap.layer], tap) for tap in backbone.taps]
        outputs[features_output(backbone)] = op("Concat", *blocks, axis=1)
    for name, value in outputs.items():
        op.name(value, name)
    size = backbones[0].size if len(backbones) == 1 else "size"
    inputs: Signature = {"pixels": (UINT8, [size, size, 3])}
    return op.model(inputs, dict.fromkeys(outputs, (FLOAT, None)))
