from .analysis.auditing import audit as audit
from .analysis.explanation import explain as explain
from .analysis.multi_label_audit import audit_labels as audit_labels
from .classifier import Classifier as Classifier
from .embedding import embed as embed
from .errors import ClassrepError as ClassrepError
from .estimator import RepresentativeClassifier as RepresentativeClassifier
from .export import export_onnx as export_onnx
from .features.presets import feature_space as feature_space
from .features.settings import Settings as Settings
from .image_estimators import ImageClassifier as ImageClassifier
from .image_estimators import ImageFeatures as ImageFeatures
from .images.item import Item as Item
from .labelling.sorting import sort as sort
from .labelling.suggesting import suggest as suggest
from .model.answers import Prediction as Prediction
from .sources.data import Data as Data
from .tour import demo as demo

__version__: str
