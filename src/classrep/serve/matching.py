"""Match the images of several requests at once, which under load costs far less than one request at a time."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable
from itertools import islice

from classrep.classifier import Classifier
from classrep.features.embedder import Embedded
from classrep.model.predictor import Prediction, Question

MAX_HELD, MAX_SECONDS = 4, 0.03


class Matching:
    """A request is held back only while others keep every core busy. It all runs on the event loop."""

    def __init__(self) -> None:
        self._embedding = 0
        self._held: list[tuple[Classifier, Question, list[Embedded], asyncio.Future[list[Prediction]]]] = []

    async def answer(self, model: Classifier, question: Question, work: Awaitable[list[Embedded]]) -> list[Prediction]:
        self._embedding += 1
        try:
            results = await work
        finally:
            self._embedding -= 1
        loop = asyncio.get_running_loop()
        self._held.append((model, question, results, future := loop.create_future()))
        if len(self._held) >= MAX_HELD or self._embedding <= model.embedder.threads:
            self._flush()
        timer = loop.call_later(MAX_SECONDS, self._flush)
        try:
            return await future
        finally:
            timer.cancel()

    def _flush(self) -> None:
        alike = defaultdict(list)
        for model, question, results, future in self._held:
            if not future.cancelled():
                alike[model, question].append((results, future))
        self._held = []
        for (model, question), requests in alike.items():
            answers = model.answers([result for results, _ in requests for result in results], question)
            for results, future in requests:
                try:
                    future.set_result([prediction for _, prediction in islice(answers, len(results))])
                except Exception as error:  # It belongs to that request, not to the one that is flushing.
                    future.set_exception(error)
