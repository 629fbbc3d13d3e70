import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from synthetic import answers, blobs, derive, rows_of, space_of

from classrep.features.space import Tap
from classrep.model.bank import Bank
from classrep.model.folds import Folds
from classrep.model.heads.means_draft import MeansDraft
from classrep.model.table import SampleTable


def class_means(features, labels):
    return np.stack([features[labels == label].astype(np.float64).mean(axis=0) for label in np.unique(labels)])


def whitened_scores(features, labels, queries, ridge=None):
    """The whitened head written the slow, plain way."""
    means = class_means(features, labels)
    residuals = features - means[np.unique(labels, return_inverse=True)[1]]
    scatter = residuals.T @ residuals
    ridge = ridge or 0.4 * np.trace(scatter) / len(scatter)
    root = np.linalg.cholesky(np.linalg.inv(scatter + ridge * np.eye(len(scatter))))
    centre = means.mean(axis=0)
    return cosine_similarity((queries - centre) @ root, (means - centre) @ root)


def test_the_cosine_head_is_equation_7():
    (features, labels), (queries, _) = blobs(4, [3, 9, 40, 5]), blobs(4, 5, seed=1)
    scores, _ = derive(features, labels, head="cosine").match(queries)
    np.testing.assert_allclose(
        scores, cosine_similarity(queries.astype(float), class_means(features, labels)), atol=1e-5
    )


@pytest.mark.parametrize("width", [96, 600], ids=["dense", "low rank"])
def test_the_whitened_head_matches_a_plain_calculation(width):
    (features, labels), (queries, _) = blobs(5, 8, width=width), blobs(5, 4, seed=1, width=width)
    scores, _ = derive(features, labels).match(queries)
    np.testing.assert_allclose(
        scores, whitened_scores(features, labels, queries), atol=1e-3
    )  # The head is rounded to fp16.


@pytest.mark.parametrize("width", [16, 600], ids=["dense", "low rank"])
def test_folds_match_a_refit_without_them(width):
    bank = Bank(width).add(rows_of(*blobs(4, 20, width=width)))
    table = SampleTable.of(list(bank.classes.values()))
    draft, folds = MeansDraft(table, space_of(width).taps, slice(None), 0, whitened=True), Folds.of(table)
    assert np.bincount(folds.numbers).tolist() == [8] * 10
    features = table.features(np.arange(80))
    ridge = 0.4 * ((features - class_means(features, table.labels)[table.labels]) ** 2).sum() / width
    for fold in folds:
        rows = folds.queries[fold.places]
        refit = whitened_scores(features[~fold.held], table.labels[~fold.held], features[rows], ridge)
        np.testing.assert_allclose(draft.without(fold)(rows).scores, refit, atol=2e-3)


def test_one_image_a_class_is_plain_cosine():
    (features, labels), (queries, _) = blobs(5, 1), blobs(5, 2, seed=1)
    scores, _ = derive(features, labels).match(queries)
    np.testing.assert_allclose(scores, cosine_similarity(queries.astype(float), features.astype(float)), atol=1e-5)


def test_one_wrong_example_does_not_capture_its_kind():
    features, labels = blobs([0, 1, 2, 50], [8, 8, 8, 1], noise=0.45)
    model = derive(features, np.where(labels == "c050", "c000", labels))
    assert answers(model, blobs([50], 40, seed=1, noise=0.45)[0])[2].all()


def test_a_knot_of_wrong_labels_misleads_no_answer():
    features, labels = blobs(2, 100)
    labels[:12] = "c001"
    queries, truth = blobs(2, 50, seed=1)
    assert (answers(derive(features, labels), queries)[0] == truth).all()


def test_small_classes_hold_their_own_against_large_ones():
    queries, truth = blobs(20, 30, seed=1, noise=1.2)
    found = answers(derive(*blobs(20, [2] * 10 + [25] * 10, noise=1.2)), queries)[0]
    assert 0.43 < (found < "c010").mean() < 0.57
    assert (found == truth).mean() > 0.9


@pytest.mark.parametrize("pool", ["max", "min"])
def test_pooling_applies_to_the_finished_representative(pool):
    (features, labels), (queries, _) = blobs(3, 6), blobs(3, 2, seed=1)
    model = derive(features, labels, head="cosine", space=space_of(Tap("x", (3, 4, 4), pool, 2)))

    def pooled(rows):
        return getattr(np, pool)(rows.astype(float).reshape(-1, 3, 2, 2, 2, 2), axis=(3, 5)).reshape(-1, 12)

    expected = cosine_similarity(pooled(queries), pooled(class_means(features, labels)))
    np.testing.assert_allclose(model.match(queries)[0], expected, atol=1e-5)
