"""Pile: the images that are being labelled, as far as they have been read."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from classrep.errors import ClassrepError, ImageError
from classrep.features.embedded import Embedded
from classrep.features.space import FeatureSpace
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.labelling.pile_map import PileMap
from classrep.model.multi_label.regions import Grid

# A pile of up to this many images is mapped afresh whenever it grows by a quarter, and a larger one when it doubles.
SMALL_PILE = 1000


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    """One file, frame or box. Its `name` is for people, and says nothing of where the pile is kept."""

    name: str
    result: Embedded
    is_upload: bool = False

    def original(self, reading: Reading) -> Original:
        """Raise ImageError if the file is no longer this image, as on another card, or if it now links elsewhere."""
        original = Original(self.result.item.source, reading)
        if original.content_id(self.result.item.box) != self.result.id:
            raise ImageError("the file has changed since it was read")
        return original


class FeatureFile:
    """Rows of features in a nameless file, so that a pile may be larger than memory."""

    def __init__(self, folder: Path, width: int) -> None:
        self._file, self._width = tempfile.TemporaryFile(dir=folder), width  # noqa: SIM115

    def written(self, start: int, rows: np.ndarray) -> np.ndarray:
        """Write rows from row `start` on, and give all the rows up to their end."""
        self._file.seek(start * self._width * rows.itemsize)
        self._file.write(rows.tobytes())
        self._file.flush()
        return np.asarray(np.memmap(self._file, rows.dtype, "r", shape=(start + len(rows), self._width)))


@dataclass(frozen=True, eq=False)
class Pile:
    """An immutable value with one row for each distinct image. Files of the same content share a row.

    An upload stands for its image only if no file of the folder does. A pile only grows, so a row's number holds for
    the later piles too.
    """

    space: FeatureSpace
    features: np.ndarray
    pictures: tuple[tuple[Picture, ...], ...] = ()
    rows: dict[int, int] = field(default_factory=dict)  # by content id
    map: PileMap | None = None
    mapped_from: int = 0  # how many rows there were when the map was made
    uploaded: frozenset[int] = frozenset()  # content ids

    @classmethod
    def empty(cls, space: FeatureSpace) -> Pile:
        return cls(space, np.zeros((0, space.width), np.float16))

    def __len__(self) -> int:
        return len(self.pictures)

    @cached_property
    def ids(self) -> np.ndarray:
        return np.fromiter(self.rows, np.uint64, len(self))

    @cached_property
    def by_name(self) -> np.ndarray:
        """The rows in the order of their files' names, and of a video's frames."""
        keys = [(first.name, first.result.item.time or 0) for first, *_ in self.pictures]
        return np.array(sorted(range(len(self)), key=keys.__getitem__), np.intp)

    def rows_of(self, ids: Sequence[int]) -> np.ndarray:
        """Give the rows of these content ids, or refuse if the pile lacks any."""
        try:
            return np.array([self.rows[each] for each in ids], np.intp)
        except KeyError:
            raise ClassrepError(
                "Some of those images aren't in the pile, or haven't been read again yet. Nothing changed."
            ) from None

    def with_pictures(self, arrived: Sequence[Picture], space: FeatureSpace, file: FeatureFile) -> Pile:
        """Add readable images, which were embedded in `space`. The pile keeps their features in `file`."""
        rows, pictures, fresh = dict(self.rows), list(self.pictures), []
        for picture in arrived:
            row = rows.setdefault(picture.result.id, len(pictures))
            if row == len(pictures):
                pictures.append(())
                fresh.append(picture.result.features)
            if not (picture.is_upload and pictures[row]):
                files = [each for each in pictures[row] if not each.is_upload]
                pictures[row] = (*files, replace(picture, result=replace(picture.result, features=None)))
        uploaded = self.uploaded | {each.result.id for each in arrived if each.is_upload}
        pile = replace(self, space=self.space.joined(space), pictures=tuple(pictures), rows=rows, uploaded=uploaded)
        if not fresh:
            return pile
        features = file.written(len(self), np.array(fresh, np.float16))
        if self.map is None or len(pile) >= self.mapped_from * (1.25 if len(pile) < SMALL_PILE else 2):
            return replace(pile, features=features, map=_mapped(features, space), mapped_from=len(pile))
        return replace(pile, features=features, map=self.map.extended(features[len(self) :]))

    def only(self, rows: Sequence[int], file: FeatureFile) -> Pile:
        """Give a new pile of these rows, which aren't uploads, with their features in a new file."""
        if not len(rows):
            return Pile.empty(self.space)
        features, pictures = file.written(0, self.features[rows]), tuple(self.pictures[row] for row in rows)
        places = {int(self.ids[row]): place for place, row in enumerate(rows)}
        return Pile(self.space, features, pictures, places, _mapped(features, self.space), len(rows))


def _mapped(features: np.ndarray, space: FeatureSpace) -> PileMap:
    """Of a multi-label model's regions, only the first describes the whole image."""
    if Grid.suits(space):
        space = FeatureSpace.of_vectors(Grid.of(space).channels)
    return PileMap.of(features[:, : space.width], space)
