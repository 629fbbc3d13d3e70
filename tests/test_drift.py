"""`gap` against new images, on generated features and on real ones."""

import numpy as np
import pytest

from classrep import Classifier, ClassrepError, Item
from classrep.analysis.drift import drift, drift_of
from classrep.analysis.usual import Usual
from classrep.features.embedded import Embedded
from classrep.features.space import FeatureSpace
from classrep.model.bank import Bank, Row

WIDTH, KNOWN = 256, 8
CENTRES = np.random.default_rng(0).normal(size=(KNOWN, WIDTH))
# Two new kinds, each near a known class, as a related species is.
CENTRES = np.vstack([CENTRES, CENTRES[:2] + 0.8 * np.random.default_rng(1).normal(size=(2, WIDTH))])
SPREADS = np.array([*np.linspace(0.8, 1.3, KNOWN), 0.8, 0.8])


def features(kinds, seed, blur=1.0):
    noise = np.random.default_rng(seed).normal(size=(len(kinds), WIDTH))
    return np.float16((CENTRES[kinds] + blur * SPREADS[kinds, None] * noise) / 24)


@pytest.fixture(scope="module")
def check():
    kinds = np.repeat(np.arange(KNOWN), 30)
    rows = map(Row, map(str, kinds), range(1, len(kinds) + 1), features(kinds, 2))
    model = Classifier(FeatureSpace.of_vectors(WIDTH)).with_bank(Bank(WIDTH).add(rows))
    usual = Usual.of(model, 0.95)

    def checked(kinds, rows, unreadable=0):
        results = [Embedded(Item(f"{n}.jpg", str(kinds[n])), features=row) for n, row in enumerate(rows)]
        return drift_of(model, usual, results + [Embedded(Item("bad.jpg"), error="damaged")] * unreadable, 0.95)

    return checked


@pytest.mark.parametrize("kinds", [*([kind] * 60 for kind in range(KNOWN)), [*range(KNOWN)] * 40, [0], [3, 3]])
def test_known_classes_in_any_mix_are_no_drift(check, kinds):
    assert check(kinds, features(kinds, 3)).verdict == "no drift"


def test_two_new_kinds_are_found_as_two_groups_in_any_chunk(check, monkeypatch):
    monkeypatch.setattr("classrep.analysis.drift.CHUNK", 300)
    kinds = [*range(KNOWN)] * 60 + [8, 9] * 10
    found = check(kinds, features(kinds, 4), unreadable=2)
    assert sorted((group.closest, {item.label for item in group.items}) for group in found.groups) == [
        ("0", {"8"}),
        ("1", {"9"}),
    ]
    assert not found.has_too_many_unknown, "they are too few to show in the rate"
    summary = found.to_dict()
    assert (summary["verdict"], summary["images"], summary["skipped"]) == ("drift", 500, 2)
    assert all(group["images"] >= 7 for group in summary["groups"])


def test_a_general_fall_in_familiarity_is_drift(check):
    kinds = [*range(KNOWN)] * 20
    assert check(kinds, features(kinds, 5, blur=1.15)).is_less_familiar


def test_one_burst_of_an_odd_image_is_not_a_new_group(check):
    kinds = [*range(KNOWN)] * 20
    burst = features([3], 6, blur=1.6) + np.random.default_rng(7).normal(size=(5, WIDTH)) / 240
    assert check(kinds + [3] * 5, [*features(kinds, 3), *np.float16(burst)]).verdict == "no drift"


def test_a_model_without_its_representatives_and_a_mistyped_path(model_file, shapes, tmp_path):
    model = Classifier.load(model_file, editable=False)
    assert [drift(model, shapes / name).verdict for name in ("test", "later")] == ["no drift", "drift"]
    with pytest.raises(ClassrepError, match="tset: no such file"):
        drift(model, tmp_path / "tset")


def test_real_class_folders_are_no_drift(data):
    model = Classifier.from_folder(data / "eurosat/train", backbone="fast")
    usual, folders = Usual.of(model, 0.95), sorted((data / "eurosat/test").iterdir())
    results = (model.embedder.stream(map(Item, sorted(folder.iterdir()))) for folder in folders)
    assert [drift_of(model, usual, each, 0.95).verdict for each in results] == ["no drift"] * 10
