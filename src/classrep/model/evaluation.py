"""Compare predictions with true labels. Classes match by name."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from classrep.accounts import LISTED, Account, Opening, Table, counted, estimate, percent, some
from classrep.features.embedded import Skipped
from classrep.model.answers import Prediction
from classrep.model.outlook import wilson_interval
from classrep.model.outlook_account import are_uneven

if TYPE_CHECKING:
    from classrep.images.item import Item

MAX_MISTAKES = 100
# Pairs of classes that keep some of their images, and how many: of the mistakes, and of the class that was answered.
PICTURED_PAIRS, PAIR_MISTAKES, PAIR_EXAMPLES = 15, 4, 2
CALIBRATION_BINS = 10
# If this share of the test images were trained on, or are unknown, that matters more than any mistake.
MUCH = 0.2


class Judged(NamedTuple):
    truth: str
    prediction: Prediction


@dataclass(frozen=True)
class ClassResult:
    """`recall` is the class's accuracy. `precision` is None if the class was never answered.

    `pass_rate` is the share of its images that weren't called unknown.
    """

    images: int
    precision: float | None
    recall: float | None
    training_images: int
    pass_rate: float | None


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    images: int


class PicturedPair(NamedTuple):
    """Some images of a confusion, the surest mistakes first, and some of the class that they were taken for."""

    confusion: Confusion
    mistaken: list[Item]
    rightly_answered: list[Item]


@dataclass(frozen=True)
class Evaluation:
    """Rates are fractions, over the images of classes that the model has; they ignore the unknown flag.

    Images of other classes (`extra_classes`) count only in `extra_flagged`, the share called unknown.
    `missing_classes` had no test image. Macro means are over the tested classes, and count a class that
    was never answered as precision 0. `mistakes` holds the most confident ones, and `mistaken_items`
    their images. A model of one class can't choose wrongly, so its
    accuracies are None, and what it lets pass and flags is all there is to say.
    """

    images: int
    top1: float | None
    top2: float | None
    top5: float | None
    macro_precision: float | None
    macro_recall: float | None
    unknown_rate: float | None
    calibration_error: float | None
    per_class: dict[str, ClassResult] = field(repr=False)
    confusions: list[Confusion] = field(repr=False)
    mistakes: list[Judged] = field(repr=False)
    missing_classes: list[str]
    extra_classes: dict[str, int]
    extra_flagged: float | None
    top1_interval: list[float] | None = None
    seen_in_training: int | None = None
    skipped: Sequence[Skipped] = ()
    mistaken_items: Sequence[Item] = field(default=(), repr=False, compare=False)
    pictured: Sequence[PicturedPair] = field(default=(), repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        mistakes = [{"truth": truth} | prediction.to_dict() for truth, prediction in self.mistakes]
        summary = asdict(replace(self, mistakes=[], mistaken_items=(), pictured=())) | {"mistakes": mistakes}
        del summary["mistaken_items"], summary["pictured"]
        return summary | {"skipped": len(self.skipped), "skipped_files": summary["skipped"]}

    def account(self) -> Account:
        rows = [
            [label, f"{each.images:,}", percent(each.precision), percent(each.recall), percent(each.pass_rate)]
            for label, each in self.per_class.items()
        ]
        if self.top1 is not None:
            rows.append(["(macro mean)", "", percent(self.macro_precision), percent(self.macro_recall), ""])
        account: Account = [Table(["class", "images", "precision", "recall", "pass rate"], rows)]
        if self.confusions:
            confusions = [[each.label, each.predicted, each.images] for each in self.confusions[:LISTED]]
            account.append(Table(["class", "mistaken for", "images"], confusions, left=2))
            if len(self.confusions) > LISTED:
                account.append(f"Those are {LISTED} of {len(self.confusions):,} confused pairs; --json lists all.")
        return account + self._figures() + self.limits()

    def most_confused(self) -> list[str]:
        """Give every class that was tested or answered, those of the commonest confusions first."""
        return list(dict.fromkeys([n for c in self.confusions for n in (c.label, c.predicted)] + [*self.per_class]))

    def opening(self) -> Opening:
        images = counted(self.images, "test image")
        if self.top1 is None:
            found = f"The model has one class, and too few images to say whether {images} belong to it."
            if self.unknown_rate is not None:
                found = f"The model has one class, and accepts {percent(1 - self.unknown_rate)} of its {images}."
        else:
            right = round(self.top1 * self.images)
            found = f"The model gave the right answer for {right:,} of {images}: {percent(self.top1)}."
            if are_uneven([each.images for each in self.per_class.values()]):
                found += f" Counting every class alike, that is {percent(self.macro_recall)}."
        if (self.seen_in_training or 0) > MUCH * self.images:
            return Opening(found, "Test it on images that it wasn't built from, since these flatter it.", "bad")
        if (self.unknown_rate or 0) > MUCH:
            unknown = f"It calls {percent(self.unknown_rate)} of them unknown, although it has their classes."
            return Opening(f"{found} {unknown}", "Add training images like these, with `classrep add`.", "bad")
        if self.confusions:
            worst = self.confusions[0]
            return Opening(
                found,
                f"Its commonest mistake is to take {worst.label} for {worst.predicted} ({worst.images:,} of "
                f"{self.per_class[worst.label].images:,}). Check those labels, then add training images of both "
                "classes with `classrep add`.",
            )
        if self.top1 is None:
            return Opening(found, "Test it with a folder of other things too, to see how many it calls unknown.")
        return Opening(found, "Use it on new images, with `classrep predict`.", "good")

    def _figures(self) -> Account:
        account: Account = []
        if self.top1 is None:
            account.append(
                "With one class there is no accuracy. What counts is which images pass, and which are called unknown."
            )
        else:
            if are_uneven([each.images for each in self.per_class.values()]):
                account.append(f"Accuracy as the mean over classes: {percent(self.macro_recall)}.")
            account.append(
                f"Accuracy on {counted(self.images, 'image')}: top-1 {estimate(self.top1, self.top1_interval)}, "
                f"top-2 {percent(self.top2)}, top-5 {percent(self.top5)}."
            )
        if self.unknown_rate is not None:
            error = "" if self.calibration_error is None else f" Calibration error: {self.calibration_error:.3f}."
            account.append(f"Called unknown: {percent(self.unknown_rate)}.{error}")
        return account

    def limits(self) -> Account:
        """Say what the figures leave out, or overstate."""
        account: Account = []
        if self.missing_classes:
            account.append(f"Not tested, for lack of images: {some(self.missing_classes)}.")
        if self.extra_classes:
            images = counted(sum(self.extra_classes.values()), "image")
            flagged = "" if self.extra_flagged is None else f"; {percent(self.extra_flagged)} were called unknown"
            account.append(
                f"Not in the model, so left out of the accuracy: {some(self.extra_classes)} ({images}{flagged})."
            )
        return account + flattery(self.seen_in_training)


def flattery(seen_in_training: int | None) -> Account:
    if not seen_in_training:
        return []
    return [f"The model was built from {seen_in_training:,} of these images, so the figures flatter it."]


def summarise(results: Collection[Judged], counts: Mapping[str, int]) -> Evaluation:
    """Score predictions that list five classes, for a model with these training `counts`."""
    known = [result for result in results if result.truth in counts]
    extra = [result for result in results if result.truth not in counts]
    pairs = Counter((truth, str(prediction.label)) for truth, prediction in known)
    answered, tested, has_rivals = Counter(p.label for _, p in known), defaultdict(list), len(counts) > 1
    for result in known:
        tested[result.truth].append(result)
    per_class = {
        label: ClassResult(
            len(own),
            pairs[label, label] / answered[label] if answered[label] and has_rivals else None,
            pairs[label, label] / len(own) if has_rivals else None,
            counts[label],
            None if (flagged := _flagged(own)) is None else 1 - flagged,
        )
        for label, own in sorted(tested.items())
    }
    wrong = [result for result in known if result.truth != result.prediction.label]
    wrong.sort(key=lambda result: -(result.prediction.confidence or result.prediction.top[0].score))

    def mean(values: Iterable[float | None]) -> float | None:
        return float(np.mean([value or 0.0 for value in values])) if has_rivals else None

    def within(rank: int) -> float | None:
        return mean(any(c.label == truth for c in p.top[:rank]) for truth, p in known)

    return Evaluation(
        images=len(known),
        top1=(top1 := within(1)),
        top1_interval=None if top1 is None else wilson_interval(top1, len(known)),
        top2=within(2),
        top5=within(5),
        macro_precision=mean(result.precision for result in per_class.values()),
        macro_recall=mean(result.recall for result in per_class.values()),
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
