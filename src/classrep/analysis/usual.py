"""Usual: how familiar a model finds its own held-out images, class by class.

Some classes always seem less familiar than others, so new images are compared with those that got the same answers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.model.answers import UNCALIBRATED
from classrep.model.bank import Bank
from classrep.model.derive import MAX_THREADS, try_on_folds
from classrep.model.heads import recipe_of
from classrep.model.model import Model
from classrep.threads import serial_blas

# A class's own figures are pulled to the model's by this many images: for its familiarity, and for its unknown rate.
LEVEL_PRIOR, RATE_PRIOR = 3.0, 10.0
# Ranks this extreme rest on too few images to tell apart.
LEAST_FAMILIARITY = 0.002


def deviations(familiarity: np.ndarray) -> np.ndarray:
    """Turn ranks from 0 to 1 into standard deviations from the middle, which can be averaged."""
    return np.asarray(ndtri(familiarity.clip(LEAST_FAMILIARITY, 1 - LEAST_FAMILIARITY)))


@dataclass(frozen=True, eq=False)
class Usual:
    """Methods take the `shares` of the classes among the answers for new images."""

    familiarity: np.ndarray  # (held-out images,)
    answers: np.ndarray  # (held-out images,) classes' numbers; empty if the model kept no images
    counts: np.ndarray  # (classes,) how many got that answer
    levels: np.ndarray  # (classes,) the mean of their `deviations`
    unknown_rates: np.ndarray  # (classes,)

    @classmethod
    def of(cls, model: Classifier, pass_rate: float) -> Usual:
        fitted = model.fitted_as(Model)
        if fitted.outlook is None:
            raise ClassrepError(UNCALIBRATED)
        # Without the images' features, all that is known is that familiarity is a rank, and so is spread evenly.
        familiarity = np.linspace(0, 1, fitted.outlook.tried.sum() + 2)[1:-1]
        answers, unknown = np.zeros(0, int), np.zeros(0, bool)
        if model.contents.has_bank:
            familiarity, answers, unknown = _held_out(model, pass_rate) or (familiarity, answers, unknown)
        own, classes = deviations(familiarity), len(fitted.labels)
        counts, sums, flagged = (np.bincount(answers, each, classes) for each in (None, own[: len(answers)], unknown))
        levels = (sums + LEVEL_PRIOR * own.mean()) / (counts + LEVEL_PRIOR)
        rates = (flagged + RATE_PRIOR * (1 - pass_rate)) / (counts + RATE_PRIOR)
        return cls(familiarity, answers, counts, levels, rates)

    def sample(self, shares: np.ndarray) -> np.ndarray:
        """Give the familiarities that held-out images would have, if their classes were mixed in these shares."""
        each = shares / (self.counts + LEVEL_PRIOR)
        weights = np.full(len(self.familiarity), LEVEL_PRIOR * each.sum() / len(self.familiarity))
        weights[: len(self.answers)] += each[self.answers]
        ranks = np.linspace(0, 1, len(weights) + 2)[1:-1]
        return np.asarray(np.quantile(self.familiarity, ranks, weights=weights, method="inverted_cdf"))

    def support(self, shares: np.ndarray, prior: float) -> float:
        """Give the number of held-out images that a figure for this mix of classes is worth."""
        return min(len(self.familiarity), 1 / float(shares**2 @ (1 / (self.counts + prior))))


def _held_out(model: Classifier, pass_rate: float) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Run the folds again, since a model keeps only their summary."""
    bank, labels = model.bank_as(Bank), model.fitted.labels
    recipe, threads = recipe_of(model.contents.head), min(model.embedder.threads, MAX_THREADS)
    with serial_blas():
        _, study, trials = try_on_folds(recipe, bank, model.space, threads)
    if (held := study.held) is None:
        return None
    last = trials[-1]
    answers = held.classes[np.arange(len(held.labels)), last.match.scores.argmax(axis=1)]
    unknown = last.typicality < last.calibration.familiarity.cut(1 - pass_rate)
    for trial in trials[:-1]:
        unknown &= ~trial.stage.stops(trial.probabilities.max(axis=1), trial.typicality, pass_rate)
    numbers = {label: number for number, label in enumerate(labels)}
    in_model_order = np.array([numbers[label] for label in bank.labels])
    return last.calibration.familiarity.of(last.typicality), in_model_order[answers], unknown
