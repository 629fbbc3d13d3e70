"""Describe models, changes and evaluations to people."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from classrep.cli.terminal import counted, note, percent, say, table

if TYPE_CHECKING:
    from classrep.classifier import Change
    from classrep.model.evaluation import Evaluation

FEW_IMAGES = 10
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
    from classrep.model.calibration import UNCALIBRATED

    say(f"{path}: {counted(len(info['classes']), 'class')}, {counted(info['images'], 'image')}.")
    if not info["calibrated"]:
        note(UNCALIBRATED)
    elif info["expected_accuracy"] is not None:
        held_out = counted(info["held_out_images"], "held-out image")
        say(f"Expected accuracy: {percent(info['expected_accuracy'])}, from {held_out}.")
        if median(info["classes"].values()) < FEW_IMAGES:
            say(f"With under {FEW_IMAGES} images a class, this estimate is rough and runs low.")
        each = info["expected_class_accuracy"]
        if untried := [label for label, rate in each.items() if rate is None]:
            say(f"It leaves out classes that had no image held out: {_some(untried)}.")
        weak = sorted((rate, label) for label, rate in each.items() if rate is not None and rate < 1)
        if weak and not classes:
            say(f"Weakest classes: {', '.join(f'{label} {rate:.0%}' for rate, label in weak[:LISTED])}.")
    if classes:
        _print_classes(info)


def print_info(path: Path, info: Mapping[str, Any], space: str) -> None:
    say(f"Features: {space}")
    say(f"Parameters: {info['parameters']:,}. Head: {info['head']}. Format version: {info['format_version']}.")
    if "parts" in info:
        say(f"Parts: {', '.join(info['parts'])}.")
    print_outlook(path, info, classes=True)


def _print_classes(info: Mapping[str, Any]) -> None:
    say()
    each = info.get("expected_class_accuracy", {})
    rows = ([label, f"{count:,}", percent(each.get(label))] for label, count in info["classes"].items())
    table(["class", "images", "expected accuracy"], rows)


def print_evaluation(result: Evaluation) -> None:
    rows = [
        [label, f"{each.images:,}", percent(each.precision), percent(each.recall)]
        for label, each in result.per_class.items()
    ]
    rows.append(["(macro mean)", "", percent(result.macro_precision), percent(result.macro_recall)])
    table(["class", "images", "precision", "recall"], rows)
    if result.confusions:
        say()
        confusions = ([c.label, c.predicted, c.images] for c in result.confusions[:LISTED])
        table(["class", "mistaken for", "images"], confusions, left=2)
    say()
    say(
        f"Accuracy on {counted(result.images, 'image')}: top-1 {percent(result.top1)}, "
        f"top-2 {percent(result.top2)}, top-5 {percent(result.top5)}."
    )
    if result.unknown_rate is not None:
        say(f"Called unknown: {percent(result.unknown_rate)}. Calibration error: {result.calibration_error:.3f}.")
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
