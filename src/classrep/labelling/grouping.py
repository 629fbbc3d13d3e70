"""Gather like images around chosen ones, so that one name labels many."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from classrep.labelling.pile_map import PileMap


def groups_around(pile: PileMap, picks: ArrayLike, *, size: int = 24, labelled: ArrayLike = ()) -> list[np.ndarray]:
    """Give up to `size` rows for each pick: itself, and then the likest first. No row is in two, or is `labelled`."""
    picks = np.asarray(picks, np.intp)
    if not len(picks):
        return []
    likeness = pile.vectors @ pile.vectors[picks].T
    owners, closeness = likeness.argmax(axis=1), likeness.max(axis=1)
    owners[np.asarray(labelled, np.intp)] = -1
    owners[picks], closeness[picks] = np.arange(len(picks)), np.inf
    members = (np.flatnonzero((owners == number) & (closeness > 0.5)) for number in range(len(picks)))
    return [rows[np.argsort(-closeness[rows], kind="stable")[:size]] for rows in members]


def likest(pile: PileMap, vector: np.ndarray) -> np.ndarray:
    """Give all the rows, those most like a vector first."""
    return np.argsort(-(pile.vectors @ vector), kind="stable")
