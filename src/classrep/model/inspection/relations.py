"""What the good images say of each other: which are of the same part, and which turns of them look like the rest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from classrep.features.patches import TURNS
from classrep.features.sketch import Sketch
from classrep.model.algebra import unit_rows
from classrep.model.inspection.bank import Example
from classrep.model.inspection.head import Whitening, patches_of
from classrep.model.representative import NO_GROUP

# Images are compared by the start of their sketches, which holds their most peculiar patches.
PECULIAR = 48
# Two images are near-copies if they are closer than this share of how far each is from most others, or than this.
COPY_SHARE, SURE_COPY = 0.55, 0.05
# A turn is used if its sketches hold the best match at least this share as often as the upright ones do.
TURN_SHARE = 0.15


def units_of(good: Sequence[Example], whitening: Whitening) -> np.ndarray:
    """Give equal numbers to images that must not test each other: near-copies, and those of one group.

    Groups are ignored if there is only one, as in a clip of parts on a belt.
    """
    distances = _distances(good, whitening)
    others = np.where(np.eye(len(good), dtype=bool), np.nan, distances)
    usual = np.nanquantile(others, 0.75, axis=1) if len(good) > 1 else np.zeros(1)
    is_copy = (distances < COPY_SHARE * usual[:, None]) | (distances < SURE_COPY)
    is_copy &= is_copy.T
    groups = np.array([each.group for each in good], np.uint64)
    if len(set(groups.tolist())) > 1:
        is_copy |= (groups[:, None] == groups) & (groups != NO_GROUP)
    # Each image joins the first that it is related to. Following links further would chain through a slow belt.
    units = np.full(len(good), -1)
    for place in range(len(good)):
        if units[place] < 0:
            units[(units < 0) & is_copy[place]] = units[place] = place
    return units


def helpful_turns(good: Sequence[Example], units: np.ndarray, whitening: Whitening) -> tuple[int, ...]:
    """Choose the turns whose patches are the nearest to other good images' often enough.

    Parts that always lie one way choose none, so that one that lies otherwise is a defect.
    """
    turned = [place for place, each in enumerate(good) if len(each.sketches) > len(TURNS)]
    if len(set(units[turned].tolist())) < 2:
        return ()
    size = min(len(sketch) for place in turned for sketch in good[place].sketches)
    views = [
        _directions([good[place].sketches[view].first(size) for place in turned], whitening)
        for view in range(1 + len(TURNS))
    ]
    owners, wins = np.repeat(units[turned], size), np.zeros(len(views))
    for place in turned:
        own = _peculiar(good[place], whitening)
        best = [(view @ own.T)[owners != units[place]].max(axis=0) for view in views]
        wins += np.bincount(np.argmax(best, axis=0), minlength=len(views))
    return tuple(np.flatnonzero(wins[1:] >= TURN_SHARE * wins[0]).tolist())


def _peculiar(example: Example, whitening: Whitening) -> np.ndarray:
    return _directions([example.sketches[0].first(PECULIAR)], whitening)


def _directions(sketches: Sequence[Sketch], whitening: Whitening) -> np.ndarray:
    return unit_rows(whitening(patches_of(sketches)))


def _distances(good: Sequence[Example], whitening: Whitening) -> np.ndarray:
    """Give the mean cosine distance from each image's peculiar patches to the nearest in each other image."""
    sketches = [each.sketches[0] for each in good]
    size = min(map(len, sketches))
    directions = _directions([sketch.first(size) for sketch in sketches], whitening)
    cosines = (directions @ _peculiar(each, whitening).T for each in good)
    return np.array([1 - own.reshape(len(sketches), size, -1).max(axis=1).mean(axis=1) for own in cosines])
