"""A batch of images whose features are computed one look at a time, and only when they are asked for."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from classrep.errors import ImageError
from classrep.features.cache import FeatureCache
from classrep.features.embedded import Embedded
from classrep.features.patches import TiledImage, TileRun
from classrep.features.runner import Run, as_stored
from classrep.features.space import Backbone, FeatureSpace
from classrep.images.item import Item
from classrep.images.original import Original, View

# A decoded image of up to this size is kept, and is resized for a later look only if it needs one.
LARGE_PIXELS = 1_000_000


@dataclass(frozen=True)
class Workshop:
    """What all the images of one stream share. `runs` loads each backbone on its first use."""

    space: FeatureSpace
    runs: Mapping[Backbone, Callable[[], Run]]
    cache: FeatureCache | None
    # For each look, all that decides its features but the image.
    cache_prefixes: Sequence[bytes]
    # Whether results carry their capture time.
    dated: bool = False
    # Set if the space is tiled.
    run_tile: TileRun | None = None


class Subject:
    """One item on its way through the looks. It is decoded only if a look isn't in the cache."""

    def __init__(self, item: Item, original: Original, workshop: Workshop) -> None:
        self.item, self.features_by_look = item, list[np.ndarray]()
        self.error: str | None = None
        self._original, self._workshop = original, workshop
        self._cache = None if item.path is None else workshop.cache
        self._view: View | None = None
        self.tiled: TiledImage | None = None
        self._known: dict[int, bytes | None] = {}
        try:
            self._digest = original.digest(item.box)
            self._ids = original.content_id(item.box), original.content_id()
            self._capture_time = original.taken() if workshop.dated else None
            if workshop.run_tile is not None:
                self.tiled = TiledImage.of(original, item.box, workshop.space, workshop.run_tile)
        except ImageError as error:
            self.error = str(error)
        else:
            if self.tiled is None and self.cached(0) is None:
                self.decoded()

    def cached(self, look: int) -> np.ndarray | None:
        if look not in self._known:
            self._known[look] = None if self._cache is None else self._cache.get(self._key(look))
        return None if (known := self._known[look]) is None else np.frombuffer(known, np.float16)

    def remember(self, look: int, features: np.ndarray) -> None:
        if self._cache is not None:
            self._cache.put(self._key(look), features.tobytes())

    def decoded(self) -> View | None:
        """Give None if the image can't be decoded, and then set `error`."""
        if self._view is None and self.error is None:
            try:
                self._view = self._original.view(self.item.box, self._workshop.space.sizes)
            except ImageError as error:
                self.error = str(error)
        return self._view

    def shrink(self, most_pixels: int = 0) -> Subject:
        """Let go of the file, and of a picture larger than that, so that many subjects can wait for each other."""
        if self._view is not None and self._view.area > most_pixels:
            self._view.keep_only(self._workshop.space.sizes)
        # Boxes that are still to be decoded go on sharing their file.
        if self._view is not None or self.item.box is None:
            self._original = Original(self.item.source, self._original.reading)
        return self

    def result(self) -> Embedded:
        if self.error is not None:
            return Embedded(self.item, error=self.error)
        return Embedded(
            self.item,
            self._ids[0],
            np.concatenate(self.features_by_look) if self.features_by_look else None,
            parent_id=self._ids[1],
            taken=self._capture_time,
        )

    @property
    def id(self) -> int:
        return self._ids[0]

    def _key(self, look: int) -> bytes:
        return hashlib.sha256(self._workshop.cache_prefixes[look] + self._digest).digest()


class Looks:
    """The readable images of one batch."""

    def __init__(self, subjects: Sequence[Subject], workshop: Workshop) -> None:
        self._subjects, self._workshop = subjects, workshop

    def __len__(self) -> int:
        return len(self._subjects)

    def tiled(self) -> list[tuple[int, TiledImage]]:
        """Give each image's content id and its tiles, in a tiled space."""
        return [(subject.id, subject.tiled) for subject in self._subjects if subject.tiled is not None]

    def take(self, look: int, rows: np.ndarray) -> np.ndarray:
        """Give one look's (rows, width) fp16 features. Looks are taken in order, each at most once."""
        subjects, backbones = [self._subjects[row] for row in rows], self._workshop.space.looks[look]
        features = np.zeros((len(subjects), sum(backbone.width for backbone in backbones)), np.float16)
        waiting = {}
        for place, subject in enumerate(subjects):
            if subject.tiled is not None:
                features[place] = subject.tiled.pooled()
            elif (known := subject.cached(look)) is not None:
                features[place] = known
            elif (view := subject.decoded()) is not None:
                waiting[place] = view
                subject.shrink(LARGE_PIXELS)
        if waiting:
            blocks = [
                self._workshop.runs[backbone]()([view.pixels(backbone.size) for view in waiting.values()])
                for backbone in backbones
            ]
            features[list(waiting)] = as_stored(np.hstack(blocks))
        for place, subject in enumerate(subjects):
            subject.features_by_look.append(features[place])
            if place in waiting:
                subject.remember(look, features[place])
        return features
