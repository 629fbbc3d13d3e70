"""Turn a model's fields into JSON and named arrays, and back. Only the listed dataclasses are ever built."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from classrep.features.sketch import Sketch
from classrep.model import heads
from classrep.model.bank import Bank
from classrep.model.base import BaseBank
from classrep.model.container import Pieces
from classrep.model.familiarity import Familiarity
from classrep.model.inspection.bank import InspectionBank
from classrep.model.inspection.head import PatchHead, Whitening
from classrep.model.inspection.limit import Limits
from classrep.model.multi_label.bank import LabelBank
from classrep.model.multi_label.metrics import LabelResult
from classrep.model.multi_label.outlook import LabelOutlook
from classrep.model.outlook import Outlook
from classrep.model.stage import Calibration, Stage, Stop
from classrep.model.weighing import Softmax

# These names, and those of the classes' fields, are part of the file format.
TYPES: dict[str, type] = heads.STORED_TYPES | {
    "stage": Stage,
    "stop": Stop,
    "calibration": Calibration,
    "softmax": Softmax,
    "familiarity": Familiarity,
    "outlook": Outlook,
    "patch-head": PatchHead,
    "patch-whitening": Whitening,
    "sketch": Sketch,
    "limits": Limits,
    "label-outlook": LabelOutlook,
    "label-result": LabelResult,
}
_BANK_TYPES: list[type[BaseBank]] = [Bank, InspectionBank, LabelBank]
BANKS = {bank.model_type.task: bank for bank in _BANK_TYPES}
_NAMES = {kind: name for name, kind in TYPES.items()}


def flatten(value: Any, name: str, arrays: dict[str, Pieces]) -> Any:
    """Give a value as JSON, and put its arrays into `arrays` under names that begin with `name`."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        own = {each.name: flatten(getattr(value, each.name), f"{name}.{each.name}", arrays) for each in fields(value)}
        return {"type": _NAMES[type(value)]} | own
    if isinstance(value, tuple | list):
        return [flatten(each, f"{name}.{place}", arrays) for place, each in enumerate(value)]
    return value


def rebuild(entry: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(entry, list):
        return tuple(rebuild(each, arrays) for each in entry)
    if not isinstance(entry, dict):
        return entry
    if "array" in entry:
        return arrays[entry["array"]]
    return TYPES[entry["type"]](**{key: rebuild(each, arrays) for key, each in entry.items() if key != "type"})
