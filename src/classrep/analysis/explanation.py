"""Show what in an image led to its answer."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from classrep.analysis.drawing import TILE, fitted, heat_over, in_place, sheet
from classrep.classifier import Classifier
from classrep.errors import ClassrepError, ImageError
from classrep.features.cpu import CpuRunner
from classrep.features.space import FeatureSpace
from classrep.images.item import ImageLike, Item
from classrep.images.original import Original
from classrep.model.head import Head
from classrep.model.matcher import lengths
from classrep.model.predictor import Prediction, Question
from classrep.sources.arguments import Images, items_of
from classrep.threads import ordered_map

MASKS, MASK_CELLS, HEAT_SIDE = 240, 7, 56
EXAMPLES, MAX_PARTS = (3, 1), 12
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Firing:
    """`x` and `y` place a part's peak, as fractions. `credit` is what it adds to the answer's lead, in log odds."""

    name: str
    peak: float
    x: float
    y: float
    credit: float
    heat: np.ndarray = field(repr=False)


@dataclass(frozen=True, eq=False)
class Example:
    item: Item
    label: str
    similarity: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """A network has `parts`. Any other model has `heats`, for the answer and the runner-up, and `examples`."""

    prediction: Prediction
    image: Image.Image = field(repr=False)
    heats: list[np.ndarray] = field(default_factory=list, repr=False)
    examples: list[Example] = field(default_factory=list)
    parts: list[Firing] = field(default_factory=list)

    def picture(self) -> Image.Image:
        answer, names = self.prediction, [candidate.label for candidate in self.prediction.top]
        verdict = "" if answer.confidence is None else f"confidence {answer.confidence:.1%}"
        caption = f"unknown\nclosest: {answer.label}" if answer.unknown else f"{answer.label}\n{verdict}"
        first = [(self.image, caption)]
        for heat, name, role in zip(self.heats, names, ("what matched", "the runner-up:"), strict=False):
            first.append((heat_over(self.image, heat), f"{role}\n{name}"))
        for part in self.parts[: MAX_PARTS - 1]:
            first.append(
                (
                    heat_over(self.image, part.heat - np.median(part.heat)),
                    f"{part.name}, peak {part.peak:.2f}\n{part.credit:+.2f} for {names[0]}",
                )
            )
        nearest = [
            (
                Original(e.item.source).picture(e.item.box, min_side=TILE),
                f"example of {e.label}\nsimilarity {e.similarity:.2f}",
            )
            for e in self.examples
        ]
        return sheet([first, nearest])

    def to_dict(self) -> dict[str, Any]:
        return self.prediction.to_dict() | {
            "parts": [{key: getattr(p, key) for key in ("name", "peak", "x", "y", "credit")} for p in self.parts],
            "examples": [{"path": e.item.path, "label": e.label, "similarity": e.similarity} for e in self.examples],
        }


def explain(model: Classifier, image: ImageLike | Item, *, data: Images | None = None) -> Explanation:
    """Explain one image. A model holds no paths, so its nearest examples are looked for, by content, in `data`."""
    item, *more = islice(items_of(image), 2)
    if more:
        raise ClassrepError("That is several images. Give one.")
    ((result, prediction),) = model.answers(model.embedder.stream([item]), Question(top=2))
    if result.features is None:
        raise ImageError(f"Can't read {item.path or 'the image'}: {result.error}.")
    content = Original(item.source)
    picture = content.picture(item.box, min_side=2 * TILE)
    columns = [model.predictor.labels.index(candidate.label) for candidate in prediction.top]
    if model.network:
        return Explanation(prediction, fitted(picture), parts=_firings(model, content, item, result.features, columns))
    examples = [] if data is None else _examples(model, result.features, prediction, data)
    return Explanation(prediction, fitted(picture), _heats(model, picture, columns), examples)


def _heats(model: Classifier, picture: Image.Image, columns: list[int]) -> list[np.ndarray]:
    """Grey out random halves of the image, and credit each place with the scores of the views that show it.

    This works for any backbone, and asks the model itself rather than a stand-in for it.
    """
    size, chance = max(model.space.sizes), np.random.default_rng(0)
    pixels = np.asarray(picture.resize((size, size)), np.float32)
    cell, masks = HEAT_SIDE // MASK_CELLS, []
    for _ in range(MASKS // 2):
        coarse = Image.fromarray(np.float32(chance.random((MASK_CELLS + 1,) * 2) < 0.5))
        left, top = chance.integers(cell, size=2)
        smooth = np.asarray(coarse.resize((HEAT_SIDE + cell,) * 2, Image.Resampling.BILINEAR))
        mask = smooth[top : top + HEAT_SIDE, left : left + HEAT_SIDE]
        masks += [mask, 1 - mask]
    grey = pixels.mean(axis=(0, 1))
    shown = (np.asarray(Image.fromarray(mask).resize((size, size), Image.Resampling.BILINEAR)) for mask in masks)
    views = (Item((grey + mask[:, :, None] * (pixels - grey)).astype(np.uint8)) for mask in shown)
    scores = model.predictor.head.match(np.array([view.features for view in model.embedder.stream(views)]))[0]
    # Ridge regression of the scores on the masks, in its dual form.
    design = np.reshape(masks, (MASKS, -1)) - 0.5
    gram = design @ design.T
    weights = np.linalg.solve(gram + 4 * gram.diagonal().mean() * np.eye(MASKS), scores[:, columns])
    # So few masks leave noise everywhere, at about a quarter of the peak.
    return [(heat - heat.max() / 4).reshape(HEAT_SIDE, HEAT_SIDE).clip(min=0) for heat in weights.T @ design]


def _examples(model: Classifier, features: np.ndarray, prediction: Prediction, data: Images) -> list[Example]:
    def identify(item: Item) -> tuple[int, Item]:
        try:
            return Original(item.source).content_id(item.box), item
        except ImageError:
            return 0, item

    head = model.predictor.head
    assert isinstance(head, Head)
    query = head.transform(features[None]) - head.matcher.centre
    classes = [model.bank.classes[candidate.label] for candidate in prediction.top]
    wanted = {int(each) for representative in classes for each in representative.sample_ids}
    found = {key: item for key, item in ordered_map(identify, items_of(data), model.embedder.threads) if key in wanted}
    examples = []
    for candidate, representative, count in zip(prediction.top, classes, EXAMPLES, strict=False):
        sample = head.transform(representative.sample) - head.matcher.centre
        similarity = sample @ query[0] / lengths(sample) / lengths(query)
        ranked = ((int(representative.sample_ids[row]), float(similarity[row])) for row in np.argsort(-similarity))
        examples += [Example(found[key], candidate.label, value) for key, value in ranked if key in found][:count]
    if not examples:
        log.warning("No image of those classes is there. They are matched by content, so give the very files.")
    return examples


def _firings(
    model: Classifier, content: Original, item: Item, features: np.ndarray, columns: list[int]
) -> list[Firing]:
    head, calibration = model.network, model.predictor.calibration
    assert head is not None
    credits = head.credits(features, *columns) * (calibration.sharpness if calibration else 1)
    pixels, maps, firings = {s: content.view(item.box, model.space.sizes).pixels(s) for s in model.space.sizes}, {}, []
    for part, credit in zip(head.parts, credits.tolist(), strict=True):
        if (key := (part.network, part.layer)) not in maps:
            network = model.space.networks[part.network]
            tap = next(replace(tap, pool="none") for tap in network.taps if tap.layer == part.layer)
            maps[key] = CpuRunner(FeatureSpace((replace(network, taps=(tap,)),))).run(pixels).reshape(tap.shape)
        heat = in_place(maps[key][list(part.channels)].mean(axis=0))
        y, x = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
        firings.append(Firing(part.name, float(heat.max()), float(x), float(y), credit, heat))
    return sorted(firings, key=lambda firing: -firing.credit)
