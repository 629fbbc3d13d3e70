"""Measure a model on labelled images."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded, Skipped, require_images, skip
from classrep.features.embedder import Embedder
from classrep.images.item import Item
from classrep.model.answers import Prediction, Question
from classrep.model.contents import Contents
from classrep.model.evaluation import (
    PAIR_EXAMPLES,
    PAIR_MISTAKES,
    PICTURED_PAIRS,
    Confusion,
    Evaluation,
    Judged,
    PicturedPair,
    summarise,
)
from classrep.predicting import Predictor

# An evaluation reports top-1, top-2 and top-5.
TOP = 5


def require_shared_class(contents: Contents, items: Sequence[Item]) -> None:
    labels = contents.model().labels
    if {item.label for item in items}.isdisjoint(labels):
        raise ClassrepError(
            f"No class of the test images (such as {items[0].label!r}) is in the model (which has "
            f"{labels[0]!r}). Classes match by name: rename the folders or the classes."
        )


def evaluate(contents: Contents, embedder: Embedder, items: Sequence[Item], pass_rate: float) -> Evaluation:
    require_shared_class(contents, items)
    return _judge(contents, *answers_for(contents, embedder, items, Question(TOP, pass_rate)))


def answers_for(
    contents: Contents, embedder: Embedder, items: Sequence[Item], question: Question
) -> tuple[list[tuple[Embedded, Prediction]], list[Skipped]]:
    """Give the readable images' answers, and the others' causes. Fails if some class had no readable image."""
    answered, skipped = [], list[Skipped]()
    for result, prediction in Predictor(contents.model(), question, contents.own_labels).of_items(embedder, items):
        if result.error is None:
            answered.append((replace(result, features=None), prediction))
        else:
            skip(result.item.path, result.error, skipped)
    require_images({item.label for item in items} - {result.item.label for result, _ in answered})
    return answered, skipped


def seen_in_training(contents: Contents, ids: Sequence[int]) -> int | None:
    """Count the content ids that the model has learnt; None if that can't be told."""
    return int(contents.require_bank().holds(np.array(ids, np.uint64)).sum()) if contents.has_bank else None


def evaluate_embedded(
    contents: Contents, results: Sequence[Embedded], skipped: Sequence[Skipped], pass_rate: float
) -> Evaluation:
    """Measure on images that have had every look already, as when several models share them."""
    predictor = Predictor(contents.model(), Question(TOP, pass_rate), contents.own_labels)
    return _judge(contents, list(zip(results, predictor.of_embedded(results), strict=True)), skipped)


def _judge(
    contents: Contents, answered: Sequence[tuple[Embedded, Prediction]], skipped: Sequence[Skipped]
) -> Evaluation:
    judged = [Judged(str(result.item.label), prediction) for result, prediction in answered]
    evaluation, items = summarise(judged, contents.counts), {id(answer): result.item for result, answer in answered}
    mistaken = [items[id(mistake.prediction)] for mistake in evaluation.mistakes]
    seen = seen_in_training(contents, [result.id for result, _ in answered])
    pictured = _pictured(evaluation.confusions[:PICTURED_PAIRS], answered)
    return replace(evaluation, seen_in_training=seen, skipped=skipped, mistaken_items=mistaken, pictured=pictured)


def _pictured(confusions: Sequence[Confusion], answered: Sequence[tuple[Embedded, Prediction]]) -> list[PicturedPair]:
    items = defaultdict(list)
    for result, answer in sorted(answered, key=lambda pair: -(pair[1].confidence or pair[1].top[0].score)):
        items[result.item.label, answer.label].append(result.item)
    return [
        PicturedPair(c, items[c.label, c.predicted][:PAIR_MISTAKES], items[c.predicted, c.predicted][:PAIR_EXAMPLES])
        for c in confusions
    ]
