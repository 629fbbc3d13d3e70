"""Find groups of images that are like each other, and together too unfamiliar for chance."""

from __future__ import annotations

import numpy as np

from classrep.model.algebra import top_classes

MIN_GROUP, MAX_NEIGHBOURS, MAX_SEEDS = 3, 30, 2000
# Like images are alike in familiarity too, so this share of one image's variance never averages out.
SHARED_VARIANCE = 0.1
# A group's mean must lie this many standard errors under the usual. More images give chance more tries, so it takes
# more for every tenfold beyond the usual number.
STANDARD_ERRORS, MORE_FOR_TENFOLD, USUAL_IMAGES = 3.9, 0.7, 150
# A group is sought around images, and made of images, that are at least so many deviations under the usual.
SEED, MEMBER = -1.0, -0.5
# A group joins an earlier one that has this share of its images.
OVERLAP = 0.3
# A member is at least this share as like the rest as the central ones are.
CORE_SHARE = 0.6
CHUNK_VALUES = 2**23


def new_groups(vectors: np.ndarray, shortfalls: np.ndarray) -> list[np.ndarray]:
    """Give the rows of each group, the surest group first and its most central rows first.

    `vectors` are a PileMap's. `shortfalls` are standard deviations from the usual familiarity, negative if under it.
    """
    count = len(vectors)
    seeds = np.argsort(shortfalls, kind="stable")[: min(MAX_SEEDS, int((shortfalls < SEED).sum()))]
    if count < MIN_GROUP or not len(seeds):
        return []
    chunks = np.array_split(seeds, -(-len(seeds) * count // CHUNK_VALUES))
    near = np.concatenate([top_classes(vectors[some] @ vectors.T, min(MAX_NEIGHBOURS, count)) for some in chunks])
    sizes = np.arange(1, near.shape[1] + 1)
    errors = -shortfalls[near].cumsum(axis=1) / sizes / np.sqrt(1 / sizes + SHARED_VARIANCE)
    errors[:, : MIN_GROUP - 1] = 0
    needed = STANDARD_ERRORS + MORE_FOR_TENFOLD * np.log10(max(1, count / USUAL_IMAGES))

    owners, strengths = np.full(count, -1), errors.max(axis=1)
    for place in np.argsort(-strengths, kind="stable")[: int((strengths >= needed).sum())]:
        rows = near[place, : errors[place].argmax() + 1]
        rows = rows[shortfalls[rows] < MEMBER]
        taken = owners[rows][owners[rows] >= 0]
        owner = np.bincount(taken).argmax() if len(taken) > OVERLAP * len(rows) else owners.max() + 1
        owners[rows[owners[rows] < 0]] = owner
    groups = (_core(vectors, np.flatnonzero(owners == owner)) for owner in range(owners.max() + 1))
    return [rows for rows in groups if len(rows) >= MIN_GROUP]


def _core(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Give the rows that are like the rest, the most central first. Others only happen to be unfamiliar and near."""
    if len(rows) < MIN_GROUP:
        return rows
    likeness = vectors[rows] @ vectors[rows].sum(axis=0) - 1
    kept = max(MIN_GROUP, int((likeness >= CORE_SHARE * np.quantile(likeness, 0.75)).sum()))
    return rows[np.argsort(-likeness, kind="stable")[:kept]]
