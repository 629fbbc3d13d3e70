"""Text for people: tables on stdout; notes and progress on stderr. Users' text is never taken for markup."""

from __future__ import annotations

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from classrep.accounts import Account, Caution, Table
from classrep.accounts import counted as counted
from classrep.accounts import percent as percent

# Control characters, direction overrides, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A table's columns are sized on this many rows, so that the rest can stream.
SIZING_ROWS = 200


def plain(text: object) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], _readable(str(text)))


def say(text: str = "") -> None:
    print(plain(text))


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(_readable(value), indent=2))


def _readable(value: Any) -> Any:
    """Show the file names in a value that aren't UTF-8 as Latin-1."""
    if isinstance(value, dict):
        return {key: _readable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_readable, value))
    if isinstance(value, str) and not value.isascii():
        from classrep.sources.labels import readable

        return readable(value)
    return value


def tell(account: Account) -> None:
    """Print sentences and tables, with a blank line on each side of a table."""
    needs_gap = False
    for place, entry in enumerate(account):
        if needs_gap or (place and isinstance(entry, Table)):
            say()
        needs_gap = isinstance(entry, Table)
        if isinstance(entry, Table):
            table(entry.header, entry.rows, left=entry.left)
        else:
            (note if isinstance(entry, Caution) else say)(entry)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Print aligned columns, of which the first `left` are text and the rest numbers. Nothing is cut short."""
    from rich.cells import cell_len

    lines = ([plain(cell) for cell in row] for row in chain([header], rows))
    first = list(islice(lines, SIZING_ROWS))
    widths = [max(map(cell_len, column)) for column in zip(*first, strict=True)]
    for line in chain(first, lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gaps[index] if index < left else gaps[index] + cell for index, cell in enumerate(line)]
        print("  ".join(cells).rstrip())


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[int], None] | None]:
    """Give the function that advances a bar, or None when stderr is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = ("Images", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        # A bar of unknown length stays hidden until something happens, as Spark draws its own.
        task = bar.add_task("", total=total, visible=total is not None)
        yield lambda done: bar.update(task, advance=done, visible=True)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def show_logs() -> None:
    logger = logging.getLogger("classrep")
    logger.handlers, logger.propagate = [_NoteHandler()], False
    logger.setLevel(logging.INFO)
