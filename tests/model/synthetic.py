"""Seeded feature vectors for testing the model without a network."""

import numpy as np

from classrep.model.bank import Bank, Row
from classrep.model.layout import Block
from classrep.model.predictor import Predictor, Question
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


def derive(features, labels, groups=None, head="whitened"):
    width = features.shape[1]
    return Predictor.derive(Bank(width).add(rows_of(features, labels, groups)), [Block((width,))], head)


def answers(predictor, features, **question):
    found = predictor.predict(features, Question(**question))
    return tuple(np.array([getattr(p, name) for p in found]) for name in ("label", "confidence", "unknown"))


def assert_same_bank(one, other):
    assert one.counts == other.counts
    for label in one.labels:
        for name in ("total", "ids", "sample", "sample_ids", "sample_groups"):
            np.testing.assert_array_equal(getattr(one.classes[label], name), getattr(other.classes[label], name))
