"""Find, from features alone, a class's near-copies and the images that are like none of its others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from classrep.features.space import FeatureSpace
from classrep.model.algebra import unit_rows
from classrep.model.representative import FIRST_NAMED_GROUP, NO_GROUP, Representative
from classrep.threads import ordered_map

# Near-copies are closer than this share of the usual distance in their class. A distance is 1 minus a cosine.
SURE_COPY_SHARE = 0.12
# Or they are closer than the first of these, and stand apart: closer than the second share of their distance to the
# next images. Without that, the neighbours in any dense class would be taken for copies.
COPY_SHARE, GAP_SHARE = 0.5, 0.55
# Either way they are closer than this, so that the kinds within a mixed class aren't taken for sets of copies.
MAX_COPY_DISTANCE = 0.15
# If this share of a typical class repeats its other images, the data was made that way, as by augmenting. Then
# doubtful sets are likely to be copies too, and those limits are widened by this factor.
COMMON_COPIES, SLACK = 0.33, 1.25
# With fewer sets than this, a large one is more likely a tight class beside some strays than a long burst.
MIN_ROUGH_SETS = 6
# Among fewer features than this, unrelated rows are often as close as copies.
MIN_WIDTH = 32
BREADTH_SAMPLES = 48
# A stray's nearest classmate is this many times as far as is usual, and further than this.
STRAY_RATIO, MIN_STRAY_DISTANCE = 1.7, 0.45
# In a class that is far apart anyway, its cosine with that classmate is under this share of the usual.
STRAY_COSINE_SHARE = 0.7
# A class has no strays if it is smaller than this, or so varied that nearest classmates are usually this far apart.
MIN_CLASS_FOR_STRAYS, MAX_USUAL_FOR_STRAYS = 4, 0.45
# What a stray counts for in its class's mean. It has no part in the whitening or the kernel.
STRAY_WEIGHT = 0.2


class Relations(NamedTuple):
    """One entry for each sampled image of a class."""

    units: np.ndarray  # what a fold never splits: a group, a set of near-copies, or the image itself
    weights: np.ndarray  # 1, or less for a stray, shared among near-copies
    is_first: np.ndarray  # whether it has the lowest id among its near-copies, and so stands for them
    is_stray: np.ndarray  # whether it is like none of its classmates, and so may not belong

    @classmethod
    def as_given(cls, representative: Representative) -> Relations:
        """Relate only the images that share a group."""
        groups = representative.sample_groups
        units = np.where(groups == NO_GROUP, representative.sample_ids, groups)
        return cls(units, np.ones(len(units), np.float32), np.ones(len(units), bool), np.zeros(len(units), bool))

    @classmethod
    def found(cls, representative: Representative, space: FeatureSpace, elsewhere: float, slack: float) -> Relations:
        """Also relate near-copies, such as a burst or flipped and cropped versions, unless named groups part them.

        `elsewhere` is how far apart the images of the other classes tend to be. `slack` widens the limits.
        """
        given = cls.as_given(representative)
        if len(given.units) < 2 or space.width < MIN_WIDTH:
            return given
        distances = _distances(representative.sample, space)
        named = np.where(representative.sample_groups >= FIRST_NAMED_GROUP, representative.sample_groups, NO_GROUP)
        sets = copy_sets(distances, named[:, None] == named, elsewhere, slack)
        _, first, sets, sizes = np.unique(sets, return_index=True, return_inverse=True, return_counts=True)
        # Each set takes its lowest unit, so the boxes of a burst's photos all end in the group of one photo.
        units = given.units[first]
        np.minimum.at(units, sets, given.units)
        strays = _are_strays(distances[np.ix_(first, first)])
        weights = (np.where(strays, STRAY_WEIGHT, 1) / sizes).astype(np.float32)
        return cls(units[sets], weights[sets], np.arange(len(sets)) == first[sets], strays[sets])


def find_relations(classes: Sequence[Representative], space: FeatureSpace, threads: int) -> list[Relations]:
    def breadth(representative: Representative) -> float:
        distances = _distances(representative.sample[:BREADTH_SAMPLES], space)
        return float(np.quantile(distances[np.triu_indices(len(distances), 1)], 0.9))

    breadths = np.array([breadth(each) if len(each.sample) > 1 else np.nan for each in classes])
    known = np.sort(breadths[~np.isnan(breadths)])

    def relate(number: int, slack: float) -> Relations:
        others = known if np.isnan(breadths[number]) else np.delete(known, np.searchsorted(known, breadths[number]))
        elsewhere = float(others[len(others) // 2]) if len(others) else 0.0
        return Relations.found(classes[number], space, elsewhere, slack)

    relations = list(ordered_map(partial(relate, slack=1.0), range(len(classes)), threads))
    shares = [1 - each.is_first.mean() for each in relations if len(each.is_first)]
    if shares and np.median(shares) >= COMMON_COPIES:
        return list(ordered_map(partial(relate, slack=SLACK), range(len(classes)), threads))
    return relations


def column_scales(space: FeatureSpace) -> np.ndarray:
    """Weigh each block as its scores are, so that blocks which hardly vary don't make all images seem close."""
    scales = np.array([tap.weight**0.5 / (tap.length or 1) for tap in space.taps], np.float32)
    return np.repeat(scales, [tap.width for tap in space.taps])


