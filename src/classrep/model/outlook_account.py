"""Say in words how well a classifier should do."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from classrep.accounts import LISTED, Account, Caution, Table, counted, estimate, percent, some, span
from classrep.errors import worded
from classrep.model.answers import UNCALIBRATED

# Classes are uneven if the largest has this many times the images of the smallest.
UNEVEN_RATIO = 2


def are_uneven(counts: Collection[int]) -> bool:
    return max(counts) >= UNEVEN_RATIO * min(counts)


def outlook_account(summary: Mapping[str, Any], counts: Mapping[str, int], *, by_class: bool) -> Account:
    """Give the expected accuracy, and that of each class or else of the weakest."""
    account: Account = []
    if (independent := summary.get("independent_images")) and independent < sum(counts.values()):
        account.append(f"Near-copies count once, which leaves {counted(independent, 'independent image')}.")
    if not summary["calibrated"]:
        account.append(Caution(UNCALIBRATED))
    elif summary["expected_accuracy"] is None:
        inspect = worded(python='`task="inspect"`', command="--task inspect")
        account.append(
            "With one class there is no accuracy to expect. The model can only say which images are unlike these. "
            f"To find defects in parts, fit with {inspect}."
        )
    else:
        account += _accuracy(summary, counts)
        each = summary["expected_class_accuracy"]
        if untried := [label for label, rate in each.items() if rate is None]:
            account.append(f"It leaves out classes that had no image held out: {some(untried)}.")
        weak = sorted((rate, label) for label, rate in each.items() if rate is not None and rate < 1)
        if weak and not by_class:
            account.append(f"Weakest classes: {', '.join(f'{label} {rate:.0%}' for rate, label in weak[:LISTED])}.")
    if summary.get("needs_more_images"):
        account.append(f"More images are needed to be sure of: {some(summary['needs_more_images'])}.")
    return [*account, _classes(summary, counts)] if by_class else account


def _accuracy(summary: Mapping[str, Any], counts: Mapping[str, int]) -> Account:
    overall = estimate(summary["expected_accuracy"], summary["expected_accuracy_interval"])
    held_out = counted(summary["held_out_images"], "held-out image")
    if not are_uneven(counts.values()):
        return [f"Expected accuracy: {overall}, from {held_out}."]
    balanced = estimate(summary["expected_balanced_accuracy"], summary["expected_balanced_accuracy_interval"])
    return [
        f"Expected accuracy, as the mean over classes: {balanced}, from {held_out}.",
        f"Over all images, where the large classes count for more: {overall}.",
    ]


def _classes(summary: Mapping[str, Any], counts: Mapping[str, int]) -> Table:
    accuracy, intervals, passing = (
        summary.get(f"expected_class_{figure}", {}) for figure in ("accuracy", "accuracy_interval", "pass_rate")
    )
    rows = [
        [label, f"{count:,}", percent(accuracy.get(label)), span(intervals.get(label)), percent(passing.get(label))]
        for label, count in sorted(counts.items())
    ]
    return Table(["class", "images", "expected accuracy", "likely", "pass rate"], rows)
