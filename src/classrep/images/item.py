"""One image and what the user said about it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import IO, NoReturn, Protocol, TypeAlias

import numpy as np
from PIL import Image

from classrep.errors import ImageError


class Stored(ABC):
    """An image that is part of something larger, such as a video or a table, and is fetched only when it is read."""

    @property
    @abstractmethod
    def path(self) -> str | None:
        """What to call the image when speaking to people. It needn't name a file."""

    @property
    def taken(self) -> str | None:
        """The capture time in ISO 8601, if it is recorded outside the image."""
        return None

    @abstractmethod
    def fetch(self) -> bytes | np.ndarray:
        """Give an image file's bytes or 8-bit pixels, or raise ImageError. Any thread may call this."""


@dataclass(frozen=True)
class Unreadable(Stored):
    """A file that failed while it was being listed. Reading it gives the cause, so it is reported like any other."""

    file: str | None
    cause: str

    @property
    def path(self) -> str | None:
        return self.file

    def fetch(self) -> NoReturn:
        raise ImageError(self.cause)


class Tensor(Protocol):
    """An array of PyTorch, JAX, TensorFlow or the like."""

    def __array__(self) -> np.ndarray: ...


ImageLike: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray | Tensor | Stored
Box: TypeAlias = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """An image, with its class, its group (a burst, a patient, a site) and the region to look at.

    `box` is (left, top, right, bottom) in pixels of the upright image. `time` is a frame's place in its video, in
    seconds.

    The last three fields are for the task multi-label. `labels` are all that the image shows of those that it was
    `judged` for; by default it was judged for all the labels of the images that come with it. `places` are boxes around
    the labelled things.
    """

    source: ImageLike
    label: str | None = None
    group: str | None = None
    box: Box | None = None
    time: float | None = None
    labels: tuple[str, ...] | None = None
    judged: frozenset[str] | None = None
    places: tuple[tuple[str, Box], ...] = ()

    @property
    def path(self) -> str | None:
        """The file's path, or None for an image held in memory."""
        if isinstance(self.source, str | os.PathLike):
            return os.fspath(self.source)
        return self.source.path if isinstance(self.source, Stored) else None

    @property
    def source_key(self) -> Hashable:
        """Equal for the views of one image, while they live. A path won't do: the frames of a clip all have one."""
        if isinstance(self.source, str | os.PathLike):
            return os.fspath(self.source)
        return self.source if isinstance(self.source, bytes | Stored) else id(self.source)
