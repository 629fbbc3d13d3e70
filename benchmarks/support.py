"""What the benchmarks share: reusable features, generated inputs, and measuring."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from classrep import Classifier
from classrep.features.space import FeatureSpace
from classrep.model.bank import Bank, Row
from classrep.model.derive import derive
from classrep.model.model import Model
from classrep.sources.find import labelled


@dataclass(frozen=True)
class Features:
    space: FeatureSpace
    train: np.ndarray
    ids: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    test_ids: np.ndarray
    truth: np.ndarray

    def bank(self, rows: Sequence[int]) -> Bank:
        return Bank(self.space.width).add(Row(str(self.labels[n]), int(self.ids[n]), self.train[n]) for n in rows)

    def fit(self, rows: Sequence[int]) -> Model:
        return derive(self.bank(rows), self.space)


def features_of(folder: Path, backbone: str = "default") -> Features:
    """Give every look's features of a folder that holds `train/` and `test/`, through the feature cache."""
    model, arrays = Classifier(backbone), []
    for items in (labelled(folder / "train"), labelled(folder / "test")):
        embedded = model.embed(items)
        arrays += [embedded.features.astype(np.float16), embedded.ids, np.array([item.label for item in items])]
    return Features(model.space, *arrays)


def draw(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Choose up to `count` rows of each class."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.permutation(np.flatnonzero(labels == name))[:count] for name in np.unique(labels)])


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


def generated(classes: int, count: int, width: int) -> Iterator[Row]:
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
