"""Account: what a result says of itself, in sentences and tables. The terminal and the pages only lay it out."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

LISTED = 5


class Table(NamedTuple):
    """The first `left` columns are text, and the rest numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    left: int = 1


class Caution(str):
    """A sentence about something that is amiss, which a terminal prints apart from the results."""


class Opening(NamedTuple):
    """What a report comes to, and what to do about it, for a non-specialist. `tone` is "good", "bad" or empty."""

    conclusion: str
    next_step: str
    tone: str = ""


Account: TypeAlias = list[str | Table]


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def some(names: Collection[str]) -> str:
    """List the first few names, and count the rest."""
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(list(names)[:LISTED]) + more


def estimate(rate: float | None, interval: Sequence[float] | None) -> str:
    return percent(rate) if interval is None else f"{percent(rate)} (likely {span(interval)})"


def span(interval: Sequence[float] | None) -> str:
    return "-" if interval is None else f"{100 * interval[0]:.0f} to {interval[1]:.0%}"
