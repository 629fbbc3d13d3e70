"""The gap between two domains (CRL Sections III-D, IV-B and IV-C), and drift in unlabelled images."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.embedded import Skipped, skip
from classrep.features.pooling import pooled
from classrep.model.algebra import unit_rows
from classrep.model.answers import UNCALIBRATED, Question
from classrep.model.bank import Bank
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.model.model import Model
from classrep.sources.arguments import Images, items_of

# The paper's cut-offs on the difference of medians.
NEAR, FAR = 0.05, 0.3
# Alike classes are only a problem if they are also confused: by this much more than the source's.
ACCURACY_DROP = 0.1
# Pairs are taken among at most this many classes.
MAX_CLASSES = 2000
# Drift needs a KS distance this large, and this unlikely by chance.
DRIFT_KS, DRIFT_P = 0.2, 0.01


@dataclass(frozen=True, eq=False)
class Domain:
    """One model's classes. `group_similarity` is each one's mean cosine with the others (Table V)."""

    labels: list[str]
    means: np.ndarray = field(repr=False)  # (classes, d), of length 1
    similarities: np.ndarray = field(repr=False)  # (pairs,)
    group_similarity: np.ndarray = field(repr=False)  # (classes,)
    expected_accuracy: float | None
    class_accuracy: list[float | None] = field(repr=False)

    @classmethod
    def of(cls, model: Classifier) -> Domain:
        bank, summary = model.bank_as(Bank), model.fitted.summary()
        if len(bank.labels) < 2:
            raise ClassrepError("A model has only one class, so it has no similarities between classes to compare.")
        means = np.stack([bank.classes[label].mean for label in bank.labels], dtype=np.float32)
        means = unit_rows(pooled(means, model.space.taps))
        some = means[np.random.default_rng(0).permutation(len(means))[:MAX_CLASSES]]
        each = summary.get("expected_class_accuracy", {})
        return cls(
            labels=bank.labels,
            means=means,
            similarities=(some @ some.T)[np.triu_indices(len(some), 1)],
            group_similarity=(means @ means.sum(axis=0) - 1) / (len(means) - 1),
            expected_accuracy=summary["expected_accuracy"],
            class_accuracy=[each.get(label) for label in bank.labels],
        )

    @property
    def median(self) -> float:
        return float(np.median(self.similarities))

    @property
    def correlation(self) -> float | None:
        """Spearman's correlation of expected accuracy with group similarity, if both vary."""
        accuracy = np.array(self.class_accuracy, float)
        known = ~np.isnan(accuracy)
        if known.sum() < 3 or not np.ptp(accuracy[known]) or not np.ptp(self.group_similarity[known]):
            return None
        return float(stats.spearmanr(accuracy[known], self.group_similarity[known]).statistic)

    def to_dict(self) -> dict[str, Any]:
        classes = zip(self.labels, self.group_similarity.tolist(), self.class_accuracy, strict=True)
        return {
            "expected_accuracy": self.expected_accuracy,
            "accuracy_similarity_correlation": self.correlation,
            "histogram": _histogram(self.similarities),
            "classes": {name: {"group_similarity": g, "expected_accuracy": a} for name, g, a in classes},
        }


@dataclass(frozen=True, eq=False)
class Gap:
    source: Domain
    target: Domain
    ks: float
    verdict: str
    reason: str

    def to_dict(self) -> dict[str, Any]:
        return {
            "ks": self.ks,
            "source_median": self.source.median,
            "target_median": self.target.median,
            "verdict": self.verdict,
            "reason": self.reason,
            "source": self.source.to_dict(),
            "target": self.target.to_dict(),
        }


@dataclass(frozen=True, eq=False)
class Drift:
    """`source` holds the familiarity of the model's held-out images, and `target` that of the new ones."""

    source: np.ndarray = field(repr=False)
    target: np.ndarray = field(repr=False)
    threshold: float
    expected_unknown_rate: float
    unknown_rate: float
    ks: float
    verdict: str
    reason: str
    skipped: list[Skipped]

    def to_dict(self) -> dict[str, Any]:
        return {
            "ks": self.ks,
            "source_median": float(np.median(self.source)),
            "target_median": float(np.median(self.target)),
            "images": len(self.target),
            "unknown_rate": self.unknown_rate,
            "expected_unknown_rate": self.expected_unknown_rate,
            "verdict": self.verdict,
            "reason": self.reason,
            "source": {"histogram": _histogram(self.source)},
            "target": {"histogram": _histogram(self.target)},
            "skipped": len(self.skipped),
        }


