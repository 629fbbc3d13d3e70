"""What the benchmarks share: reusable features, generated inputs, and measuring."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from classrep import Classifier, Prediction
from classrep.embedding import blocks_of
from classrep.features.embedded import Embedded
from classrep.features.space import FeatureSpace
from classrep.model.bank import Bank, Row
from classrep.model.predictor import Predictor, Question
from classrep.sources.find import labelled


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
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.permutation(np.flatnonzero(labels == name))[:count] for name in np.unique(labels)])


def fit_rows(
    space: FeatureSpace, data: Features, rows: np.ndarray, *, head: str = "whitened"
) -> Callable[[np.ndarray], list[Prediction]]:
    """Fit some training rows, and give the function from features to predictions."""
    bank = Bank(space.width).add(Row(str(data.labels[row]), int(data.ids[row]), data.train[row]) for row in rows)
    predictor = Predictor.derive(bank, blocks_of(space), head)
    return lambda features: predictor.predict(features, Question())


def whole_process(command: Sequence[object], *, repeats: int = 1, **environment: str) -> tuple[float, float]:
    """Give a command's median seconds and its peak megabytes."""
    times, peak = [], 0.0
    for _ in range(repeats):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([str(word) for word in command], env=os.environ | environment, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed")
        times.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss / 1024)
    return float(np.median(times)), peak


def features_of(folder: Path, kept: Path | None) -> Features:
    """Give the default features of a folder that holds `train/` and `test/`."""
    if kept:
        return Features.load(kept / f"default-{folder.name}.npz")
    train, test = labelled(folder / "train"), labelled(folder / "test")
    labels, truth = (np.array([item.label for item in items]) for items in (train, test))
    return Features.of(list(Classifier().embedder.stream(train + test)), labels, truth)


def flip(labels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Give a copy of the labels, with a share of them changed to another class at random."""
    names, flipped = np.unique(labels), labels.copy()
    for row in rng.permutation(len(labels))[: round(share * len(labels))]:
        flipped[row] = rng.choice(names[names != labels[row]])
    return flipped


def report(title: str, draws: int, trial: Callable[[int], dict[str, float]]) -> None:
    """Print each rate's mean over seeded draws, in percent, with its range."""
    trials = [trial(seed) for seed in range(draws)]
    columns = {name: 100 * np.array([each[name] for each in trials]) for name in trials[0]}
    figures = (f"{name} {own.mean():.1f} [{own.min():.1f}, {own.max():.1f}]" for name, own in columns.items())
    print(f"  {title}:", "; ".join(figures), flush=True)


def generated(classes: int, count: int, width: int = 2048) -> Iterator[Row]:
    """Yield features that are about as hard as real ones, for where the network isn't what is measured."""
    rng = np.random.default_rng(0)
    for label in range(classes):
        centre = rng.standard_normal(width, np.float32)
        for start in range(0, count, 1000):
            rows = 1 + centre + 2 * rng.standard_normal((min(1000, count - start), width), np.float32)
            for row in (rows / (1.5 * width**0.5)).astype(np.float16):
                yield Row(f"class {label}", int(rng.integers(2**63)), row)


def photographs(sources: Sequence[str], folder: Path, size: tuple[int, int] = (4000, 3000)) -> list[str]:
    """Enlarge images into 12-megapixel JPEGs, with grain so that they are as slow to decode as a phone's."""
    grain = np.random.default_rng(0).integers(-6, 7, (size[1], size[0], 1), np.int16)
    for number, source in enumerate(sources):
        pixels = np.asarray(Image.open(source).convert("RGB").resize(size, Image.Resampling.BICUBIC))
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(folder / f"{number}.jpg", quality=90)
    return [str(folder / f"{number}.jpg") for number in range(len(sources))]


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
