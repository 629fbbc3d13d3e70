"""The gap between two domains (CRL Sections III-D, IV-B and IV-C)."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from classrep.accounts import LISTED, Account, Opening, Table, percent
from classrep.analysis.distributions import histogram, ks_distance
from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.pooling import pooled
from classrep.model.algebra import unit_rows
from classrep.model.bank import Bank

# The paper's cut-offs on the difference of medians.
NEAR, FAR = 0.05, 0.3
# Alike classes are only a problem if they are also confused: by this much more than the source's.
ACCURACY_DROP = 0.1
# Pairs are taken among at most this many classes.
MAX_CLASSES = 2000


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
        from scipy import stats

        return float(stats.spearmanr(accuracy[known], self.group_similarity[known]).statistic)

    def least_distinct(self, limit: int) -> np.ndarray:
        """Give the rows of the classes that are most like the others."""
        return np.argsort(-self.group_similarity, kind="stable")[:limit]

    def table(self, title: str, limit: int) -> Table:
        rows = [
            [self.labels[n], f"{self.group_similarity[n]:.3f}", percent(self.class_accuracy[n])]
            for n in self.least_distinct(limit)
        ]
        return Table([title, "similarity to the others", "expected accuracy"], rows)

    def to_dict(self) -> dict[str, Any]:
        classes = zip(self.labels, self.group_similarity.tolist(), self.class_accuracy, strict=True)
        return {
            "expected_accuracy": self.expected_accuracy,
            "accuracy_similarity_correlation": self.correlation,
            "histogram": histogram(self.similarities),
            "classes": {name: {"group_similarity": g, "expected_accuracy": a} for name, g, a in classes},
        }


@dataclass(frozen=True, eq=False)
class Gap:
    source: Domain
    target: Domain
    ks: float
    verdict: str
    opening: Opening

    @property
    def reason(self) -> str:
        return self.opening.conclusion

    def overview(self) -> Account:
        models = [
            [name, len(domain.labels), f"{domain.median:.3f}", percent(domain.expected_accuracy)]
            for name, domain in (("first", self.source), ("second", self.target))
        ]
        return [
            Table(["model", "classes", "usual similarity", "expected accuracy"], models),
            "Similarity is between two classes' average images: the nearer to 1, the more alike they are.",
        ]

    def account(self) -> Account:
        crowded = self.target.table("second model's least distinct classes", LISTED)
        return [*self.overview(), crowded, f"Verdict: {self.verdict}."]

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


def domain_gap(source: Classifier, target: Classifier) -> Gap:
    """Compare how alike each model's representatives are, by the two-sample KS distance (Eq. 6)."""
    source.space.require_same(target.space)
    ours, theirs = Domain.of(source), Domain.of(target)
    return Gap(ours, theirs, ks_distance(ours.similarities, theirs.similarities), *_verdict(ours, theirs))


def _verdict(source: Domain, target: Domain) -> tuple[str, Opening]:
    difference = target.median - source.median
    closer = "The second model's classes are more alike than the first's"
    tune = "Add images of the least distinct classes, or look for a better network with `classrep tune`."
    if difference > NEAR:
        if source.expected_accuracy is None or target.expected_accuracy is None:
            if difference >= FAR:
                return "negative transfer", Opening(f"{closer}, so expect them to be confused.", tune, "bad")
        elif target.expected_accuracy < source.expected_accuracy - ACCURACY_DROP:
            fall = f"expected accuracy falls from {source.expected_accuracy:.0%} to {target.expected_accuracy:.0%}"
            return "negative transfer", Opening(f"{closer}, and {fall}.", tune, "bad")
    measure = "There is no reason here to change the network. Measure the second model with `classrep evaluate`."
    if set(source.labels) == set(target.labels) and abs(difference) <= NEAR:
        return "homogeneous", Opening("Both models have the same classes, about as far apart.", measure, "good")
    if difference > NEAR:
        return "heterogeneous", Opening(f"{closer}, but nothing shows that they will be confused much more.", measure)
    apart = "The models differ, but the second's classes aren't much more alike than the first's."
    return "heterogeneous", Opening(apart, measure, "good")
