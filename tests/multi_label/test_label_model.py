import numpy as np
import pytest
from planted import EMPTY, SPACE, answers, derived, planted
from sklearn.metrics import average_precision_score, f1_score, precision_score, recall_score

from classrep.images.item import Item
from classrep.model.answers import Question
from classrep.model.multi_label import sampling
from classrep.model.multi_label.evaluation import Judged, summarise
from classrep.model.multi_label.metrics import average_precision
from classrep.model.multi_label.records import Record

RATES = {"cat": 0.5, "dog": 0.2, "emu": 0.1}


def evaluated(model, rows):
    found = model.predict(np.array([row.features for row in rows]), Question())
    return summarise([Judged(Item(b""), r.record, each) for r, each in zip(rows, found, strict=True)], model.counts)


def test_a_thing_in_one_cell_is_found_with_honest_probabilities():
    model = derived(planted(300, RATES, strength=4.5))
    result = evaluated(model, planted(2000, RATES, seed=1, strength=4.5))
    assert (result.mean_ap > 0.75, result.calibration_error < 0.03) == (True, True)
    assert model.summary()["expected_mean_ap"] == pytest.approx(result.mean_ap, abs=0.08)


def test_each_threshold_is_nearly_the_best():
    chances, given, shown = answers(derived(planted(300, RATES, strength=4)), planted(2000, RATES, seed=1, strength=4))
    for own, ours, truth in zip(chances.T, given.T, shown.T, strict=True):
        assert f1_score(truth, ours) > max(f1_score(truth, own >= cut) for cut in np.arange(0.1, 0.9, 0.1)) - 0.04


def test_the_figures_are_scikit_learns():
    model, rows = derived(planted(80, RATES)), planted(200, RATES, seed=1, strength=4)
    (chances, given, shown), result = answers(model, rows), evaluated(model, rows)
    assert result.mean_ap == pytest.approx(average_precision_score(shown, chances))
    assert result.macro_f1 == pytest.approx(f1_score(shown, given, average="macro"))
    assert result.micro_f1 == pytest.approx(f1_score(shown, given, average="micro"))
    assert result.macro_precision == pytest.approx(precision_score(shown, given, average="macro", zero_division=0))
    assert result.macro_recall == pytest.approx(recall_score(shown, given, average="macro"))
    assert (result.exact, result.mistake_count) == ((given == shown).all(axis=1).mean(), (given != shown).sum())
    tied = chances[:, 0].round(1)
    assert average_precision(tied, shown[:, 0], np.ones(200)) == pytest.approx(
        average_precision_score(shown[:, 0], tied)
    )


def test_boxes_help():
    tests = planted(600, RATES, seed=1, strength=3.5)
    without, boxed = (
        evaluated(derived(planted(40, RATES, strength=3.5, boxes=b)), tests).mean_ap for b in (False, True)
    )
    assert boxed > without + 0.1


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_a_label_added_from_positives_alone_is_sane_and_leaves_the_others_be(rate):
    world = RATES | {"fox": rate}
    old, tests = planted(200, world, judged=RATES), planted(1500, world, seed=1)
    model = derived(old + planted(15, world | {"fox": 1}, seed=2, judged=["fox"]))
    before, after = evaluated(derived(old), tests), evaluated(model, tests)
    assert all(abs(after.per_class[x].average_precision - before.per_class[x].average_precision) < 0.001 for x in RATES)
    assert after.per_class["fox"].f1 > 0.6
    assert rate / 2 < answers(model, tests)[0][:, 3].mean() < 2 * rate
    summary = model.summary()
    assert (summary["needs_negatives"], summary["expected_class_precision"]["fox"]) == (["fox"], None)


def test_labels_that_all_came_from_positives_alone_learn_from_each_other():
    rows = [
        row for n, x in enumerate(RATES) for row in planted(20, dict.fromkeys(RATES, 0.1) | {x: 1}, seed=n, judged=[x])
    ]
    assert evaluated(derived(rows), planted(500, RATES, seed=9)).macro_f1 > 0.7


def test_a_rare_label_in_a_cut_sample_keeps_its_true_rate(monkeypatch):
    monkeypatch.setattr(sampling, "DRAW", 300)
    model = derived(planted(5000, {"cat": 0.03}, strength=3.5))
    assert answers(model, planted(3000, {"cat": 0.03}, seed=1, strength=3.5))[0].mean() == pytest.approx(0.03, abs=0.01)


@pytest.mark.parametrize("grouped", [False, True])
def test_bursts_and_groups_do_not_flatter_the_folds(grouped):
    """The labels can't be seen at all, so only an image's relatives could give them away."""
    rng, rows, noise = np.random.default_rng(0), [], 0.8 if grouped else 0.1
    for number, row in enumerate(planted(40, {"cat": 0.3, "dog": 0.3}, strength=0), start=1):
        for _ in range(5):
            features = (row.features + noise * rng.normal(size=SPACE.width)).astype(np.float16)
            rows.append(row._replace(id=int(rng.integers(2**63)), features=features))
            rows[-1] = rows[-1]._replace(record=row.record._replace(group=number * grouped))
    summary = derived(rows).summary()
    assert summary["expected_mean_ap"] < 0.5
    assert grouped or summary["independent_images"] == 40


@pytest.mark.parametrize("shown", [[["cat"]], [["cat"], []], [["cat"], ["dog"]], [["cat"]] * 5])
def test_the_smallest_models_answer_and_say_that_they_are_guessing(shown):
    judged = frozenset(label for labels in shown for label in labels)
    rows = planted(len(shown), RATES)
    rows = [row._replace(record=Record(frozenset(own), judged)) for row, own in zip(rows, shown, strict=True)]
    model = derived(rows)
    chances = answers(model, rows)[0]
    assert np.isfinite(chances).all()
    assert chances[0, 0] >= chances[:, 0].max()
    assert "guesses" in model.lack
    assert model.lack in model.account(by_class=True)


def test_threads_change_nothing():
    bank = EMPTY.add(planted(60, RATES))
    assert bank.derive(SPACE, "", 1).summary() == bank.derive(SPACE, "", 3).summary()
