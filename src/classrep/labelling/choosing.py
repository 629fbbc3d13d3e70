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
# An image's need of a label is multiplied by exp(DOUBT_WEIGHT) for each standard deviation of doubt.
DOUBT_WEIGHT = 1.0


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
    cover, known = pile.cover, pile.vectors[:0] if known is None else known
    is_done, picks = np.zeros(len(pile), bool), np.zeros(0, np.intp)
    is_done[np.asarray(labelled, np.intp)] = True
    is_distinct = np.ones(len(pile), bool)
    strangeness, doubt = (-_normal_scores(each, len(pile)) for each in (familiarity, confidence))
    # A burst counts for little more than one image.
    sizes = np.bincount(cover.copies)[cover.copies]
    shares = (1 + np.log(sizes)) / sizes
    with serial_blas():
        while len(picks) < count and not is_done.all():
            is_distinct &= ~np.isin(cover.copies, cover.copies[is_done])
            has_distinct = is_distinct.any()
            rows = np.flatnonzero(is_distinct if has_distinct else ~is_done)
            # One candidate speaks for each cell: its most doubtful image, or else its most central.
            rows = rows[np.lexsort((-cover.closeness[rows], -(strangeness + doubt)[rows]))]
            cells = (cover.joined_cells if has_distinct else cover.cells)[rows]
            _, first, cells = np.unique(cells, return_index=True, return_inverse=True)
            candidates = rows[first]
            to_labels = nearest(pile.vectors[candidates], np.concatenate([pile.vectors[is_done], known]))[1]
            needs = _needs(strangeness[rows], doubt[rows], cover.company[rows] - to_labels[cells])
            weights = np.bincount(cells, shares[rows] * needs).astype(np.float32)
            is_open = to_labels < (COPY_LIKENESS if has_distinct else np.inf)
            order = _facilities(
                pile.vectors[candidates[is_open]], weights[is_open], to_labels[is_open], count - len(picks)
            )
            picks = np.concatenate([picks, candidates[is_open][order]])
            is_done[picks] = True
            is_distinct[candidates if len(order) else rows] = False
    return picks


def _needs(strangeness: np.ndarray, doubt: np.ndarray, apartness: np.ndarray) -> np.ndarray:
    """A new kind is unfamiliar. Either it also falls between classes, or it is more like itself than any label."""
    if not strangeness.any() and not doubt.any():
        return np.ones(len(doubt))
    signs = strangeness + doubt, strangeness + _normal_scores(apartness, len(doubt))
    return np.sum([np.exp(DOUBT_WEIGHT * _normal_scores(sign, len(sign))) for sign in signs], axis=0)


def _normal_scores(values: np.ndarray | None, count: int) -> np.ndarray:
    """Spread values by their ranks as a standard normal is, so that any two can be added. A missing one gets 0."""
    scores = np.zeros(count)
    if values is not None and (is_present := ~np.isnan(values)).any():
        from scipy.special import ndtri

        _, places, ties = np.unique(values[is_present], return_inverse=True, return_counts=True)
        scores[is_present] = ndtri((ties.cumsum() - ties / 2) / is_present.sum())[places]
    return scores


def _facilities(vectors: np.ndarray, weights: np.ndarray, to_labels: np.ndarray, count: int) -> np.ndarray:
    """Each pick is the one that most improves how well the images are served by their likest label."""
    kernel, served_before = _service(vectors @ vectors.T), _service(to_labels)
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
