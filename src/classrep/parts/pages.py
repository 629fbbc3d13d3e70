"""A page for each part: where it fires, and the tree of neurons that feed it (DPE Fig. 3)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from classrep.analysis.drawing import fitted, heat_over, in_place
from classrep.analysis.pages import THUMBNAIL, data_uri, render
from classrep.features.settings import Settings
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.images.settling import settle
from classrep.parts import cores
from classrep.parts.circuit import INPUT, Circuit, Node
from classrep.parts.extraction import TRACED_IMAGES, strongest
from classrep.parts.part import Part, file_stems
from classrep.parts.pictures import Pictures
from classrep.parts.tracing import contributions
from classrep.sources.arguments import Images, items_of, subset

INDEX = "index.html"
MAX_IMAGES, TOP_IMAGES = 400, 12
ROOTS, BRANCHES, DEPTH, PATCHES = 3, 2, 3, 3
# A patch shows this many cells of its map, around the peak.
PATCH_CELLS = 2.5


@dataclass(frozen=True)
class Branch:
    layer: str
    neuron: int
    share: float | None
    patches: list[str]
    children: list[Branch]


def part_pages(
    parts: Sequence[Part], images: Images, *, reading: Reading | None = None, settings: Settings | None = None
) -> dict[str, str]:
    """Give self-contained pages by file name: `index.html`, and one for each part."""
    items, settings = subset(list(items_of(images)), MAX_IMAGES), settings or Settings()
    reading = settle(reading or Reading(), items, threads=settings.threads)
    files = dict(zip(parts, page_names(parts), strict=True))
    pages, samples = {}, {}
    with torch.no_grad(), cores.using(settings.threads):
        for size in {part.origin.size for part in parts}:
            own = [part for part in parts if part.origin.size == size]
            pictures = Pictures.load(items, size, reading, settings)
            for part, best in zip(own, strongest(own, pictures.pixels, TOP_IMAGES), strict=True):
                view = _View(part, pictures, best)
                patches, heats, trees = view.patches(view.heat, TOP_IMAGES), view.heat_maps(), view.trees()
                pages[files[part]] = render(
                    "part.html", title=part.name, part=part, patches=patches, heats=heats, trees=trees
                )
                samples[part] = patches[:6]
    entries = [(files[part], part, samples[part]) for part in parts]
    return pages | {INDEX: render("parts.html", title="Parts", entries=entries)}


def page_names(parts: Sequence[Part]) -> list[str]:
    return [f"part-{stem}.html" for stem in file_stems(part.name for part in parts)]


class _View:
    """One part on the images where it fires most."""

    def __init__(self, part: Part, pictures: Pictures, best: Tensor) -> None:
        items = (pictures.items[index] for index in best)
        self.part, self.circuit = part, part.circuit
        self.images = [
            fitted(Original(item.source, pictures.reading).picture(item.box, min_side=400), 400) for item in items
        ]
        self.values = part.circuit.run(part.origin.normalise(pictures.pixels[best]))
        self.traced = {name: maps[:TRACED_IMAGES] for name, maps in self.values.items()}
        self.maps = part.circuit.pick(self.values, part.node, part.pick.neurons)
        self.heat = self.maps.sum(dim=1)

    def heat_maps(self) -> list[str]:
        pairs = zip(self.images, (self.heat - self.heat.median()).numpy(), strict=True)
        return [data_uri(heat_over(fitted(image, THUMBNAIL), in_place(heat))) for image, heat in pairs]

    def patches(self, maps: Tensor, count: int) -> list[str]:
        """Cut out the places where (images, rows, columns) maps peak, strongest first."""
        found = []
        for index in maps.amax(dim=(1, 2)).argsort(descending=True)[:count]:
            image, cell = self.images[index], divmod(int(maps[index].argmax()), maps.shape[2])
            side = min(1.0, max(0.15, PATCH_CELLS / maps.shape[1]))
            top, left = (
                min(max(at / cells - side / 2, 0), 1 - side) for at, cells in zip(cell, maps.shape[1:], strict=True)
            )
            box = (left * image.width, top * image.height, (left + side) * image.width, (top + side) * image.height)
            found.append(data_uri(image.crop(box).resize((96, 96), Image.Resampling.BICUBIC)))
        return found

    def trees(self) -> list[Branch]:
        leading = self.maps.amax(dim=(2, 3)).mean(dim=0).argsort(descending=True)[:ROOTS]
        return [self._branch(self.part.node, self.part.pick.neurons[index], None, DEPTH) for index in leading]

    def _branch(self, name: str, neuron: int, share: float | None, depth: int) -> Branch:
        weights: dict[tuple[str, int], float] = {}
        for conv in _makers(self.circuit, name) if depth else ():
            row = contributions(self.circuit, self.traced, conv, self.circuit.places(conv.name, [neuron]))[0]
            weights |= {(conv.inputs[0], read): float(weight) for read, weight in zip(conv.reads, row, strict=True)}
        leading = sorted((key for key in weights if key[0] != INPUT and weights[key]), key=lambda key: -weights[key])
        children = [self._branch(*key, weights[key] / sum(weights.values()), depth - 1) for key in leading[:BRANCHES]]
        patches = self.patches(self.circuit.pick(self.values, name, [neuron])[:, 0], PATCHES)
        return Branch(name, neuron, share, patches, children)


def _makers(circuit: Circuit, name: str) -> Iterator[Node]:
    """Give the convolutions that make a node's neurons, through additions and other steps that mix none."""
    if name != INPUT:
        node = circuit.by_name[name]
        yield from [node] if node.op == "conv" else (conv for each in node.inputs for conv in _makers(circuit, each))
