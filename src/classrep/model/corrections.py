"""Make every corrected image get the label that the user gave it, at whichever stage it stops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from classrep.model.algebra import leads
from classrep.model.heads.anchors import anchor
from classrep.model.heads.base import Match
from classrep.model.stage import Stage, stacked
from classrep.model.table import SampleTable

# A correction leads by these log odds, so that a re-saved copy, whose features move a little, still wins.
LOG_ODDS = 5.0
MIN_LEAD = 0.1
# It is also at least as familiar as this share of its class.
FAMILIARITY = 0.35


def with_corrections(
    stages: Sequence[Stage], table: SampleTable, look_features: Callable[[int, np.ndarray], np.ndarray]
) -> list[Stage]:
    """Give each stage anchors for the corrections that its other heads don't already settle.

    The folds were scored before this, so they judge a correction without itself.
    """
    rows = np.flatnonzero(table.is_corrected)
    if not len(rows):
        return list(stages)
    anchored, matches, anchor_places = [], list[np.ndarray](), list[int]()
    for stage in stages:
        matches.append(stacked(stage.heads, look_features(stage.look, rows)))
        pulls = _pulls(stage, stage.total(np.concatenate(matches, axis=-1)), table.labels[rows])
        # An earlier stage's anchors have no say here.
        weights = [np.insert(each, anchor_places, 0) for each in (stage.score_weights, stage.likeness_weights)]
        heads = stage.heads
        if (needed := (pulls[0] > 0) | (pulls[1] > 0)).any():
            own_pulls = pulls[0][needed], pulls[1][needed]
            heads += (anchor(table, rows[needed], own_pulls, partial(look_features, stage.look)),)
            weights = [np.append(each, np.float32(1)) for each in weights]
            anchor_places.append(len(stage.score_weights))
        anchored.append(replace(stage, heads=heads, score_weights=weights[0], likeness_weights=weights[1]))
    return anchored


def _pulls(stage: Stage, match: Match, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give what each correction's score and likeness lack."""
    own = np.arange(len(labels)), labels
    wanted_lead = max(MIN_LEAD, LOG_ODDS / stage.calibration.softmax.sharpness if stage.calibration else 0)
    score_pulls = (wanted_lead - leads(match.scores)[own]).clip(min=0) * (match.scores.shape[1] > 1)
    if stage.calibration is None:
        return score_pulls, np.zeros(len(labels))
    scores, familiarity = match.scores.copy(), stage.calibration.familiarity
    scores[own] += score_pulls
    shortfall = familiarity.cut(FAMILIARITY) - familiarity.typicality(Match(scores, match.likeness))[own]
    distances = -match.likeness[own]
    return score_pulls, distances * (1 - np.exp(-shortfall.clip(min=0) * familiarity.spreads[labels]))
