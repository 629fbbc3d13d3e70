"""Find bursts and augmented versions among any number of images, so that they count as one witness and not as many."""

from __future__ import annotations

import numpy as np

from classrep.features.space import FeatureSpace
from classrep.model.related import find_relations
from classrep.model.representative import NO_GROUP, Representative

# They are sought among so many neighbouring rows of a class at a time, since that takes every pair of them.
MAX_RELATED = 500


def whole_sample(features: np.ndarray, ids: np.ndarray) -> Representative:
    """Give a representative that, unlike a model's, keeps every image."""
    groups, corrected = np.full(len(ids), NO_GROUP, np.uint64), np.zeros(len(ids), np.uint8)
    return Representative(features.sum(axis=0, dtype=np.float64), ids, features, ids, groups, corrected)


def near_copy_sets(features: np.ndarray, labels: np.ndarray, space: FeatureSpace, threads: int) -> np.ndarray:
    """Give each row the lowest row of its set. A set stays within a class."""
    order = np.argsort(labels, kind="stable")
    classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    pieces = [rows for own in classes for rows in np.array_split(own, -(-len(own) // MAX_RELATED))]
    samples = [whole_sample(features[rows], rows.astype(np.uint64)) for rows in pieces]
    sets = np.empty(len(labels), np.int64)
    sets[order] = np.concatenate([each.units for each in find_relations(samples, space, threads)])
    return sets