def domain_gap(source: Classifier, target: Classifier) -> Gap:
    """Compare how alike each model's representatives are, by the two-sample KS distance (Eq. 6)."""
    source.space.require_same(target.space)
    ours, theirs = Domain.of(source), Domain.of(target)
    return Gap(ours, theirs, _ks(ours.similarities, theirs.similarities)[0], *_verdict(ours, theirs))


def drift(model: Classifier, images: Images, *, pass_rate: float = DEFAULT_PASS_RATE) -> Drift:
    """Compare unlabelled images' familiarity with that of the model's own held-out images."""
    outlook, skipped = model.fitted_as(Model).outlook, list[Skipped]()
    if outlook is None:
        raise ClassrepError(UNCALIBRATED)
    # Familiarity is a rank among the held-out images, so theirs is spread evenly.
    source, threshold = np.linspace(0, 1, outlook.tried.sum() + 2)[1:-1], 1 - pass_rate
    familiarities = []
    question = Question(1, pass_rate, every_look=True)
    for result, prediction in model.predictor(question).of_items(model.embedder, items_of(images)):
        if result.error is None:
            familiarities.append(prediction.familiarity)
        else:
            skip(result.item.path, result.error, skipped)
    if not familiarities:
        raise ClassrepError("No image could be read, so there is nothing to compare.")
    target = np.array(familiarities)
    flagged, expected = int((target < threshold).sum()), 1 - pass_rate
    ks, p_value = _ks(source, target)
    # The threshold is itself an estimate, so the new images are tested against the held-out ones, not the rate.
    counts = [[flagged, len(target) - flagged], [int((source < threshold).sum()), int((source >= threshold).sum())]]
    too_many = flagged / len(target) > 2 * expected and stats.fisher_exact(counts, "greater").pvalue < DRIFT_P
    shifted = ks > DRIFT_KS and p_value < DRIFT_P and np.median(target) < np.median(source)
    reason = f"{flagged / len(target):.1%} of the images are unknown, where {expected:.1%} would be expected."
    if too_many or shifted:
        verdict, reason = "drift", f"{reason} They look less like the model's classes than its own images do."
    else:
        verdict, reason = "no drift", f"{reason} Nothing here shows that they differ from the model's own images."
    return Drift(source, target, threshold, expected, flagged / len(target), ks, verdict, reason, skipped)


def _verdict(source: Domain, target: Domain) -> tuple[str, str]:
    difference = target.median - source.median
    closer = f"The target's classes are more alike than the source's (median {difference:+.2f})"
    if difference > NEAR:
        if source.expected_accuracy is None or target.expected_accuracy is None:
            if difference >= FAR:
                return "negative transfer", f"{closer}, so expect them to be confused."
        elif target.expected_accuracy < source.expected_accuracy - ACCURACY_DROP:
            accuracies = f"{source.expected_accuracy:.0%} to {target.expected_accuracy:.0%}"
            return "negative transfer", f"{closer}, and expected accuracy falls from {accuracies}. Try `tune`."
    if set(source.labels) == set(target.labels) and abs(difference) <= NEAR:
        return "homogeneous", "The classes are the same, and are about as far apart in both."
    if difference > NEAR:
        return "heterogeneous", f"{closer}, but nothing shows that they will be confused much more."
    return "heterogeneous", "The domains differ, but the target's classes are no closer together than the source's."


def _ks(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    with np.errstate(divide="ignore", invalid="ignore"):
        result = stats.ks_2samp(one, other, method="asymp")
    return float(result.statistic), float(result.pvalue)


def _histogram(values: np.ndarray) -> dict[str, list[float]]:
    counts, edges = np.histogram(values.clip(-1, 1), 40, (-1, 1))
    return {"edges": edges.round(2).tolist(), "counts": counts.tolist()}
