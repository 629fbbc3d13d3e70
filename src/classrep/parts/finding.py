"""Find the neurons that act as parts of donor classes: what DPE Section 2.6 does by eye."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import rankdata
from torch import Tensor
from torch.nn import functional

from classrep.errors import ClassrepError
from classrep.features.settings import Settings
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.images.settling import settle
from classrep.parts import cores
from classrep.parts.part import Pick
from classrep.parts.pictures import Pictures
from classrep.parts.source import Source
from classrep.sources.arguments import Images, items_of, labelled_items, subset

NEURONS = 40
MAX_PARTS = 5
MAX_IMAGES = 600
TILES = 8
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Responses:
    """For each image and neuron: the map's peak and mean, and how far the peak stands above the rest, from 0 to 1."""

    peaks: np.ndarray
    means: np.ndarray
    focus: np.ndarray
    coarse: Tensor  # (images, neurons, TILES, TILES)


def find_parts(
    source: Source,
    donors: Images,
    *,
    others: Images = (),
    task: Images | None = None,
    layers: Sequence[str] = (),
    neurons: int = NEURONS,
    reading: Reading | None = None,
    settings: Settings | None = None,
) -> list[Pick]:
    """Rank each donor class's neurons, keep so many `neurons` of each, and group them into parts.

    A good neuron is selective (it peaks higher on the donor than on `others`), localised, and unlike
    those before it. With no `others`, the donors cut into shuffled tiles stand in: the same colours and
    textures, but no parts. Given the images of a `task`, neurons that follow the differences
    between them are preferred.

    No neuron is judged by the task's labels. A model's expected accuracy and confidence come from folds
    of those same images, which would be too easy for neurons that had been chosen to tell them apart.

    `reading` is that of the model which the parts are for. These images set any levels that it lacks.
    """
    if neurons < 1:
        raise ClassrepError(f"neurons is {neurons}. Give 1 or more.")
    settings, origin = settings or Settings(), source.origin
    circuit, nodes = source.circuit(list(dict.fromkeys(layers)) or [source.part_layer])
    names = [(layer, neuron) for layer, node in nodes.items() for neuron in circuit.neurons(node)]
    donor_items, other_items = labelled_items(donors, None), list(items_of(others))
    task_items = [] if task is None else list(items_of(task))
    reading = settle(reading or Reading(), [*donor_items, *other_items, *task_items], threads=settings.threads)

    def load(items: Sequence[Item]) -> Pictures:
        return Pictures.load(subset(items, MAX_IMAGES), origin.size, reading, settings)

    def respond(pixels: Tensor) -> _Responses:
        def summarise(batch: Tensor) -> list[Tensor]:
            values = circuit.run(origin.normalise(batch), list(nodes.values()))
            return [torch.cat(each, dim=1) for each in zip(*(_summary(values[n]) for n in nodes.values()), strict=True)]

        rows = cores.each(summarise, pixels.split(cores.BATCH))
        peaks, means, focus, coarse = (torch.cat(each) for each in zip(*rows, strict=True))
        return _Responses(peaks.numpy(), means.numpy(), focus.numpy(), coarse)

    with cores.using(settings.threads):
        pictures = load(donor_items)
        responses = {donor: respond(pictures.of_class(donor)) for donor in pictures.labels}
        contrasts = [respond(load(other_items).pixels if other_items else _shuffled(pictures.pixels)).peaks]
        relevance = np.ones(len(names))
        if task is not None:
            task_pixels = load(task_items).pixels
            on_task = respond(task_pixels)
            pixels = torch.cat([task_pixels, *map(pictures.of_class, responses)])
            relevance = _relevance(on_task, list(responses.values()), source.outputs(pixels).numpy())
            contrasts.append(on_task.peaks)
        together = cores.each(_firing_together, (own.coarse for own in responses.values()))

    selectivity = [np.max([_lead(own.peaks, each) for each in contrasts], axis=0) for own in responses.values()]
    localisation = [own.focus.mean(axis=0) for own in responses.values()]
    chosen = _choose(np.multiply(selectivity, localisation) * relevance, together, neurons)
    picks = []
    for row, donor in enumerate(responses):
        if not chosen[row]:
            log.warning("No neuron was found for the donor %s. Give more images of it, or another layer.", donor)
        for number, members in enumerate(_group(chosen[row], together[row], [layer for layer, _ in names]), start=1):
            scores = (round(float(values[row][members].mean()), 3) for values in (selectivity, localisation))
            picks.append(
                Pick(f"{donor}-{number}", names[members[0]][0], tuple(names[m][1] for m in members), donor, *scores)
            )
    if not picks:
        raise ClassrepError("No neuron of that layer is selective for the donors. Give more images, or another layer.")
    return picks


