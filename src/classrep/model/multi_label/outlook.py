"""LabelOutlook: how well a model should do, going by its held-out images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from classrep.accounts import LISTED, Account, Caution, Table, counted, percent, some
from classrep.model.multi_label.metrics import LabelResult, mean_of

UNCALIBRATED = (
    "This model's probabilities are guesses, because too few images could be held out. Give some label at least two "
    "unrelated images that show it, and two that don't: not near-copies, nor of one group."
)
FIGURES = ("average_precision", "precision", "recall")


@dataclass(frozen=True)
class LabelOutlook:
    """The first two fields have an entry for each label. A result is None if the label couldn't be held out."""

    results: tuple[LabelResult | None, ...]
    leans_on_unlabelled: tuple[bool, ...]
    sampled_images: int
    independent_images: int

    @property
    def is_calibrated(self) -> bool:
        return any(self.results)

    def summary(self, labels: Sequence[str]) -> dict[str, Any]:
        """Without sure negatives, a label's recall can be measured, but not its precision."""
        measured = [
            None if leans else result for result, leans in zip(self.results, self.leans_on_unlabelled, strict=True)
        ]
        by_label = {
            f"expected_class_{figure}": {
                label: result and getattr(result, figure)
                for label, result in zip(labels, self.results if figure == "recall" else measured, strict=True)
            }
            for figure in FIGURES
        }
        return by_label | {
            "calibrated": self.is_calibrated,
            "expected_mean_ap": mean_of(result.average_precision for result in measured if result),
            "expected_macro_f1": mean_of(result.f1 for result in measured if result),
            "sampled_images": self.sampled_images,
            "independent_images": self.independent_images,
            "needs_more_images": [label for label, result in zip(labels, self.results, strict=True) if not result],
            "needs_negatives": [label for label, leans in zip(labels, self.leans_on_unlabelled, strict=True) if leans],
        }


def outlook_account(summary: Mapping[str, Any], counts: Mapping[str, int], *, by_class: bool) -> Account:
    account: Account = []
    if summary["independent_images"] < summary["sampled_images"]:
        independent = counted(summary["independent_images"], "independent image")
        account.append(f"Near-copies count once, which leaves {independent}.")
    if not summary["calibrated"]:
        account.append(Caution(UNCALIBRATED))
    elif summary["needs_more_images"]:
        account.append(f"Too few unrelated images, with or without it, to test: {some(summary['needs_more_images'])}.")
    if summary["expected_mean_ap"] is not None:
        account.append(
            f"Expected mean average precision: {percent(summary['expected_mean_ap'])}, and macro F1: "
            f"{percent(summary['expected_macro_f1'])}, from held-out images."
        )
    areas = summary["expected_class_average_precision"]
    weak = sorted((area, label) for label, area in areas.items() if area is not None and area < 0.995)
    if weak and not by_class:
        account.append(f"Weakest labels: {', '.join(f'{label} {area:.0%}' for area, label in weak[:LISTED])}.")
    if summary["needs_negatives"]:
        account.append(
            f"Most images are unlabelled for {some(summary['needs_negatives'])}, so precision can't be measured "
            "there. To measure it, add a table in which more images have all their labels."
        )
    if by_class:
        rows = [
            [
                label,
                f"{count:,}",
                *(percent(summary[f"expected_class_{figure}"][label]) for figure in FIGURES),
                percent(summary["thresholds"][label]),
            ]
            for label, count in sorted(counts.items())
        ]
        account.append(Table(["label", "images", "average precision", "precision", "recall", "threshold"], rows))
    return account
