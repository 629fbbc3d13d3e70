"""The cascade, on generated features whose later looks are less noisy."""

import numpy as np
import pytest
from synthetic import answers, blobs, derive, rows_of, space_of

from classrep.model import derive as deriving
from classrep.model.answers import Question
from classrep.model.bank import Bank

SPACE = space_of(48, 48, 48)


def seen(classes, count, seed, noises=(1.5, 1.3, 1.1)):
    looks = [blobs(classes, count, seed=10 * seed + n, noise=noise) for n, noise in enumerate(noises)]
    return np.hstack([features for features, _ in looks]), looks[0][1]


def looks_taken(model, features, **question):
    taken = np.zeros((len(features), 3), bool)

    def take(look, rows):
        taken[rows, look] = True
        return features[rows, SPACE.columns[look]].astype(np.float32)

    model.answer(take, len(features), Question(**question))
    return taken


@pytest.fixture(scope="module")
def model():
    return derive(*seen(30, 20, 0), space=SPACE)


def test_sure_images_stop_early_at_almost_no_cost(model):
    queries, truth = seen(30, 100, 1)
    first, second, last = looks_taken(model, queries).mean(axis=0)
    assert first == 1 > 0.7 > second > 2 * last
    cascade, every = ((answers(model, queries, every_look=flag)[0] == truth).mean() for flag in (False, True))
    assert cascade > every - 0.005
    assert model.summary()["expected_accuracy"] == pytest.approx(cascade, abs=0.02)


@pytest.mark.parametrize("pass_rate", [0.5, 0.8, 0.95])
def test_only_the_last_look_says_unknown_and_the_stated_rate_holds(model, pass_rate):
    queries = np.vstack([seen(30, 100, 1)[0], seen(range(100, 140), 5, 2)[0]])
    unknown = answers(model, queries, pass_rate=pass_rate)[2]
    assert looks_taken(model, queries, pass_rate=pass_rate)[unknown, 2].all()
    # 600 held-out images give a standard error of up to 0.02, and their models are a tenth smaller.
    assert 1 - unknown[:3000].mean() == pytest.approx(pass_rate, abs=0.06 if pass_rate < 0.9 else 0.025)
    assert unknown[3000:].mean() > 0.8


def test_an_answer_does_not_depend_on_its_batch(model):
    queries = seen(30, 2, 3)[0]
    for alone, together in zip(queries, model.predict(queries, Question()), strict=True):
        (single,) = model.predict(alone[None], Question())
        assert (single.label, single.confidence) == (together.label, pytest.approx(together.confidence, abs=1e-4))


def test_a_ranking_takes_every_look(model):
    assert looks_taken(model, seen(30, 2, 3)[0], rank="c000").all()


def test_the_folds_weigh_the_blocks_and_skip_a_useless_look():
    model = derive(*seen(30, 20, 0, noises=(3, 100, 1.3)), space=SPACE)
    assert not looks_taken(model, seen(30, 5, 1, noises=(3, 100, 1.3))[0])[:, 1].any()
    noisy, clear = model.stages[-1].score_weights
    assert clear > noisy
    drowned, clear = derive(*seen(30, 20, 0, noises=(1.5, 100)), space=space_of(48, 48)).stages[-1].score_weights[::-1]
    assert clear > 3 * drowned


def test_a_correction_takes_at_whichever_look_its_image_stops():
    (features, labels), queries = seen(5, 20, 0, noises=(0.8,) * 3), seen(1, 4, 1, noises=(0.8,) * 3)[0]
    bank = Bank(144).add(rows_of(features, labels)).add(rows_of(queries, ["c003"] * 4), corrected=True)
    for every_look in (False, True):
        assert answers(deriving.derive(bank, SPACE), queries, every_look=every_look)[0].tolist() == ["c003"] * 4
