"""Original: an image that is read and decoded once, however many views are taken of it."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Collection

import numpy as np
from PIL import Image

from classrep.errors import ImageError
from classrep.images import memory
from classrep.images.content import read
from classrep.images.decode import Decoder
from classrep.images.header import capture_time
from classrep.images.item import Box, ImageLike, Stored
from classrep.images.reading import Reading
from classrep.threads import once


class Original:
    """Nothing is read until it is needed. Any number of threads may take views, and all may raise ImageError."""

    def __init__(self, source: ImageLike, reading: Reading | None = None) -> None:
        reading = self.reading = reading or Reading()
        self._source = source
        content = self._content = once(lambda: read(source))
        self._decoder = once(lambda: Decoder(content().data, reading))

    def digest(self, box: Box | None = None) -> bytes:
        """Identify the image, or a box in it, by content."""
        whole = self._content().digest
        if box is None:
            return whole
        try:
            return hashlib.sha256(b"box" + whole + struct.pack("<4d", *box)).digest()
        except (struct.error, TypeError):
            raise ImageError(f"the box {box!r} isn't four numbers: left, top, right, bottom") from None

    def content_id(self, box: Box | None = None) -> int:
        """Give the 64 bits of the digest by which a model knows its images."""
        return int.from_bytes(self.digest(box)[:8], "big")

    def taken(self) -> str | None:
        """Give the capture time in ISO 8601, if the file has one. Nothing is decoded."""
        recorded = self._source.taken if isinstance(self._source, Stored) else None
        return recorded or capture_time(self._content().data)

    def extent(self, box: Box | None = None) -> Box:
        """Give the upright image's edges, or those of the part of a box that is inside it."""
        return self._decoder().extent(box)

    def picture(self, box: Box | None = None, *, min_side: int | None = None) -> Image.Image:
        """Give the upright RGB image or a box of it, which the caller must not change. See `Decoder.view`."""
        return self._decoder().view(box=box, min_side=min_side)

    def view(self, box: Box | None, sizes: Collection[int]) -> View:
        """Decode enough of the image, or of a box, for backbones of these input sizes."""
        return View(self.picture(box, min_side=self.reading.least_side(max(sizes))), self.reading)


class View:
    """A decoded image or box, as backbones take it."""

    def __init__(self, picture: Image.Image, reading: Reading) -> None:
        self._picture, self._reading = picture, reading
        self._by_size: dict[int, np.ndarray] = {}
        self.area = picture.width * picture.height

    def keep_only(self, sizes: Collection[int]) -> None:
        """Make these sizes now, and free the picture."""
        for size in sizes:
            self.pixels(size)
        self._picture, self.area = Image.new("RGB", (0, 0)), 0

    def pixels(self, size: int) -> np.ndarray:
        """Give all of it, with no crop, as (size, size, 3) uint8."""
        if size not in self._by_size:
            self._by_size[size] = self.resized((size, size))
        return self._by_size[size]

    def resized(self, size: tuple[int, int]) -> np.ndarray:
        """Give all of it at a width and height."""
        with memory.step():
            memory.reserve(self.area * 2)
            return np.asarray(
                self._picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=self._reading.reducing_gap)
            )
