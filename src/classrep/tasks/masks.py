"""Masks: pictures that show where each defect is, to judge an inspection's maps by."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError, ImageError
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.model.answers import Prediction
from classrep.model.inspection.evaluation import MapCheck
from classrep.model.inspection.model import GOOD
from classrep.sources.folders import files_in

# Pixels are judged on a grid of this many for each patch's side.
FINENESS = 4


@dataclass(frozen=True)
class Masks:
    """The mask of `KIND/NAME.jpg` is `KIND/NAME.png` or `KIND/NAME_mask.png`. Anything but black marks the defect."""

    by_image: dict[str | None, str]

    @classmethod
    def of(cls, folder: PathLike, defects: Sequence[Item]) -> Masks:
        by_name = defaultdict(list)
        for path in map(PurePath, files_in(os.fspath(folder), "Pass the folder of masks.")):
            by_name[path.stem.removesuffix("_mask")].append(path)
        images_named, by_image = defaultdict(set), {}
        for image in (PurePath(item.path) for item in defects if item.path):
            images_named[image.stem].add(image)
        for item in defects:
            image = PurePath(item.path or "")
            found = by_name[image.stem]
            if len(found) > 1 or len(images_named[image.stem]) > 1:
                found = [path for path in found if path.parent.name in (item.label, image.parent.name)]
            if len(found) == 1:
                by_image[item.path] = str(found[0])
        if not by_image:
            raise ClassrepError(f"{folder} has no mask for any defect. Name the mask of KIND/NAME.jpg KIND/NAME.png.")
        return cls(by_image)

    def compared(self, item: Item, verdict: Prediction, reading: Reading) -> MapCheck | None:
        """Give None for a defect that has no mask, or an empty one."""
        assert verdict.defect_map is not None
        size = (FINENESS * verdict.defect_map.shape[1], FINENESS * verdict.defect_map.shape[0])
        values = np.asarray(Image.fromarray(np.float32(verdict.defect_map)).resize(size, Image.Resampling.BILINEAR))
        if item.label == GOOD:
            return MapCheck.of(values, np.zeros(values.shape, bool), None)
        if item.path not in self.by_image:
            return None
        original = Original(item.source, reading)
        mask, extent = _read(self.by_image[item.path], original), original.extent(item.box)
        if mask.crop(extent).getbbox() is None:
            return None
        touches = mask.crop(verdict.regions[0]).getbbox() is not None if verdict.regions else None
        return MapCheck.of(values, np.asarray(mask.resize(size, Image.Resampling.BOX, extent)) > 127, touches)


def _read(path: str, image: Original) -> Image.Image:
    """Give a mask in black and white, at its image's size. A mask may be of 0 and 1, or a blurred JPEG."""
    try:
        values = np.asarray(Original(path).picture()).max(axis=2)
    except ImageError as error:
        raise ClassrepError(f"Can't read the mask {path}: {error}.") from None
    mask, (*_, width, height) = Image.fromarray(np.uint8(values > values.max() // 8) * np.uint8(255)), image.extent()
    return mask.resize((int(width), int(height)), Image.Resampling.NEAREST)
