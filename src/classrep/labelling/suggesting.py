"""Read a pile, and suggest which of its images to label next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classrep.classifier import Classifier
from classrep.errors import ClassrepError, option
from classrep.features.embedded import Skipped, readable
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice, feature_space
from classrep.features.settings import Settings
from classrep.images.item import Item
from classrep.labelling.choosing import choose
from classrep.labelling.listing import list_pile
from classrep.labelling.pile_map import PileMap
from classrep.model.answers import Prediction, Question
from classrep.model.bank import Bank
from classrep.model.model import Model
from classrep.sources.arguments import Images


@dataclass(frozen=True, eq=False)
class Suggestion:
    """An image to label. `guess` is the model's answer, if there is a model."""

    item: Item
    guess: Prediction | None

    @property
    def path(self) -> str | None:
        return self.item.path

    def to_dict(self) -> dict[str, Any]:
        """The guess is set apart, so that nothing takes it for a label."""
        where = Prediction(self.path, box=self.item.box, time=self.item.time).to_dict()
        row: dict[str, Any] = {name: where[name] for name in ("path", "box", "time") if name in where}
        if self.guess is not None:
            answer = self.guess.to_dict()
            row["guess"] = {name: answer[name] for name in self.guess.ANSWER}
        return row


def suggest(
    images: Images,
    count: int = 20,
    *,
    model: Classifier | None = None,
    backbone: BackboneChoice = None,
    white_level: float | None = None,
    bands: Sequence[int] | None = None,
    settings: Settings | None = None,
) -> list[Suggestion]:
    """Give the `count` images that are most worth labelling, the most useful first.

    They cover the pile's kinds; with a `model`, they favour what it doubts or has never seen. An image that the model
    holds, or that repeats another byte for byte, is never suggested. Unreadable ones are logged and passed over.
    """
    if count < 1:
        raise ClassrepError(f"The count is {count}. Give 1 or more.")
    for name, choice in (("backbone", backbone), ("white_level", white_level), ("bands", bands)):
        if model is not None and choice is not None:
            raise ClassrepError(f"A model has its own features. Leave out {option(name)} or {option('model')}.")
    settings = settings or (model.embedder.settings if model is not None else Settings())
    items = list_pile(images) if model is None else list(model.steps.subjects(list_pile(images)))
    if model is not None and model.task == Model.task:
        embedder = model.embedder
    else:
        # A model of another task looks at patches, so the pile is mapped as it is with no model.
        space = feature_space("default" if backbone is None else backbone, weights=settings.weights)
        space = space.with_reading(model.space.reading) if model is not None else space
        embedder = Embedder(space.with_choices(white_level=white_level, bands=bands), settings).settled(items)
    items, ids, features = _distinct(embedder, items)
    pile = PileMap.of(features, embedder.space)
    if model is None or not model.classes:
        return [Suggestion(items[row], None) for row in choose(pile, count)]

    # With every look, all the images' doubts are on one scale.
    predictor = model.predictor(Question(top=1, every_look=embedder is model.embedder))
    if embedder is model.embedder:
        guesses = predictor.of_features(features)
    else:
        guesses = [guess for _, guess in predictor.of_items(model.embedder, items)]
    rows = choose_for(model, pile, count, ids, guesses)
    return [Suggestion(items[row], replace(guesses[row], path=items[row].path)) for row in rows]


def choose_for(
    model: Classifier, pile: PileMap, count: int, ids: np.ndarray, guesses: Sequence[Prediction]
) -> np.ndarray:
    """Choose the rows that a model most needs, given each row's content id and the model's answer for it."""
    bank = model.bank if model.contents.has_bank else None
    samples = [each.sample for each in bank.classes.values()] if isinstance(bank, Bank) else []
    return choose(
        pile,
        count,
        labelled=() if bank is None else np.flatnonzero(bank.holds(ids)),
        known=np.concatenate(list(map(pile.place, samples))) if samples else None,
        confidence=np.array(list(map(_confidence, guesses)), np.float64),
        familiarity=np.array([guess.familiarity for guess in guesses], np.float64),
    )


def _distinct(embedder: Embedder, items: list[Item]) -> tuple[list[Item], np.ndarray, np.ndarray]:
    """Give the first readable item of each content, with the content ids and (n, width) features."""
    found, features = dict[int, Item](), np.empty((len(items), embedder.space.width), np.float16)
    for result in readable(embedder.stream(items), list[Skipped]()):
        if result.id not in found:
            features[len(found)], found[result.id] = result.features, result.item
    if not found:
        raise ClassrepError("No image could be read. Check the paths.")
    return list(found.values()), np.array(list(found), np.uint64), features[: len(found)]


def _confidence(guess: Prediction) -> float | None:
    """Of several labels, the most doubtful one counts."""
    if guess.probabilities:
        return min(max(chance, 1 - chance) for chance in guess.probabilities.values())
    return guess.confidence
