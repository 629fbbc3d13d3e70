"""Choose the images of a pile that are most worth labelling."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from classrep.labelling.pile_map import PileMap

SHARPNESS = 3.0
MAX_CANDIDATES = 1500


def choose(
    pile: PileMap,
    count: int,
    *,
    labelled: ArrayLike = (),
    known: np.ndarray | None = None,
    confidence: np.ndarray | None = None,
    familiarity: np.ndarray | None = None,
) -> np.ndarray:
    """Give up to `count` rows, the most useful first.

    `labelled` are the numbers of rows that are dealt with, and `known` the vectors (see `PileMap.place`) of labelled
    images from elsewhere. `confidence` and `familiarity` are a model's, for each row; NaN where it has none.
    """
    labelled = np.asarray(labelled, np.intp)
    rows = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(pile)), labelled))[:MAX_CANDIDATES]
    vectors = pile.vectors[rows]
    done = pile.vectors[labelled] if known is None else np.concatenate([pile.vectors[labelled], known])
    kernel = np.exp(SHARPNESS * (vectors @ vectors.T - 1))
    covered = np.exp(SHARPNESS * ((vectors @ done.T).max(axis=1, initial=-1) - 1))
    picks: list[int] = []
    for _ in range(min(count, len(rows))):
        gains = (kernel - covered).clip(min=0).sum(axis=1)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, kernel[picks[-1]])
    return rows[picks]
