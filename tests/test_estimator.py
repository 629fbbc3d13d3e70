import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestCentroid
from sklearn.utils.estimator_checks import parametrize_with_checks

from classrep import ClassrepError, RepresentativeClassifier


@parametrize_with_checks([RepresentativeClassifier(), RepresentativeClassifier(head="cosine")])
def test_the_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
def test_it_beats_nearest_centroid_on_digits():
    features, labels = load_digits(return_X_y=True)
    ours, theirs = (
        cross_val_score(e, features, labels).mean() for e in (RepresentativeClassifier(), NearestCentroid())
    )
    assert ours > theirs + 0.02


def test_it_flags_classes_that_it_has_not_seen():
    features, labels = load_digits(return_X_y=True)
    estimator = RepresentativeClassifier().fit(features[::2][labels[::2] < 3], labels[::2][labels[::2] < 3])
    unknown = estimator.predict_unknown(features[1::2])
    assert unknown[labels[1::2] < 3].mean() < 0.1
    assert unknown[labels[1::2] >= 3].mean() > 0.7


def test_it_invents_no_probability_from_one_row_a_class():
    estimator = RepresentativeClassifier().fit(np.eye(3), ["b", "a", "c"])
    assert estimator.predict(np.eye(3)).tolist() == ["b", "a", "c"]
    with pytest.raises(ClassrepError, match="too few images"):
        estimator.predict_proba(np.eye(3))
