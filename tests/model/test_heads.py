"""One suite over every kind of head, and what each kind is for."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.kernel_ridge import KernelRidge
from synthetic import answers, blobs, derive, rows_of, space_of

from classrep.features.builder import FLOAT, Builder
from classrep.model import derive as deriving
from classrep.model.bank import Bank
from classrep.model.file import read_model
from classrep.model.folds import Folds
from classrep.model.heads import STORED_TYPES
from classrep.model.heads.base import Head
from classrep.model.heads.kernel import KernelDraft
from classrep.model.storing import flatten, rebuild
from classrep.model.table import SampleTable

RELEASED = Path(__file__).parents[1] / "fixtures" / "v1"


def mixed(count, seed, kinds=24):
    """Two classes of many kinds each, which no class mean can follow."""
    features, labels = blobs(kinds, count, seed=seed, noise=1.0, width=16)
    return features, np.array([f"half {int(label[1:]) % 2}" for label in labels])


def corrected(features, labels, corrections):
    bank = Bank(features.shape[1]).add(rows_of(features, labels)).add(corrections, corrected=True).move(corrections)
    return deriving.derive(bank, space_of(bank.width))


def released(name, place):
    contents = read_model(RELEASED / f"{name}.crl").contents
    rows = np.random.default_rng(0).random((6, contents.space.width)) / 20
    return contents.model().heads[place], rows


def anchored():
    features, labels = blobs(3, 10)
    return corrected(features, labels, rows_of(features[:2], ["c001", "c002"])).heads[-1], features[:6]


CASES = {
    "dense means": lambda: (derive(*blobs(4, 10)).heads[0], blobs(6, 1, seed=1)[0]),
    "low-rank means": lambda: (derive(*blobs(3, 3)).heads[0], blobs(6, 1, seed=1)[0]),
    "plain means": lambda: (derive(*blobs(3, 3), head="cosine").heads[0], blobs(6, 1, seed=1)[0]),
    "several means a class": lambda: released("mixture", 0),
    "kernel": lambda: (derive(*mixed(20, 0)).heads[0], mixed(1, 1)[0][:6]),
    "anchors": anchored,
    "trained": lambda: released("network", 1),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    head, features = CASES[request.param]()
    return head, features.astype(np.float32)


def test_the_suite_covers_every_kind():
    kinds = {kind for kind in STORED_TYPES.values() if issubclass(kind, Head)}
    assert {type(make()[0]) for make in CASES.values()} == kinds == set(Head.__subclasses__())


def test_a_rows_match_depends_on_it_alone(case):
    head, features = case
    together = np.array(head.match(features))
    assert np.isfinite(together).all()
    assert np.ptp(together[0], axis=0).max() > 0.01
    for row, vector in enumerate(features):
        np.testing.assert_allclose(np.array(head.match(vector[None]))[:, 0], together[:, row], atol=1e-4)


def test_onnx_gives_the_same_match(case):
    (head, features), op = case, Builder()
    for value, name in zip(head.add_match(op, "features"), ("scores", "likeness"), strict=True):
        op.name(value, name)
    graph = op.model(
        {"features": (FLOAT, [1, features.shape[1]])}, {"scores": (FLOAT, None), "likeness": (FLOAT, None)}
    )
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for vector in features[:, None]:
        np.testing.assert_allclose(session.run(None, {"features": vector}), head.match(vector), atol=1e-4)


def test_it_is_stored_exactly(case):
    (head, features), arrays = case, {}
    again = rebuild(json.loads(json.dumps(flatten(head, "head", arrays))), arrays)
    np.testing.assert_array_equal(again.match(features), head.match(features))


def test_the_folds_choose_the_kernel_only_where_it_helps():
    queries, truth = mixed(40, 1)
    assert (answers(derive(*mixed(30, 0)), queries)[0] == truth).mean() > 0.85
    assert (answers(derive(*mixed(30, 0), head="cosine"), queries)[0] == truth).mean() < 0.8
    assert len(derive(*blobs(4, 60)).heads) == 1


def test_the_kernel_keeps_gaining_with_more_images_and_its_estimate_is_honest():
    queries, truth = mixed(40, 1, kinds=60)
    models = [derive(*mixed(count, 0, kinds=60)) for count in (3, 16)]
    few, many = ((answers(model, queries)[0] == truth).mean() for model in models)
    assert many > few + 0.05
    assert models[1].summary()["expected_accuracy"] == pytest.approx(many, abs=0.04)


def test_the_kernels_folds_match_scikit_learn_refitted_without_them():
    table = SampleTable.of(list(Bank(16).add(rows_of(*mixed(4, 0))).classes.values()))
    draft, folds = KernelDraft(table, space_of(16).taps, slice(None), np.arange(96)), Folds.of(table)
    gram = np.exp(draft.head.sharpness * (draft.head.examples @ draft.head.examples.T - 1))
    for fold in folds:
        rest, rows = ~fold.held, folds.queries[fold.places]
        refit = KernelRidge(0.1, kernel="precomputed").fit(
            gram[np.ix_(rest, rest)], np.eye(2)[table.labels[rest]] - 0.5
        )
        expected = refit.predict(draft.head.kernel(table.features(rows))[:, rest])
        np.testing.assert_allclose(draft.without(fold)(rows).scores, expected, atol=2e-3)


@pytest.mark.parametrize("count", [60, 700])
def test_a_correction_takes_and_its_close_neighbours_follow_but_no_others(count):
    (features, labels), (queries, truth) = blobs(3, count, noise=1.0), blobs(3, 200, seed=1, noise=1.0)
    wrong, stranger = queries[:5], blobs([50], 1, noise=1.0)[0]
    model = corrected(features, labels, rows_of(np.vstack([wrong, stranger]), ["c001"] * 6))
    resaved = np.vstack([wrong, stranger]) + np.random.default_rng(0).normal(0, 0.03, (6, 48))
    for images in (np.vstack([wrong, stranger]), resaved):
        found, _, unknown = answers(model, images)
        assert (found.tolist(), unknown.any()) == (["c001"] * 6, False)
    assert (answers(model, queries[5:])[0] == truth[5:]).mean() > 0.98
    assert answers(model, blobs([50], 50, seed=2, noise=1.0)[0])[2].mean() > 0.5


def test_the_folds_judge_a_correction_without_itself():
    features, labels = blobs(2, 20)
    summary = corrected(features, labels, rows_of(features[:1], ["c001"])).summary()
    assert summary["expected_class_accuracy"] == {"c000": 1, "c001": 20 / 21}


def test_a_new_kind_corrected_into_a_large_class_is_learned():
    features, labels = blobs(range(42), [60] * 2 + [50] * 40)
    labels = np.where(labels < "c002", labels, "other")

    def relative_of_the_first(count, seed):
        rows = blobs([0], count, seed=seed)[0].astype(float) + 0.9 * blobs([60], count, seed=seed + 1, noise=0)[0]
        return np.float16(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    queries = relative_of_the_first(100, 3)
    assert (answers(derive(features, labels), queries)[0] == "other").mean() < 0.3
    model = corrected(features, labels, rows_of(relative_of_the_first(20, 1), ["other"] * 20))
    assert (answers(model, queries)[0] == "other").mean() > 0.8
