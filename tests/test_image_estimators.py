import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from classrep import ClassrepError, ImageClassifier, ImageFeatures


@pytest.fixture(scope="module")
def samples(shapes):
    """The labels sort differently as numbers and as names."""
    paths = sorted((shapes / "train").glob("*/*.png"))
    return paths, np.array([{"house": 10, "star": 9, "target": 100}[path.parent.name] for path in paths])


@pytest.mark.parametrize(
    "estimator", [make_pipeline(ImageFeatures("fast"), LogisticRegression()), make_pipeline(ImageClassifier("fast"))]
)
def test_cross_validation_of_a_pipeline(estimator, samples):
    paths, labels = samples
    assert cross_val_score(estimator, np.array(paths, str), labels, cv=2, error_score="raise").mean() > 0.95


def test_the_classifier_gives_its_own_labels_back_and_survives_cloning_and_pickling(samples):
    paths, labels = samples
    estimator = clone(ImageClassifier(bands=(1, 2, 3)).set_params(backbone="fast"))
    assert estimator.get_params().items() >= {"backbone": "fast", "bands": (1, 2, 3)}.items()
    with pytest.raises(NotFittedError):
        estimator.predict(paths)
    estimator = pickle.loads(pickle.dumps(estimator.fit(paths, labels)))
    probabilities = estimator.predict_proba(paths)
    assert estimator.classes_.tolist() == [9, 10, 100]
    np.testing.assert_array_equal(estimator.predict(paths), labels, strict=True)
    np.testing.assert_array_equal(estimator.classes_[probabilities.argmax(axis=1)], labels)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert estimator.predict_unknown([paths[0], paths[0].parents[2] / "later/face/0.png"]).tolist() == [False, True]


def test_each_sample_gets_one_row_or_the_call_fails(samples, fitted):
    pandas, paths = pytest.importorskip("pandas"), samples[0][:3]
    transformer = ImageFeatures("fast").fit(paths)
    for images in (paths, pandas.Series(paths), pandas.DataFrame({"path": list(map(str, paths))})):
        np.testing.assert_array_equal(transformer.transform(images), fitted.embed(paths).features)
    assert len(transformer.get_feature_names_out()) == fitted.space.pooled_width
    with pytest.raises(ClassrepError, match=r"Can't read missing\.png"):
        transformer.transform([*paths, "missing.png"])
    with pytest.raises(ClassrepError, match="stands for 8 images"):
        transformer.transform([paths[0].parent])
