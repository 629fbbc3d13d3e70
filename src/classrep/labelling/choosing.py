"""Choose the images of a pile that are most worth labelling, by greedy facility location."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from classrep.labelling.covering import COPY_LIKENESS, nearest
from classrep.labelling.pile_map import PileMap
from classrep.threads import serial_blas

# A label serves another image by exp(SHARPNESS * (likeness - 1)).
SHARPNESS = 3.0
CENTRING_ROUNDS = 3
# An image's need of a label is 1 if a model has no doubt of it. Being surely wrong adds the first of these, and being
# unlike all the classes the second.
DOUBT_NEED, STRANGE_NEED = 3.0, 30.0
# The second has halved at this familiarity.
HALF_STRANGE = 0.03


def choose(
    pile: PileMap,
    count: int,
    *,
    labelled: ArrayLike = (),
    known: np.ndarray | None = None,
    confidence: np.ndarray | None = None,
    familiarity: np.ndarray | None = None,
) -> np.ndarray:
    """Give `count` rows, or all that are left, the most useful first. Near-copies come only after all other images.

    `labelled` are the numbers of rows that are dealt with, and `known` the vectors (see `PileMap.place`) of labelled
    images from elsewhere. `confidence` and `familiarity` are a model's, for each row; NaN where it has none.
    """
    cover, needs = pile.cover, _needs(len(pile), confidence, familiarity)
    known = pile.vectors[:0] if known is None else known
    is_done, picks = np.zeros(len(pile), bool), np.zeros(0, np.intp)
    is_done[np.asarray(labelled, np.intp)] = True
    is_new = np.ones(len(pile), bool)
    # A burst counts for little more than one image.
    sizes = np.bincount(cover.copies)[cover.copies]
    shares = (1 + np.log(sizes)) / sizes
    with serial_blas():
        while len(picks) < count and not is_done.all():
            is_new &= ~np.isin(cover.copies, cover.copies[is_done])
            has_new = is_new.any()
            rows = np.flatnonzero(is_new if has_new else ~is_done)
            cells = cover.joined_cells if has_new else cover.cells
            rows, weights = _candidates(rows, cells, needs * shares, needs * (1 + cover.closeness))
            likeness = nearest(pile.vectors[rows], np.concatenate([pile.vectors[is_done], known]))[1]
            if has_new:
                is_new[rows] = False
                rows, weights, likeness = (each[likeness < COPY_LIKENESS] for each in (rows, weights, likeness))
            chosen = rows[_facilities(pile.vectors[rows], weights, likeness, count - len(picks))]
            is_new &= len(chosen) > 0
            is_done[chosen], picks = True, np.concatenate([picks, chosen])
    return picks


def _needs(count: int, confidence: np.ndarray | None, familiarity: np.ndarray | None) -> np.ndarray:
    needs = np.ones(count)
    if confidence is not None:
        needs += DOUBT_NEED * np.nan_to_num(1 - confidence)
    if familiarity is not None:
        needs += STRANGE_NEED * np.nan_to_num(1 / (1 + (familiarity / HALF_STRANGE) ** 2))
    return needs


def _candidates(
    rows: np.ndarray, cells: np.ndarray, weights: np.ndarray, merits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the row of most merit in each cell, and the weight of all that cell's rows."""
    rows = rows[np.argsort(-merits[rows], kind="stable")]
    _, first, places = np.unique(cells[rows], return_index=True, return_inverse=True)
    return rows[first], np.bincount(places, weights[rows]).astype(np.float32)


def _facilities(vectors: np.ndarray, weights: np.ndarray, labelled_likeness: np.ndarray, count: int) -> np.ndarray:
    """Each pick is the one that most improves how well the images are served by their likest label."""
    kernel, served_before = _service(vectors @ vectors.T), _service(labelled_likeness)
    served, picks = served_before.copy(), np.zeros(min(count, len(vectors)), np.intp)
    gains = ((kernel - served).clip(min=0) @ weights).astype(np.float64)
    for place in range(len(picks)):
        picks[place] = pick = gains.argmax()
        # Only the images that this pick serves better change what the others can gain. The kernel is symmetric.
        won = np.flatnonzero(kernel[pick] > served)
        before, after = served[won, None], kernel[pick, won, None]
        gains -= weights[won] @ (kernel[won].clip(before, after) - before)
        gains[pick], served[won] = -np.inf, kernel[pick, won]
    # An early pick may lie between two kinds, one of which has since got its own.
    for _ in range(CENTRING_ROUNDS if len(picks) else 0):
        owners = np.where(kernel[picks].max(axis=0) > served_before, kernel[picks].argmax(axis=0), -1)
        owners[picks] = np.arange(len(picks))
        for place in range(len(picks)):
            own = np.flatnonzero(owners == place)
            picks[place] = own[((kernel[np.ix_(own, own)] - served_before[own]).clip(min=0) @ weights[own]).argmax()]
    return picks


def _service(likeness: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(SHARPNESS * (likeness - 1)))
