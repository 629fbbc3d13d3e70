"""Show what in an image led to its answer."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from classrep.analysis.drawing import LARGE_TILE, TILE, fitted, heat_over, in_place, sheet, with_boxes
from classrep.classifier import Classifier
from classrep.errors import ClassrepError, ImageError, option
from classrep.features.pooling import pooled
from classrep.images.item import Box, ImageLike, Item
from classrep.images.original import Original, View
from classrep.images.reading import Reading
from classrep.model.algebra import unit_rows
from classrep.model.answers import Prediction, Question
from classrep.model.bank import Bank
from classrep.model.base import Heat
from classrep.model.heads.trained import TrainedHead
from classrep.model.model import Model
from classrep.sources.arguments import Images, items_of
from classrep.sources.data import Data
from classrep.threads import ordered_map

MASKS, MASK_CELLS, HEAT_SIDE = 240, 7, 56
EXAMPLES, MAX_PICTURES = (3, 1), 12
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
    """A network has `parts`, and any other model has `heats`. A classifier's are for the answer and the runner-up."""

    prediction: Prediction
    image: Image.Image = field(repr=False)
    heats: list[Heat] = field(default_factory=list, repr=False)
    examples: list[Example] = field(default_factory=list)
    parts: list[Firing] = field(default_factory=list)
    reading: Reading = field(default_factory=Reading, repr=False)
    # The part of the upright image that `image` shows, where the answer has regions.
    extent: Box | None = None

    def picture(self) -> Image.Image:
        regions = self.prediction.regions
        boxed = with_boxes(self.image, regions, self.extent) if regions and self.extent else self.image
        first = [(boxed, self.prediction.caption())]
        first += [(heat_over(self.image, heat.values, full=1), heat.caption) for heat in self.heats[: MAX_PICTURES - 1]]
        for part in self.parts[: MAX_PICTURES - 1]:
            first.append(
                (
                    heat_over(self.image, part.heat - np.median(part.heat)),
                    f"{part.name}, peak {part.peak:.2f}\n{part.credit:+.2f} for {self.prediction.label}",
                )
            )
        nearest = [
            (
                Original(e.item.source, self.reading).picture(e.item.box, min_side=TILE),
                f"a close example of\n{e.label}",
            )
            for e in self.examples
        ]
        return sheet([first, nearest], tile=max(self.image.size))

    def to_dict(self) -> dict[str, Any]:
        return self.prediction.to_dict() | {
            "parts": [{key: getattr(p, key) for key in ("name", "peak", "x", "y", "credit")} for p in self.parts],
            "examples": [{"path": e.item.path, "label": e.label, "similarity": e.similarity} for e in self.examples],
        }


def explain(model: Classifier, image: ImageLike | Item | Data, *, data: Images | None = None) -> Explanation:
    """Explain one image. A model holds no paths, so its nearest examples are looked for, by content, in `data`."""
    item, *more = islice(items_of(image), 2)
    if more:
        raise ClassrepError("That is several images. Give one.")
    ((result, prediction),) = model.predictor(Question(top=2)).of_items(model.embedder, [item])
    if result.error is not None:
        raise ImageError(f"Can't read {item.path or 'the image'}: {result.error}.")
    original = Original(item.source, model.space.reading)
    picture = original.picture(item.box, min_side=2 * LARGE_TILE)
    if (heats := model.fitted.heats(result, prediction)) is not None:
        if data is not None:
            raise ClassrepError(f"Only a classifier can show its nearest examples. Leave out {option('data')}.")
        return Explanation(prediction, fitted(picture, LARGE_TILE), heats, extent=original.extent(item.box))
    (features,) = (each.features for each in model.embedder.stream([item]))
    assert features is not None
    columns = [model.fitted.labels.index(candidate.label) for candidate in prediction.top]
    if (trained := TrainedHead.among(model.fitted_as(Model).heads)) is not None:
        view = original.view(item.box, model.space.sizes)
        return Explanation(prediction, fitted(picture), parts=_firings(model, trained, view, features, columns))
    examples = [] if data is None else _examples(model, features, prediction, data)
    return Explanation(prediction, fitted(picture), _heats(model, picture, columns), examples, reading=original.reading)


