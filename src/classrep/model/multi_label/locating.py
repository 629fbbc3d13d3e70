"""Find what a label's images have in common, without being told where in them it is.

A label's direction is the mean of its images' best regions, less that of the other images' best. Which regions are best
depends on the direction, so the two are found in turns. All folds are fitted at once: arrays begin with a fold axis.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from classrep.model.algebra import TINY
from classrep.model.multi_label.scoring import best_regions, region_scores

ROUNDS = 5
# An unlabelled image counts half as a negative once it scores this far along from the others to the label's own images.
DOUBT_AT, DOUBT_SLOPE = 0.3, 8.0


class Positives(NamedTuple):
    """The images that show a label."""

    regions: np.ndarray  # (images, regions, d) whitened
    weights: np.ndarray  # (folds, images), 0 where a fold holds the image out
    copies: np.ndarray  # (images,) equal for near-copies
    covered: np.ndarray  # (images, regions) the share of each region in the label's boxes; all 0 without boxes


class Others(NamedTuple):
    """The images that it is told apart from."""

    regions: np.ndarray
    weights: np.ndarray
    is_unlabelled: np.ndarray  # (images,) whether it may show the label after all


class Located(NamedTuple):
    directions: np.ndarray  # (folds, d) of length 1
    levels: np.ndarray  # (folds,) the mean score of the other images
    other_weights: np.ndarray  # (folds, images) summing to 1, and low for unlabelled images that seem to show it


def locate(positives: Positives, others: Others) -> Located:
    own_weights, other_weights = shares(positives.weights), shares(others.weights)
    is_boxed = positives.covered.any(axis=1, keepdims=True)
    allowed = np.where(is_boxed, positives.covered, 1).astype(np.float32)
    start, outside = shares(allowed), np.log(np.maximum(allowed, TINY)) / 2
    # An image's regions are chosen by the label's other images. With its own vote, any odd region would confirm itself.
    voters = positives.weights[:, None, :] * (positives.copies[:, None] != positives.copies)
    is_alone, voters = ~voters.any(axis=2, keepdims=True), shares(voters)

    found = np.broadcast_to(start[:, None] @ positives.regions, (len(start), len(voters), positives.regions.shape[2]))
    found = found.transpose(1, 0, 2)
    rest = other_weights @ others.regions.mean(axis=1)
    for _ in range(ROUNDS):
        directions = _direction(own_weights, found, rest)
        votes = _unit(voters @ found - rest[:, None])
        own_scores, attention = best_regions(
            (positives.regions @ votes.transpose(1, 2, 0)).transpose(2, 0, 1) + outside
        )
        attention = np.where(is_alone, start, attention)
        found = (attention.transpose(1, 0, 2) @ positives.regions).transpose(1, 0, 2)

        other_scores, attention = best_regions(region_scores(others.regions, directions))
        if others.is_unlabelled.any():
            usual, shown = _mean(other_weights, other_scores), _mean(own_weights, own_scores)
            likeness = (other_scores - usual[:, None]) / np.maximum(shown - usual, 1)[:, None]
            belief = expit(DOUBT_SLOPE * (DOUBT_AT - likeness))
            other_weights = shares(others.weights * np.where(others.is_unlabelled, belief, 1))
            # The best regions of an unlabelled image may be the very thing, so all its regions count alike.
            attention[:, others.is_unlabelled] = 1 / attention.shape[2]
        attention *= other_weights[:, :, None]
        rest = attention.reshape(len(rest), -1) @ others.regions.reshape(-1, rest.shape[1])
    directions = _direction(own_weights, found, rest)
    levels = _mean(other_weights, best_regions(region_scores(others.regions, directions))[0])
    return Located(directions, levels, other_weights)


def shares(weights: np.ndarray) -> np.ndarray:
    """Scale weights to sum to 1 along the last axis, unless all are 0."""
    return (weights / np.maximum(weights.sum(axis=-1, keepdims=True), TINY)).astype(np.float32)


def _direction(weights: np.ndarray, found: np.ndarray, rest: np.ndarray) -> np.ndarray:
    return _unit((weights[:, None] @ found)[:, 0] - rest)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), TINY)


def _mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (weights * values).sum(axis=-1)
