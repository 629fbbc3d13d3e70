"""The desk behind the page, on generated features."""

import csv
import io
import random
import time
from unittest.mock import Mock

import numpy as np
import pytest

from classrep import Classifier, ClassrepError, Settings
from classrep.features.embedded import Embedded
from classrep.features.space import FeatureSpace
from classrep.images.item import Item
from classrep.labelling import actions, offers, results
from classrep.labelling.actions import Assignment
from classrep.labelling.desk import Desk
from classrep.labelling.estimate import Check, estimate
from classrep.labelling.journal import Journal
from classrep.labelling.pile import FeatureFile, Picture
from classrep.store import Store, Unavailable

SPACE, KINDS, EACH = FeatureSpace.of_vectors(32), 5, 40
RNG = np.random.default_rng(0)
TRUTH = np.repeat(np.arange(KINDS), EACH)
FEATURES = (RNG.normal(size=(KINDS, 32))[TRUTH] + 0.4 * RNG.normal(size=(len(TRUTH), 32))).astype(np.float16) / 6
IDS = RNG.integers(1, 2**64, len(TRUTH), np.uint64).tolist()


@pytest.fixture
def open_desk(tmp_path):
    """With `paused`, nothing is saved or answered behind the test's back. `crash` ends a desk as a kill would."""
    opened = []

    def start(*, paused=False, count=KINDS * EACH):
        path = tmp_path / "m.crl"
        desk = Desk(Store(path, Settings(threads=1), None if path.exists() else Classifier(SPACE)))
        if paused:
            desk._wake = lambda: None
        desk.crash = lambda: (opened.remove(desk), desk.notebook.close())
        desk.add([Picture(f"{row:03}", Embedded(Item(b""), IDS[row], FEATURES[row])) for row in range(count)], SPACE)
        desk.start([])
        desk._reader.join()
        opened.append(desk)
        return desk

    yield start
    for desk in opened:
        desk.close()


def label(desk, rows, name, **options):
    return actions.label(desk, [Assignment([IDS[row] for row in rows], [name])], new=[name], **options)


def label_kinds(desk, kinds, count=5):
    for kind in kinds:
        label(desk, range(kind * EACH, kind * EACH + count), f"kind {kind}")


def answered(desk):
    while len((state := desk.current()).unanswered) or not desk.notebook.is_saved:
        assert not desk.problems
        time.sleep(0.005)
    return state


def contents(model):
    return {name: (own.ids.tolist(), own.total.tolist()) for name, own in model.bank.classes.items()}


def test_an_edit_gives_quick_answers_and_then_the_models_own(open_desk):
    desk = open_desk()
    label_kinds(desk, range(4))
    answered(desk)
    desk._wake, wake = lambda: None, desk._wake
    label_kinds(desk, [4])
    state = desk.current()
    assert [state.guesses.names(row) for row in range(len(TRUTH))] == [(f"kind {kind}",) for kind in TRUTH]
    assert (state.guesses.rows["is_quick"] == (TRUTH == 4)).all()
    assert np.isnan(state.guesses.rows["confidence"][TRUTH == 4]).all()

    desk._wake = wake
    state, saved = answered(desk), Classifier.load(desk.store.path)
    assert saved.classes == {f"kind {kind}": 5 for kind in range(KINDS)}  # No guess became an example.
    assert not state.guesses.rows["is_quick"].any()
    expected = saved.fitted.predict(FEATURES, saved.question(1, 0.95))
    assert state.guesses.rows["confidence"] == pytest.approx([each.confidence for each in expected])


def test_the_table_has_the_users_labels_and_the_saved_models_answers_never_quick_ones(open_desk):
    desk = open_desk(paused=True)
    label_kinds(desk, range(KINDS))
    label(desk, [10], "kind 3")
    rows, saved = list(csv.DictReader(io.StringIO(results.table(desk)))), Classifier.load(desk.store.path)
    expected = saved.fitted.predict(FEATURES, saved.question(1, 0.95))
    assert (rows[10]["label"], rows[10]["by"], rows[10]["confidence"], expected[10].label) == (
        "kind 3",
        "user",
        "",
        "kind 3",
    )
    guessed = [(row, each) for row, each in zip(rows, expected, strict=True) if row["by"] == "model"]
    assert len(guessed) == len(TRUTH) - 26
    assert all((row["label"], row["confidence"]) == (each.label, f"{each.confidence:.6f}") for row, each in guessed)


