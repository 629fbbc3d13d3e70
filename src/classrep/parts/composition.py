"""Lay out a network of parts, train its last layers, and calibrate it (DPE Sections 2.3 to 2.5)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from classrep.classifier import Classifier
from classrep.embedding import blocks_of, embed_labelled, row_of
from classrep.errors import ClassrepError
from classrep.features.embedder import Embedder, Settings
from classrep.features.space import FeatureSpace, Network
from classrep.images.item import Item
from classrep.model.bank import Bank
from classrep.model.calibration import Calibration
from classrep.model.folds import MAX_RIVALS, HeldOut, assign_folds, fit_head
from classrep.model.matcher import top_classes
from classrep.model.network import Dense, NetworkHead, PartMap, forward, scores_of
from classrep.model.predictor import Predictor
from classrep.model.samples import Samples
from classrep.parts.extraction import MAX_IMAGES, Recipe
from classrep.parts.networks import network_of, part_maps
from classrep.parts.part import Part
from classrep.parts.pictures import Pictures
from classrep.parts.sharing import share_and_mend
from classrep.parts.training import Branch, train_layers
from classrep.sources.arguments import subset

MODES = ("auto", "seq")
FIRST_LEVEL_UNITS = 16
Watcher = Callable[[int, Callable[[np.ndarray], np.ndarray]], None]


@dataclass(frozen=True)
class Base:
    """An N-class network to build on. Its scores are the last N values that its networks and layers give."""

    labels: Sequence[str] = ()
    networks: tuple[Network, ...] = ()
    layers: tuple[Dense, ...] = ()
    parts: tuple[PartMap, ...] = ()


def compose(
    items: Sequence[Item],
    parts: Sequence[Part],
    *,
    base: Base,
    mode: str,
    form: str | None,
    recipe: Recipe,
    settings: Settings,
    watch: Watcher | None = None,
) -> Classifier:
    """Build the model. `watch` is called after each training step, with the function from features to scores."""
    sets = _sets(parts, mode)
    networks, maps, branches = list(base.networks), list(base.parts), []
    base_width = start = FeatureSpace(base.networks).width
    for own in sets:
        graph = own[0].graph
        if len(own) > 1:
            pictures = Pictures.load(subset(items, MAX_IMAGES), own[0].origin.size, settings)
            graph = share_and_mend(own, pictures.pixels, recipe)
        network = network_of(graph, own)
        maps += part_maps(own, len(networks), start)
        networks.append(network)
        # Parts that share one network need no first-level layer, unless there is something else to join them to.
        hidden = FIRST_LEVEL_UNITS if len(sets) > 1 or base.labels else 0
        branches.append(Branch(range(start, start := start + FeatureSpace((network,)).width), hidden))
    space = FeatureSpace(tuple(networks))
    shift = space.width - base_width
    below = [replace(d, inputs=np.where(d.inputs < base_width, d.inputs, d.inputs + shift)) for d in base.layers]

    embedder = Embedder(space, settings)
    results = list({(r.item.label, r.id): r for r in embed_labelled(embedder, items, [])}.values())
    bank = Bank(space.width).add(map(row_of, results))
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

    fit, held = fit_head([bank.classes[label] for label in bank.labels], blocks_of(space), "whitened", embedder.threads)
    if held is not None:
        units = np.array([row.group or row.id for row in map(row_of, results)], np.uint64)
        held = _rescore(held, fit.samples, lambda gone: train(~np.isin(units, gone)))
    shape = "SeqDPE" if len(sets) == len(parts) > 1 else "ShaDPE" if len(sets) == 1 else "SeqDPE of ShaDPEs"
    head = NetworkHead(
        layers=tuple(train(np.ones(len(results), bool), watch)),
        familiar=fit.head,
        parts=tuple(maps),
        typical=features.mean(axis=0),
        form=f"{shape}, {form} FC" if base.labels else shape,
    )
    predictor = Predictor(tuple(bank.labels), head, Calibration.fit(held, len(bank.labels)))
    return Classifier.from_predictor(space, predictor, bank.counts, settings=settings)


def check_mode(mode: str) -> None:
    if mode not in MODES:
        raise ClassrepError(f"There is no mode {mode!r}. Choose from: {', '.join(MODES)}.")


def _sets(parts: Sequence[Part], mode: str) -> list[list[Part]]:
    """Give the sets of parts that will each be one network."""
    sets: dict[object, list[Part]] = {}
    for index, part in enumerate(parts):
        sets.setdefault(index if mode == "seq" else part.origin, []).append(part)
    return list(sets.values())


def _rescore(held: HeldOut, samples: Samples, train_without: Callable[[np.ndarray], list[Dense]]) -> HeldOut:
    """Replace held-out scores with those of layers that were trained without each fold."""
    fold = assign_folds(samples, held.rows)
    scores = np.zeros((len(held.rows), len(samples.classes)), np.float32)
    for number in np.unique(fold[held.rows]):
        mine = fold[held.rows] == number
        scores[mine] = scores_of(train_without(samples.units[fold == number]), samples.features(held.rows[mine]))
    rivals = top_classes(scores, MAX_RIVALS)
    own = scores[np.arange(len(scores)), held.labels]
    return replace(held, rivals=rivals, scores=np.take_along_axis(scores, rivals, axis=1), own_score=own)
