"""Cut parts out of their source as small networks that stand alone (DPE Section 2.2)."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from classrep.errors import ClassrepError
from classrep.features.settings import Settings
from classrep.images.reading import Reading
from classrep.images.settling import settle
from classrep.parts import cores
from classrep.parts.circuit import Circuit
from classrep.parts.part import Part, Pick
from classrep.parts.pictures import Pictures, varied_views
from classrep.parts.repair import correlations, distil, refit
from classrep.parts.source import Source
from classrep.parts.tracing import cut_by_threshold, cut_to_budget, prune_connections
from classrep.sources.arguments import Images, items_of

METHODS = ("budget", "threshold")
MAX_IMAGES = 2000
# Early layers have few parameters and do much work, so the share of work allowed is this much larger.
WORK_FACTOR = 5
TRACED_IMAGES, RANKED_IMAGES = 8, 64
# Refitting holds every map of every view at once, so large images get fewer views.
REFIT_VIEWS, REFIT_PIXELS = 256, 2**22
# One image in this many is kept from the repair, to measure fidelity on.
CHECK_EVERY = 12
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """How to cut.

    `budget` keeps that share of the source's parameters, and five times that share of its work, for
    all the parts together, and then repairs them for `steps` steps. `threshold` is the paper's rule,
    with no repair. A `complex` part also loses connections between the neurons that it keeps.
    """

    method: str = "budget"
    budget: float = 0.045
    complex: bool = False
    steps: int = 800
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ClassrepError(f"There is no method {self.method!r}. Choose from: {', '.join(METHODS)}.")
        if not 0 < self.budget <= 1:
            raise ClassrepError(f"The budget is {self.budget}. Give a fraction above 0 and up to 1, such as 0.045.")
        if self.steps < 0:
            raise ClassrepError(f"steps is {self.steps}. Give 0 or more.")


def whole_parts(source: Source, picks: Sequence[Pick]) -> tuple[Circuit, list[Part]]:
    """Give the picks as parts with nothing pruned, and the circuit that they share."""
    if not picks:
        raise ClassrepError("There are no parts to extract. Find or pick some first.")
    circuit, nodes = source.circuit(list(dict.fromkeys(pick.layer for pick in picks)))
    for pick in picks:
        count = len(circuit.neurons(nodes[pick.layer]))
        if wrong := [neuron for neuron in pick.neurons if not 0 <= neuron < count]:
            raise ClassrepError(f"{pick.layer} has no neuron {wrong[0]}. Its neurons are 0 to {count - 1}.")
    return circuit, [Part(pick, source.origin, circuit, nodes[pick.layer], 1.0) for pick in picks]


def outputs_of(parts: Iterable[Part]) -> dict[str, list[int]]:
    neurons: dict[str, set[int]] = {}
    for part in parts:
        neurons.setdefault(part.node, set()).update(part.pick.neurons)
    return {node: sorted(own) for node, own in neurons.items()}


def strongest(parts: Sequence[Part], pixels: Tensor, count: int) -> list[Tensor]:
    """Give each part's images on which it fires most, strongest first, as indices."""

    def peaks(batch: Tensor) -> Tensor:
        found = {}
        # Parts with nothing pruned have one circuit between them, which need run only once.
        for circuit in dict.fromkeys(part.circuit for part in parts):
            own = [part for part in parts if part.circuit is circuit]
            values = circuit.run(own[0].origin.normalise(batch), outputs_of(own))
            for part in own:
                found[part] = circuit.pick(values, part.node, part.pick.neurons).sum(dim=1).amax(dim=(1, 2))
        return torch.stack([found[part] for part in parts], dim=1)

    return list(cores.by_batch(peaks, pixels).argsort(dim=0, descending=True)[:count].T)


def extract_parts(
    source: Source,
    picks: Sequence[Pick],
    images: Images,
    *,
    recipe: Recipe | None = None,
    reading: Reading | None = None,
    settings: Settings | None = None,
) -> list[Part]:
    """Cut the picked parts out. `images` need no labels; they should be like those that the parts will see.

    `reading` is that of the model which the parts are for. These images set any levels that it lacks.
    """
    recipe, settings, origin = recipe or Recipe(), settings or Settings(), source.origin
    circuit, wholes = whole_parts(source, picks)
    rng, items = torch.Generator().manual_seed(recipe.seed), list(items_of(images))
    items = [items[index] for index in torch.randperm(len(items), generator=rng)[:MAX_IMAGES]]
    reading = settle(reading or Reading(), items, threads=settings.threads)
    pixels = Pictures.load(items, origin.size, reading, settings).pixels
    check, pixels = pixels[: len(pixels) // CHECK_EVERY], pixels[len(pixels) // CHECK_EVERY :]

    with torch.no_grad(), cores.using(settings.threads):
        if recipe.method == "threshold":
            traced = (origin.normalise(pixels[best]) for best in strongest(wholes, pixels, TRACED_IMAGES))
            cuts = [
                cut_by_threshold(circuit, outputs_of([whole]), top, complex=recipe.complex)
                for whole, top in zip(wholes, traced, strict=True)
            ]
        else:
            shared = _cut_and_repair(source, circuit, wholes, pixels, recipe, rng, settings)
            cuts = [shared.cut(outputs_of([whole])) for whole in wholes]

        def part_of(pair: tuple[Part, Circuit]) -> Part:
            whole, cut = pair
            part = replace(whole, circuit=cut, fidelity=None)
            if not len(check):
                return part
            return replace(part, fidelity=float(correlations(part.maps(check), whole.maps(check)).mean()))

        return cores.each(part_of, zip(wholes, cuts, strict=True))


def _cut_and_repair(
    source: Source,
    circuit: Circuit,
    wholes: Sequence[Part],
    pixels: Tensor,
    recipe: Recipe,
    rng: torch.Generator,
    settings: Settings,
) -> Circuit:
    """Cut all the parts as one network, so that they can later share its layers exactly."""
    origin, outputs = wholes[0].origin, outputs_of(wholes)
    parameters, operations = recipe.budget * origin.parameters, WORK_FACTOR * recipe.budget * source.operations
    ranked = origin.normalise(pixels[:RANKED_IMAGES])
    cut = cut_to_budget(circuit, outputs, ranked, parameters=math.ceil(parameters), operations=math.ceil(operations))
    is_pruned = any(node.reads != circuit.by_name[node.name].reads for node in cut.nodes if node.op == "conv")
    if is_pruned:
        count = min(REFIT_VIEWS, max(cores.BATCH, REFIT_PIXELS // origin.size**2))
        cut = refit(cut, circuit, origin.normalise(torch.cat(list(varied_views(pixels, count, rng)))), rng)
    if recipe.complex:
        cut = prune_connections(cut, outputs, origin.normalise(pixels[: 2 * TRACED_IMAGES]))
    if not (is_pruned or recipe.complex) or not recipe.steps:
        return cut

    def teacher(images: Tensor) -> list[Tensor]:
        values = circuit.run(images, outputs)
        return [circuit.pick(values, node, neurons) for node, neurons in outputs.items()]

    log.info("Repairing %s parameters of %s on %d images.", f"{cut.parameters:,}", origin.name, len(pixels))
    return distil(cut, outputs, teacher, origin, pixels, steps=recipe.steps, rng=rng, progress=settings.progress)
