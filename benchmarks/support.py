"""Reuse one pass's features for many fits, and measure whole processes."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from classrep import Classifier, Prediction
from classrep.embedding import blocks_of
from classrep.features.embedder import Embedded
from classrep.features.space import FeatureSpace
from classrep.model.bank import Bank, Row
from classrep.model.predictor import Predictor, Question


@dataclass(frozen=True)
class Features:
    train: np.ndarray
    ids: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, results: Sequence[Embedded], labels: np.ndarray, truth: np.ndarray) -> Features:
        """Split results for the training images followed by the test images."""
        features, ids = np.stack([r.features for r in results]), np.array([r.id for r in results], np.uint64)
        return cls(features[: len(labels)], ids[: len(labels)], labels, features[len(labels) :], truth)

    @classmethod
    def load(cls, path: Path) -> Features:
        return cls(**np.load(path))

    def save(self, path: Path) -> None:
        np.savez(path, **asdict(self))


@contextmanager
def recording(model: Classifier) -> Iterator[list[Embedded]]:
    """Collect what the model embeds."""
    seen, stream = [], model.embedder.stream
    model.embedder.stream = lambda items: (seen.append(result) or result for result in stream(items))
    yield seen
    del model.embedder.stream


def draw(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Choose up to `count` rows of each class."""
    chance = np.random.default_rng(seed)
    return np.concatenate([chance.permutation(np.flatnonzero(labels == name))[:count] for name in np.unique(labels)])


def fit_rows(
    space: FeatureSpace, data: Features, rows: np.ndarray, *, head: str = "whitened"
) -> Callable[[np.ndarray], list[Prediction]]:
    """Fit some training rows, and give the function from features to predictions."""
    bank = Bank(space.width).add(Row(str(data.labels[row]), int(data.ids[row]), data.train[row]) for row in rows)
    predictor = Predictor.derive(bank, blocks_of(space), head)
    return lambda features: predictor.predict(features, Question())


def whole_process(command: Sequence[object], *, repeats: int = 1, **environment: str) -> tuple[float, float]:
    """Give a command's median seconds and its peak megabytes."""
    seconds, peak = [], 0.0
    for _ in range(repeats):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([str(word) for word in command], env=os.environ | environment, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed")
        seconds.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss / 1024)
    return float(np.median(seconds)), peak
