"""Describe models and changes to people."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from classrep.cli.terminal import counted, note, say, tell

if TYPE_CHECKING:
    from classrep.classifier import Classifier
    from classrep.editing import Change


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


def print_outlook(path: Path, model: Classifier, *, by_class: bool = False) -> None:
    """Say what a model holds, and how well it should do."""
    say(f"{path}: {counted(len(model.classes), 'class')}, {counted(model.contents.images, 'image')}.")
    if model.classes:
        tell(model.fitted.account(by_class=by_class))


def print_info(path: Path, model: Classifier) -> None:
    info = model.info()
    say(f"Task: {info['task']}. Features: {model.space}")
    say(f"Parameters: {info['parameters']:,}. Head: {info['head']}. Format version: {info['format_version']}.")
    if "parts" in info:
        say(f"Parts: {', '.join(info['parts'])}.")
    print_outlook(path, model, by_class=True)
