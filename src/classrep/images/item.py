"""One image and what the user said about it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from PIL import Image

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Box: TypeAlias = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """An image, with its class, its group (a burst, a patient, a site) and the region to look at.

    `box` is (left, top, right, bottom) in pixels of the upright image.
    """

    source: ImageLike
    label: str | None = None
    group: str | None = None
    box: Box | None = None

    @property
    def path(self) -> str | None:
        """The file's path, or None for an image held in memory."""
        return os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else None