def _distances(sample: np.ndarray, space: FeatureSpace) -> np.ndarray:
    vectors = unit_rows(sample * column_scales(space))
    return np.asarray((1 - vectors @ vectors.T).clip(min=0))


def copy_sets(distances: np.ndarray, may_join: np.ndarray, elsewhere: float, slack: float) -> np.ndarray:
    """Number the sets of near-copies. Average linkage, unlike single linkage, doesn't chain through a large class."""
    pairs = np.triu_indices(len(distances), 1)
    apart = np.where(may_join, distances, len(distances))[pairs]
    if apart.min() > slack * MAX_COPY_DISTANCE:
        return np.arange(len(distances))

    from scipy.cluster.hierarchy import linkage

    tree = linkage(apart.astype(np.float64), "average")
    # One long burst can supply nearly all the pairs, so the usual distance is taken between rough sets.
    first = np.unique(_cut(tree, float(np.quantile(distances[pairs], 0.99)), elsewhere, slack), return_index=True)[1]
    if len(first) >= MIN_ROUGH_SETS:
        distances, pairs = distances[np.ix_(first, first)], np.triu_indices(len(first), 1)
    return _cut(tree, float(np.median(distances[pairs])), elsewhere, slack)


def _cut(tree: np.ndarray, usual: float, elsewhere: float, slack: float) -> np.ndarray:
    """Give each image the number of the largest cluster above it that is a set of near-copies, or else its own."""
    count, children, widths = len(tree) + 1, tree[:, :2].astype(np.intp), tree[:, 2]
    gaps = np.full(2 * count - 1, np.inf)
    gaps[children] = widths[:, None]
    # A class that is mostly one burst has no usual distance of its own to go by.
    is_close = widths <= max(slack * COPY_SHARE * usual, SURE_COPY_SHARE * elsewhere)
    stands_apart = is_close & (widths <= slack * GAP_SHARE * gaps[count:])
    is_set = (widths <= slack * MAX_COPY_DISTANCE) & (stands_apart | (widths <= SURE_COPY_SHARE * usual))
    sets, is_inside = np.arange(2 * count - 1), np.zeros(2 * count - 1, bool)
    for merge in reversed(range(count - 1)):
        if is_set[merge] or is_inside[count + merge]:
            sets[children[merge]], is_inside[children[merge]] = sets[count + merge], True
    return sets[:count]


def _are_strays(distances: np.ndarray) -> np.ndarray:
    """One wrong image would teach the whitening to ignore all that sets its kind apart from the class."""
    if len(distances) < MIN_CLASS_FOR_STRAYS:
        return np.zeros(len(distances), bool)
    nearest = np.partition(distances, 1, axis=1)[:, 1]
    usual = float(np.median(nearest))
    if usual > MAX_USUAL_FOR_STRAYS:
        return np.zeros(len(distances), bool)
    return (nearest > max(STRAY_RATIO * usual, MIN_STRAY_DISTANCE)) | (1 - nearest < STRAY_COSINE_SHARE * (1 - usual))
