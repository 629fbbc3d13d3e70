"""From what a user passes to features: the glue that `embed` and `Classifier` share."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.embedder import Embedded, Embedder, Settings, as_stored
from classrep.features.presets import feature_space
from classrep.features.space import FeatureSpace
from classrep.images.item import Item
from classrep.model.bank import Row
from classrep.model.evaluation import Skipped
from classrep.model.layout import Block, split
from classrep.model.matcher import lengths
from classrep.model.predictor import Prediction, Predictor, Question
from classrep.model.representative import group_id
from classrep.sources.arguments import Images, items_of
from classrep.threads import batches, serial_blas

# A preset, a timm name, a torch.nn.Module, a list of those, or a FeatureSpace.
Backbone: TypeAlias = Any
BATCH = 64
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Embeddings:
    """One fp32 row of `features` for each readable image. A path is None for an image held in memory."""

    paths: list[str | None]
    features: np.ndarray
    skipped: list[Skipped]


def embed(
    images: Images,
    *,
    backbone: Backbone = "default",
    size: int | None = None,
    layer: str | Sequence[str] | None = None,
    pool: str | None = None,
    window: int | None = None,
    settings: Settings | None = None,
) -> Embeddings:
    """Give the features of images, folders or manifests."""
    settings = settings or Settings()
    space = feature_space(backbone, size=size, layer=layer, pool=pool, window=window, weights=settings.weights)
    return embed_with(Embedder(space, settings), images)


def embed_with(embedder: Embedder, images: Images) -> Embeddings:
    skipped: list[Skipped] = []
    results = list(readable(embedder.stream(items_of(images)), skipped))
    features = np.array([result.features for result in results], np.float32).reshape(-1, embedder.space.width)
    return Embeddings([result.item.path for result in results], pooled(features, embedder.space), skipped)


def pooled(features: np.ndarray, space: FeatureSpace) -> np.ndarray:
    """Give (n, width) features as users see them: in fp32, with any pooling that is left to the head applied."""
    if any(tap.pools_late for tap in space.taps):
        return np.hstack(list(split(features, blocks_of(space))))
    return features.astype(np.float32, copy=False)


def row_of(result: Embedded) -> Row:
    assert result.features is not None
    return Row(result.item.label or "", result.id, result.features, group_id(result.item.group))


def blocks_of(space: FeatureSpace) -> list[Block]:
    return [
        Block(tap.shape, tap.pool, tap.window or 1) if tap.pools_late else Block((tap.width,)) for tap in space.taps
    ]


def readable(results: Iterable[Embedded], skipped: list[Skipped]) -> Iterator[Embedded]:
    """Pass on the images that have features, and name the others."""
    for result in results:
        if result.error is None:
            yield result
        else:
            skipped.append(Skipped(result.item.path, result.error))
            log.warning("Skipped %s: %s.", result.item.path or "an image", result.error.rstrip("."))


def embed_labelled(embedder: Embedder, items: Sequence[Item], skipped: list[Skipped]) -> Iterator[Embedded]:
    """Yield the readable images' features, then fail if some class had none."""
    empty = {item.label for item in items}
    for result in readable(embedder.stream(items), skipped):
        empty.discard(result.item.label)
        yield result
    require_images(empty)


def require_images(empty_classes: Collection[str | None]) -> None:
    if empty_classes:
        names = ", ".join(sorted(map(repr, empty_classes)))
        raise ClassrepError(f"No image of {names} could be read. Give each class a readable image, or leave it out.")


def answer(
    predictor: Predictor, results: Iterable[Embedded], question: Question
) -> Iterator[tuple[Embedded, Prediction]]:
    """Pair embedded images with their predictions, a few at a time."""
    for batch in batches(results, BATCH):
        features = [result.features for result in batch if result.features is not None]
        with serial_blas():
            found = iter(predictor.predict(np.stack(features), question) if features else ())
        for result in batch:
            prediction = next(found) if result.error is None else Prediction(error=result.error)
            yield result, replace(prediction, path=result.item.path, box=result.item.box)


def ready_features(features: np.ndarray, space: FeatureSpace) -> np.ndarray:
    """Check (n, width) features that were computed elsewhere, and round them as the runners' are."""
    if features.ndim != 2 or features.shape[1] != space.width:
        raise ClassrepError(f"The features have shape {features.shape[1:]}, but this model takes {space.width} values")
    if not np.isfinite(features).all():
        raise ClassrepError("The features hold values that aren't numbers")
    return as_stored(features / lengths(features)[:, None] if space.is_of_vectors else features)
