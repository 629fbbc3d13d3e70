"""Compare an inspection's verdicts with the truth: escapes against false rejects, and maps against masks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from classrep.accounts import Account, Table, counted, estimate, percent
from classrep.features.embedded import Skipped
from classrep.model.answers import Prediction
from classrep.model.evaluation import MAX_MISTAKES, flattery
from classrep.model.inspection.model import DEFECT, GOOD
from classrep.model.outlook import wilson_interval

if TYPE_CHECKING:
    from classrep.images.item import Item

# Pixels are counted in bins of score, which bounds the memory that judging maps takes.
BINS, HIGHEST_BINNED = 1024, 8.0
TABLED_FALSE_REJECTS = (0.0, 0.01, 0.05, 0.1, 0.2)


class MapCheck(NamedTuple):
    """One image's sound and defective pixels, counted by score. `touches` says whether its first box hit the defect."""

    sound: np.ndarray
    defective: np.ndarray
    touches: bool | None

    @classmethod
    def of(cls, values: np.ndarray, mask: np.ndarray, touches: bool | None) -> MapCheck:
        bins = (values * (BINS / HIGHEST_BINNED)).astype(int).clip(0, BINS - 1)
        return cls(np.bincount(bins[~mask], minlength=BINS), np.bincount(bins[mask], minlength=BINS), touches)


class Inspected(NamedTuple):
    item: Item
    verdict: Prediction
    map_check: MapCheck | None = None

    @property
    def score(self) -> float:
        return float(self.verdict.defect_score or 0)


@dataclass(frozen=True)
class KindResult:
    images: int
    caught: float
    auroc: float | None


@dataclass(frozen=True)
class CurvePoint:
    """What happens if every part that scores over `limit` is rejected."""

    limit: float
    false_rejects: float
    escapes: float


@dataclass(frozen=True)
class MapResult:
    """`first_box_touches` is the share of the caught defects with a mask whose first region overlaps it."""

    images: int
    pixel_auroc: float | None
    first_box_touches: float | None


@dataclass(frozen=True)
class InspectionEvaluation:
    """Rates are fractions, or None with no images. `auroc` is the chance that a defect outscores a good part."""

    pass_rate: float
    good_images: int
    defect_images: int
    auroc: float | None
    caught: float | None
    false_rejects: float | None
    by_kind: dict[str, KindResult]
    curve: list[CurvePoint] = field(repr=False)
    maps: MapResult | None
    inspected: Sequence[Inspected] = field(repr=False, compare=False)
    seen_in_training: int | None
    skipped: Sequence[Skipped]

    @property
    def escaped(self) -> list[Inspected]:
        """The defects that passed, the most clearly first."""
        return sorted(self._with(is_good=False, answer=GOOD), key=lambda each: each.score)

    @property
    def rejected(self) -> list[Inspected]:
        """The good parts that didn't pass, the most clearly first."""
        return sorted(self._with(is_good=True, answer=DEFECT), key=lambda each: -each.score)

    @property
    def found(self) -> list[Inspected]:
        return self._with(is_good=False, answer=DEFECT)

    @property
    def passed(self) -> list[Inspected]:
        return self._with(is_good=True, answer=GOOD)

    def to_dict(self) -> dict[str, Any]:
        plain = ("pass_rate", "good_images", "defect_images", "auroc", "caught", "false_rejects", "seen_in_training")
        mistakes = [*self.escaped[:MAX_MISTAKES], *self.rejected[:MAX_MISTAKES]]
        return {name: getattr(self, name) for name in plain} | {
            "images": len(self.inspected),
            "escapes": None if self.caught is None else 1 - self.caught,
            "by_kind": {kind: asdict(result) for kind, result in self.by_kind.items()},
            "curve": list(map(asdict, self.curve)),
            "maps": self.maps and asdict(self.maps),
            "mistakes": [{"truth": each.item.label} | each.verdict.to_dict() for each in mistakes],
            "skipped": len(self.skipped),
            "skipped_files": list(map(asdict, self.skipped)),
        }

    def conclusion(self) -> str:
        def rate(value: float | None, count: int, noun: str, verb: str) -> str:
            if value is None:
                return f"No {noun} was tested."
            return f"Of {counted(count, noun)}, {estimate(value, wilson_interval(value, count))} were {verb}."

        caught = rate(self.caught, self.defect_images, "defective part", "caught")
        return f"{caught} {rate(self.false_rejects, self.good_images, 'good part', 'rejected')}"

    def details(self) -> Account:
        account: Account = []
        if self.by_kind:
            rows = [[kind, f"{r.images:,}", percent(r.caught), percent(r.auroc)] for kind, r in self.by_kind.items()]
            account.append(Table(["kind of defect", "images", "caught", "AUROC"], rows))
        if len(self.by_kind) > 1 and not self.good_images:
            account.append(f"All of those count as defects. If one holds good parts, name it `{GOOD}`.")
        if self.curve:
            points = ([p for p in self.curve if p.false_rejects <= most][-1] for most in TABLED_FALSE_REJECTS)
            rows = [[f"{p.limit:.2f}", percent(p.false_rejects), percent(p.escapes)] for p in dict.fromkeys(points)]
            account.append(Table(["a limit on the score of", "good parts rejected", "defects that escape"], rows))
            account.append(f"AUROC, the chance that a defect scores higher than a good part: {percent(self.auroc)}.")
        if self.maps:
            account.append(
                f"On {counted(self.maps.images, 'defect')} with a mask, the AUROC of pixels is "
                f"{percent(self.maps.pixel_auroc)}."
            )
            if (touches := self.maps.first_box_touches) is not None:
                account.append(f"The first box touches the defect in {percent(touches)} of those that were caught.")
        return account + flattery(self.seen_in_training)

    def account(self) -> Account:
        return [self.conclusion(), *self.details()]

    def _with(self, *, is_good: bool, answer: str) -> list[Inspected]:
        return [each for each in self.inspected if (each.item.label == GOOD, each.verdict.label) == (is_good, answer)]