@pytest.mark.parametrize("seed", range(3))
def test_any_edits_survive_crashes_and_are_undone_exactly(open_desk, seed):
    desk, rng, history = open_desk(paused=True), random.Random(seed), []
    for _ in range(30):
        before, names = contents(desk.state.model), list(desk.state.model.classes)
        rows, name, kind = rng.sample(range(30), 6), rng.choice("abcde"), rng.randrange(7) if names else 0
        if kind < 3:
            done = label(desk, rows, name)
        elif kind == 3:
            done = actions.label(desk, [Assignment([IDS[row] for row in rows], mode="clear")])
        elif kind == 4:
            done = actions.rename(desk, rng.choice(names), name, merge=name in names)
        elif kind == 5 or not desk.store.removed_numbers():
            done = actions.remove(desk, rng.choice(names))
        else:
            done = actions.restore(desk, rng.choice(desk.store.removed_numbers()))
        history += [(done.step, before)] if done.step else []
        after = contents(desk.state.model)
        assert not len(desk.state.model.bank.contested())
        if rng.random() < 0.2:
            desk.notebook.save()
        if rng.random() < 0.3:
            desk.crash()
            desk = open_desk(paused=True)
            assert contents(desk.state.model) == after
    for step, before in reversed(history):
        actions.undo(desk, step)
        assert contents(desk.state.model) == before
    assert desk.settle().model.classes == Classifier.load(desk.store.path).classes == {}


def test_a_kill_just_after_the_model_is_saved_repeats_no_edit(open_desk, monkeypatch):
    desk = open_desk(paused=True)
    label_kinds(desk, [0, 1])
    desk.notebook.save()
    for old, new in (("kind 0", "spare"), ("kind 1", "kind 0"), ("spare", "kind 1")):
        actions.rename(desk, old, new)
    swapped = contents(desk.state.model)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Journal, "mark_saved", lambda *_: 1 / 0)
        desk.notebook.save()
    desk.crash()
    # It needs no pile to recover.
    assert contents(open_desk(count=0).state.model) == swapped


def test_a_failed_save_is_shown_and_loses_nothing(open_desk, monkeypatch):
    desk = open_desk()
    label_kinds(desk, [0])
    answered(desk)
    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "save", lambda *_: open("/a/private/folder/m.crl"))  # noqa: PTH123, SIM115
        label_kinds(desk, [1])
        while not desk.problems:
            time.sleep(0.005)
        with pytest.raises(Unavailable):
            results.table(desk)
    assert "labels are safe" in desk.problems["saving"]
    assert "private" not in desk.problems["saving"]
    assert desk.settle().model.classes == Classifier.load(desk.store.path).classes == {"kind 0": 5, "kind 1": 5}


def test_another_programs_edits_are_kept_and_never_undone(open_desk):
    desk = open_desk(paused=True)
    label_kinds(desk, [0, 1, 2])
    merged = actions.rename(desk, "kind 0", "kind 1", merge=True)
    desk.notebook.save()
    late = label(desk, [199], "kind 4")
    with Classifier.edit(desk.store.path) as model:
        model.rename("kind 2", "kind 1", merge=True)
    assert desk.settle().model.classes == {"kind 1": 15, "kind 4": 1}
    with pytest.raises(ClassrepError, match="no longer the latest"):
        actions.undo(desk, merged.step)
    actions.undo(desk, late.step)
    with pytest.raises(ClassrepError, match="another program"):
        actions.undo(desk, merged.step)
    assert desk.settle().model.classes == {"kind 1": 15}


def test_an_undo_neither_merges_nor_relabels_what_another_program_made(open_desk):
    label_kinds(desk := open_desk(paused=True), [0, 1])
    labelled, renamed = label(desk, [199], "stray"), actions.rename(desk, "kind 0", "first")
    desk.notebook.save()
    with Classifier.edit(desk.store.path) as model:
        model.rename("stray", "kind 0")
    for done in (renamed, labelled):
        with pytest.raises(ClassrepError, match="another program"):
            actions.undo(desk, done.step)
    assert desk.settle().model.classes == {"first": 5, "kind 0": 1, "kind 1": 5}


