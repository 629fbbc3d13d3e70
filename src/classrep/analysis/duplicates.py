"""Find copies of a picture, however they were resized or recompressed."""

from __future__ import annotations

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from classrep.errors import ImageError
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.model.algebra import lengths

SKETCH, COARSE = 16, 8
# Copies have nearly the same coarse layout, then the same sketch and tint, and also similar features.
MIN_LAYOUT, MIN_SKETCH, MAX_TINT, MIN_FEATURES = 0.95, 0.985, 10, 0.55
# With no pixels to go on, only features this alike are taken for copies.
MIN_FEATURES_ALONE = 0.99
NEIGHBOURS = 8
BLOCK = 2048


def sketch(item: Item, reading: Reading) -> np.ndarray:
    """Give a (SKETCH, SKETCH, 3) thumbnail; a blank one if the image can no longer be read."""
    try:
        image = Original(item.source, reading).picture(item.box, min_side=4 * SKETCH)
    except ImageError:
        return np.zeros((SKETCH, SKETCH, 3), np.uint8)
    return np.asarray(image.resize((SKETCH, SKETCH), Image.Resampling.BILINEAR))


def copy_sets(ids: np.ndarray, features: np.ndarray, sketches: np.ndarray | None = None) -> np.ndarray:
    """Number the rows so that copies of one picture, and only they, share a number."""
    _, rows, position = np.unique(ids, return_index=True, return_inverse=True)
    if sketches is None:
        projection = np.random.default_rng(0).standard_normal((features.shape[1], COARSE**2), np.float32)
        keys = np.concatenate([features[some] @ projection for some in _blocks(rows)])
    else:
        step = SKETCH // COARSE
        keys = _centred(sketches[rows].reshape(len(rows), COARSE, step, COARSE, step * 3).mean((2, 4), np.float32))
    pairs = _near_pairs(keys / lengths(keys)[:, None], MIN_LAYOUT)

    def are_copies(some: np.ndarray) -> np.ndarray:
        left, right = rows[some].T
        alike = _cosines(features[left], features[right])
        if sketches is None:
            return alike >= MIN_FEATURES_ALONE
        ours, theirs = sketches[left].astype(np.float32), sketches[right].astype(np.float32)
        tint = np.abs((ours - theirs).mean(axis=(1, 2))).max(axis=1)
        same = _cosines(_centred(ours.mean(axis=3)), _centred(theirs.mean(axis=3)))
        return (alike >= MIN_FEATURES) & (same >= MIN_SKETCH) & (tint <= MAX_TINT)

    if len(pairs):
        pairs = pairs[np.concatenate([are_copies(some) for some in _blocks(pairs)])]
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(rows), len(rows)))
    return connected_components(links, directed=False)[1][position]


def _near_pairs(keys: np.ndarray, least: float) -> np.ndarray:
    """Give pairs of rows with at least that cosine, one block of the matrix at a time.

    A row keeps only its best few in each block, so that footage from a fixed camera can't exhaust memory.
    """
    found = [np.zeros((0, 2), np.int64)]
    for top in range(0, len(keys), BLOCK):
        for left in range(top, len(keys), 8 * BLOCK):
            cosines = keys[top : top + BLOCK] @ keys[left : left + 8 * BLOCK].T
            if left == top:
                np.fill_diagonal(cosines, -1)
            rows = np.flatnonzero(cosines.max(axis=1) >= least)
            count = min(NEIGHBOURS, cosines.shape[1])
            best = np.argpartition(-cosines[rows], count - 1, axis=1)[:, :count]
            row, place = np.nonzero(cosines[rows[:, None], best] >= least)
            found.append(np.column_stack([top + rows[row], left + best[row, place]]))
    return np.concatenate(found)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(BLOCK, len(rows), BLOCK))


def _centred(pictures: np.ndarray) -> np.ndarray:
    flat = pictures.reshape(len(pictures), -1)
    return flat - flat.mean(axis=1, keepdims=True)


def _cosines(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    one, other = one.astype(np.float32), other.astype(np.float32)
    return np.einsum("ij,ij->i", one, other) / lengths(one) / lengths(other)
