"""Seeded feature vectors for testing the model without a network."""

import numpy as np

from classrep.features.space import Backbone, FeatureSpace, Tap, Weights
from classrep.model import derive as deriving
from classrep.model.answers import Question
from classrep.model.bank import Bank, Row
from classrep.model.representative import features_id

WIDTH = 48


def blobs(classes, count, *, seed=0, noise=0.7, width=WIDTH):
    """Give unit features and their labels. The classes' centres don't depend on the seed."""
    centres = np.random.default_rng(99).normal(size=(200, width)) + 0.5
    labels = np.repeat(np.arange(classes) if isinstance(classes, int) else classes, count)
    features = centres[labels] + noise * np.random.default_rng(seed).normal(size=(len(labels), width))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return features.astype(np.float16), np.array([f"c{label:03d}" for label in labels])


def rows_of(features, labels, groups=None):
    groups = [0] * len(labels) if groups is None else groups
    return [Row(str(y), features_id(x), x, int(g)) for x, y, g in zip(features, labels, groups, strict=True)]


def space_of(*looks):
    """Give a space with these taps or widths as its looks, each four times the cost of the last."""
    taps = (look if isinstance(look, Tap) else Tap("x", (look, 1, 1)) for look in looks)
    return FeatureSpace(tuple((Backbone("vectors", "x", Weights(""), 28, (tap,), 4**n),) for n, tap in enumerate(taps)))


def derive(features, labels, groups=None, head="whitened", space=None):
    bank = Bank(features.shape[1]).add(rows_of(features, labels, groups))
    return deriving.derive(bank, space or space_of(bank.width), head)


def answers(model, features, **question):
    found = model.predict(features, Question(**question))
    return tuple(np.array([getattr(p, name) for p in found]) for name in ("label", "confidence", "unknown"))


def assert_same_bank(one, other):
    assert one.counts == other.counts
    for label in one.labels:
        for name in ("total", "ids", "sample", "sample_ids", "sample_groups", "sample_corrected"):
            np.testing.assert_array_equal(getattr(one.classes[label], name), getattr(other.classes[label], name))
