"""InspectionModel: turns an image's patches into a verdict, a score and boxes."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from classrep.accounts import Account, Caution, Table, counted, percent
from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded
from classrep.model.answers import Prediction, Question, Verdict
from classrep.model.base import BaseModel, GraphLooks, Heat, Output, TakeLook
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.model.inspection.head import PatchHead, add_score, score_of
from classrep.model.inspection.limit import Limits
from classrep.model.inspection.regions import regions_of

if TYPE_CHECKING:
    from classrep.features.builder import Builder
    from classrep.features.looks import Looks
    from classrep.features.patches import TiledImage

GOOD, DEFECT = "good", "defect"
# A model keeps this many good images, and so can hold out no more.
MOST_HELD_OUT = 150
# A heat map is quiet up to the first of these, and full from the second. The default limit is 1.
QUIET, FULL = 0.85, 1.35
UNCALIBRATED = (
    "This model's limit is only a guess, because no good image could be held out. "
    "Give it at least two good images that aren't near-copies; 19 or more are best."
)
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class InspectionModel(BaseModel):
    """`turns` are the places in `TURNS` of the rotations and mirrors that the folds chose."""

    patches: PatchHead
    limits: Limits
    turns: tuple[int, ...]
    is_calibrated: bool

    task = "inspect"
    answer_type = Verdict

    @property
    def lack(self) -> str | None:
        return None if self.is_calibrated else UNCALIBRATED

    @property
    def unit(self) -> float:
        """The oddness that users see as a score of 1."""
        return max(self.limits.at(DEFAULT_PASS_RATE), 1e-6)

    def check_fits(self) -> None:
        channels = self.space.taps[0].shape[0]
        if self.space.tiling is None or len(self.patches.whitening.centre) != channels or not len(self.limits.scores):
            raise ValueError("the head is for other features")

    def check(self, question: Question) -> None:
        if question.classes is not None or question.rank is not None:
            raise ClassrepError("An inspection answers only good or defect. Name no class, and sort by `defect_score`.")
        if question.pass_rate != DEFAULT_PASS_RATE and (doubt := self._doubt(question.pass_rate)):
            log.warning("%s", doubt)

    def answer(self, take: TakeLook, count: int, question: Question) -> NoReturn:
        raise ClassrepError("An inspection looks at every patch, so it needs the images and not their features.")

    def answer_images(self, looks: Looks, question: Question) -> list[Prediction]:
        return [self.verdict(image, question.pass_rate) for _, image in looks.tiled()]

    def verdict(self, image: TiledImage, pass_rate: float) -> Verdict:
        values = image.layout.joined([self.patches.matcher.oddness(patches) for patches in image.tiles()])
        score, limit = score_of(values), self.limits.at(pass_rate)
        return Verdict(
            label=DEFECT if score > limit else GOOD,
            defect_score=score / self.unit,
            familiarity=self.limits.familiarity(score) if self.is_calibrated else None,
            regions=regions_of(values, limit, image.extent) if score > limit else (),
            defect_map=(values / self.unit).astype(np.float16),
        )

    def add_outputs(self, op: Builder, looks: GraphLooks, pass_rate: float) -> dict[str, Output]:
        self.check(Question(pass_rate=pass_rate))
        values = op("Div", looks.patch_map(partial(self.patches.matcher.add_oddness, op)), self.unit)
        score = add_score(op, values)
        return {
            "defect": Output(op("Greater", score, self.limits.at(pass_rate) / self.unit), bool, [1]),
            "defect_score": Output(score, np.float32, [1]),
            "defect_map": Output(values, np.float32, ["rows", "columns"]),
            "familiarity": Output(self.limits.add_familiarity(op, op("Mul", score, self.unit)), np.float32, [1]),
        }

    def heats(self, result: Embedded, prediction: Prediction) -> list[Heat]:
        return [Heat("where it differs\nfrom good parts", heat_of(prediction))]

    def summary(self) -> dict[str, Any]:
        return {
            "calibrated": self.is_calibrated,
            "held_out_images": len(self.limits.scores) if self.is_calibrated else 0,
            "promised_pass_rate": self.limits.promised_rate if self.is_calibrated else None,
            "turns": len(self.turns),
            "defect_examples": len(self.patches.defects),
        }

    def account(self, *, by_class: bool) -> Account:
        if self.lack:
            return [Caution(self.lack)]
        scores = self.limits.scores
        account: Account = [
            self._doubt(DEFAULT_PASS_RATE)
            or f"From {counted(len(scores), 'held-out good image')}, a pass rate of up to "
            f"{_floored(self.limits.promised_rate)} can be promised. The default is {DEFAULT_PASS_RATE:.0%}."
        ]
        if self.turns:
            account.append("Rotated or mirrored good images fit the others well, so a turned part counts as good.")
        if self.limits.is_capped:
            account.append(
                "One good image is far odder than all the rest, and wasn't allowed to set the limit. "
                "Check it for a defect. If parts or photos like it are normal, add a few more of them."
            )
        if by_class:
            account.append(Table(["class", "images"], [[name, f"{n:,}"] for name, n in sorted(self.counts.items())]))
        return account

    def _doubt(self, pass_rate: float) -> str | None:
        if not self.is_calibrated or pass_rate <= self.limits.promised_rate + 1e-9:
            return None
        held_out, needed = counted(len(self.limits.scores), "held-out good image"), self.limits.images_needed(pass_rate)
        way = (
            f"{needed} unrelated good images would settle it" if needed <= MOST_HELD_OUT else "check it with `evaluate`"
        )
        return (
            f"From {held_out}, a pass rate of {_floored(self.limits.promised_rate)} can be promised. "
            f"The limit for {100 * pass_rate:g}% is an estimate; {way}."
        )


def heat_of(prediction: Prediction) -> np.ndarray:
    """Give an answer's map on the one scale that every picture uses."""
    assert prediction.defect_map is not None
    return ((prediction.defect_map.astype(np.float32) - QUIET) / (FULL - QUIET)).clip(0, 1)


def _floored(rate: float) -> str:
    return percent(int(1000 * rate + 1e-6) / 1000)
