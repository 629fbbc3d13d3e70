"""Data: a source of images, with the options that say how to read it."""

from __future__ import annotations

import math
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any

from classrep.errors import ClassrepError, option


@dataclass(frozen=True, eq=False)
class Data:
    """Wraps anything that is accepted as images, and is accepted wherever that is.

    The columns of a table are named as in its header, where they can't be known from their names. `image_folder` is
    where the images of a table or of annotations are. A video gives a frame `every` so many seconds; 0 takes them all.
    `several_labels` is set by the task multi-label, and lets an image have any number of labels.
    """

    source: Any
    _: KW_ONLY
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    image_folder: str | os.PathLike[str] | None = None
    every: float = 1.0
    several_labels: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.every, int | float) or not 0 <= self.every < math.inf:
            raise ClassrepError(
                f"{option('every')} is {self.every!r}. Give the seconds between frames, or 0 for every frame."
            )


def as_data(source: object) -> Data:
    return source if isinstance(source, Data) else Data(source)
