"""Images as tensors, and the random views that stretch a few of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from classrep.errors import ClassrepError, ImageError, option
from classrep.features.embedded import skip
from classrep.features.settings import Settings
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.threads import ordered_map, thread_count

SMALLEST_CROP, MAX_TILT = 0.55, 0.2


@dataclass(frozen=True, eq=False)
class Pictures:
    items: list[Item]
    pixels: Tensor  # (n, size, size, 3) uint8
    reading: Reading

    @classmethod
    def load(cls, items: Iterable[Item], size: int, reading: Reading, settings: Settings) -> Pictures:
        """Read images as the runners do. Unreadable ones are skipped and named."""
        if settings.device != "cpu":
            raise ClassrepError(f"Parts are small, and are made on the CPU. Leave out {option('device')}.")

        def fetch(item: Item) -> tuple[Item, np.ndarray | ImageError]:
            try:
                return item, Original(item.source, reading).view(item.box, {size}).pixels(size)
            except ImageError as error:
                return item, error

        kept, pixels = [], []
        for item, outcome in ordered_map(fetch, items, thread_count(settings.threads)):
            if isinstance(outcome, ImageError):
                settings.check_unreadable(item.path, str(outcome))
                skip(item.path, str(outcome), [])
            else:
                kept.append(item)
                pixels.append(outcome)
        if not kept:
            raise ClassrepError("No image could be read. Give some that can.")
        return cls(kept, torch.from_numpy(np.array(pixels)), reading)

    def of_class(self, label: str | None) -> Tensor:
        return self.pixels[[item.label == label for item in self.items]]

    @property
    def labels(self) -> list[str]:
        return sorted({item.label for item in self.items if item.label})


# Written by hand: torchvision's transforms take no generator, and crop every image of a batch in the same way.
def _crops(pixels: Tensor, rng: torch.Generator) -> Tensor:
    """Give a random crop of each image, tilted, and flipped half the time."""
    count = len(pixels)
    side, stretch, flip, turn, *shift = torch.rand(6, count, generator=rng)
    side = SMALLEST_CROP + (1 - SMALLEST_CROP) * side
    spans = (side[:, None] * (0.4 * (stretch[:, None] - 0.5) * torch.tensor([1, -1])).exp()).clamp(max=1)
    centres = (2 * torch.stack(shift, dim=1) - 1) * (1 - spans)
    spans[:, 0] *= torch.where(flip < 0.5, -1, 1)
    angle = MAX_TILT * (2 * turn - 1)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(count, 2, 2)
    maps = torch.cat([rotation * spans[:, None, :], centres[:, :, None]], dim=2)
    images = pixels.permute(0, 3, 1, 2).float()
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    views = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return views.permute(0, 2, 3, 1).contiguous()


def varied_views(pixels: Tensor, count: int, rng: torch.Generator, batch: int = 32) -> Iterator[Tensor]:
    """Yield batches of crops with changed colours, many with a piece of another image pasted in."""
    size = pixels.shape[1]
    for start in range(0, count, batch):
        chosen = torch.randint(len(pixels), (min(batch, count - start),), generator=rng)
        views = _crops(pixels[chosen], rng)
        grey = views.mean(dim=3, keepdim=True)
        saturation, gain = 0.5 + torch.rand(2, len(views), 1, 1, 1, generator=rng)
        tint = 0.9 + 0.2 * torch.rand(len(views), 1, 1, 3, generator=rng)
        views = ((grey + saturation * (views - grey)) * gain.sqrt() * tint).clamp(0, 255).to(torch.uint8)
        third = len(views) // 3
        views[:third] = views[:third][..., torch.randperm(3, generator=rng)]
        top, left = torch.randint(size // 3, (2,), generator=rng).tolist()
        rows, columns = slice(top, top + 2 * size // 3), slice(left, left + 2 * size // 3)
        views[third : 2 * third, rows, columns] = views[:third, rows, columns]
        yield views
