"""An image classifier in seconds, with no training."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from classrep.analysis.auditing import audit as audit
    from classrep.analysis.explanation import explain as explain
    from classrep.classifier import Classifier as Classifier
    from classrep.embedding import embed as embed
    from classrep.errors import ClassrepError as ClassrepError
    from classrep.estimator import RepresentativeClassifier as RepresentativeClassifier
    from classrep.export import export_onnx as export_onnx
    from classrep.features.embedder import Settings as Settings
    from classrep.features.presets import feature_space as feature_space
    from classrep.images.item import Item as Item
    from classrep.model.predictor import Prediction as Prediction
    from classrep.tour import demo as demo

__version__ = "0.1.0"

# Names are imported on first use, so that `import classrep` and `classrep --help` are instant.
_HOMES = {
    "Classifier": "classifier",
    "ClassrepError": "errors",
    "Item": "images.item",
    "Prediction": "model.predictor",
    "RepresentativeClassifier": "estimator",
    "Settings": "features.embedder",
    "audit": "analysis.auditing",
    "demo": "tour",
    "explain": "analysis.explanation",
    "export_onnx": "export",
    "feature_space": "features.presets",
    "embed": "embedding",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'classrep' has no attribute {name!r}")
    return getattr(import_module(f"classrep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
