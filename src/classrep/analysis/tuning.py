"""Choose the network, layer and pooling for the user's data, as CRL Tables VI to VIII do for theirs."""

from __future__ import annotations

import logging
import math
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from classrep.errors import ClassrepError
from classrep.extras import has_extra, require_extra
from classrep.features.embedded import Embedded
from classrep.features.embedder import Embedder
from classrep.features.presets import PAPER_LAYER, PRESETS, default_head, feature_space
from classrep.features.settings import Settings
from classrep.features.space import Backbone, FeatureSpace, Tap, Weights
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.images.settling import settle
from classrep.model.bank import Bank, Row
from classrep.model.derive import derive
from classrep.sources.arguments import Images, labelled_items, subset

BUILT_IN = ("default", "fast", "dinov2")
FROM_TIMM = ("resnet18.a1_in1k", "inception_v3.tv_in1k")
POOLINGS = (("avg", None), ("max", None), ("avg", 2), ("max", 2), ("min", 2), ("none", None))
# The paper's layer, which isn't the end of a stage.
EXTRA_LAYERS = {"inception_v3": [PAPER_LAYER]}
STAGES = 3
MAX_WIDTH = 32_768
# Wider features than this get the paper's cosine head, which is what is quick enough for them.
MAX_WHITENED = 4096
TIMED_IMAGES, IMAGES_A_CLASS = 12, 3
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """`options` are the arguments that make `fit` build this candidate."""

    backbone: str
    layer: str | None
    pool: str | None
    window: int | None
    head: str
    width: int
    accuracy: float
    images_per_second: float
    options: list[str]


@dataclass(frozen=True)
class Tuning:
    """Trials, the most accurate first. `choice` is the quickest that is within `margin` of the first."""

    trials: list[Trial]
    choice: Trial
    images: int
    margin: float
    classes: int

    def command(self, data: str, flags: Sequence[str] = ()) -> str:
        """Give the `fit` command for the choice. `flags` are any that say how to read the data."""
        return shlex.join(["classrep", "fit", data, "-o", "model.crl", *self.choice.options, *flags])

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def tune(
    data: Images,
    *,
    backbones: Sequence[str] = (),
    layers: Sequence[str] = (),
    size: int | None = None,
    max_images: int = 1000,
    white_level: float | None = None,
    bands: Sequence[int] | None = None,
    settings: Settings | None = None,
) -> Tuning:
    """Rank presets and timm networks by held-out accuracy and measured speed.

    A timm network is tried at its last stages (or at `layers`) with each pooling, all from one pass.
    """
    settings = settings or Settings()
    items = subset(_of_some_classes(labelled_items(data, None), max_images), max_images)
    if (classes := len({item.label for item in items})) < 2:
        raise ClassrepError("There is only one class, so every candidate would be right. Give two or more.")
    reading = settle(Reading.chosen(white_level=white_level, bands=bands), items, threads=settings.threads)
    trials: list[Trial] = []
    for name in backbones or BUILT_IN + (FROM_TIMM if has_extra("torch") else ()):
        log.info("Trying %s.", name)
        if name in PRESETS:
            space = feature_space(name, size=size).with_reading(reading)
            results = _embed(space, items, settings)
            speed = _speed(space, results, settings)
            trials.append(_trial(name, None, size, default_head(name), space, results, speed, settings))
        else:
            results, more = _timm_trials(name, layers, size, items, reading, settings)
            trials += more
        items = [result.item for result in results]
    trials.sort(key=lambda trial: (-trial.accuracy, -trial.images_per_second))
    best = trials[0].accuracy
    # A difference of one image means nothing, even when the standard error is 0.
    margin = max(min(0.01, math.sqrt(best * (1 - best) / len(items))), 1.01 / len(items))
    close = [trial for trial in trials if trial.accuracy >= best - margin]
    return Tuning(trials, max(close, key=lambda trial: trial.images_per_second), len(items), margin, classes)