def _summary(maps: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    peaks, means, floor = maps.amax(dim=(2, 3)), maps.mean(dim=(2, 3)), maps.amin(dim=(2, 3))
    focus = (peaks - means) / (peaks - floor).clamp(min=1e-9)
    return peaks, means, focus, functional.adaptive_max_pool2d(maps, TILES)


def _relevance(task: _Responses, donors: Sequence[_Responses], outputs: np.ndarray) -> np.ndarray:
    """Score neurons by how much they vary across the task's images, and in step with the source's own output.

    `outputs` has a row for each image of the task, and then of the donors. The output is what the whole network
    makes of an image, so the directions in which it differs across the task's images stand in for their labels.
    The donors' images help to show which neurons follow those directions.
    """

    def standardised(values: np.ndarray) -> np.ndarray:
        return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)

    peaks = np.concatenate([each.peaks for each in (task, *donors)])
    means = np.concatenate([each.means for each in (task, *donors)])
    firing = standardised(standardised(peaks) + standardised(means))
    own = outputs[: len(task.peaks)]
    in_step = np.linalg.norm(firing.T @ (outputs @ (own - own.mean(axis=0)).T), axis=1)
    # An output of one value, or one that never changes, says nothing.
    return task.peaks.std(axis=0) * (in_step if in_step.any() else 1)


def _firing_together(coarse: Tensor) -> np.ndarray:
    """Give the correlation of each pair of neurons over all the places of all the images."""
    cells = coarse.transpose(0, 1).flatten(1)
    cells = functional.normalize(cells - cells.mean(dim=1, keepdim=True))
    return (cells @ cells.T).numpy()


def _lead(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Give, for each column, how much likelier one of ours is to be above one of theirs than below: 2 AUC - 1."""
    ranks = rankdata(np.concatenate([ours, theirs]), axis=0)[: len(ours)].mean(axis=0)
    return (2 * (ranks - (len(ours) + 1) / 2) / len(theirs) - 1).clip(min=0)


def _shuffled(pixels: Tensor) -> Tensor:
    side = pixels.shape[1] // TILES
    tiles = pixels[:, : side * TILES, : side * TILES].reshape(-1, TILES, side, TILES, side, 3).transpose(2, 3)
    tiles = tiles.flatten(1, 2)[:, torch.randperm(TILES**2, generator=torch.Generator().manual_seed(0))]
    return tiles.unflatten(1, (TILES, TILES)).transpose(2, 3).reshape(-1, side * TILES, side * TILES, 3)


def _choose(scores: np.ndarray, together: Sequence[np.ndarray], count: int) -> list[list[int]]:
    """Give each donor up to `count` neurons, from (donors, neurons) scores.

    Donors take turns, so that the first can't use up the layer. Each takes its best neuron, after marking them down
    by their correlation with those already taken.
    """
    chosen: list[list[int]] = [[] for _ in scores]
    # Each neuron's highest correlation with one that is taken, on each donor's images.
    overlap = np.zeros(scores.shape, np.float32)
    for _ in range(min(count, scores.shape[1])):
        for donor, own in enumerate(chosen):
            fresh = scores[donor] * (1 - overlap[donor] ** 2)
            if fresh.max() > 0:
                own.append(best := int(fresh.argmax()))
                overlap = np.clip([correlations[:, best] for correlations in together], overlap, 1)
                overlap[:, best] = 1
    return chosen


def _group(chosen: Sequence[int], together: np.ndarray, layers: Sequence[str]) -> list[list[int]]:
    """Group each layer's neurons by firing in the same places. The group of the best neuron comes first."""
    groups: dict[tuple[str, int], list[int]] = {}
    for layer in dict.fromkeys(layers[index] for index in chosen):
        own = [index for index in chosen if layers[index] == layer]
        distances = np.sqrt((1 - together[np.ix_(own, own)]).clip(min=0))[np.triu_indices(len(own), 1)]
        numbers = (
            fcluster(linkage(distances, "ward"), min(MAX_PARTS, -(-len(own) // 4)), "maxclust") if own[1:] else [1]
        )
        for index, number in zip(own, numbers, strict=True):
            groups.setdefault((layer, number), []).append(index)
    return sorted(groups.values(), key=lambda members: chosen.index(members[0]))
