"""Run a feature space in PyTorch, in batches: the runner for GPUs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from classrep.errors import ClassrepError, option
from classrep.features.families import family_of
from classrep.features.runner import Run
from classrep.features.space import Backbone, FeatureSpace, Tap
from classrep.files import PathLike

# A batch holds about this many pixels: about 160 images of 196 px on a GPU.
GPU_BATCH_PIXELS, CPU_BATCH_PIXELS = 256 * 154**2, 16 * 154**2
_POOLS: dict[str, Callable[..., Tensor]] = {
    "avg": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "std": partial(torch.std, correction=0),
}


class TorchRunner:
    """`device` is `cuda`, `cuda:N` or `cpu`. Half precision is the default on a GPU."""

    def __init__(
        self,
        space: FeatureSpace,
        device: str,
        *,
        half: bool | None = None,
        threads: int | None = None,
        weights: PathLike | None = None,
    ) -> None:
        self.weights, self.device = weights, torch.device(device)
        on_gpu = self.device.type == "cuda"
        if on_gpu:
            _check_gpu(self.device)
        if threads and not on_gpu:
            torch.set_num_threads(threads)
        self.half = on_gpu if half is None else half
        self.name = f"torch-{self.device.type}-{'fp16' if self.half else 'fp32'}"
        pixels = GPU_BATCH_PIXELS if on_gpu else CPU_BATCH_PIXELS
        self.batch_size = max(1, pixels // max(space.sizes) ** 2)
        self._modules: dict[Backbone, nn.Module] = {}
        # Taps are hooks on shared modules, so one batch runs at a time.
        self._lock = threading.Lock()

    def open(self, backbone: Backbone, threads: int) -> Run:
        """PyTorch has one pool of threads for the process, so `threads` is not used."""
        module = self._module(backbone)

        @torch.inference_mode()
        def run(images: Sequence[np.ndarray]) -> np.ndarray:
            features = torch.cat(list(map(_block, self._maps(module, backbone, images), backbone.taps)), dim=1)
            if self.half and not features.isfinite().all():
                raise ClassrepError(f"The backbone overflows in half precision. Leave out {option('device')}.")
            return features.cpu().numpy()

        return run

    def maps(self, backbone: Backbone, pixels: np.ndarray, threads: int = 1) -> dict[str, np.ndarray]:
        maps = self._maps(self._module(backbone), backbone, [pixels])
        return {tap.layer: values[0].float().cpu().numpy() for tap, values in zip(backbone.taps, maps, strict=True)}

    def _module(self, backbone: Backbone) -> nn.Module:
        with self._lock, _within_memory(self.device):
            if backbone not in self._modules:
                module = family_of(backbone).torch_module(backbone, self.weights)
                self._modules[backbone] = module.to(self.device).eval()
            return self._modules[backbone]

    @torch.inference_mode()
    def _maps(self, module: nn.Module, backbone: Backbone, images: Sequence[np.ndarray]) -> Sequence[Tensor]:
        mean, std = (torch.tensor(values, device=self.device) * 255 for values in (backbone.mean, backbone.std))
        # This leaves the memory channels-last, which tensor cores prefer.
        batch = ((torch.from_numpy(np.stack(images)).to(self.device) - mean) / std).permute(0, 3, 1, 2)
        with (
            self._lock,
            _within_memory(self.device),
            torch.autocast(self.device.type, torch.float16, enabled=self.half),
        ):
            return list(module(batch))


def _check_gpu(device: torch.device) -> None:
    way = f"Check the driver and that PyTorch is a CUDA build for this card, or leave out {option('device')}."
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ClassrepError(
            f"There is no device {device}: PyTorch {torch.__version__} sees {count} CUDA devices. {way}"
        )
    try:
        # The count includes cards that this build has no kernels for, which only running one shows.
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ClassrepError(f"PyTorch {torch.__version__} can't use the device {device} ({cause}). {way}") from error


@contextmanager
def _within_memory(device: torch.device) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ClassrepError(
            f"The device {device} is out of memory. Free some, take a smaller network, or omit {option('device')}."
        ) from error


def _block(values: Tensor, tap: Tap) -> Tensor:
    values = values.float()
    if tap.pool != "none" and not tap.pools_late:
        if tap.window is None:
            values = _POOLS[tap.pool](values, dim=(2, 3))
        else:
            values = functional.avg_pool2d(values, tap.window, ceil_mode=tap.pool == "cells")
    values = values.flatten(1)
    return values if tap.length is None else functional.normalize(values) * tap.length
