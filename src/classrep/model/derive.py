"""Derive a model from the representatives of its classes, with no training."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from classrep.features.pooling import pooled
from classrep.features.space import FeatureSpace
from classrep.model.bank import Bank
from classrep.model.corrections import with_corrections
from classrep.model.folds import MAX_QUERIES, Folds
from classrep.model.heads import Recipe, recipe_of
from classrep.model.held_out import HeldOut
from classrep.model.model import Model
from classrep.model.outlook import Outlook, group_effect
from classrep.model.policy import Candidates, Trial, fit_trials, outcomes
from classrep.model.related import find_relations
from classrep.model.table import SampleTable
from classrep.threads import ordered_map, serial_blas, thread_count

MIN_QUERIES = 3
# Each head at work holds its own copies of the means.
MAX_THREADS = 8


def derive(bank: Bank, space: FeatureSpace, head: str = "whitened", threads: int | None = None) -> Model:
    return derive_by(recipe_of(head), bank, space, threads)


def derive_by(recipe: Recipe, bank: Bank, space: FeatureSpace, threads: int | None = None) -> Model:
    threads = min(thread_count(threads), MAX_THREADS)
    with serial_blas():
        table, study, trials = try_on_folds(recipe, bank, space, threads)
        if not trials:
            stages, outlook = study.candidates.uncalibrated_stages(), None
        else:
            stages, outlook = [trial.stage for trial in trials], _outlook(table, study.folds, *outcomes(trials))
        stages = with_corrections(stages, table, partial(look_features, table, space))
    return Model(space, bank.counts, tuple(stages), outlook)


def try_on_folds(
    recipe: Recipe, bank: Bank, space: FeatureSpace, threads: int
) -> tuple[SampleTable, Study, list[Trial]]:
    """Give each stage with its held-out answers, or no stage if too few images could be held out."""
    classes = [bank.classes[label] for label in bank.labels]
    table = SampleTable.of(classes, find_relations(classes, space, threads))
    study = Study.of(table, space, recipe, threads)
    costs = [space.cost_of(look) for look in range(len(space.looks))]
    return table, study, [] if study.held is None else fit_trials(study.candidates, study.held, costs)


@dataclass(frozen=True, eq=False)
class Study:
    """A recipe's heads, and how they did on the folds. `held` is None if too few images could be held out."""

    folds: Folds
    candidates: Candidates
    held: HeldOut | None

    @classmethod
    def of(
        cls, table: SampleTable, space: FeatureSpace, recipe: Recipe, threads: int, limit: int = MAX_QUERIES
    ) -> Study:
        work = [(look, make) for look in range(len(space.looks)) for make in recipe(table, space, look)]
        drafts = list(ordered_map(lambda entry: entry[1](), work, threads))
        folds, candidates = Folds.of(table, limit), Candidates(drafts, [look for look, _ in work], len(table.classes))
        if len(folds.queries) < MIN_QUERIES:
            return cls(folds, candidates, None)

        def rough_scores(rows: np.ndarray) -> np.ndarray:
            looks = [look_features(table, space, look, rows) for look in range(len(space.looks))]
            scores = np.zeros((len(rows), len(table.classes)), np.float32)
            for draft, look in zip(drafts, candidates.looks, strict=True):
                scores += draft.weight * draft.head.match(looks[look]).scores
            return scores

        return cls(folds, candidates, HeldOut.of(table, folds, drafts, rough_scores, threads))


def look_features(table: SampleTable, space: FeatureSpace, look: int, rows: np.ndarray) -> np.ndarray:
    return pooled(table.features(rows, space.columns[look]), space.taps_of(look))


def _outlook(table: SampleTable, folds: Folds, right: np.ndarray, passed: np.ndarray) -> Outlook:
    labels, class_count = table.labels[folds.queries], len(table.classes)
    tallies = (np.bincount(labels[counted], minlength=class_count) for counted in (slice(None), right, passed))
    tried, right_by_class, passed_by_class = tallies
    effect = group_effect(right, table.units[folds.queries])
    return Outlook(tried, right_by_class, passed_by_class, table.independent_counts(), effect)
