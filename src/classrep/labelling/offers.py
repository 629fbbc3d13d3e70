"""What a desk shows its user: counts, lists of images, groups to name, and single images to ask about."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from classrep.classifier import Classifier
from classrep.labelling.choosing import choose
from classrep.labelling.desk import State
from classrep.labelling.estimate import Check, Estimate, estimate
from classrep.labelling.grouping import groups_around, likest
from classrep.labelling.sureness import Sureness
from classrep.model.answers import Question
from classrep.model.bank import Bank

Kind = Literal["all", "labelled", "unlabelled", "sure", "unsure", "unknown"]
KINDS: tuple[Kind, ...] = get_args(Kind)
GROUP_SIZE, SMALL_GROUP, FRINGE, CANDIDATES = 24, 3, 8, 4
# More groups are made than are shown, since a few would each lie between several kinds; but a small pile has fewer.
GROUPS_AT_ONCE, IMAGES_A_GROUP = 16, 8
# Groups wait until this many images have been read. If that takes longer than this, as with raw files, the fewest do.
FIRST_IMAGES, FIRST_SECONDS, FEWEST_IMAGES = 150, 4.5, 16
# This many of its examples stand for a model when it is compared with a pile.
KNOWN_SAMPLES = 3000
# One question in this many is a spot check.
CHECK_EVERY = 3


@dataclass(frozen=True)
class ClassCounts:
    """`examples` counts all that the model holds, and `labelled` those of them that are in this pile."""

    name: str
    examples: int
    labelled: int
    guessed: int


@dataclass(frozen=True)
class Group:
    """The `fringe` are the next likest rows, which the user may tick.

    A class that knows only a close group takes its other images for unknown, so those are worth the most.
    """

    rows: np.ndarray
    fringe: np.ndarray


def mask_of(state: State, kind: Kind) -> np.ndarray:
    if kind == "all":
        return np.ones(len(state.pile), bool)
    if kind in ("labelled", "unlabelled"):
        return state.is_labelled == (kind == "labelled")
    return ~state.is_labelled & (state.guesses.rows["sureness"] == Sureness[kind.upper()])


def class_counts(state: State) -> list[ClassCounts]:
    labelled = Counter(name for labels in state.labels.values() for name in labels)
    guessed = state.guesses.counts(~state.is_labelled)
    return [ClassCounts(name, count, labelled[name], guessed[name]) for name, count in state.model.classes.items()]


def estimate_of(state: State, checks: Sequence[Check]) -> Estimate | None:
    """Only the checks of this pile count. There is no estimate before the model has a confidence."""
    chances = state.guesses.chances()[~state.is_labelled]
    if np.isnan(chances).all():
        return None
    return estimate(chances, len(state.labels), [each for each in checks if each.id in state.pile.rows])


def listing(
    state: State, kind: Kind = "all", *, label: str | None = None, text: str = "", like: np.ndarray | None = None
) -> np.ndarray:
    """Give the rows that pass the filters. `text` is part of a file's name, and `like` an image's features.

    They come likest first. Otherwise the doubtful come most doubtful first, a class's guesses surest first and
    before its labels, and all else by name.
    """
    pile, table, mask = state.pile, state.guesses.rows, mask_of(state, kind)
    if label is not None:
        is_member = state.guesses.of_class(label) & ~state.is_labelled
        is_member[[row for row, labels in state.labels.items() if label in labels]] = True
        mask = mask & is_member
    if text := text.casefold():
        mask = mask & np.array([any(text in each.name.casefold() for each in own) for own in pile.pictures], bool)
    if like is not None and pile.map is not None:
        order = likest(pile.map, pile.map.place(like[None])[0])
    elif kind in ("unsure", "unknown"):
        order = np.argsort(table["confidence" if kind == "unsure" else "familiarity"], kind="stable")
    elif label is not None:
        order = np.argsort(np.where(state.is_labelled, 1, -np.nan_to_num(table["confidence"], nan=0.5)), kind="stable")
    else:
        order = pile.by_name
    return order[mask[order]]


def groups(state: State, count: int, passed: Collection[int] = ()) -> list[Group]:
    """Give groups of like unlabelled images, the most useful first. `passed` are ids that are shown or skipped."""
    needed = FIRST_IMAGES if time.monotonic() - state.started < FIRST_SECONDS else FEWEST_IMAGES
    is_early = len(state.pile) < needed and state.waiting != 0
    # With last week's model, new kinds can come first only once it has answered.
    is_unjudged = state.model.classes and not state.is_edited and len(state.unanswered) > len(state.pile) / 2
    if state.pile.map is None or is_early or is_unjudged:
        return []
    done = _dealt_with(state, passed)
    picks = _chosen(state, max(count, min(GROUPS_AT_ONCE, (len(state.pile) - len(done)) // IMAGES_A_GROUP)), done)
    cores = groups_around(state.pile.map, picks, size=GROUP_SIZE - FRINGE, labelled=done)
    # Until the first edit, unknown groups come first. Otherwise lone images wait, as Review is the place for them.
    is_new = mask_of(state, "unknown") & (not state.is_edited)
    cores = sorted(cores, key=lambda rows: (is_new[rows].mean() <= 0.5, len(rows) < SMALL_GROUP))[:count]
    is_free, found = np.ones(len(state.pile), bool), []
    is_free[np.concatenate([done, *cores])] = False
    for rows in cores:
        order = likest(state.pile.map, state.pile.map.vectors[rows].mean(axis=0))
        fringe = order[is_free[order]][: FRINGE * (len(rows) >= SMALL_GROUP)]
        is_free[fringe] = False
        found.append(Group(rows, fringe))
    return found


def questions(state: State, count: int, passed: Collection[int], rng: np.random.Generator) -> list[tuple[int, bool]]:
    """Give rows to ask about, each with whether it is a spot check. The others are the doubtful and the unlike."""
    if state.pile.map is None:
        return []
    done = _dealt_with(state, passed)
    left = np.setdiff1d(np.arange(len(state.pile)), done)
    checks = rng.permutation(left)[: count // CHECK_EVERY].tolist()
    asked = [(row, False) for row in _chosen(state, count - len(checks), np.append(done, checks).astype(int)).tolist()]
    for place, row in enumerate(checks):
        asked.insert(CHECK_EVERY * place + CHECK_EVERY - 1, (row, True))
    return asked


def candidates(state: State, row: int, saved: Classifier) -> list[str]:
    """Give an image's likeliest classes: its guess, and then those of the last saved model that still exist."""
    names = list(state.guesses.names(row) or ())
    if saved.classes:
        (answer,) = saved.fitted.predict(state.pile.features[row : row + 1], Question(CANDIDATES))
        chances = answer.probabilities or {}
        names += [each.label for each in answer.top] + sorted(chances, key=lambda name: -chances[name])[:CANDIDATES]
    return [name for name in dict.fromkeys(names) if name in state.model.classes]


def _dealt_with(state: State, passed: Collection[int]) -> np.ndarray:
    rows = state.pile.rows
    return np.array(sorted({*state.labels, *(rows[each] for each in passed if each in rows)}), np.intp)


def _chosen(state: State, count: int, done: np.ndarray) -> np.ndarray:
    pile, table = state.pile, state.guesses.rows
    assert pile.map is not None
    known = None
    if isinstance(bank := state.model.bank, Bank) and bank.classes:
        most = max(1, KNOWN_SAMPLES // len(bank.classes))
        known = pile.map.place(np.concatenate([own.sample[:most] for own in bank.classes.values()]))
    return choose(
        pile.map, count, labelled=done, known=known, confidence=table["confidence"], familiarity=table["familiarity"]
    )
