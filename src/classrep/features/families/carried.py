"""A backbone whose ONNX graph the model file carries: a user's own module, or parts."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

from classrep.errors import ClassrepError, option
from classrep.features.families.base import Family, add_exported
from classrep.features.space import Backbone
from classrep.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from classrep.features.builder import Builder


class Carried(Family):
    def add_maps(
        self, op: Builder, pixels: str, backbones: Sequence[Backbone], *, int8: bool, folder: PathLike | None
    ) -> dict[str, str]:
        (backbone,) = backbones
        if backbone.weights.graph is None:
            raise ClassrepError(f"The model file lacks the graph of {backbone.name}. Restore it from a backup.")
        return add_exported(op, pixels, backbone, backbone.weights.graph)

    def torch_module(self, backbone: Backbone, folder: PathLike | None) -> nn.Module:
        from classrep.features.tapping import tapped

        if backbone.weights.module is None:
            raise ClassrepError(
                f"{backbone.name} is stored as an ONNX graph, which runs on the CPU only. Leave out {option('device')}."
            )
        # A user's module may call `view`, which fails on the channels-last memory that others are given.
        return tapped(copy.deepcopy(backbone.weights.module), backbone, contiguous=True)
