"""What the good images say of each other: which are of the same part, and which turns of them look like the rest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from classrep.features.patches import TURNS
from classrep.features.sketch import Sketch
from classrep.model.algebra import unit_rows
from classrep.model.inspection.bank import Example
from classrep.model.inspection.head import Matcher, Moments, Whitening, patches_of, score_of
from classrep.model.representative import NO_GROUP

# Images are compared by the start of their sketches, which holds their most peculiar patches.
PECULIAR = 48
# Two images are near-copies if they are closer than this share of how far each is from most others, or than this.
COPY_SHARE, SURE_COPY = 0.55, 0.05
# A turn is used if its sketches hold the best match at least this share as often as the upright ones do.
TURN_SHARE = 0.15
# But not if its images score over this many times as high as upright ones. Then only the ground fits, not the part.
MOST_TURNED_SCORE = 1.35
TURN_FOLDS = 4


class Relations(NamedTuple):
    """One entry for each good image."""

    units: np.ndarray  # equal for images that mustn't test each other: near-copies, and those of one group
    is_first: np.ndarray  # whether it stands for its near-copies

    @classmethod
    def of(cls, good: Sequence[Example], whitening: Whitening) -> Relations:
        """Groups are ignored if there is only one, as in a clip of parts on a belt."""
        distances = _distances(good, whitening)
        others = np.where(np.eye(len(good), dtype=bool), np.nan, distances)
        usual = np.nanquantile(others, 0.75, axis=1) if len(good) > 1 else np.zeros(1)
        is_close = (distances < COPY_SHARE * usual[:, None]) | (distances < SURE_COPY)
        copies, groups = _leaders(is_close & is_close.T), np.array([each.group for each in good], np.uint64)
        if len(set(groups.tolist())) == 1:
            groups[:] = NO_GROUP
        units = _leaders((groups[:, None] == groups) & (groups != NO_GROUP))[copies]
        return cls(units, copies == np.arange(len(good)))


def _leaders(is_related: np.ndarray) -> np.ndarray:
    """Each image joins the first leader that it is related to. Following links further would chain along a belt."""
    leaders = np.full(len(is_related), -1)
    for place in range(len(is_related)):
        if leaders[place] < 0:
            leaders[(leaders < 0) & is_related[place]] = leaders[place] = place
    return leaders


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
    is_harmless = _turned_scores([good[place] for place in turned], units[turned], size) <= MOST_TURNED_SCORE
    return tuple(np.flatnonzero((wins[1:] >= TURN_SHARE * wins[0]) & is_harmless).tolist())


def _turned_scores(good: Sequence[Example], units: np.ndarray, size: int) -> np.ndarray:
    """For each turn, give an image's usual score against other upright ones, over its score when upright itself."""
    folds, scores = np.unique(units, return_inverse=True)[1] % TURN_FOLDS, []
    for fold in np.unique(folds):
        others = patches_of(each.sketches[0] for each in compress(good, folds != fold))
        matcher = Matcher(Whitening.of(Moments.of(others)), others, others[:0])
        for example in compress(good, folds == fold):
            scores.append([score_of(matcher.oddness(sketch.first(size).patches())) for sketch in example.sketches])
    return np.median(np.array(scores)[:, 1:] / np.maximum(np.array(scores)[:, :1], 1e-9), axis=0)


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
