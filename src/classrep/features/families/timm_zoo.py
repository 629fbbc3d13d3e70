"""Any of timm's architectures, exported to ONNX on its first use."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from classrep.extras import require_extra
from classrep.features.families.base import Family, add_exported
from classrep.features.space import Backbone
from classrep.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from classrep.features.builder import Builder

log = logging.getLogger(__name__)


class TimmZoo(Family):
    def add_maps(
        self, op: Builder, pixels: str, backbones: Sequence[Backbone], *, int8: bool, folder: PathLike | None
    ) -> dict[str, str]:
        (backbone,) = backbones
        require_extra("torch", f"The first use of {backbone.name} on a machine")
        from classrep.features.tapping import export
        from classrep.features.timm_modules import load_module

        log.info("Exporting %s. This happens once.", backbone.name)
        layers = list(dict.fromkeys(tap.layer for tap in backbone.taps))
        return add_exported(op, pixels, backbone, export(load_module(backbone, folder), layers, backbone.size))

    def torch_module(self, backbone: Backbone, folder: PathLike | None) -> nn.Module:
        from classrep.features.tapping import tapped
        from classrep.features.timm_modules import load_module

        return tapped(load_module(backbone, folder), backbone)
