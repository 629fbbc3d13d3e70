import numpy as np
import pytest
from scipy.stats import binomtest
from synthetic import answers, blobs, derive

from classrep import ClassrepError
from classrep.model.answers import Question
from classrep.model.outlook import wilson_interval
from classrep.model.representative import group_id


@pytest.mark.parametrize("pass_rate", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("head", ["whitened", "cosine"])
def test_the_stated_share_of_known_images_passes(pass_rate, head):
    model = derive(*blobs(40, 25), head=head)
    unknown = answers(model, blobs(40, 50, seed=1)[0], pass_rate=pass_rate)[2]
    # 1,000 held-out and 2,000 new rows give a standard error of up to 0.016.
    assert 1 - unknown.mean() == pytest.approx(pass_rate, abs=0.035)
    assert answers(model, blobs(range(100, 140), 5)[0], pass_rate=pass_rate)[2].mean() > 0.9


@pytest.mark.parametrize(("classes", "count"), [(1, 20), (2, 5), (5, 5)])
def test_unknowns_work_for_small_models(classes, count):
    known, strange = blobs(classes, 40, seed=1000)[0], blobs(range(100, 140), 1)[0]
    models = [derive(*blobs(classes, count, seed=seed)) for seed in range(20)]
    assert 0.9 < np.mean([~answers(p, known)[2] for p in models]) < 0.995
    assert np.mean([answers(p, strange)[2] for p in models]) > 0.9


@pytest.mark.parametrize("wrong", [0, 0.1])
def test_confidence_matches_accuracy_even_with_wrong_labels(wrong):
    features, labels = blobs(40, 25, noise=1.8)
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(len(labels)) < wrong, rng.permutation(labels), labels)
    model = derive(features, labels)
    queries, truth = blobs(40, 100, seed=1, noise=1.8)
    found, confidence, _ = answers(model, queries)
    assert 0.6 < (found == truth).mean() < 0.97
    assert confidence.mean() == pytest.approx((found == truth).mean(), abs=0.03)
    assert model.calibration.softmax.label_noise == pytest.approx(wrong, abs=0.04)


def test_folds_without_an_error_do_not_give_certainty():
    confidence = answers(derive(*blobs(2, 5, noise=0.2)), blobs(2, 5, seed=1, noise=0.2)[0])[1]
    assert confidence.min() > 0.9
    assert confidence.max() < 0.999


def bursts_of(scenes, labels, counts, noise):
    features = np.repeat(scenes, counts, axis=0)
    jitter = np.random.default_rng(0).normal(0, noise, features.shape).astype(np.float16)
    return features + jitter, np.repeat(labels, counts)


def test_groups_stop_related_images_from_flattering_the_estimate():
    # These frames differ too much to be found as near-copies.
    bursts, labels = bursts_of(*blobs(10, 6, noise=2.5), 4, 0.08)
    queries, truth = blobs(10, 100, seed=1, noise=2.5)
    grouped = derive(bursts, labels, np.repeat(np.arange(1, 61), 4))
    accuracy = (answers(grouped, queries)[0] == truth).mean()
    assert derive(bursts, labels).summary()["expected_accuracy"] > accuracy + 0.25
    assert grouped.summary()["expected_accuracy"] < accuracy + 0.1


@pytest.mark.parametrize("counts", [4, np.tile([30] + [1] * 9, 10)], ids=["even bursts", "one long burst a class"])
def test_near_copies_count_as_one_image(counts):
    scenes, (queries, truth) = blobs(10, 10, noise=1.6), blobs(10, 100, seed=1, noise=1.6)
    plain, burst = derive(*scenes), derive(*bursts_of(*scenes, counts, 0.01))
    assert burst.summary()["independent_images"] == burst.summary()["held_out_images"] == 100
    assert burst.summary()["expected_accuracy"] == pytest.approx(plain.summary()["expected_accuracy"], abs=0.04)
    found, _, unknown = answers(burst, queries)
    assert unknown.mean() < 0.1
    assert (found == truth).mean() == pytest.approx((answers(plain, queries)[0] == truth).mean(), abs=0.015)


@pytest.mark.parametrize(("others", "frames"), [(0, 20), (3, 20), (60, 2000)])
def test_a_burst_that_is_nearly_its_whole_class_counts_once(others, frames):
    scenes, labels = blobs(3, [1 + others, 20, 20])
    model = derive(*bursts_of(scenes, labels, [frames] + [1] * (others + 40), 0.01))
    found, _, unknown = answers(model, blobs(1, 200, seed=1)[0])
    assert ((found == "c000") & ~unknown).mean() > 0.8


def test_a_class_of_one_image_passes_beside_a_large_one_and_widens_the_interval():
    models = [derive(*blobs(2, [1, 30], seed=seed)) for seed in range(8)]
    assert np.mean([~answers(model, blobs(1, 100, seed=99)[0])[2] for model in models]) > 0.85
    assert models[0].summary()["expected_balanced_accuracy_interval"][0] < 0.5


def test_named_groups_win_over_near_copies():
    bursts, labels = bursts_of(*blobs(3, 5), 4, 0.01)
    assert derive(bursts, labels, [group_id(n) for n in range(60)]).summary()["independent_images"] == 60


