"""Build representatives and classify on Spark, classic or Connect, with the library's own code."""
# ruff: noqa: E402

from classrep.extras import require_extra

require_extra("spark", "Spark")

from classrep.spark.columns import add_features, add_predictions
from classrep.spark.fitting import fit
from classrep.spark.listing import labelled_frame, unlabelled_frame
from classrep.spark.pipeline import ClassrepClassifier, ClassrepModel

__all__ = [
    "ClassrepClassifier",
    "ClassrepModel",
    "add_features",
    "add_predictions",
    "fit",
    "labelled_frame",
    "unlabelled_frame",
]
