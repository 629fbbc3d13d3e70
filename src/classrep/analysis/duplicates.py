"""Find copies of a picture, however they were resized or recompressed.

Being alike isn't enough, since all that a fixed camera sees is alike. Two images are copies only if what differs
between them is no more than resizing and compression leave behind. Differences are in levels of 255.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from classrep.analysis.sketches import SIDE, Sketch

# More images than this that are equally alike are frames of a still scene, which may differ in what is labelled.
MAX_COPIES = 20
# In such a crowd, a copy is closer than this share of the distance to the others.
CROWD_SHARE = 0.5
# Compression leaves so much difference in any image, and so much more divided by its shorter side.
NOISE, SMALL_IMAGE_NOISE = 0.7, 64.0
# One spot may differ by this many times that, and a patch's colour by this many.
PEAK, COLOUR = 5.0, 3.0
# The difference is also under this share of the picture's own contrast, or any two plain pictures would match.
CONTRAST_SHARE = 0.4
# A copy may have this much more or less contrast and sharpness, and be this much lighter.
MAX_GAIN, MAX_SHARPENING, MAX_LIGHTENING = 0.1, 0.5, 10.0
# Images of different sizes aren't frames of one camera. If each is the other's nearest, and all else is this many times
# as far, they may differ this many times as much.
STANDING_APART = 2.0
# Only images whose coarse layouts are this close are compared.
MAX_LAYOUT_DISTANCE = 28.0
BLOCK = 2048


def copy_sets(sketches: Sequence[Sketch]) -> np.ndarray:
    """Number the rows so that copies of one picture, and only they, share a number."""
    ids = np.array([each.id for each in sketches], np.uint64)
    _, rows, position = np.unique(ids, return_index=True, return_inverse=True)
    distinct = [sketches[row] for row in rows]
    pairs, stand_apart = _candidates(distinct)
    are_copies = np.zeros(len(pairs), bool)
    for start in range(0, len(pairs), BLOCK):
        some = slice(start, start + BLOCK)
        ours, theirs = (_Stack.of([distinct[row] for row in side]) for side in pairs[some].T)
        are_copies[some] = _are_copies(ours, theirs, stand_apart[some])
    links = coo_array((np.ones(are_copies.sum()), tuple(pairs[are_copies].T)), shape=(len(rows), len(rows)))
    return connected_components(links, directed=False)[1][position]


@dataclass(frozen=True, eq=False)
class _Stack:
    """The fields of many sketches, as arrays."""

    sizes: np.ndarray
    brightness: np.ndarray
    colour: np.ndarray

    @classmethod
    def of(cls, sketches: Sequence[Sketch]) -> _Stack:
        return cls(
            np.array([each.size for each in sketches]),
            np.array([each.brightness for each in sketches]).astype(np.float32),
            np.array([each.colour for each in sketches]).astype(np.float32),
        )

    def layout(self, side: int) -> np.ndarray:
        """Give (n, side² + 3) keys. Overall brightness and colour count for less, since a copy may be retouched."""
        cells = self.brightness.reshape(-1, side, SIDE // side, side, SIDE // side).mean(axis=(2, 4))
        level = cells.mean(axis=(1, 2))[:, None]
        overall = np.hstack([level, self.colour.mean(axis=(1, 2))])
        return np.hstack([cells.reshape(len(cells), -1) - level, overall * side / 4])


def _candidates(sketches: Sequence[Sketch]) -> tuple[np.ndarray, np.ndarray]:
    """Give the (pairs, 2) rows that are worth comparing, and whether each pair stands apart from all other images."""
    stacks = (_Stack.of(sketches[start : start + BLOCK]) for start in range(0, len(sketches), BLOCK))
    coarse, fine = map(np.concatenate, zip(*((each.layout(4), each.layout(8)) for each in stacks), strict=True))
    # A search that may miss a neighbour for another nearly as close is many times quicker.
    near = KDTree(coarse).query(coarse, MAX_COPIES + 1, eps=3, distance_upper_bound=4 * MAX_LAYOUT_DISTANCE)[1]
    rows = np.arange(len(near))[:, None]
    is_found = (near < len(near)) & (near != rows)
    near = np.where(is_found, near, rows)
    distances = np.column_stack([np.linalg.norm(fine[column] - fine, axis=1) for column in near.T])
    distances[~is_found] = np.inf
    _, second, crowd = np.sort(distances, axis=1)[:, [0, 1, MAX_COPIES - 1]].T
    is_close = (distances <= CROWD_SHARE * crowd[:, None]) & (distances <= 4 * MAX_LAYOUT_DISTANCE)
    left, place = np.nonzero(is_close | (STANDING_APART * distances < second[:, None]))
    right = near[left, place]
    stand_apart = STANDING_APART * distances[left, place] < np.minimum(second[left], second[right])
    pairs, first = np.unique(np.sort(np.column_stack([left, right]), axis=1), axis=0, return_index=True)
    return pairs, stand_apart[first]


def _are_copies(ours: _Stack, theirs: _Stack, stand_apart: np.ndarray) -> np.ndarray:
    side = np.minimum(ours.sizes, theirs.sizes).min(axis=1)
    one, other = _blurred(ours.brightness, side), _blurred(theirs.brightness, side)
    picture, difference = _centred((one + other) / 2), _centred(one - other)
    for change, most in ((picture, MAX_GAIN), (_sharpening(picture), MAX_SHARPENING)):
        amount = (difference * change).sum(axis=(1, 2)) / (change**2).sum(axis=(1, 2)).clip(min=1e-6)
        difference -= amount.clip(-most, most)[:, None, None] * change
    spread, contrast = difference.std(axis=(1, 2)), picture.std(axis=(1, 2))

    is_resized = stand_apart & (ours.sizes != theirs.sizes).any(axis=1)
    noise = (NOISE + SMALL_IMAGE_NOISE / side) * np.where(is_resized, STANDING_APART, 1)
    return np.asarray(
        (spread <= noise)
        & ((spread < CONTRAST_SHARE * contrast) | (is_resized & (spread <= NOISE)))
        & (np.abs(difference).max(axis=(1, 2)) <= PEAK * noise)
        & (np.abs(ours.colour - theirs.colour).max(axis=(1, 2, 3)) <= COLOUR * noise)
        & (np.abs((one - other).mean(axis=(1, 2))) <= np.minimum(NOISE + contrast / 4, MAX_LIGHTENING))
    )


def _blurred(pictures: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Remove all detail that is under four pixels wide in an image of that side: compression doesn't keep it."""
    widths = 0.4 * np.sqrt(((4 * SIDE / sides) ** 2 - 1).clip(min=0.04)).astype(np.float32)
    steps = np.arange(SIDE, dtype=np.float32)
    weights = np.exp(-0.5 * (((steps[:, None] - steps) / widths[:, None, None]) ** 2).clip(max=40))
    weights /= weights.sum(axis=2, keepdims=True)
    return np.asarray(weights @ pictures @ weights.transpose(0, 2, 1))


def _sharpening(pictures: np.ndarray) -> np.ndarray:
    edged = np.pad(pictures, ((0, 0), (1, 1), (1, 1)), "edge")
    return 4 * pictures - edged[:, :-2, 1:-1] - edged[:, 2:, 1:-1] - edged[:, 1:-1, :-2] - edged[:, 1:-1, 2:]


def _centred(pictures: np.ndarray) -> np.ndarray:
    return pictures - pictures.mean(axis=(1, 2), keepdims=True)
