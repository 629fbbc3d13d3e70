"""Shorten paths and names for display, so that different ones still look different."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

NAME_LENGTH = 24


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """Give each path's folder and name, with as many more folders as it takes to tell it from the others."""
    left, short, depth = {path: path.replace("\\", "/").split("/") for path in paths}, {}, 2
    while left:
        ends = {path: "/".join(parts[-depth:]) for path, parts in left.items()}
        uses = Counter(ends.values())
        for path, end in ends.items():
            if uses[end] == 1 or len(left[path]) <= depth:
                short[path] = end if uses[end] == 1 else path
                del left[path]
        depth += 1
    return short


def short_names(names: Iterable[str], length: int = NAME_LENGTH) -> dict[str, str]:
    """Cut long names in the middle. Those that would then be alike show where they differ, or get a number."""
    # Plots are XML, which can't hold control characters.
    whole = {name: "".join(letter if letter.isprintable() else "?" for letter in name) for name in names}
    short = {name: cut_in_the_middle(text, length) for name, text in whole.items()}
    for alike in _alike(short):
        columns = zip(*(whole[name] for name in alike), strict=False)
        shared = len(list(takewhile(lambda letters: len(set(letters)) == 1, columns)))
        start = max(0, shared - 3)
        short |= {name: cut_in_the_middle("…" * bool(start) + whole[name][start:], length) for name in alike}
    for alike in _alike(short):
        short |= {name: f"{short[name]} ({number})" for number, name in enumerate(alike, 1)}
    return short


def cut_in_the_middle(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    tail = (length - 1) // 2
    return f"{text[: length - 1 - tail]}…{text[len(text) - tail :]}"


def _alike(short: dict[str, str]) -> list[list[str]]:
    sharing: dict[str, list[str]] = {}
    for name, text in short.items():
        sharing.setdefault(text, []).append(name)
    return [names for names in sharing.values() if len(names) > 1]