def summarise(
    inspected: Sequence[Inspected], pass_rate: float, seen_in_training: int | None, skipped: Sequence[Skipped]
) -> InspectionEvaluation:
    kinds = defaultdict(list)
    for each in inspected:
        kinds[str(each.item.label)].append(each)
    good = kinds.pop(GOOD, [])
    bad = [each for own in kinds.values() for each in own]
    return InspectionEvaluation(
        pass_rate=pass_rate,
        good_images=len(good),
        defect_images=len(bad),
        auroc=_image_auroc(good, bad),
        caught=_rejected(bad) if bad else None,
        false_rejects=_rejected(good) if good else None,
        by_kind={k: KindResult(len(own), _rejected(own), _image_auroc(good, own)) for k, own in sorted(kinds.items())},
        curve=_curve(good, bad) if good and bad else [],
        maps=_map_result(good, bad),
        inspected=[each._replace(map_check=None) for each in inspected],
        seen_in_training=seen_in_training,
        skipped=skipped,
    )


def _rejected(images: Sequence[Inspected]) -> float:
    return float(np.mean([each.verdict.label == DEFECT for each in images]))


def _auroc(sound: np.ndarray, defective: np.ndarray) -> float | None:
    """From the numbers of each at every score, lowest first. A tie counts as half."""
    pairs = float(sound.sum()) * float(defective.sum())
    return float(defective @ (np.cumsum(sound) - sound / 2) / pairs) if pairs else None


def _image_auroc(good: Sequence[Inspected], bad: Sequence[Inspected]) -> float | None:
    levels, places = np.unique([each.score for each in (*good, *bad)], return_inverse=True)
    return _auroc(*(np.bincount(own, minlength=len(levels)) for own in np.split(places, [len(good)])))


def _curve(good: Sequence[Inspected], bad: Sequence[Inspected]) -> list[CurvePoint]:
    """Give a point at the highest score and at each good part's, from the highest down."""
    sound, defective = (np.sort([each.score for each in own]) for own in (good, bad))
    limits = np.unique([0.0, *sound, max(sound[-1], defective[-1])])[::-1]
    rejects, escapes = len(sound) - np.searchsorted(sound, limits, "right"), np.searchsorted(defective, limits, "right")
    return list(map(CurvePoint, limits.tolist(), (rejects / len(sound)).tolist(), (escapes / len(defective)).tolist()))


def _map_result(good: Sequence[Inspected], bad: Sequence[Inspected]) -> MapResult | None:
    masked = [each.map_check for each in bad if each.map_check]
    if not masked:
        return None
    checks = masked + [each.map_check for each in good if each.map_check]
    sound, defective = np.sum([(check.sound, check.defective) for check in checks], axis=0)
    touches = [check.touches for check in masked if check.touches is not None]
    return MapResult(len(masked), _auroc(sound, defective), float(np.mean(touches)) if touches else None)