def _heats(model: Classifier, picture: Image.Image, columns: list[int]) -> list[Heat]:
    """Grey out random halves of the image, and credit each place with the scores of the views that show it.

    This works for any backbone, and asks the model itself rather than a stand-in for it.
    """
    size, rng = max(model.space.sizes), np.random.default_rng(0)
    pixels = np.asarray(picture.resize((size, size)), np.float32)
    cell, masks = HEAT_SIDE // MASK_CELLS, []
    for _ in range(MASKS // 2):
        coarse = Image.fromarray(np.float32(rng.random((MASK_CELLS + 1,) * 2) < 0.5))
        left, top = rng.integers(cell, size=2)
        smooth = np.asarray(coarse.resize((HEAT_SIDE + cell,) * 2, Image.Resampling.BILINEAR))
        mask = smooth[top : top + HEAT_SIDE, left : left + HEAT_SIDE]
        masks += [mask, 1 - mask]
    grey = pixels.mean(axis=(0, 1))
    shown = (np.asarray(Image.fromarray(mask).resize((size, size), Image.Resampling.BILINEAR)) for mask in masks)
    views = (Item((grey + mask[:, :, None] * (pixels - grey)).astype(np.uint8)) for mask in shown)
    scores = model.fitted_as(Model).match(np.array([view.features for view in model.embedder.stream(views)])).scores
    # Ridge regression of the scores on the masks, in its dual form.
    design = np.reshape(masks, (MASKS, -1)) - 0.5
    gram = design @ design.T
    weights = np.linalg.solve(gram + 4 * gram.diagonal().mean() * np.eye(MASKS), scores[:, columns])
    # So few masks leave noise everywhere, at about a quarter of the peak.
    heats = [(heat - heat.max() / 4).reshape(HEAT_SIDE, HEAT_SIDE).clip(min=0) for heat in weights.T @ design]
    return [
        Heat(f"{role}\n{model.fitted.labels[column]}", heat / max(heat.max(), 1e-12))
        for heat, column, role in zip(heats, columns, ("what matched", "the runner-up:"), strict=False)
    ]


def _examples(model: Classifier, features: np.ndarray, prediction: Prediction, data: Images) -> list[Example]:
    def identify(item: Item) -> tuple[int, Item]:
        try:
            return Original(item.source, model.space.reading).content_id(item.box), item
        except ImageError:
            return 0, item

    centre = (
        np.mean([each.mean for each in model.bank_as(Bank).classes.values()], axis=0) if len(model.classes) > 1 else 0
    )

    def directions(rows: np.ndarray) -> np.ndarray:
        return unit_rows(pooled(rows, model.space.taps) - pooled(centre + np.zeros_like(rows[:1]), model.space.taps))

    query = directions(features[None])
    classes = [model.bank_as(Bank).classes[candidate.label] for candidate in prediction.top]
    wanted = {int(each) for representative in classes for each in representative.sample_ids}
    found = {key: item for key, item in ordered_map(identify, items_of(data), model.embedder.threads) if key in wanted}
    examples = []
    for candidate, representative, count in zip(prediction.top, classes, EXAMPLES, strict=False):
        similarity = directions(representative.sample) @ query[0]
        ranked = ((int(representative.sample_ids[row]), float(similarity[row])) for row in np.argsort(-similarity))
        examples += [Example(found[key], candidate.label, value) for key, value in ranked if key in found][:count]
    if not examples:
        log.warning("No image of those classes is there. They are matched by content, so give the very files.")
    return examples


def _firings(
    model: Classifier, head: TrainedHead, view: View, features: np.ndarray, columns: list[int]
) -> list[Firing]:
    calibration, backbones = model.fitted_as(Model).calibration, model.space.backbones
    credits = head.credits(features, *columns) * (calibration.softmax.sharpness if calibration else 1)
    maps = {
        number: model.embedder.runner.maps(backbones[number], view.pixels(backbones[number].size))
        for number in {part.backbone for part in head.parts}
    }
    firings = []
    for part, credit in zip(head.parts, credits.tolist(), strict=True):
        heat = in_place(maps[part.backbone][part.layer][list(part.channels)].mean(axis=0))
        y, x = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
        firings.append(Firing(part.name, float(heat.max()), float(x), float(y), credit, heat))
    return sorted(firings, key=lambda firing: -firing.credit)
