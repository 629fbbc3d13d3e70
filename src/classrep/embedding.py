"""From what a user passes to features: the glue that `embed` and `Classifier` share."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError
from classrep.features.embedder import Embedded, Embedder, Settings, as_stored
from classrep.features.presets import feature_space
from classrep.features.space import FeatureSpace
from classrep.images.find import labelled, unlabelled
from classrep.images.item import ImageLike, Item, class_name
from classrep.model.bank import Row
from classrep.model.evaluation import Skipped
from classrep.model.layout import Block, split
from classrep.model.matcher import lengths
from classrep.model.predictor import Prediction, Predictor, Question
from classrep.model.representative import group_id
from classrep.threads import batches, serial_blas

Images: TypeAlias = ImageLike | Item | Iterable[ImageLike | Item]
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


def items_of(images: Images) -> Iterator[Item]:
    """Take one image or many, expanding folders and manifests."""
    return unlabelled(_each(images))


def labelled_items(
    images: Images,
    labels: Iterable[object] | None,
    *,
    label: object = None,
    groups: Iterable[object] | None = None,
) -> list[Item]:
    """Pair images with one label each, or give them all one `label`, or take the labels that they carry."""
    if isinstance(labels, str):
        labels, label = None, labels
    if labels is not None and label is not None:
        raise ClassrepError("Both `labels` and `label` were given. Give one label an image, or one for all.")
    sources = list(_each(images))
    names = [label] * len(sources) if labels is None else list(labels)
    units = [None] * len(sources) if groups is None else list(groups)
    for what, values in (("labels", names), ("groups", units)):
        if len(values) != len(sources):
            raise ClassrepError(f"There are {len(sources)} images but {len(values)} {what}. Give one for each.")
    items = []
    for source, name, group in zip(sources, names, units, strict=True):
        if name is None and labels is None and isinstance(source, str | os.PathLike):
            found: Iterable[Item] = labelled(source)
        else:
            found = unlabelled([source])
        for item in found:
            chosen = item.label if _is_missing(name) else name
            if chosen is None:
                raise ClassrepError(f"{item.path or 'An image'} has no label. Give it one.")
            items.append(
                replace(item, label=class_name(chosen), group=item.group if _is_missing(group) else str(group))
            )
    if not items:
        raise ClassrepError("No images were given. Pass at least one.")
    return items


def subset(items: Sequence[Item], limit: int) -> list[Item]:
    """Draw about `limit` images evenly from the classes, but at least three of each."""
    if limit < 1:
        raise ClassrepError(f"max_images is {limit}. Give 1 or more.")
    by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(items)):
        by_class[items[index].label].append(items[index])
    ranked = sorted(((rank, item) for own in by_class.values() for rank, item in enumerate(own)), key=lambda p: p[0])
    return [item for place, (rank, item) in enumerate(ranked) if place < limit or rank < 3]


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


def _is_missing(value: object) -> bool:
    """Data frames mark an empty cell with NaN."""
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def _each(images: Any) -> Iterable[Any]:
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf":
        return images if images.ndim == 4 else [images]
    if isinstance(images, str | os.PathLike | bytes | bytearray | memoryview | Image.Image | Item):
        return [images]
    if not isinstance(images, Iterable):
        raise ClassrepError(f"{images!r} isn't an image. Pass paths, bytes, PIL images or arrays.")
    return map(_snapshot, images) if isinstance(images, Iterator) else images


def _snapshot(image: Any) -> Any:
    """Images are read later, on other threads, and an iterator may refill one buffer or move to another frame."""
    if isinstance(image, Item):
        return replace(image, source=_snapshot(image.source))
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    with suppress(OSError):  # A damaged image is passed on, to be reported like any other.
        return image.copy() if isinstance(image, np.ndarray | Image.Image) else image
    return image
