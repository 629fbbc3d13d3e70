from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from classrep import Classifier, ClassrepError, Item, Settings
from classrep.parts import Recipe, Source, base_from_module, borrow_parts, extend, find_parts, learn

SIZE = 32
SETTINGS = Settings(threads=1, cache=False)
UNPRUNED = Recipe(budget=1, steps=0)


@pytest.fixture(scope="module")
def wide_source():
    """With many neurons to choose from, a few will fit any labels by chance."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Source(nn.Sequential(nn.Conv2d(3, 1024, 16, stride=16), nn.ReLU()), size=SIZE)


def noise(labels, seed, *, white=255, dtype=np.uint8):
    rng = np.random.default_rng(seed)
    return [Item(rng.integers(white + 1, size=(SIZE, SIZE, 3)).astype(dtype), label) for label in labels]


def borrow(source, donors, items):
    return borrow_parts(donors, items, sources=[source], neurons=40, recipe=UNPRUNED, settings=SETTINGS)


def test_labels_that_mean_nothing_are_expected_to_be_guessed_at_chance(wide_source):
    expected = []
    for seed in range(2):
        items = noise("ab" * 30, seed)
        model = learn(items, borrow(wide_source, noise("d" * 8, 9), items), settings=SETTINGS)
        expected.append(model.info()["expected_accuracy"])
    # Two standard errors of 120 tosses of a coin.
    assert np.mean(expected) == pytest.approx(0.5, abs=0.09)


def test_the_neurons_follow_the_tasks_images_and_not_its_labels(wide_source):
    def neurons(items):
        return [part.pick.neurons for part in borrow(wide_source, noise("d" * 8, 9), items)]

    assert neurons(noise("ab" * 8, 0)) == neurons(noise("aabb" * 4, 0)) != neurons(noise("ab" * 8, 1))


def test_neurons_that_the_sources_output_follows_come_first():
    """Each neuron sees one colour. Red varies most, but the network's output depends only on green and blue."""
    network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    with torch.no_grad():
        network[0].weight.copy_(torch.eye(3)[:, :, None, None]), network[0].bias.zero_()
        network[4].weight.copy_(torch.eye(3)[1:]), network[4].bias.zero_()
    source, rng = Source(network, size=SIZE, mean=(0, 0, 0), std=(1, 1, 1)), np.random.default_rng(0)

    def dots(colours):
        images = np.zeros((len(colours), SIZE, SIZE, 3), np.uint8)
        images[:, 8:12, 8:12] = colours[:, None, None]
        return [Item(image, "any") for image in images]

    task = dots(rng.integers([0, 50, 50], [250, 200, 200], (200, 3)))
    (pick,) = find_parts(source, dots(np.full((4, 3), 255)), task=task, neurons=1, settings=SETTINGS)
    assert pick.neurons in {(1,), (2,)}


def test_every_donor_gets_neurons_when_the_layer_runs_short(wide_source):
    picks = find_parts(wide_source, noise("abc" * 4, 0), neurons=600, settings=SETTINGS)
    counts = [sum(len(pick.neurons) for pick in picks if pick.donor == donor) for donor in "abc"]
    assert min(counts) > 0.8 * max(counts)


def exposures(whites, seed=0):
    """Give 16-bit images of classes that differ only in brightness, which scaling each by itself would hide."""
    return [
        replace(item, source=Image.fromarray(item.source[..., 0]))
        for label, white in whites.items()
        for item in noise([label] * 6, seed + white, white=white, dtype=np.uint16)
    ]


def test_deep_images_are_read_by_the_levels_that_the_model_keeps(wide_source, tmp_path):
    whites = {"dim": 1023, "bright": 4095}
    items = exposures(whites)
    parts = borrow(wide_source, noise("d" * 8, 9), items)
    learn(items, parts, settings=SETTINGS).save(tmp_path / "m.crl")
    model = Classifier.load(tmp_path / "m.crl")
    assert model.space.reading.white_level == pytest.approx(4095, rel=0.01)
    assert model.evaluate(exposures(whites, seed=1)).top1 == 1
    assert (
        extend(model, items + exposures({"new": 4500}), parts, settings=SETTINGS).space.reading == model.space.reading
    )
    with pytest.raises(ClassrepError, match=r"Some donors .* above the white level"):
        borrow(wide_source, exposures({"d": 65535}), items)


def test_integer_labels_come_back_as_integers(wide_source, tmp_path):
    items = [
        replace(item, label=label)
        for label, white in enumerate((60, 130, 255))
        for item in noise("aa", white, white=white)
    ]
    parts, images = borrow(wide_source, noise("d" * 8, 9), items), [item.source for item in items]
    learn(items[:4], parts, settings=SETTINGS).save(tmp_path / "m.crl")
    model = Classifier.load(tmp_path / "m.crl")
    assert model.contents.own_labels == {"0": 0, "1": 1}

    # The old classes keep their labels when their images come by name, as they do from folders.
    named = [replace(item, label=str(item.label)) for item in items[:4]] + items[4:]
    extended = extend(model, named, parts, settings=SETTINGS)
    assert [prediction.own_label for prediction in extended.predict(images)] == [0, 0, 1, 1, 2, 2]
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    assert base_from_module(module, np.arange(2), size=SIZE).own_labels == {"0": 0, "1": 1}