@pytest.mark.parametrize("order", [1, -1])
def test_an_upload_of_a_file_of_the_folder_is_no_second_file_and_can_be_deleted(open_desk, order):
    desk, result = open_desk(paused=True, count=10), Embedded(Item(b""), IDS[10], FEATURES[10])
    for picture in [Picture("upload", result, is_upload=True), Picture("file", result)][::order]:
        desk.add([picture], SPACE)
    assert ([each.name for each in desk.state.pile.pictures[10]], len(desk.state.pile.uploaded)) == (["file"], 1)
    desk.delete_uploads()
    assert (len(desk.state.pile), len(desk.state.pile.uploaded)) == (11, 0)


def test_a_full_disk_while_deleting_uploads_spoils_no_features(open_desk, monkeypatch):
    desk = open_desk(paused=True, count=10)
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(FeatureFile, "written", Mock(side_effect=OSError("No space left on device")))
        desk.delete_uploads()
    desk.add([Picture("late", Embedded(Item(b""), IDS[10], FEATURES[10]))], SPACE)
    assert (desk.state.pile.features == FEATURES[:11]).all()


def test_one_desk_has_a_model_at_a_time_and_a_deleted_model_starts_afresh(open_desk):
    desk = open_desk(paused=True)
    label_kinds(desk, [0])
    with pytest.raises(ClassrepError, match="Another classrep"):
        open_desk()
    desk.crash()
    desk.store.path.unlink()
    desk = open_desk()
    assert (desk.state.model.classes, desk.notebook.last_step) == ({}, None)


def test_a_name_that_only_looks_new_is_refused(open_desk):
    label_kinds(desk := open_desk(paused=True), [0])
    with pytest.raises(ClassrepError, match="already a class 'kind 0'"):
        label(desk, [50], "Kind_0")


def test_groups_and_questions_leave_out_what_is_dealt_with(open_desk):
    label_kinds(desk := open_desk(), range(4))
    state, passed = answered(desk), IDS[20:30]
    groups = offers.groups(state, 4, passed)
    questions = offers.questions(state, 9, passed, np.random.default_rng(0))
    assert set(TRUTH[groups[0].rows]) == {4}
    assert [is_check for _, is_check in questions] == [False, False, True] * 3
    for rows in ([row for each in groups for row in (*each.rows, *each.fringe)], [row for row, _ in questions]):
        assert len(set(rows) - set(state.labels) - set(range(20, 30))) == len(rows)


def test_new_kinds_come_first_on_a_card_that_still_holds_last_weeks_images(open_desk):
    label_kinds(desk := open_desk(paused=True), range(4))
    desk.notebook.save()
    desk.crash()
    desk = open_desk(paused=True, count=4 * EACH + 2)
    assert not offers.groups(desk.current(), 4)  # The model has yet to say which are new.
    del desk._wake
    assert {4 * EACH, 4 * EACH + 1} <= set(offers.groups(answered(desk), 4)[0].rows)


def test_only_spot_checks_count_in_the_estimate_until_they_are_undone(open_desk):
    label_kinds(desk := open_desk(), range(4))
    answered(desk)
    label(desk, [30], "kind 0")
    label(desk, [31], "kind 0", is_check=True)
    wrong = label(desk, [199], "kind 4", is_check=True)
    assert [check.was_right for check in desk.notebook.checks] == [True, False]
    actions.undo(desk, wrong.step)
    assert offers.estimate_of(answered(desk), desk.notebook.checks).checks == 1


def test_spot_checks_overrule_an_overconfident_model():
    chances = np.full(900, 0.99)
    checked = estimate(chances, 100, [Check(number, 0.99, number % 2 == 0) for number in range(40)])
    # Half of the 900 guesses are right, and all 100 labels.
    assert checked.low < 0.58 < checked.right < checked.high < 0.8
    assert estimate(chances, 100, []).low < 0.8
