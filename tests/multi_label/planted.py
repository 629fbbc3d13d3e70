"""Generated features in which each label is one direction, planted in one cell of a noisy image."""

import numpy as np

from classrep.features.space import Backbone, FeatureSpace, Tap, Weights
from classrep.model.multi_label.bank import LabelBank, Row
from classrep.model.multi_label.records import STEPS, Place, Record

CHANNELS, SIDE = 32, 4
_TAPS = Tap("whole", (CHANNELS, 1, 1), length=None), Tap("cells", (CHANNELS, 2 * SIDE, 2 * SIDE), "cells", 2, None)
SPACE = FeatureSpace.of(Backbone("vectors", "vectors", Weights(""), 28, _TAPS, 0))
EMPTY = LabelBank.empty(SPACE)


def planted(count, rates, *, seed=0, strength=6.0, judged=None, boxes=False):
    """Give rows whose labels come at these `rates`. Only those in `judged` are recorded."""
    rng, judged, rows = np.random.default_rng(seed), frozenset(judged or rates), []
    directions = {label: np.random.default_rng(list(label.encode())).normal(size=CHANNELS) for label in rates}
    for _ in range(count):
        cells, places = rng.normal(size=(CHANNELS, SIDE, SIDE)), []
        for label, cell in zip(rates, np.resize(rng.permutation(SIDE**2), len(rates)), strict=True):
            if rng.random() < rates[label]:
                row, column = divmod(int(cell), SIDE)
                cells[:, row, column] += strength * directions[label] / np.linalg.norm(directions[label])
                places.append(Place(label, *(n * STEPS // SIDE for n in (column, row, column + 1, row + 1))))
        places = frozenset(place for place in places if place.label in judged)
        record = Record(frozenset(place.label for place in places), judged, places=places if boxes else frozenset())
        features = np.concatenate([rng.normal(size=CHANNELS), cells.ravel()]).astype(np.float16)
        rows.append(Row(int(rng.integers(2**63)), features, record))
    return rows


def derived(rows):
    return EMPTY.add(rows).derive(SPACE, "regions", 1)


def answers(model, rows):
    """Give the probabilities, the labels given and the true ones, each (rows, labels)."""
    chances = model.probabilities(np.array([row.features for row in rows]))
    shown = np.array([[label in row.record.shown for label in model.labels] for row in rows])
    return chances, chances >= model.thresholds, shown
