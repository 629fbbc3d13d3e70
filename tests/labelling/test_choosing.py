import tracemalloc

import numpy as np
import pytest

from classrep import Classifier, ClassrepError
from classrep.features.space import Backbone, FeatureSpace, Tap, Weights
from classrep.labelling.choosing import choose
from classrep.labelling.grouping import groups_around, likest
from classrep.labelling.pile_map import PileMap
from classrep.sources.find import labelled

WIDTH = 160
SPACE = FeatureSpace(tuple((Backbone("vectors", "x", Weights(""), 28, (Tap("x", (80, 1, 1)),), n),) for n in (1, 2)))


def kinds(sizes, *, seed=0, noise=0.6):
    """Give features and their kinds. The kinds' centres don't depend on the seed."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.random.default_rng(99).normal(size=(200, WIDTH)) + 1
    features = centres[truth] + noise * np.random.default_rng(seed).normal(size=(len(truth), WIDTH))
    return (features / WIDTH**0.5).astype(np.float16), truth


@pytest.mark.parametrize("width", [80, WIDTH])
def test_the_first_picks_are_one_of_each_kind_and_the_largest_comes_first(width):
    features, truth = kinds([10, 40, 20, 8, 4])
    picks = choose(PileMap.of(features[:, :width], SPACE), 5)
    assert (sorted(truth[picks]), truth[picks[0]]) == ([0, 1, 2, 3, 4], 1)


def test_kinds_that_have_labels_wait_for_those_that_have_none():
    features, truth = kinds([30, 30, 30, 10])
    pile = PileMap.of(features, SPACE)
    known = pile.place(kinds([0, 0, 3], seed=1)[0])
    assert sorted(truth[choose(pile, 2, labelled=[0, 1], known=known)]) == [1, 3]
    assert sorted(choose(pile, 500, labelled=[0, 1])) == list(range(2, 100))


def test_a_models_doubts_draw_the_picks():
    features, _ = kinds([50, 50])
    pile, sure, missing = PileMap.of(features, SPACE), np.full(100, 0.9), np.full(100, np.nan)
    doubtful = np.where(np.arange(100) == 71, 0.01, sure)
    for confidence, familiarity in ((doubtful, doubtful), (missing, doubtful), (doubtful, None)):
        assert 71 in choose(pile, 3, labelled=[0, 1, 50, 51], confidence=confidence, familiarity=familiarity)
    assert 71 not in choose(pile, 3, labelled=[0, 1, 50, 51])
    assert choose(pile, 6, confidence=missing, familiarity=missing).tolist() == choose(pile, 6).tolist()


@pytest.mark.parametrize(("frames", "distinct"), [(200, 30), (3000, 20)])
def test_a_burst_gives_one_pick_until_no_other_image_is_left(frames, distinct):
    features, _ = kinds([10, 10, 10])
    origins = np.concatenate([np.arange(30), np.full(frames, 3), np.full(8, 14)])
    shake = np.random.default_rng(1).normal(scale=0.006, size=(len(origins), WIDTH))
    pile = PileMap.of((features[origins] + shake).astype(np.float16), SPACE)
    picks = choose(pile, 35)
    # Beside 3,000 frames, some other images miss the sample that the map is made from, and seem more alike.
    assert len(set(origins[picks[:distinct]])) == distinct
    assert len(set(picks)) == 35
    assert 3 not in origins[choose(pile, distinct - 1, labelled=[100])]


def test_a_rare_kind_in_a_large_pile_is_kept_in_bounded_memory():
    features, truth = kinds([*[500] * 40, 4])
    tracemalloc.start()
    pile = PileMap.of(features, SPACE)
    familiarity = np.where(truth == 40, 0.001, np.random.default_rng(0).random(len(truth)))
    done = np.flatnonzero(truth < 40)[::4]
    picks, later = choose(pile, 40), choose(pile, 20, labelled=done, familiarity=familiarity)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(truth[picks])) == 40
    assert 40 in truth[later]
    assert not np.isin(later, done).any()
    assert set(truth[np.isin(pile.cover.cells, pile.cover.cells[truth == 40])]) == {40}
    assert peak < 200e6  # Every pair's likeness would take 1,600 MB.


@pytest.mark.parametrize("count", [0, 1, 2, 3, 9])
def test_tiny_and_uniform_piles_give_all_their_rows(count):
    for features in (kinds([count])[0], np.ones((count, WIDTH), np.float16)):
        pile = PileMap.of(features, SPACE)
        picks = choose(pile, 10, familiarity=np.linspace(0, 1, count))
        assert sorted(picks) == list(range(count))
        assert [group.tolist() for group in groups_around(pile, picks)] == [[pick] for pick in picks]


def test_groups_hold_one_kind_and_no_row_twice():
    features, truth = kinds([40, 10, 1, 30])
    pile = PileMap.of(features[:-10], SPACE).extended(features[-10:])
    groups = groups_around(pile, [0, 5, 40, 50], size=12, labelled=[41, 42])
    assert [(group[0], set(truth[group])) for group in groups] == [(0, {0}), (5, {0}), (40, {1}), (50, {2})]
    assert (sorted(groups[2]), max(map(len, groups))) == ([40, *range(43, 50)], 12)
    assert not set(groups[0]) & set(groups[1])
    assert set(truth[likest(pile, pile.vectors[-1])[:30]]) == {3}


def test_features_of_another_space_are_refused():
    with pytest.raises(ClassrepError, match="100 wide, which fits no look"):
        PileMap.of(np.ones((3, 100), np.float16), SPACE)


def test_two_picks_a_class_find_the_rare_butterflies_too(data):
    sizes, items = iter([20, 15, 12, 9, 7, 6, 4, 3, 3, 2]), labelled(data / "butterflies/train")
    pile = [item for start in range(0, 200, 20) for item in items[start : start + next(sizes)]]
    model = Classifier("fast")
    picks = choose(PileMap.of(np.asarray(model.embed(pile).features, np.float16), model.space), 20)
    assert len({pile[row].label for row in picks}) >= 9
