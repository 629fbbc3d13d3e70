import numpy as np
import pytest
from synthetic import answers, blobs, derive

from classrep import ClassrepError


@pytest.mark.parametrize("pass_rate", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("head", ["whitened", "cosine"])
def test_the_stated_share_of_known_images_passes(pass_rate, head):
    predictor = derive(*blobs(40, 25), head=head)
    unknown = answers(predictor, blobs(40, 50, seed=1)[0], pass_rate=pass_rate)[2]
    # 1,000 held-out and 2,000 new rows give a standard error of up to 0.016.
    assert 1 - unknown.mean() == pytest.approx(pass_rate, abs=0.035)
    assert answers(predictor, blobs(range(100, 140), 5)[0], pass_rate=pass_rate)[2].mean() > 0.9


@pytest.mark.parametrize(("classes", "count"), [(1, 20), (2, 5), (5, 5)])
def test_unknowns_work_for_small_models(classes, count):
    known, strange = blobs(classes, 40, seed=1000)[0], blobs(range(100, 140), 1)[0]
    predictors = [derive(*blobs(classes, count, seed=seed)) for seed in range(20)]
    assert 0.9 < np.mean([~answers(p, known)[2] for p in predictors]) < 0.995
    assert np.mean([answers(p, strange)[2] for p in predictors]) > 0.9


@pytest.mark.parametrize("wrong", [0, 0.1])
def test_confidence_matches_accuracy_even_with_wrong_labels(wrong):
    features, labels = blobs(40, 25, noise=1.8)
    chance = np.random.default_rng(0)
    labels = np.where(chance.random(len(labels)) < wrong, chance.permutation(labels), labels)
    predictor = derive(features, labels)
    queries, truth = blobs(40, 100, seed=1, noise=1.8)
    found, confidence, _ = answers(predictor, queries)
    assert 0.6 < (found == truth).mean() < 0.97
    assert confidence.mean() == pytest.approx((found == truth).mean(), abs=0.03)
    assert predictor.calibration.label_noise == pytest.approx(wrong, abs=0.04)


def test_folds_without_an_error_do_not_give_certainty():
    confidence = answers(derive(*blobs(2, 5, noise=0.2)), blobs(2, 5, seed=1, noise=0.2)[0])[1]
    assert confidence.min() > 0.9
    assert confidence.max() < 0.999


def test_groups_stop_near_copies_from_flattering_the_estimate():
    scenes, labels = blobs(10, 6, noise=2.5)
    bursts = np.repeat(scenes, 4, axis=0) + np.random.default_rng(0).normal(0, 0.01, (240, 48)).astype(np.float16)
    labels, groups = np.repeat(labels, 4), np.repeat(np.arange(1, 61), 4)
    queries, truth = blobs(10, 100, seed=1, noise=2.5)
    grouped = derive(bursts, labels, groups)
    accuracy = (answers(grouped, queries)[0] == truth).mean()
    assert derive(bursts, labels).summary()["expected_accuracy"] > accuracy + 0.25
    assert grouped.summary()["expected_accuracy"] < accuracy + 0.1


@pytest.mark.parametrize(("count", "groups"), [(1, None), (4, np.repeat([1, 2, 3], 4))])
def test_no_figure_is_invented_when_nothing_can_be_held_out(count, groups):
    predictor = derive(*blobs(3, count), groups)
    found, confidence, unknown = answers(predictor, blobs(3, 1, seed=1)[0])
    assert found.tolist() == ["c000", "c001", "c002"]
    assert confidence.tolist() == unknown.tolist() == [None] * 3
    assert predictor.summary() == {"calibrated": False, "expected_accuracy": None}


def test_pass_rates_are_fractions_and_one_passes_everything():
    predictor, (strange, _) = derive(*blobs(3, 5)), blobs([50], 5)
    assert not answers(predictor, strange, pass_rate=1)[2].any()
    for wrong in (95, 0, float("nan")):
        with pytest.raises(ClassrepError, match="Give a fraction"):
            answers(predictor, strange, pass_rate=wrong)


def test_a_fold_with_no_rival_left_is_not_counted():
    features, labels = blobs(2, 20, noise=100)
    assert derive(features, labels, [1] * 38 + [2, 2]).summary()["expected_accuracy"] is None


def test_very_wide_features_calibrate_from_a_few_rows():
    features, labels = blobs(2, 2, width=100_352)
    assert answers(derive(features, labels), blobs(2, 1, seed=1, width=100_352)[0])[0].tolist() == ["c000", "c001"]