def _of_some_classes(items: list[Item], max_images: int) -> list[Item]:
    """A class is judged on a few images at least, so of very many classes only a draw fits in `max_images`."""
    counts = Counter(item.label for item in items)
    names = sorted(counts, key=str)
    drawn = [names[index] for index in np.random.default_rng(0).permutation(len(names))]
    # A class of one image can't be held out, so those come last.
    kept = set(sorted(drawn, key=lambda name: counts[name] < 2)[: max(2, max_images // IMAGES_A_CLASS)])
    if len(kept) < len(names):
        log.info("Judging on %d of the %d classes. A larger maximum of images takes more.", len(kept), len(names))
    return [item for item in items if item.label in kept]


def _timm_trials(
    name: str, layers: Sequence[str], size: int | None, items: list[Item], reading: Reading, settings: Settings
) -> tuple[list[Embedded], list[Trial]]:
    require_extra("torch", f"The backbone {name!r}, which is no preset,")
    from classrep.features.tapping import check_layer, export
    from classrep.features.timm_modules import TimmModule

    source = TimmModule(name, size=size, weights=settings.weights)
    for layer in layers:
        check_layer(layer, list(source.shapes), source.name)
    stages = [stage["module"] for stage in getattr(source.module, "feature_info", [])][-STAGES:]
    usual = [*stages, *EXTRA_LAYERS.get(source.name.partition(".")[0], []), "output"]
    layers = list(dict.fromkeys(layers or [layer for layer in usual if layer in source.shapes]))
    taps = [tap for layer in layers for tap in _poolings(layer, source.shapes[layer])]

    # One export serves every candidate: assembling a graph drops whatever its taps don't need.
    frozen = Weights.of_graph(export(source.module, layers, source.size), source.module)
    backbone = replace(source.backbone(taps), family="onnx", weights=frozen)
    stored = list(dict.fromkeys(map(_as_stored, taps)))
    results = _embed(_only(backbone, stored, reading), items, replace(settings, cache=False))
    edges = np.cumsum([0] + [tap.width for tap in stored])
    trials, speeds = [], dict[str, float]()
    for tap in taps:
        space, index = _only(backbone, [tap], reading), stored.index(_as_stored(tap))
        if tap.layer not in speeds:
            speeds[tap.layer] = _speed(space, results, settings)
        own = [replace(r, features=np.asarray(r.features)[edges[index] : edges[index + 1]]) for r in results]
        head = "whitened" if tap.width <= MAX_WHITENED else "cosine"
        trials.append(_trial(source.name, tap, size, head, space, own, speeds[tap.layer], settings))
    return results, trials


def _poolings(layer: str, shape: tuple[int, int, int]) -> Iterator[Tap]:
    for pool, window in POOLINGS if min(shape[1:]) > 1 else POOLINGS[:1]:
        if (tap := Tap(layer, shape, pool, window)).width <= MAX_WIDTH:
            yield tap


def _as_stored(tap: Tap) -> Tap:
    return replace(tap, pool="none", window=None) if tap.pools_late else tap


def _only(backbone: Backbone, taps: Sequence[Tap], reading: Reading) -> FeatureSpace:
    return FeatureSpace.of(replace(backbone, taps=tuple(taps)), reading=reading)


def _embed(space: FeatureSpace, items: list[Item], settings: Settings) -> list[Embedded]:
    return list(Embedder(space, settings).labelled(items, []))


def _speed(space: FeatureSpace, results: Sequence[Embedded], settings: Settings) -> float:
    """Measure images a second, from files, on the runner that `fit` would use."""
    embedder = Embedder(space, replace(settings, cache=False, progress=None))
    count = max(TIMED_IMAGES * embedder.threads, 2 * embedder.runner.batch_size)
    items = [results[index % len(results)].item for index in range(count)]
    list(embedder.stream(items[: max(2, embedder.runner.batch_size)]))
    start = time.perf_counter()
    list(embedder.stream(items))
    return count / (time.perf_counter() - start)


def _trial(
    name: str,
    tap: Tap | None,
    size: int | None,
    head: str,
    space: FeatureSpace,
    results: Sequence[Embedded],
    speed: float,
    settings: Settings,
) -> Trial:
    bank = Bank(space.width).add(map(Row.of, results))
    accuracy = derive(bank, space, head, settings.threads).summary()
    if accuracy["expected_accuracy"] is None:
        raise ClassrepError("No image can be held out. Give at least two images, from different groups, of each class.")
    layer, pool, window = (tap.layer, tap.pool, tap.window) if tap else (None, None, None)
    flags: dict[str, object] = {"backbone": name, "size": size, "layer": layer, "pool": pool, "window": window}
    flags |= {"head": None if head == default_head(name) else head, "weights": settings.weights}
    options = [word for flag, value in flags.items() if value is not None for word in (f"--{flag}", str(value))]
    return Trial(name, layer, pool, window, head, space.width, accuracy["expected_accuracy"], speed, options)
