"""Weigh the heads' likenesses by how well each tells known images from strangers.

A model has no strangers to learn from. But to its closest rival class, each held-out image is one.
"""

from __future__ import annotations

import numpy as np

from classrep.model.held_out import HeldOut

# With this many queries, what they show counts as much as the prior. The prior always keeps some of its say.
EVEN_QUERIES, MAX_SAY = 40, 0.75
# A class's usual distance is pulled to the common one by this many images.
LEVEL_PRIOR = 3
SHRINKAGE = 0.1


def fit_likeness_weights(held: HeldOut, scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Give weights under which a usual distance is about 1. A head whose `prior` is 0 gives no likeness."""
    used = np.flatnonzero(prior)
    distances, shares = (-held.likeness[used]).clip(min=1e-6), prior[used] / prior.sum()
    if len(used) > 1 and held.classes.shape[1] > 1:
        direction = _discriminant(held, np.log(distances), 1 + scores[:, 1:].argmax(axis=1))
        if direction.any():
            say = min(MAX_SAY, len(scores) / (len(scores) + EVEN_QUERIES))
            shares = (1 - say) * shares + say * direction / direction.sum()
    weights = np.zeros(len(prior))
    weights[used] = shares / np.median(distances[:, :, 0], axis=1)
    return weights


def _discriminant(held: HeldOut, logs: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Give Fisher's direction from own to rival log distances, each about its class's level, with no weight below 0."""
    queries, class_count = np.arange(len(rivals)), held.classes.max() + 1
    sums = np.array([np.bincount(held.labels, own, class_count) + LEVEL_PRIOR * own.mean() for own in logs[:, :, 0]])
    levels = sums / (np.bincount(held.labels, minlength=class_count) + LEVEL_PRIOR)
    known = logs[:, :, 0] - levels[:, held.labels]
    strange = logs[:, queries, rivals] - levels[:, held.classes[queries, rivals]]
    gap, covariance = strange.mean(axis=1) - known.mean(axis=1), np.cov(known) + np.cov(strange)
    covariance += np.diag(SHRINKAGE * covariance.diagonal() + 1e-9)
    direction, kept = np.zeros(len(gap)), np.arange(len(gap))
    while len(kept) and (solved := np.linalg.solve(covariance[np.ix_(kept, kept)], gap[kept])).min() < 0:
        kept = np.delete(kept, solved.argmin())
    if len(kept):
        direction[kept] = solved
    return direction
