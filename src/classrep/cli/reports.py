"""Describe models, changes and evaluations to people."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from classrep.cli.terminal import counted, note, percent, say, table

if TYPE_CHECKING:
    from classrep.editing import Change
    from classrep.model.evaluation import Evaluation

# Classes are uneven if the largest has this many times the images of the smallest.
UNEVEN_RATIO = 2
LISTED = 5


def print_skipped(count: int) -> None:
    if count:
        note(f"Skipped {counted(count, 'unreadable file')}.")


def print_change(change: Change, *, moving: bool = False) -> None:
    print_skipped(len(change.skipped))
    parts = [f"Added {counted(change.added, 'image')}."] if change.added else []
    if change.removed:
        parts.append(f"Removed {counted(change.removed, 'image')}{' from other classes' if moving else ''}.")
    if change.unchanged and not (moving and change.removed):
        parts.append(f"{counted(change.unchanged, 'image')} needed no change.")
    say(" ".join(parts))


def print_outlook(path: Path, info: Mapping[str, Any], *, classes: bool = False) -> None:
    """Say what a model holds, and how well it should do: in each class, or in the weakest."""
    from classrep.model.answers import UNCALIBRATED

    say(f"{path}: {counted(len(info['classes']), 'class')}, {counted(info['images'], 'image')}.")
    if (independent := info.get("independent_images")) and independent < info["images"]:
        say(f"Near-copies count once, which leaves {counted(independent, 'independent image')}.")
    if not info["calibrated"]:
        note(UNCALIBRATED)
    elif info["expected_accuracy"] is None:
        say("With one class there is no accuracy to expect. The model can only say which images are unlike these.")
    else:
        _print_accuracy(info)
        each = info["expected_class_accuracy"]
        if untried := [label for label, rate in each.items() if rate is None]:
            say(f"It leaves out classes that had no image held out: {_some(untried)}.")
        weak = sorted((rate, label) for label, rate in each.items() if rate is not None and rate < 1)
        if weak and not classes:
            say(f"Weakest classes: {', '.join(f'{label} {rate:.0%}' for rate, label in weak[:LISTED])}.")
    if info.get("needs_more_images"):
        say(f"More images are needed to be sure of: {_some(info['needs_more_images'])}.")
    if classes:
        _print_classes(info)


def _print_accuracy(info: Mapping[str, Any]) -> None:
    overall = _estimate(info["expected_accuracy"], info["expected_accuracy_interval"])
    held_out = counted(info["held_out_images"], "held-out image")
    if _are_uneven(info["classes"].values()):
        balanced = _estimate(info["expected_balanced_accuracy"], info["expected_balanced_accuracy_interval"])
        say(f"Expected accuracy, as the mean over classes: {balanced}, from {held_out}.")
        say(f"Over all images, where the large classes count for more: {overall}.")
    else:
        say(f"Expected accuracy: {overall}, from {held_out}.")


def _are_uneven(counts: Collection[int]) -> bool:
    return max(counts) >= UNEVEN_RATIO * min(counts)


def _estimate(rate: float | None, interval: Sequence[float] | None) -> str:
    return percent(rate) if interval is None else f"{percent(rate)} (likely {_range(interval)})"


def _range(interval: Sequence[float] | None) -> str:
    return "-" if interval is None else f"{100 * interval[0]:.0f} to {interval[1]:.0%}"


def print_info(path: Path, info: Mapping[str, Any], space: str) -> None:
    say(f"Features: {space}")
    say(f"Parameters: {info['parameters']:,}. Head: {info['head']}. Format version: {info['format_version']}.")
    if "parts" in info:
        say(f"Parts: {', '.join(info['parts'])}.")
    print_outlook(path, info, classes=True)


def _print_classes(info: Mapping[str, Any]) -> None:
    say()
    accuracy, intervals, passing = (
        info.get(f"expected_class_{figure}", {}) for figure in ("accuracy", "accuracy_interval", "pass_rate")
    )
    rows = (
        [label, f"{count:,}", percent(accuracy.get(label)), _range(intervals.get(label)), percent(passing.get(label))]
        for label, count in info["classes"].items()
    )
    table(["class", "images", "expected accuracy", "likely", "pass rate"], rows)


def print_evaluation(result: Evaluation) -> None:
    rows = [
        [label, f"{each.images:,}", percent(each.precision), percent(each.recall), percent(each.pass_rate)]
        for label, each in result.per_class.items()
    ]
    if result.top1 is not None:
        rows.append(["(macro mean)", "", percent(result.macro_precision), percent(result.macro_recall), ""])
    table(["class", "images", "precision", "recall", "pass rate"], rows)
    if result.confusions:
        say()
        confusions = ([c.label, c.predicted, c.images] for c in result.confusions[:LISTED])
        table(["class", "mistaken for", "images"], confusions, left=2)
    say()
    if result.top1 is None:
        say("With one class there is no accuracy. What counts is which images pass, and which are called unknown.")
    else:
        if _are_uneven([each.images for each in result.per_class.values()]):
            say(f"Accuracy as the mean over classes: {percent(result.macro_recall)}.")
        say(
            f"Accuracy on {counted(result.images, 'image')}: top-1 {_estimate(result.top1, result.top1_interval)}, "
            f"top-2 {percent(result.top2)}, top-5 {percent(result.top5)}."
        )
    if result.unknown_rate is not None:
        error = "" if result.calibration_error is None else f" Calibration error: {result.calibration_error:.3f}."
        say(f"Called unknown: {percent(result.unknown_rate)}.{error}")
    if result.missing_classes:
        say(f"Not tested, for lack of images: {_some(result.missing_classes)}.")
    if result.extra_classes:
        images = counted(sum(result.extra_classes.values()), "image")
        flagged = "" if result.extra_flagged is None else f"; {percent(result.extra_flagged)} were called unknown"
        say(f"Not in the model, so left out of the accuracy: {_some(result.extra_classes)} ({images}{flagged}).")
    if result.seen_in_training:
        say(f"The model was built from {result.seen_in_training:,} of these images, so the figures flatter it.")


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(list(names)[:LISTED]) + more
