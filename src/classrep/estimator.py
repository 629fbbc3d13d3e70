"""The same representatives and heads as a scikit-learn estimator, for ready-made feature vectors."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from classrep.errors import ClassrepError
from classrep.model.bank import Bank, Row
from classrep.model.calibration import DEFAULT_PASS_RATE, UNCALIBRATED, Calibration
from classrep.model.layout import Block
from classrep.model.predictor import Predictor
from classrep.model.representative import features_id, group_id


class RepresentativeClassifier(ClassifierMixin, BaseEstimator):
    """Classify (n, d) features by their likeness to class means. Rows are scaled to length 1 first.

    `head` is `whitened` or `cosine`. `pass_rate` is the share of known classes' rows that
    `predict_unknown` should let pass. A row repeated within a class counts once.
    """

    def __init__(self, head: str = "whitened", pass_rate: float = DEFAULT_PASS_RATE) -> None:
        self.head = head
        self.pass_rate = pass_rate

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> RepresentativeClassifier:
        """Rows of one group are held out together in calibration."""
        features, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        check_consistent_length(features, groups)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        units = [None] * len(features) if groups is None else np.asarray(groups).tolist()
        # Padded numbers sort as `classes_` does.
        rows = (
            Row(f"{index:012d}", features_id(vector), vector, group_id(unit))
            for index, vector, unit in zip(indices, normalize(features), units, strict=True)
        )
        width = features.shape[1]
        self.predictor_ = Predictor.derive(Bank(width).add(rows), [Block((width,))], self.head)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._match(X)[0].argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give calibrated probabilities. Fails where the data couldn't calibrate them."""
        scores, _ = self._match(X)
        return self._calibration().probabilities(scores)

    def predict_unknown(self, X: ArrayLike) -> np.ndarray:
        """Give True for each row that belongs to none of the classes."""
        _, likeness = self._match(X)
        return likeness.max(axis=1) < self._calibration().threshold(self.pass_rate)

    def _match(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        features = normalize(validate_data(self, X, reset=False, dtype=[np.float64, np.float32]))
        return self.predictor_.head.match(features)

    def _calibration(self) -> Calibration:
        if self.predictor_.calibration is None:
            raise ClassrepError(UNCALIBRATED)
        return self.predictor_.calibration
