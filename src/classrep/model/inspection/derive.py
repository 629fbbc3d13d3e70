"""Derive an inspection model from its sketches. Each good image is scored by a head that never saw it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.patches import TURNS
from classrep.features.sketch import Sketch
from classrep.features.space import FeatureSpace
from classrep.model.inspection.bank import BRIEF, Example, InspectionBank
from classrep.model.inspection.head import Matcher, Moments, PatchHead, Whitening, patches_of, score_of
from classrep.model.inspection.limit import Limits
from classrep.model.inspection.model import GOOD, InspectionModel
from classrep.model.inspection.relations import Relations, helpful_turns
from classrep.threads import ordered_map, serial_blas, thread_count

MAX_REFERENCES = 32_000
FOLDS = 16
# Each at work holds its own copy of the references.
MAX_THREADS = 4
# A defect is the mean of its image's oddest patches: up to this many, and within this share of the very oddest.
DEFECT_PATCHES, DEFECT_SHARE = 8, 0.75
# They also show the part itself, so this share of their nearest good patches is taken off.
PART_SHARE = 0.5


def derive(bank: InspectionBank, space: FeatureSpace, threads: int | None = None) -> InspectionModel:
    good, bad = bank.good_and_bad()
    if not good:
        raise ClassrepError(f"An inspection needs images of good parts. Add some, in the class {GOOD!r}.")
    with serial_blas():
        upright = _References.of(good, ())
        relations = Relations.of(good, upright.whitening)
        turns = helpful_turns(good, relations.units, upright.whitening)
        references = _References.of(good, turns) if turns else upright
        if len(references.sketches) <= len(good):
            turns = ()  # So many upright images leave no room for turned ones.
        head = PatchHead(references.whitening, references.sketches, _defects(references, bad))
        scores = _held_out_scores(good, relations, references, head.defects, min(thread_count(threads), MAX_THREADS))
        if not (is_calibrated := len(scores) > 0):
            scores = _guessed_scores(good[0], head)
    return InspectionModel(space, bank.counts, head, Limits.of(scores), turns, is_calibrated)


@dataclass(frozen=True, eq=False)
class _References:
    """The sketches that stand for good parts. `owners` gives each one's place among the good examples."""

    sketches: tuple[Sketch, ...]
    owners: np.ndarray

    @classmethod
    def of(cls, good: Sequence[Example], turns: Sequence[int]) -> _References:
        """Upright sketches come first. Turned ones fill what room is left."""
        offered = [(place, each.sketches[0]) for place, each in enumerate(good)]
        turned = [(place, each.sketches[1:]) for place, each in enumerate(good) if len(each.sketches) > len(TURNS)]
        offered += [(place, sketches[turn]) for place, sketches in turned for turn in turns]
        room = int(np.searchsorted(np.cumsum([len(sketch) for _, sketch in offered]), MAX_REFERENCES, "right"))
        return cls(tuple(sketch for _, sketch in offered[:room]), np.array([place for place, _ in offered[:room]]))

    @cached_property
    def patches(self) -> np.ndarray:
        return patches_of(self.sketches)

    @cached_property
    def patch_owners(self) -> np.ndarray:
        return np.repeat(self.owners, list(map(len, self.sketches)))

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.patches)

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening.of(self.moments)

    def matcher_without(self, left_out: np.ndarray, defects: np.ndarray) -> Matcher:
        """`left_out` marks the patches that it never sees."""
        whitening = Whitening.of(self.moments.without(Moments.of(self.patches[left_out])))
        return Matcher(whitening, self.patches[~left_out], defects)


def _defects(references: _References, bad: Sequence[Example]) -> np.ndarray:
    """Give one patch for each bad image, which points the way in which its defect differs from good parts."""
    whitening, defects = references.whitening, references.patches[:0]
    if not bad:
        return defects
    matcher = Matcher(whitening, references.patches, defects)
    for example in bad:
        values = matcher.oddness(patches := example.sketches[0].patches())
        oddest = np.argsort(-values, kind="stable")[:DEFECT_PATCHES]
        own = patches[oddest[values[oddest] >= DEFECT_SHARE * values.max()]]
        nearest = references.patches[(matcher.good @ whitening(own).T).argmax(axis=0)]
        defects = np.vstack([defects, (own - PART_SHARE * (nearest - whitening.centre)).mean(axis=0)])
    return defects


def _held_out_scores(
    good: Sequence[Example], relations: Relations, references: _References, defects: np.ndarray, threads: int
) -> np.ndarray:
    """Score the good images, each against the patches of other folds. Related images share a fold."""
    folds = np.unique(relations.units, return_inverse=True)[1] % FOLDS

    def scores(fold: int) -> list[_HeldOut]:
        is_held = folds[references.patch_owners] == fold
        if is_held.all():
            return []
        matcher = references.matcher_without(is_held, defects)
        maps = (
            matcher.oddness(each.sketches[0].patches()) for each in compress(good, (folds == fold) & relations.is_first)
        )
        return [_HeldOut(score_of(each), score_of(each[: BRIEF.upright]), len(each) > BRIEF.upright) for each in maps]

    held = [each for own in ordered_map(scores, np.unique(folds).tolist(), threads) for each in own]
    # A brief sketch misses a few odd patches. The full ones show by how much that lowers a score.
    ratios = [each.score / each.brief_score for each in held if each.is_full and each.brief_score > 0]
    shortfall = np.mean(ratios) if ratios else 1.0
    return np.array([each.score * (1.0 if each.is_full else shortfall) for each in held])


class _HeldOut(NamedTuple):
    score: float
    brief_score: float
    is_full: bool


def _guessed_scores(example: Example, head: PatchHead) -> np.ndarray:
    """With one part, half of its patches are scored against the other half."""
    patches = example.sketches[0].patches()
    return np.array([score_of(Matcher(head.whitening, patches[::2], head.defects).oddness(patches[1::2]))])
