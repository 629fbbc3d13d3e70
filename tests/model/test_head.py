import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from synthetic import answers, blobs, derive, rows_of

from classrep.model.bank import Bank
from classrep.model.folds import assign_folds, fit_head
from classrep.model.layout import Block
from classrep.model.mixtures import find_clusters


def class_means(features, labels):
    return np.stack([features[labels == label].astype(np.float64).mean(axis=0) for label in np.unique(labels)])


def whitened_scores(features, labels, queries, ridge=None):
    """The whitened head written the slow, plain way."""
    means = class_means(features, labels)
    residuals = features - means[np.unique(labels, return_inverse=True)[1]]
    scatter = residuals.T @ residuals
    ridge = ridge or np.trace(scatter) / len(scatter)
    root = np.linalg.cholesky(np.linalg.inv(scatter + ridge * np.eye(len(scatter))))
    centre = means.mean(axis=0)
    return cosine_similarity((queries - centre) @ root, (means - centre) @ root)


def test_the_cosine_head_is_equation_7():
    (features, labels), (queries, _) = blobs(4, [3, 9, 40, 5]), blobs(4, 5, seed=1)
    scores, _ = derive(features, labels, head="cosine").head.match(queries)
    np.testing.assert_allclose(
        scores, cosine_similarity(queries.astype(float), class_means(features, labels)), atol=1e-5
    )


@pytest.mark.parametrize("width", [16, 600], ids=["dense", "low rank"])
def test_the_whitened_head_matches_a_plain_calculation(width):
    (features, labels), (queries, _) = blobs(5, 10, width=width), blobs(5, 4, seed=1, width=width)
    scores, _ = derive(features, labels).head.match(queries)
    np.testing.assert_allclose(scores, whitened_scores(features, labels, queries), atol=1e-4)


@pytest.mark.parametrize("width", [16, 600], ids=["dense", "low rank"])
def test_folds_match_a_refit_without_them(width):
    bank = Bank(width).add(rows_of(*blobs(4, 20, width=width)))
    fit, held = fit_head(list(bank.classes.values()), [Block((width,))], "whitened", 2)
    samples = fit.samples
    fold = assign_folds(samples, np.arange(80))
    assert np.bincount(fold).tolist() == [8] * 10
    for row, rivals, scores in zip(held.rows, held.rivals, held.scores, strict=True):
        rest = fold != fold[row]
        refit = whitened_scores(samples.features(rest), samples.labels[rest], samples.features([row]), fit.ridges[0])
        np.testing.assert_allclose(scores, refit[0, rivals], atol=1e-3)


def test_one_image_a_class_is_plain_cosine():
    (features, labels), (queries, _) = blobs(5, 1), blobs(5, 2, seed=1)
    scores, _ = derive(features, labels).head.match(queries)
    np.testing.assert_allclose(scores, cosine_similarity(queries.astype(float), features.astype(float)), atol=1e-5)


def test_a_mixed_class_gets_several_means_and_uniform_ones_do_not():
    def mixed(count, seed):
        features, labels = blobs(12, count, seed=seed, noise=1.0)
        return features, np.where(labels < "c004", labels, "other")

    predictor = derive(*mixed(31, 0))
    means = np.bincount(predictor.head.matcher.owner)
    assert means[:4].tolist() == [1] * 4
    assert means[4] >= 6
    queries, truth = mixed(20, 1)
    assert (answers(predictor, queries)[0] == truth).mean() > 0.97


def test_a_large_uniform_class_is_not_split():
    assert not find_clusters(blobs(1, 256)[0].astype(np.float32)).any()


def test_a_knot_of_wrong_labels_gets_no_mean_of_its_own():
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
    bank = Bank(48).add(rows_of(features, labels))
    fit, _ = fit_head(list(bank.classes.values()), [Block((3, 4, 4), pool, 2)], "cosine", 1)

    def pooled(rows):
        return getattr(np, pool)(rows.astype(float).reshape(-1, 3, 2, 2, 2, 2), axis=(3, 5)).reshape(-1, 12)

    expected = cosine_similarity(pooled(queries), pooled(class_means(features, labels)))
    np.testing.assert_allclose(fit.head.match(queries)[0], expected, atol=1e-5)
