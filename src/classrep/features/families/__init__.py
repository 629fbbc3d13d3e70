"""The kinds of backbone: one module a family, behind the interface in `base`."""

from __future__ import annotations

from classrep.errors import ClassrepError
from classrep.features.families.base import Family
from classrep.features.families.carried import Carried
from classrep.features.families.dinov2 import Dinov2
from classrep.features.families.mobilenet import MobileNetV2
from classrep.features.families.timm_zoo import TimmZoo
from classrep.features.families.vectors import Vectors
from classrep.features.space import Backbone

FAMILIES: dict[str, Family] = {
    "dinov2": Dinov2(),
    "mobilenetv2": MobileNetV2(),
    "timm": TimmZoo(),
    "onnx": Carried(),
    "vectors": Vectors(),
}


def family_of(backbone: Backbone) -> Family:
    family = FAMILIES.get(backbone.family)
    if family is None or backbone.version > family.latest_version:
        raise ClassrepError(
            f"This classrep can't run version {backbone.version} of the family {backbone.family!r}. Upgrade it."
        )
    return family
