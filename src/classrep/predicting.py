"""Join a model to the scheduler, so that each image gets only the looks that its answer needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from classrep.features.embedded import Embedded
from classrep.features.embedder import Embedder
from classrep.images.item import Item
from classrep.model.answers import OwnLabel, Prediction, Question
from classrep.model.base import BaseModel
from classrep.threads import serial_blas


@dataclass(frozen=True, eq=False)
class Predictor:
    """Answers one question about any number of images."""

    model: BaseModel
    question: Question
    own_labels: Mapping[str, OwnLabel]

    def of_items(
        self, embedder: Embedder, items: Iterable[Item], *, live: bool = False
    ) -> Iterator[tuple[Embedded, Prediction]]:
        """Yield each item's result and answer, in order. See `Embedder.map` for `live`."""

        answer = partial(self.model.answer_images, question=self.question)
        # Held for the whole stream: lifting the limit between images sets BLAS's threads spinning.
        with serial_blas():
            for result, prediction in embedder.map(items, answer, live=live, dated=True):
                yield result, self._complete(prediction or Prediction(error=result.error), result)

    def of_features(self, features: np.ndarray) -> list[Prediction]:
        """Answer for (n, width) features that hold every look. A row of NaN stands for an unreadable image."""
        is_present = ~np.isnan(features[:, 0])
        found = iter(self.model.predict(features if is_present.all() else features[is_present], self.question))
        return [self._complete(next(found)) if each else Prediction(error="it has no features") for each in is_present]

    def of_embedded(self, results: Sequence[Embedded]) -> list[Prediction]:
        """Answer for readable images that have had every look."""
        found = self.model.answer_embedded(results, self.question)
        return [self._complete(prediction, result) for prediction, result in zip(found, results, strict=True)]

    def _complete(self, prediction: Prediction, result: Embedded | None = None) -> Prediction:
        own_label = prediction.label and self.own_labels.get(prediction.label, prediction.label)
        if result is None:
            return replace(prediction, own_label=own_label)
        item = result.item
        return replace(
            prediction, own_label=own_label, path=item.path, box=item.box, time=item.time, taken=result.taken
        )
