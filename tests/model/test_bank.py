import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import WIDTH, assert_same_bank, blobs, rows_of, space_of

from classrep import ClassrepError
from classrep.model.answers import Question
from classrep.model.bank import Bank
from classrep.model.derive import derive
from classrep.model.representative import sample_size

# One class outgrows its sample, and two don't.
FEATURES, LABELS = blobs([0, 1, 2], [600, 12, 3])
ROWS = rows_of(FEATURES, LABELS)
WHOLE = Bank(WIDTH).add(ROWS)


def predictions(bank):
    return derive(bank, space_of(WIDTH)).predict(blobs(4, 3, seed=5)[0], Question())


def pieces(seed, count):
    rng = np.random.default_rng(seed)
    cuts = np.sort(rng.integers(0, len(ROWS), count - 1))
    return [[ROWS[index] for index in piece] for piece in np.split(rng.permutation(len(ROWS)), cuts)]


def test_a_representative_is_the_mean_of_its_images():
    large = WHOLE.classes["c000"]
    np.testing.assert_array_equal(large.mean, FEATURES[:600].astype(np.float64).sum(axis=0) / 600)
    assert large.sample_ids.tolist() == sorted(row.id for row in ROWS[:600])[:512]


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_any_order_and_batching_gives_the_same_model(seed, count):
    bank = Bank(WIDTH)
    for piece in pieces(seed, count):
        bank = bank.add(piece)
    assert_same_bank(bank, WHOLE)
    assert predictions(bank) == predictions(WHOLE)


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_merged_shards_match_one_pass(seed, count):
    bank = Bank(WIDTH)
    for piece in pieces(seed, count):
        bank = bank.merge(Bank(WIDTH).add(piece))
    assert_same_bank(bank, WHOLE)


@given(st.lists(st.sampled_from(range(len(ROWS))), max_size=40))
def test_an_image_added_twice_counts_once(again):
    repeats = [ROWS[index] for index in again]
    assert_same_bank(WHOLE.add(repeats), WHOLE)
    assert_same_bank(Bank(WIDTH).add(repeats + ROWS), WHOLE)


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_adding_then_removing_a_class_restores_the_answers(seed, count):
    grown = WHOLE.add(rows_of(*blobs([3], count, seed=seed)))
    assert predictions(grown) != predictions(WHOLE)
    assert predictions(grown.remove(["c003"])) == predictions(WHOLE)


@given(st.sets(st.sampled_from(range(610)), min_size=1, max_size=60))
def test_removing_images_is_exact_inside_and_outside_the_sample(gone):
    left = WHOLE.remove_images([ROWS[index] for index in gone])
    never = Bank(WIDTH).add(row for index, row in enumerate(ROWS) if index not in gone)
    assert left.counts == never.counts
    for label in left.labels:
        np.testing.assert_array_equal(left.classes[label].total, never.classes[label].total)
        assert set(left.classes[label].sample_ids) <= set(never.classes[label].sample_ids)


def test_a_class_still_answers_when_its_whole_sample_is_removed():
    sampled = set(WHOLE.classes["c000"].sample_ids.tolist())
    left = WHOLE.remove_images([row for row in ROWS if row.id in sampled])
    assert [p.label for p in predictions(left)[:3]] == ["c000"] * 3


def test_an_overlap_that_the_samples_hold_merges_exactly():
    assert_same_bank(Bank(WIDTH).add(ROWS[:200]).merge(Bank(WIDTH).add(ROWS[100:])), WHOLE)


def test_a_bank_merges_with_itself_and_with_its_parts():
    part = Bank(WIDTH).add(ROWS[:590])
    for merged in (WHOLE.merge(WHOLE), WHOLE.merge(part), part.merge(WHOLE)):
        assert_same_bank(merged, WHOLE)


def test_an_overlap_that_cannot_be_subtracted_is_refused():
    with pytest.raises(ClassrepError, match=r"'c000' exactly: both hold 590 of the same images"):
        Bank(WIDTH).add(ROWS[:595]).merge(Bank(WIDTH).add(ROWS[5:]))


def test_moving_an_image_takes_it_from_its_old_class():
    moved = [ROWS[600]._replace(label="c002")]
    assert len(WHOLE.add(moved).contested()) == 1
    assert_same_bank(WHOLE.add(moved).move(moved), Bank(WIDTH).add(ROWS[:600] + moved + ROWS[601:]))


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_corrections_are_kept_past_the_sample_in_any_order(seed, count):
    corrections = sorted(ROWS[:600], key=lambda row: row.id)[-3:]
    expected = WHOLE.add(corrections, corrected=True)
    assert expected.classes["c000"].sample_ids[512:].tolist() == [row.id for row in corrections]
    added = merged = Bank(WIDTH).add(corrections, corrected=True)
    for piece in pieces(seed, count):
        added, merged = added.add(piece), merged.merge(Bank(WIDTH).add(piece))
    assert_same_bank(added, expected)
    assert_same_bank(merged, expected)


def test_a_class_is_never_left_empty():
    moved = [row._replace(label="c001") for row in ROWS[-3:]]
    assert WHOLE.add(moved).move(moved).counts == {"c000": 600, "c001": 15}
    with pytest.raises(ClassrepError, match="leave the class 'c002' with no image"):
        WHOLE.remove_images(ROWS[-3:])


def test_renaming_changes_only_the_name():
    renamed = predictions(WHOLE.rename("c000", "zebra"))
    for after, before in zip(renamed, predictions(WHOLE), strict=True):
        assert after.label == before.label.replace("c000", "zebra")
        assert after.confidence == pytest.approx(before.confidence, abs=1e-4)
    with pytest.raises(ClassrepError, match="already a class 'c001'"):
        WHOLE.rename("c000", "c001")
    assert WHOLE.rename("c002", "c001", merge=True).counts == {"c000": 600, "c001": 15}


def test_wide_features_keep_a_smaller_sample():
    assert [sample_size(width) for width in (384, 4160, 12288, 100352)] == [512, 512, 42, 20]
