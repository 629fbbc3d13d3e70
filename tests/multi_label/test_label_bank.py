import io
import random
from pathlib import Path

import numpy as np
import pytest
from planted import EMPTY, SPACE, planted

from classrep import ClassrepError
from classrep.model.contents import Editable
from classrep.model.file import read_model, write_model
from classrep.model.multi_label import bank as bank_module
from classrep.model.multi_label import sampling
from classrep.model.multi_label.records import Record

RATES = {"cat": 0.6, "dog": 0.3, "emu": 0.04}


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in {"DRAW": 20, "MAX_CORRECTIONS": 5, "SHARED_PLACES": 36, "FEWEST": 4, "MOST": 15}.items():
        monkeypatch.setattr(sampling, name, value)
    monkeypatch.setattr(bank_module, "BATCH", 7)


def stored(bank):
    write_model(stream := io.BytesIO(), Editable(SPACE, "regions", {}, bank))
    return stream.getvalue()


def saying(row, shown, judged=None):
    return row._replace(record=Record(frozenset(shown), frozenset(shown if judged is None else judged)))


def test_any_order_of_adding_and_merging_gives_the_same_file(small_limits):
    old = planted(150, RATES, boxes=True)
    later = [saying(row, ["fox"]) for row in old[::9] + planted(12, RATES, seed=1)]
    rows, rng = old + later, random.Random(0)
    expected = stored(EMPTY.add(rows))
    for _ in range(4):
        rng.shuffle(rows)
        first, second, third = rows[:40], rows[30:120], rows[120:]
        assert stored(EMPTY.add(third).merge(EMPTY.add(first).add(second))) == expected


def test_old_images_are_unlabelled_for_a_later_label_and_new_ones_for_the_old():
    old, new = planted(1, RATES)[0], saying(planted(1, RATES, seed=1)[0], ["fox"])
    for bank in (EMPTY.add([old]).add([new]), EMPTY.add([new]).add([old])):
        assert (bank.records[old.id].judged, bank.records[new.id].judged) == (set(RATES), {"fox"})


def test_the_sample_is_bounded_and_a_rare_label_keeps_all_its_images(small_limits):
    rows = planted(2000, {"cat": 0.5, "dog": 0.2, "emu": 0.004})
    bank = EMPTY.add(rows)
    assert (bank.images, bank.counts["cat"]) == (2000, sum("cat" in row.record.shown for row in rows))
    assert len(bank.samples) <= 20 + 3 * 12
    assert 3 < len(bank.ids_of("emu")) <= 12
    assert set(bank.ids_of("emu").tolist()) <= bank.samples.keys()


def test_the_bound_holds_for_hundreds_of_labels():
    names = [f"label {number}" for number in range(300)]
    everything = frozenset(names)
    records = {key: Record(frozenset([names[key % 300]]), everything) for key in range(30_000)}
    assert len(sampling.kept(records, records, 300)) == 300 * 16


def test_weights_undo_the_favour_shown_to_rare_labels(monkeypatch):
    monkeypatch.setattr(sampling, "DRAW", 400)
    bank = EMPTY.add(planted(5000, {"cat": 0.04}))
    ids = sorted(bank.samples)
    weights, shown = sampling.stands_for(ids, bank.records, 1), np.array([bool(bank.records[k].shown) for k in ids])
    assert shown.mean() > 0.3
    assert weights[shown].sum() / weights.sum() == pytest.approx(bank.counts["cat"] / 5000, rel=0.05)


def test_a_correction_replaces_labels_and_outlasts_the_old_table():
    rows = [saying(row, ["cat", "dog"]) for row in planted(3, RATES)]
    first = EMPTY.add(rows)
    bank = first.add([saying(rows[0], ["dog"]), saying(rows[1], [])], corrected=True)
    for each in (bank, bank.add(rows), bank.merge(first), first.merge(bank)):
        assert [each.records[row.id].shown for row in rows] == [{"dog"}, set(), {"cat", "dog"}]
    assert bank.add([saying(rows[1], ["fox"])]).records[rows[1].id].shown == {"fox"}


def test_copies_in_one_correction_add_up():
    row = planted(1, RATES)[0]
    bank = EMPTY.add([saying(row, ["cat"])]).add([saying(row, ["dog"]), saying(row, ["emu"])], corrected=True)
    assert bank.counts == {"dog": 1, "emu": 1}


def test_removing_a_later_label_gives_back_the_model_and_it_can_be_restored():
    before = EMPTY.add(planted(40, RATES))
    after = before.add([saying(row, ["fox"]) for row in planted(5, RATES, seed=1)])
    assert stored(after.remove(["fox"])) == stored(before)
    assert after.remove(["cat"]).images == 45
    assert after.remove(["cat"]).merge(after.remove(after.counts.keys() - {"cat"})).is_same(after)


def test_renaming_changes_no_probability_and_merging_joins_labels():
    rows = planted(60, RATES, boxes=True)
    bank, features = EMPTY.add(rows), np.array([row.features for row in rows])
    before, after = (each.derive(SPACE, "", 1).probabilities(features) for each in (bank, bank.rename("cat", "zebra")))
    np.testing.assert_allclose(np.roll(before, -1, axis=1), after, atol=1e-3)
    with pytest.raises(ClassrepError, match="already a class 'dog'"):
        bank.rename("cat", "dog")
    assert bank.rename("cat", "dog", merge=True).counts["dog"] == sum(bool(r.record.shown - {"emu"}) for r in rows)


def test_the_file_keeps_everything(tmp_path):
    rows = planted(30, RATES | {"never": 0}, boxes=True)
    bank = EMPTY.add(rows).add([saying(rows[0], ["é;x"])], corrected=True)
    (tmp_path / "m.crl").write_bytes(stored(bank))
    opened = read_model(tmp_path / "m.crl").contents
    assert opened.bank.is_same(bank)
    assert opened.model().summary() == bank.derive(SPACE, "", 1).summary()
    assert stored(opened.bank) == stored(bank)


def test_a_released_file_opens_with_the_same_answers():
    contents = read_model(Path(__file__).parents[1] / "fixtures/v2/multi-label.crl").contents
    assert (contents.counts, contents.images) == ({"cat": 12, "dog": 2}, 21)
    assert sum(bool(record.settled) for record in contents.bank.records.values()) == 1
    chances = contents.model().probabilities(3 * np.cos(np.arange(SPACE.width))[None])[0]
    assert chances == pytest.approx([0.39207, 0.01655], abs=1e-4)


def test_a_label_that_has_lost_its_sample_is_never_given_and_comes_back_with_its_images(small_limits, tmp_path):
    rows = planted(150, RATES)
    whole = EMPTY.add(rows)
    bank = whole.forget(key for key in whole.samples if "dog" in whole.records[key].shown)
    (tmp_path / "m.crl").write_bytes(stored(bank))
    model = read_model(tmp_path / "m.crl").contents.model()
    assert "dog" in model.summary()["needs_more_images"]
    column = model.labels.index("dog")
    assert (model.probabilities(np.array([row.features for row in rows]))[:, column] < model.thresholds[column]).all()
    assert stored(bank.add(rows)) == stored(whole)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_images_that_all_look_the_same_give_a_model_that_opens(count, tmp_path):
    first = planted(1, RATES)[0]
    rows = [saying(first._replace(id=n + 1), ["dog"] if n % 2 else ["cat"], ["cat", "dog"]) for n in range(count)]
    (tmp_path / "m.crl").write_bytes(stored(EMPTY.add(rows)))
    model = read_model(tmp_path / "m.crl").contents.model()
    assert np.isfinite(model.probabilities(first.features[None])).all()
