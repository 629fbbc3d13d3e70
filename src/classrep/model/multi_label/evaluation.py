"""Compare a multi-label model's answers with the true labels. Labels match by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from classrep.accounts import Account, Table, counted, percent, some
from classrep.features.embedded import Skipped
from classrep.model.answers import Prediction
from classrep.model.evaluation import CALIBRATION_BINS, MAX_MISTAKES, flattery
from classrep.model.multi_label.metrics import LabelResult, mean_of
from classrep.model.multi_label.records import Record, membership

if TYPE_CHECKING:
    from classrep.images.item import Item


class Judged(NamedTuple):
    item: Item
    record: Record
    prediction: Prediction


class Mistake(NamedTuple):
    """One label that an image has and wasn't given, or else was given and doesn't have."""

    item: Item
    label: str
    is_missed: bool
    probability: float

    def to_dict(self) -> dict[str, Any]:
        kind = "missed" if self.is_missed else "false"
        place = Prediction(self.item.path, time=self.item.time).to_dict()
        place = {name: place[name] for name in ("path", "time") if name in place}
        return place | {"label": self.label, "kind": kind, "probability": self.probability}


@dataclass(frozen=True)
class LabelEvaluation:
    """Rates are fractions. Means are over the labels that some test image shows; `missing_classes` are the others.

    An image counts only for the labels that it was judged for. `extra_classes` aren't in the model. `exact` is the
    share of images with no mistake, and `mistakes` holds the surest ones.
    """

    images: int
    mean_ap: float | None
    macro_f1: float | None
    macro_precision: float | None
    macro_recall: float | None
    micro_f1: float | None
    exact: float
    calibration_error: float | None
    per_class: dict[str, LabelResult] = field(repr=False)
    mistakes: list[Mistake] = field(repr=False)
    mistake_count: int
    missing_classes: list[str]
    extra_classes: dict[str, int]
    seen_in_training: int | None = None
    skipped: Sequence[Skipped] = ()

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "per_class": {label: asdict(result) for label, result in self.per_class.items()},
            "mistakes": [mistake.to_dict() for mistake in self.mistakes],
            "skipped": len(self.skipped),
            "skipped_files": list(map(asdict, self.skipped)),
        }

    def account(self) -> Account:
        rows = [
            [label, f"{each.images:,}", *map(percent, (each.average_precision, each.precision, each.recall, each.f1))]
            for label, each in self.per_class.items()
        ]
        means = self.mean_ap, self.macro_precision, self.macro_recall, self.macro_f1
        header = ["label", "images", "average precision", "precision", "recall", "F1"]
        account: Account = [Table(header, [*rows, ["(macro mean)", "", *map(percent, means)]])] if rows else []
        account.append(self.conclusion())
        if self.calibration_error is not None:
            account.append(
                f"Images with exactly the right labels: {percent(self.exact)}. "
                f"Calibration error: {self.calibration_error:.3f}."
            )
        if self.missing_classes:
            account.append(f"Not tested, for lack of images: {some(self.missing_classes)}.")
        if self.extra_classes:
            account.append(f"Not in the model, so left out: {some(self.extra_classes)}.")
        return account + flattery(self.seen_in_training)

    def conclusion(self) -> str:
        if self.mean_ap is None:
            return f"None of the {counted(self.images, 'image')} shows a label of the model."
        return (
            f"On {counted(self.images, 'image')}, the mean average precision is {percent(self.mean_ap)}, "
            f"and the macro F1 {percent(self.macro_f1)}."
        )


def summarise(images: Sequence[Judged], counts: Mapping[str, int]) -> LabelEvaluation:
    labels, answers = sorted(counts), [image.prediction for image in images]
    chances = np.array([[(answer.probabilities or {})[label] for label in labels] for answer in answers])
    given = membership([frozenset(answer.labels or ()) for answer in answers], labels)
    shown = membership([image.record.shown for image in images], labels)
    judged = membership([image.record.judged for image in images], labels)
    per_class = {
        label: LabelResult.of(chances[rows, column], given[rows, column], shown[rows, column], np.ones(rows.sum()))
        for column, (label, rows) in enumerate(zip(labels, judged.T, strict=True))
        if shown[:, column].any()
    }
    is_wrong, gaps, results = judged & (given != shown), chances - shown, per_class.values()
    surest = np.argwhere(is_wrong)[np.argsort(-np.abs(gaps[is_wrong]), kind="stable")[:MAX_MISTAKES]]
    bins = (chances[judged] * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    hits, others = int((given & shown).sum()), (label for each in images for label in each.record.shown - counts.keys())
    return LabelEvaluation(
        images=len(images),
        mean_ap=mean_of(result.average_precision for result in results),
        macro_f1=mean_of(result.f1 for result in results),
        macro_precision=mean_of(result.precision or 0.0 for result in results),
        macro_recall=mean_of(result.recall for result in results),
        micro_f1=2 * hits / (2 * hits + int(is_wrong.sum())) if per_class else None,
        exact=float(1 - is_wrong.any(axis=1).mean()),
        calibration_error=float(np.abs(np.bincount(bins, gaps[judged])).sum() / len(bins)) if len(bins) else None,
        per_class=per_class,
        mistakes=[Mistake(images[r].item, labels[c], bool(shown[r, c]), float(chances[r, c])) for r, c in surest],
        mistake_count=int(is_wrong.sum()),
        missing_classes=[label for label in labels if label not in per_class],
        extra_classes=dict(sorted(Counter(others).items())),
    )
