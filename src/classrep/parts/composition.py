"""Lay out a network of parts, train its last layers, and calibrate it (DPE Sections 2.3 to 2.5)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.embedder import Embedder
from classrep.features.settings import Settings
from classrep.features.space import Backbone, FeatureSpace
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.images.settling import settle
from classrep.model.answers import OwnLabel
from classrep.model.bank import Bank, Row
from classrep.model.contents import Trained
from classrep.model.derive import derive_by
from classrep.model.folds import Fold
from classrep.model.heads import block_means
from classrep.model.heads.base import Draft, RowMatcher
from classrep.model.heads.trained import Dense, PartMap, TrainedHead, forward, scores_of
from classrep.model.table import SampleTable
from classrep.parts.extraction import MAX_IMAGES, Recipe
from classrep.parts.networks import backbone_of, part_maps
from classrep.parts.part import Part
from classrep.parts.pictures import Pictures
from classrep.parts.sharing import is_within, share, share_and_mend
from classrep.parts.training import Branch, train_layers
from classrep.sources.arguments import subset

MODES = ("auto", "seq")
FIRST_LEVEL_UNITS = 16
Watcher = Callable[[int, Callable[[np.ndarray], np.ndarray]], None]


@dataclass(frozen=True)
class Base:
    """An N-class network to build on. Its scores are the last N values that its backbones and layers give."""

    labels: Sequence[str] = ()
    backbones: tuple[Backbone, ...] = ()
    layers: tuple[Dense, ...] = ()
    parts: tuple[PartMap, ...] = ()
    reading: Reading = field(default_factory=Reading)
    own_labels: Mapping[str, OwnLabel] = field(default_factory=dict)


def compose(
    items: Sequence[Item],
    parts: Sequence[Part],
    *,
    base: Base,
    own_labels: Mapping[str, OwnLabel],
    mode: str,
    form: str | None,
    recipe: Recipe,
    settings: Settings,
    watch: Watcher | None = None,
) -> Classifier:
    """Build the model. `watch` is called after each training step, with the function from features to scores."""
    sets, reading = _sets(parts, mode), settle(base.reading, items, threads=settings.threads)
    backbones, maps, branches = list(base.backbones), list(base.parts), []
    base_width = start = sum(backbone.width for backbone in base.backbones)
    for own in sets:
        circuit = share(own)
        if not all(is_within(part, circuit) for part in own):
            pictures = Pictures.load(subset(items, MAX_IMAGES), own[0].origin.size, reading, settings)
            circuit = share_and_mend(own, pictures.pixels, recipe)
        backbone = backbone_of(circuit, own)
        maps += part_maps(own, len(backbones), start)
        backbones.append(backbone)
        # Parts that share one network need no first-level layer, unless there is something else to join them to.
        hidden = FIRST_LEVEL_UNITS if len(sets) > 1 or base.labels else 0
        branches.append(Branch(range(start, start := start + backbone.width), hidden))
    space = FeatureSpace.of(*backbones, reading=reading)
    shift = space.width - base_width
    below = [replace(d, inputs=np.where(d.inputs < base_width, d.inputs, d.inputs + shift)) for d in base.layers]

    embedder = Embedder(space, settings)
    results = list({(r.item.label, r.id): r for r in embedder.labelled(items, [])}.values())
    bank = Bank(space.width).add(map(Row.of, results))
    if base.labels:
        end = space.width + sum(len(layer.bias) for layer in below) if below else base_width
        scores = range(end - len(base.labels), end)
        complete = Branch(scores, max(32, 2 * len(scores)))
        branches.append(complete if form == "complete" else Branch(scores, 0, [*map(bank.labels.index, base.labels)]))
    features = np.array([result.features for result in results], np.float32)
    values = forward(below, features)
    labels = np.array([bank.labels.index(str(result.item.label)) for result in results])

    def train(kept: np.ndarray, watch: Watcher | None = None) -> list[Dense]:
        def report(step: int, layers: list[Dense]) -> None:
            assert watch is not None
            watch(step, lambda features: scores_of(below + layers, features))

        count = len(bank.labels)
        return below + train_layers(
            values[kept], labels[kept], branches, count, seed=recipe.seed, watch=watch and report
        )

    def head_of(layers: list[Dense]) -> TrainedHead:
        return TrainedHead(tuple(layers), tuple(maps), features.mean(axis=0))

    rows = list(map(Row.of, results))
    ids, groups = (np.array([getattr(row, name) for row in rows], np.uint64) for name in ("id", "group"))
    head = head_of(train(np.ones(len(results), bool), watch))

    def heads(table: SampleTable, space: FeatureSpace, look: int) -> list[Callable[[], Draft]]:
        """The class means only judge unknowns, so their scores get no weight."""

        def train_without(held: np.ndarray) -> TrainedHead:
            return head_of(train(~np.isin(ids, table.ids[held]) & ~np.isin(groups, table.units[held])))

        unweighted = (replace(each, taps=tuple(replace(tap, weight=0.0) for tap in each.taps)) for each in backbones)
        means = block_means(table, FeatureSpace.of(*unweighted), look)
        return [*means, partial(_TrainedDraft, table, head, train_without)]

    shape = "SeqDPE" if len(sets) == len(parts) > 1 else "ShaDPE" if len(sets) == 1 else "SeqDPE of ShaDPEs"
    model = derive_by(heads, bank, space, embedder.threads)
    name = f"{shape}, {form} FC" if base.labels else shape
    known = {label: own for label, own in {**base.own_labels, **own_labels}.items() if label in bank.classes}
    return Classifier.of(Trained(space, name, known, model), embedder)


class _TrainedDraft(Draft):
    """Each fold is scored by layers that were trained without it."""

    weight = 1.0
    judges_unknowns = False

    def __init__(
        self, table: SampleTable, head: TrainedHead, train_without: Callable[[np.ndarray], TrainedHead]
    ) -> None:
        self.head, self._table, self._train_without = head, table, train_without

    def without(self, fold: Fold) -> RowMatcher:
        head = self._train_without(fold.held)
        return lambda rows: head.match(self._table.features(rows))


def check_mode(mode: str) -> None:
    if mode not in MODES:
        raise ClassrepError(f"There is no mode {mode!r}. Choose from: {', '.join(MODES)}.")


def _sets(parts: Sequence[Part], mode: str) -> list[list[Part]]:
    """Give the sets of parts that will each be one network."""
    sets: dict[object, list[Part]] = {}
    for index, part in enumerate(parts):
        sets.setdefault(index if mode == "seq" else part.origin, []).append(part)
    return list(sets.values())
