"""Compare predictions with true labels. Classes match by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from classrep.model.predictor import Prediction

MAX_MISTAKES = 100
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Skipped:
    path: str | None
    error: str


class Judged(NamedTuple):
    truth: str
    prediction: Prediction


@dataclass(frozen=True)
class ClassResult:
    """`recall` is the class's accuracy. `precision` is None if the class was never answered."""

    images: int
    precision: float | None
    recall: float
    training_images: int


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    images: int


@dataclass(frozen=True)
class Evaluation:
    """Rates are fractions, over the images of classes that the model has; they ignore the unknown flag.

    Images of other classes (`extra_classes`) count only in `extra_flagged`, the share called unknown.
    `missing_classes` had no test image. Macro means are over the tested classes, and count a class that
    was never answered as precision 0. `mistakes` holds the most confident ones.
    """

    images: int
    top1: float
    top2: float
    top5: float
    macro_precision: float
    macro_recall: float
    unknown_rate: float | None
    calibration_error: float | None
    per_class: dict[str, ClassResult] = field(repr=False)
    confusions: list[Confusion] = field(repr=False)
    mistakes: list[Judged] = field(repr=False)
    missing_classes: list[str]
    extra_classes: dict[str, int]
    extra_flagged: float | None
    seen_in_training: int | None = None
    skipped: Sequence[Skipped] = ()

    def to_dict(self) -> dict[str, Any]:
        mistakes = [{"truth": truth} | prediction.to_dict() for truth, prediction in self.mistakes]
        summary = asdict(replace(self, mistakes=[])) | {"mistakes": mistakes}
        return summary | {"skipped": len(self.skipped), "skipped_files": summary["skipped"]}


def summarise(results: Collection[Judged], counts: dict[str, int]) -> Evaluation:
    """Score predictions that list five classes, for a model with these training `counts`."""
    known = [result for result in results if result.truth in counts]
    extra = [result for result in results if result.truth not in counts]
    pairs = Counter((truth, str(prediction.label)) for truth, prediction in known)
    tested, answered = Counter(truth for truth, _ in known), Counter(p.label for _, p in known)
    per_class = {
        label: ClassResult(
            tested[label],
            pairs[label, label] / answered[label] if answered[label] else None,
            pairs[label, label] / tested[label],
            counts[label],
        )
        for label in sorted(tested)
    }
    wrong = [result for result in known if result.truth != result.prediction.label]
    wrong.sort(key=lambda result: -(result.prediction.confidence or result.prediction.top[0].score))

    def within(rank: int) -> float:
        return float(np.mean([any(c.label == truth for c in p.top[:rank]) for truth, p in known]))

    return Evaluation(
        images=len(known),
        top1=within(1),
        top2=within(2),
        top5=within(5),
        macro_precision=float(np.mean([result.precision or 0.0 for result in per_class.values()])),
        macro_recall=float(np.mean([result.recall for result in per_class.values()])),
        unknown_rate=_flagged(known),
        calibration_error=calibration_error(known),
        per_class=per_class,
        confusions=[Confusion(*pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]],
        mistakes=wrong[:MAX_MISTAKES],
        missing_classes=sorted(counts.keys() - tested.keys()),
        extra_classes=dict(sorted(Counter(truth for truth, _ in extra).items())),
        extra_flagged=_flagged(extra),
    )


def calibration_error(results: Sequence[Judged]) -> float | None:
    """Give the expected calibration error: the gap between confidence and accuracy, over ten equal bins."""
    if results[0].prediction.confidence is None:
        return None
    confidence = np.array([prediction.confidence for _, prediction in results])
    right = np.array([truth == prediction.label for truth, prediction in results])
    bins = (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - right)).sum() / len(results))


def _flagged(results: Sequence[Judged]) -> float | None:
    if not results or results[0].prediction.unknown is None:
        return None
    return float(np.mean([bool(prediction.unknown) for _, prediction in results]))
