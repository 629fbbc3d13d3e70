"""Derive an inspection model from its sketches. Each good image is scored by a head that never saw it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.patches import TURNS
from classrep.features.sketch import Sketch
from classrep.features.space import FeatureSpace
from classrep.model.algebra import lengths, unit_rows
from classrep.model.inspection.bank import Example, InspectionBank
from classrep.model.inspection.head import WORST, PatchHead, Whitening, oddness, sample_of, score_of
from classrep.model.inspection.limit import Limits
from classrep.model.inspection.model import GOOD, InspectionModel
from classrep.model.inspection.relations import helpful_turns, units_of
from classrep.threads import ordered_map, serial_blas, thread_count

MAX_REFERENCES = 32_000
FOLDS = 16
# Each at work holds its own copy of the references.
MAX_THREADS = 4
# A defect's patches are its image's oddest: up to this many, and within this share of the very oddest.
DEFECT_PATCHES, DEFECT_SHARE = 12, 0.75


def derive(bank: InspectionBank, space: FeatureSpace, threads: int | None = None) -> InspectionModel:
    good, bad = bank.good_and_bad()
    if not good:
        raise ClassrepError(f"An inspection needs images of good parts. Add some, in the class {GOOD!r}.")
    with serial_blas():
        whitening = _References.of(good, ()).whitening()
        units = units_of(good, whitening)
        turns = helpful_turns(good, units, whitening)
        references = _References.of(good, turns)
        plain = PatchHead(references.whitening(), references.sketches, np.zeros((0, len(whitening.centre)), np.float32))
        defects = np.concatenate([plain.defects, *(_defect_patches(plain, each) for each in bad)])
        head = PatchHead(plain.whitening, plain.good, defects)
        if is_calibrated := len(set(units.tolist())) > 1:
            scores = _held_out_scores(good, units, references, defects, min(thread_count(threads), MAX_THREADS))
        else:
            scores = _guessed_scores(good[0], head)
    return InspectionModel(space, bank.counts, head, Limits(np.sort(scores)), turns, is_calibrated)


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
        return np.concatenate([sketch.patches() for sketch in self.sketches])

    @cached_property
    def patch_owners(self) -> np.ndarray:
        return np.repeat(self.owners, list(map(len, self.sketches)))

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return _moments(self.patches)

    def whitening(self, left_out: np.ndarray | None = None) -> Whitening:
        """`left_out` marks patches to leave out."""
        gone = self.patches[:0] if left_out is None else self.patches[left_out]
        total, products = (every - own for every, own in zip(self._moments, _moments(gone), strict=True))
        return Whitening.of(len(self.patches) - len(gone), total, products)


def _moments(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    exact = patches.astype(np.float64)
    return exact.sum(axis=0), exact.T @ exact


def _defect_patches(head: PatchHead, example: Example) -> np.ndarray:
    patches = example.sketches[0].patches()
    values = head.oddness(patches)
    oddest = np.argsort(-values, kind="stable")[:DEFECT_PATCHES]
    return patches[oddest[values[oddest] >= DEFECT_SHARE * values.max()]]


def _held_out_scores(
    good: Sequence[Example], units: np.ndarray, references: _References, defects: np.ndarray, threads: int
) -> np.ndarray:
    """Score the good images, each against the patches of other folds. Related images share a fold."""
    folds = np.unique(units, return_inverse=True)[1] % FOLDS

    def scores(fold: int) -> list[float]:
        is_held = folds[references.patch_owners] == fold
        if is_held.all():
            return []
        whitening = references.whitening(is_held)
        others = unit_rows(whitening(references.patches[~is_held]))
        sample, known = sample_of(others), unit_rows(whitening(defects))
        held = (good[place].sketches[0].patches() for place in np.flatnonzero(folds == fold).tolist())
        return [score_of(oddness(whitening(patches), others, sample, known)) for patches in held]

    references.whitening()  # Fills the caches that the threads share.
    return np.concatenate(list(ordered_map(scores, np.unique(folds).tolist(), threads)))


def _guessed_scores(example: Example, head: PatchHead) -> np.ndarray:
    """With one part, its turned pictures stand in for other parts."""
    others = [sketch.patches() for sketch in example.sketches[1:]]
    if not others:
        return np.array([np.sort(lengths(head.whitening(example.sketches[0].patches())))[-WORST:].mean()])
    return np.array([score_of(head.oddness(patches)) for patches in others])
