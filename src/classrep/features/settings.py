"""Settings: how features are computed, as opposed to which."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from classrep.errors import ClassrepError, ImageError
from classrep.files import PathLike


@dataclass(frozen=True)
class Settings:
    """How features are computed. None of it is saved in a model.

    `threads` defaults to the cores that this process may use. `cache` keeps the features of image files.
    `weights` is a folder to take weights from, in place of the hub. `strict` makes an unreadable image
    an error. `progress` is called with the number of images just finished.
    """

    threads: int | None = None
    cache: bool = True
    device: str = "cpu"
    weights: PathLike | None = None
    strict: bool = False
    progress: Callable[[int], None] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"cpu|torch-cpu|cuda(:\d{1,2})?", self.device):
            raise ClassrepError(f"There is no device {self.device!r}. Choose from: cpu, cuda, cuda:N, torch-cpu.")

    def check_unreadable(self, path: str | None, cause: str) -> None:
        """Fail on an image that couldn't be read, if that is an error."""
        if self.strict:
            raise ImageError(f"Can't read {path or 'an image'}: {cause}")
