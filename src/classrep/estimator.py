"""The same representatives and heads as a scikit-learn estimator, for ready-made feature vectors."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from classrep.errors import ClassrepError
from classrep.features.space import FeatureSpace
from classrep.model.answers import UNCALIBRATED
from classrep.model.bank import Bank, Row
from classrep.model.derive import derive
from classrep.model.familiarity import DEFAULT_PASS_RATE, check_pass_rate
from classrep.model.heads.base import Match
from classrep.model.representative import features_id, group_id
from classrep.model.stage import Calibration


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
        self.model_ = derive(Bank(width).add(rows), FeatureSpace.of_vectors(width), self.head)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._match(X).scores.argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give calibrated probabilities. Fails where the data couldn't calibrate them."""
        scores = self._match(X).scores
        return self._calibration().softmax.probabilities(scores)

    def predict_unknown(self, X: ArrayLike) -> np.ndarray:
        """Give True for each row that belongs to none of the classes."""
        match, familiarity = self._match(X), self._calibration().familiarity
        return familiarity.typicality(match).max(axis=1) < familiarity.cut(1 - check_pass_rate(self.pass_rate))

    def _match(self, X: ArrayLike) -> Match:
        check_is_fitted(self)
        return self.model_.match(normalize(validate_data(self, X, reset=False, dtype=[np.float64, np.float32])))

    def _calibration(self) -> Calibration:
        if self.model_.calibration is None:
            raise ClassrepError(UNCALIBRATED)
        return self.model_.calibration