def test_a_slowly_changing_class_is_not_chained_into_one_image():
    angles, (one, other) = np.linspace(0, np.pi, 200)[:, None], np.eye(48)[:2]
    model = derive(np.float16(np.cos(angles) * one + np.sin(angles) * other), np.array(["arc"] * 200))
    assert model.summary()["independent_images"] >= 4


def test_each_class_passes_whatever_its_spread():
    def unequal(count, seed):
        parts = [blobs([n], count, seed=seed + n, noise=noise) for n, noise in enumerate([0.4, 0.5, 0.7, 1.0, 1.6])]
        return map(np.concatenate, zip(*parts, strict=True))

    queries, truth = unequal(400, 100)
    models = [derive(*unequal(30, 10 * seed)) for seed in range(5)]
    unknown = np.mean([answers(model, queries)[2] for model in models], axis=0)
    assert all(unknown[truth == label].mean() < 0.1 for label in set(truth))
    assert all(0.8 < rate <= 1 for rate in models[0].summary()["expected_class_pass_rate"].values())
    # An image that is fair for the varied class is far out for the tight one.
    assert answers(models[0], blobs([0], 100, seed=7, noise=0.9)[0])[2].mean() > 0.9


def test_the_interval_holds_the_true_accuracy():
    queries, truth = blobs(5, 400, seed=1000, noise=2.5)
    held = []
    for seed in range(20):
        model = derive(*blobs(5, 15, seed=seed, noise=2.5))
        low, high = model.summary()["expected_accuracy_interval"]
        held.append(low <= (answers(model, queries)[0] == truth).mean() <= high)
        assert high - low < 0.35
    assert sum(held) >= 18


def test_a_small_class_is_named_and_counts_as_much_in_the_mean_over_classes():
    summary = derive(*blobs([0, 1], [60, 5], noise=3)).summary()
    each = summary["expected_class_accuracy"]
    assert summary["expected_balanced_accuracy"] == pytest.approx((each["c000"] + each["c001"]) / 2)
    assert summary["needs_more_images"] == ["c001"]
    low, high = summary["expected_balanced_accuracy_interval"]
    assert high - low > 0.4


def test_wilsons_interval():
    reference = binomtest(17, 20).proportion_ci(method="wilson")
    assert wilson_interval(17 / 20, 20) == [np.floor(100 * reference.low) / 100, np.ceil(100 * reference.high) / 100]
    assert wilson_interval(1, 7)[1] == 1


def test_one_class_claims_no_confidence_or_accuracy():
    model = derive(*blobs(1, 20))
    assert answers(model, blobs(1, 2, seed=1)[0])[1].tolist() == [None, None]
    assert model.summary()["expected_accuracy"] is model.summary()["expected_accuracy_interval"] is None


def test_a_ranking_puts_a_varied_class_before_a_tight_neighbour_and_before_strangers():
    centre, rng = blobs(1, 1, noise=0)[0].astype(float), np.random.default_rng(0)
    flaw = rng.normal(size=48) / 30

    def parts(good, bad):
        return np.float16(np.vstack([rng.normal(centre, 0.02, (good, 48)), rng.normal(centre + flaw, 0.05, (bad, 48))]))

    model = derive(parts(20, 5), np.array(["good"] * 20 + ["bad"] * 5))
    pile = np.vstack([parts(40, 20), blobs(range(100, 140), 1)[0]])
    likeness = np.array([each.likeness for each in model.predict(pile, Question(rank="bad"))])
    assert np.isin(np.argsort(-likeness)[:20], range(40, 60)).sum() >= 18
    assert 0 <= likeness.min() <= likeness.max() <= 1


@pytest.mark.parametrize(("count", "groups"), [(1, None), (4, np.repeat([1, 2, 3], 4))])
def test_no_figure_is_invented_when_nothing_can_be_held_out(count, groups):
    model = derive(*blobs(3, count), groups)
    found, confidence, unknown = answers(model, blobs(3, 1, seed=1)[0])
    assert found.tolist() == ["c000", "c001", "c002"]
    assert confidence.tolist() == unknown.tolist() == [None] * 3
    assert model.summary() == {"calibrated": False, "expected_accuracy": None}


def test_pass_rates_are_fractions_and_one_passes_everything():
    model, (strange, _) = derive(*blobs(3, 5)), blobs([50], 5)
    assert not answers(model, strange, pass_rate=1)[2].any()
    for wrong in (95, 0, float("nan")):
        with pytest.raises(ClassrepError, match="Give a fraction"):
            answers(model, strange, pass_rate=wrong)


def test_a_fold_with_no_rival_left_is_not_counted():
    features, labels = blobs(2, 20, noise=100)
    assert derive(features, labels, [1] * 38 + [2, 2]).summary()["expected_accuracy"] is None


def test_very_wide_features_calibrate_from_a_few_rows():
    features, labels = blobs(2, 2, width=100_352)
    assert answers(derive(features, labels), blobs(2, 1, seed=1, width=100_352)[0])[0].tolist() == ["c000", "c001"]
