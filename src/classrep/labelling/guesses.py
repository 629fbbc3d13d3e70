"""Guesses: the model's answers for a pile, and quick ones that stand in for them just after an edit."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from classrep.labelling.covering import nearest
from classrep.labelling.pile import Pile
from classrep.labelling.sureness import Sureness, sureness_of
from classrep.model.answers import Prediction
from classrep.model.bank import Bank
from classrep.model.base import BaseBank

NO_GUESS = -1
_ROW = np.dtype(
    [
        ("choice", np.int32),  # a place in `choices`
        ("sureness", np.int8),
        ("confidence", np.float32),
        ("familiarity", np.float32),
        ("is_quick", bool),  # it came from the class means, and the model has yet to give its own
        ("is_fresh", bool),  # it came from the model as it now is
    ]
)
_BLANK = np.array((NO_GUESS, NO_GUESS, np.nan, np.nan, False, False), _ROW)
# Unless an image is at least this like its new class, an edit leaves it unknown, or with the answer that was sure.
QUICK_LIKENESS = 0.5
# The share of its confidence that an unknown image's guess keeps.
UNKNOWN_TRUST = 0.5


@dataclass(frozen=True, eq=False)
class Guesses:
    """An immutable value with a row for each of the pile's. `choices` lists the sets of names that were answered."""

    rows: np.ndarray
    choices: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def none(cls, count: int = 0) -> Guesses:
        return cls(np.full(count, _BLANK))

    def grown_to(self, count: int) -> Guesses:
        return replace(self, rows=np.concatenate([self.rows, np.full(count - len(self.rows), _BLANK)]))

    def names(self, row: int) -> tuple[str, ...] | None:
        return None if (choice := self.rows["choice"][row]) == NO_GUESS else self.choices[choice]

    def of_class(self, name: str) -> np.ndarray:
        """Say which rows are taken for a class. Unknown ones are taken for none."""
        has_name = np.array([name in choice for choice in self.choices] + [False])
        return has_name[self.rows["choice"]] & (self.rows["sureness"] != Sureness.UNKNOWN)

    def counts(self, among: np.ndarray) -> Counter[str]:
        """Count by class, as `of_class` does, the rows of a mask."""
        chosen = self.rows["choice"][among & (self.rows["sureness"] != Sureness.UNKNOWN)]
        counts = Counter[str]()
        for choice, count in zip(self.choices, np.bincount(chosen + 1)[1:].tolist(), strict=False):
            counts.update(dict.fromkeys(choice, count))
        return counts

    def chances(self) -> np.ndarray:
        """Give the model's own chance that each guess is right, or NaN. An unknown image may be of no class."""
        is_unknown = self.rows["sureness"] == Sureness.UNKNOWN
        return self.rows["confidence"] * np.where(is_unknown, UNKNOWN_TRUST, 1)

    def answered(self, rows: np.ndarray, answers: Sequence[Prediction]) -> Guesses:
        places, table = {choice: place for place, choice in enumerate(self.choices)}, self.rows.copy()
        choices = list(self.choices)
        for row, answer in zip(rows.tolist(), answers, strict=True):
            choice = (answer.label,) if answer.label is not None else tuple(sorted(answer.labels or ()))
            if choice not in places:
                places[choice] = len(choices)
                choices.append(choice)
            confidence, familiarity = (np.nan if x is None else x for x in (answer.confidence, answer.familiarity))
            sureness = sureness_of(doubted(answer))
            if answer.probabilities:
                # The set is right only if every label is, and it is unsure if any one is.
                chances = [p if name in choice else 1 - p for name, p in answer.probabilities.items()]
                confidence, sureness = math.prod(chances), sureness_of(replace(answer, confidence=min(chances)))
            table[row] = places[choice], sureness, confidence, familiarity, False, True
        return Guesses(table, tuple(choices))

    def after_edit(self, pile: Pile, before: BaseBank, after: BaseBank, renamed: Mapping[str, str]) -> Guesses:
        """Give answers at once, without deriving a model. None of them is fresh.

        The nearest class mean on the pile's map is a weaker judge than the model, so it only says what the edit
        changed: an image moves if its nearest mean was its class and is now another, or is a new class.
        """
        table = self.rows.copy()
        table["is_fresh"] = False
        kept = [
            tuple(sorted({renamed.get(name, name) for name in each} & after.counts.keys())) for each in self.choices
        ]
        if not after.counts or pile.map is None:
            return Guesses.none(len(table))
        if not (isinstance(before, Bank) and isinstance(after, Bank)):
            return Guesses(table, tuple(kept))
        names = list(after.counts)
        place_of = {name: place for place, name in enumerate(names)}
        # From here on, a choice is a class's place among the names.
        table["choice"] = np.array([place_of[each[0]] if each else NO_GUESS for each in [*kept, ()]])[table["choice"]]
        now, likeness = _nearest_means(pile, after)
        earlier = np.array([place_of.get(renamed.get(name, name), NO_GUESS) for name in before.counts] + [NO_GUESS])
        was = earlier[_nearest_means(pile, before)[0]]
        is_close = likeness >= QUICK_LIKENESS
        is_new = ~np.isin(np.arange(len(names)), earlier)[now] & (is_close | (table["sureness"] != Sureness.SURE))
        moves = (table["choice"] == NO_GUESS) | is_new | (is_close & (now != was) & (table["choice"] == was))
        stays_unknown = (table["sureness"] != Sureness.SURE) & (table["sureness"] != Sureness.UNSURE)
        sureness = np.where(stays_unknown & ~is_close, Sureness.UNKNOWN, Sureness.UNSURE)
        for name, value in (("choice", now[moves]), ("sureness", sureness[moves]), ("confidence", np.nan)):
            table[name][moves] = value
        table["is_quick"] |= moves
        return Guesses(table, tuple((name,) for name in names))


def doubted(answer: Prediction) -> Prediction:
    """A model of too few examples to be calibrated is sure of nothing."""
    return replace(answer, confidence=0.0) if answer.label is not None and answer.unknown is None else answer


def _nearest_means(pile: Pile, bank: Bank) -> tuple[np.ndarray, np.ndarray]:
    assert pile.map is not None
    if not bank.counts:
        return np.full(len(pile), NO_GUESS), np.zeros(len(pile))
    means = pile.map.place(np.array([bank.classes[name].mean for name in bank.counts], np.float32))
    return nearest(pile.map.vectors, means)
