"""The family of a model that was given its features ready-made, and so can't compute any."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from classrep.errors import ClassrepError
from classrep.features.families.base import Family
from classrep.features.space import Backbone
from classrep.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from classrep.features.builder import Builder

REFUSAL = "This model was built from feature vectors, so it can't read images. Give it such vectors."


class Vectors(Family):
    def add_maps(
        self, op: Builder, pixels: str, backbones: Sequence[Backbone], *, int8: bool, folder: PathLike | None
    ) -> dict[str, str]:
        raise ClassrepError(REFUSAL)

    def torch_module(self, backbone: Backbone, folder: PathLike | None) -> nn.Module:
        raise ClassrepError(REFUSAL)
