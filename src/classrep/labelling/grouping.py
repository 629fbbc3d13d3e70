"""Gather like images around chosen ones, so that one name labels many."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from classrep.labelling.covering import nearest
from classrep.labelling.pile_map import PileMap
from classrep.model.algebra import unit_rows
from classrep.threads import serial_blas

# A group's core is its pick and the likest others, this many in all.
CORE = 4
# A member is at least this alike to the core's mean, as a share of how alike the core is to it.
MEMBER_SHARE = 0.8
# Below this likeness to the pick, an image is left out even of the core, so that a lone image stays alone.
MIN_LIKENESS = 0.3


def groups_around(pile: PileMap, picks: ArrayLike, *, size: int = 24, labelled: ArrayLike = ()) -> list[np.ndarray]:
    """Give up to `size` rows for each pick: itself, and then the likest first. No row is in two, or is `labelled`."""
    picks, groups = np.asarray(picks, np.intp), []
    with serial_blas():
        owners, likeness = nearest(pile.vectors, pile.vectors[picks])
        owners[np.asarray(labelled, np.intp)] = owners[picks] = owners[likeness < MIN_LIKENESS] = -1
        for place, pick in enumerate(picks):
            others = np.flatnonzero(owners == place)
            rows = np.concatenate([[pick], others[np.argsort(-likeness[others], kind="stable")]])
            to_core = pile.vectors[rows] @ unit_rows(pile.vectors[rows[:CORE]].sum(axis=0, keepdims=True))[0]
            least, to_core[0] = MEMBER_SHARE * to_core[:CORE].min(), np.inf
            order = np.argsort(-to_core, kind="stable")[:size]
            groups.append(rows[order[to_core[order] >= least]])
    return groups


def likest(pile: PileMap, vector: np.ndarray) -> np.ndarray:
    """Give all the rows, those most like a vector first."""
    return np.argsort(-(pile.vectors @ vector), kind="stable")
