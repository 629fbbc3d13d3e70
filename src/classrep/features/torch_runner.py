"""Run a feature space in PyTorch, in batches: the runner for GPUs."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import timm
import torch
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

from classrep.errors import ClassrepError
from classrep.features.dinov2 import HEAD_WIDTH, attention_scale
from classrep.features.presets import PATCH
from classrep.features.space import FeatureSpace, Network, Tap
from classrep.features.tapping import Tapped
from classrep.features.timm_networks import load_module
from classrep.features.weights import weights_file
from classrep.files import PathLike

# A batch holds about this many pixels: 256 images of 154 px on a GPU.
GPU_BATCH_PIXELS, CPU_BATCH_PIXELS = 256 * 154**2, 16 * 154**2
_POOLS: dict[str, Callable[..., Tensor]] = {"avg": torch.mean, "max": torch.amax, "min": torch.amin}
_DINOV2_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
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
        self.space, self.weights, self.device = space, weights, torch.device(device)
        on_gpu = self.device.type == "cuda"
        if on_gpu and (self.device.index or 0) >= (count := torch.cuda.device_count()):
            raise ClassrepError(
                f"There is no device {device}: PyTorch {torch.__version__} sees {count} CUDA devices. "
                "Check the driver and that PyTorch is a CUDA build, or pass --device cpu."
            )
        if threads and not on_gpu:
            torch.set_num_threads(threads)
        self.half = on_gpu if half is None else half
        self.name = f"torch-{self.device.type}-{'fp16' if self.half else 'fp32'}"
        pixels = GPU_BATCH_PIXELS if on_gpu else CPU_BATCH_PIXELS
        self.batch_size = max(1, pixels // max(network.size for network in space.networks) ** 2)
        self._lock = threading.Lock()

    def run_batch(self, images: Sequence[Mapping[int, np.ndarray]]) -> np.ndarray:
        """Turn images, each given at every size that the networks take, into (n, width) features."""
        # Taps are hooks on shared modules, so one batch runs at a time.
        with self._lock:
            modules = self._modules
            with torch.inference_mode():
                batches = {size: torch.from_numpy(np.stack([image[size] for image in images])) for size in images[0]}
                batches = {size: batch.to(self.device) for size, batch in batches.items()}
                features = self._features(modules, batches)
                if self.half and not features.isfinite().all():
                    raise ClassrepError("The network overflows in half precision. Pass --device cpu.")
                return features.cpu().numpy()

    def _features(self, modules: Sequence[nn.Module], batches: Mapping[int, Tensor]) -> Tensor:
        blocks: list[Tensor] = []
        for network, module in zip(self.space.networks, modules, strict=True):
            mean, std = (torch.tensor(values, device=self.device) * 255 for values in (network.mean, network.std))
            # This leaves the memory channels-last, which tensor cores prefer.
            images = ((batches[network.size] - mean) / std).permute(0, 3, 1, 2)
            with torch.autocast(self.device.type, torch.float16, enabled=self.half):
                maps = module(images if network.family != "onnx" else images.contiguous())
                if network.family == "dinov2":
                    maps = [module.get_submodule("network.norm")(m.movedim(1, 3)).movedim(3, 1) for m in maps]
            blocks += map(_block, maps, network.taps)
        return torch.cat(blocks, dim=1)

    @cached_property
    def _modules(self) -> list[nn.Module]:
        return [
            Tapped(_module(network, self.weights), [tap.layer for tap in network.taps], stop_early=True)
            .to(self.device)
            .eval()
            for network in self.space.networks
        ]


def _block(values: Tensor, tap: Tap) -> Tensor:
    values = values.float()
    if tap.pool != "none" and not tap.pools_late:
        if tap.window is None:
            values = _POOLS[tap.pool](values, dim=(2, 3))
        else:
            values = functional.avg_pool2d(values, tap.window)
    values = values.flatten(1)
    return values if tap.length is None else functional.normalize(values) * tap.length


def _module(network: Network, folder: PathLike | None) -> nn.Module:
    if network.family == "dinov2":
        return _dinov2(network, load_file(weights_file(network.weights, folder)))
    if network.family == "mobilenetv2":
        module = timm.create_model("mobilenetv2_100")
        module.load_state_dict(load_file(weights_file(network.weights, folder)))
        return module
    if network.family == "timm":
        return load_module(network, folder)
    if network.weights.module is None:
        raise ClassrepError(f"The network {network.name} is stored as an ONNX graph, which runs on --device cpu only.")
    return copy.deepcopy(network.weights.module)


def _dinov2(network: Network, published: Mapping[str, Tensor]) -> nn.Module:
    """Put the published weights into timm's ViT."""
    weights = {}
    for name, value in published.items():
        if ".query." in name:
            # timm scales attention logits by the usual factor, so the difference goes into the queries.
            queries = value * attention_scale(network.size) * HEAD_WIDTH**0.5
            value = torch.cat([queries, *(published[name.replace("query", part)] for part in ("key", "value"))])
            name = name.replace("attention.attention.query", "attn.qkv")
        for old, new in _DINOV2_NAMES.items():
            name = name.replace(old, new)
        weights[name] = value
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], [network.size // PATCH] * 2)
    module = timm.create_model(f"vit_{network.name.removeprefix('dinov2-')}_patch14_dinov2", img_size=network.size)
    module.load_state_dict({name: weights[name] for name in module.state_dict()})
    return module
