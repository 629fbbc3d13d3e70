"""Features as users see them: `embed`, and the checks on vectors that come back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from classrep.errors import ClassrepError, worded
from classrep.features.embedded import Skipped, skip
from classrep.features.embedder import Embedder
from classrep.features.pooling import pooled
from classrep.features.presets import BackboneChoice, feature_space
from classrep.features.runner import as_stored
from classrep.features.settings import Settings
from classrep.features.space import FeatureSpace
from classrep.model.algebra import unit_rows
from classrep.sources.arguments import Images, items_of


class Features(np.ndarray):
    """An array whose slices and copies remember their feature space, so that another space's model refuses them."""

    space_id: str | None

    def __array_finalize__(self, origin: Any) -> None:
        self.space_id = getattr(origin, "space_id", None)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        """What is computed from features is a plain array."""
        return result[()] if return_scalar else result.view(np.ndarray)


@dataclass(frozen=True, eq=False)
class Embeddings:
    """One fp32 row of `features` for each readable image. A path is None for an image held in memory.

    `ids` identify the images by content, and `positions` are their places among all the inputs, readable or not.
    """

    paths: list[str | None]
    features: np.ndarray
    skipped: list[Skipped]
    ids: np.ndarray
    positions: np.ndarray
    space_id: str

    def aligned(self) -> np.ndarray:
        """Give one row for each input, in order, with NaN for an unreadable one."""
        shape = len(self.paths) + len(self.skipped), self.features.shape[1]
        rows = np.full_like(self.features, np.nan, shape=shape)
        rows[self.positions] = self.features
        return rows


def embed(
    images: Images,
    *,
    backbone: BackboneChoice = "default",
    size: int | None = None,
    layer: str | Sequence[str] | None = None,
    pool: str | None = None,
    window: int | None = None,
    white_level: float | None = None,
    bands: Sequence[int] | None = None,
    settings: Settings | None = None,
) -> Embeddings:
    """Give the features of images, from every look.

    Deep images are all scaled alike, as `fit` would scale them; with a model's space as `backbone`, as it does.
    """
    settings = settings or Settings()
    space = feature_space(backbone, size=size, layer=layer, pool=pool, window=window, weights=settings.weights)
    embedder = Embedder(space.with_choices(white_level=white_level, bands=bands), settings)
    is_of_a_model = space is backbone or (isinstance(backbone, list | tuple) and space is backbone[0])
    if is_of_a_model:
        return embed_with(embedder, images)
    items = list(items_of(images))
    return embed_with(embedder.settled(items), items)


def embed_with(embedder: Embedder, images: Images) -> Embeddings:
    space, skipped = embedder.space, list[Skipped]()
    paths, rows, ids, positions = [], [], [], []
    for position, result in enumerate(embedder.stream(items_of(images))):
        if result.error is not None:
            skip(result.item.path, result.error, skipped)
            continue
        paths.append(result.item.path)
        rows.append(result.features)
        ids.append(result.id)
        positions.append(position)
    features = pooled(np.array(rows, np.float32).reshape(-1, space.width), space.taps).view(Features)
    features.space_id = space.digest
    return Embeddings(paths, features, skipped, np.array(ids, np.uint64), np.array(positions, np.intp), space.digest)


def require_space_id(space_id: str | None, space: FeatureSpace) -> None:
    if space_id is not None and space_id not in space.accepted_digests:
        way = worded(python="`model.embed`", command="--backbone MODEL.crl")
        raise ClassrepError(
            f"The features are of the feature space {space_id[:8]}, but this model's is {space}. "
            f"Embed the images again with the model's own backbone and levels, through {way}."
        )


def ready_features(given: Embeddings | Mapping[str, Any] | ArrayLike, space: FeatureSpace) -> np.ndarray:
    """Check features that were computed elsewhere, and round them as the runners' are.

    They may be what `embed` gave or wrote, or a bare (n, width) array. A row of NaN alone stays as it is.
    """
    if isinstance(given, Mapping):
        space_id, given = str(given["space_id"]) if "space_id" in given else None, given["features"]
    else:
        space_id = getattr(given, "space_id", None)
    require_space_id(space_id, space)
    features = np.asarray(given.features if isinstance(given, Embeddings) else given)
    if features.ndim != 2 or features.shape[1] not in (space.pooled_width, space.width):
        raise ClassrepError(
            f"The features have shape {features.shape[1:]}, but this model takes {space.pooled_width} values"
        )
    is_present = ~np.isnan(features).all(axis=1)
    if not np.isfinite(features[is_present]).all():
        raise ClassrepError("The features hold values that aren't numbers")
    ready = np.full(features.shape, np.nan, np.float16)
    ready[is_present] = as_stored(unit_rows(features[is_present]) if space.is_of_vectors else features[is_present])
    return ready
