"""timm's networks, and a user's own modules, as Backbones."""

from __future__ import annotations

import copy
import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from torch import nn

from classrep.errors import ClassrepError
from classrep.features.space import Backbone, Tap, Weights
from classrep.features.tapping import CLASS_TOKEN, OUTPUT, check_layer, export, layer_shapes
from classrep.features.weights import find_weights, weights_file
from classrep.files import PathLike

Shapes = Mapping[str, tuple[int, int, int]]


def timm_backbone(
    name: str,
    *,
    size: int | None = None,
    layers: Sequence[str] = (),
    pool: str | None = None,
    window: int | None = None,
    weights: PathLike | None = None,
) -> Backbone:
    """Describe a timm network, pinning the weights that are current now."""
    source = TimmModule(name, size=size, weights=weights)
    return source.backbone(make_taps(source.shapes, layers, pool, window, source.name))


class TimmModule:
    """A timm network, loaded, with all that a Backbone needs to know of it."""

    def __init__(self, name: str, *, size: int | None = None, weights: PathLike | None = None) -> None:
        self.name, self.config = _config(name)
        self.size = size or self.config.input_size[-1]
        self.weights, path = find_weights(self.name, self.config.hf_hub_id, weights)
        self.module = _create(self.name, self.size, path)
        self.shapes = layer_shapes(self.module, self.size)

    def backbone(self, taps: Sequence[Tap]) -> Backbone:
        mean, std = tuple(self.config.mean), tuple(self.config.std)
        return Backbone("timm", self.name, self.weights, self.size, tuple(taps), parameters(self.module), mean, std)


def load_module(backbone: Backbone, folder: PathLike | None = None) -> nn.Module:
    """Give the module of a backbone of the `timm` family."""
    return _create(backbone.name, backbone.size, weights_file(backbone.weights, folder))


def list_layers(name: str, size: int | None = None) -> tuple[int, Shapes]:
    """Give a timm network's input size and its layers' shapes, without fetching any weights."""
    name, config = _config(name)
    size = size or config.input_size[-1]
    return size, layer_shapes(_create(name, size, None), size)


def module_backbone(
    module: nn.Module,
    *,
    size: int | None = None,
    layers: Sequence[str] = (),
    pool: str | None = None,
    window: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> Backbone:
    """Freeze a copy of a module into a graph that the model file carries."""
    if not isinstance(module, nn.Module):
        raise ClassrepError(f"{module!r} isn't a backbone. Give a preset, a timm name or a torch.nn.Module.")
    module, name = copy.deepcopy(module).cpu().float().eval(), type(module).__name__
    size, mean, std = input_of(module, size, mean, std)
    taps = make_taps(layer_shapes(module, size), layers, pool, window, name)
    graph = export(module, [tap.layer for tap in taps], size)
    return Backbone("onnx", name, Weights.of_graph(graph, module), size, taps, parameters(module), mean, std)


def input_of(
    module: nn.Module, size: int | None, mean: Sequence[float] | None, std: Sequence[float] | None
) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """Fill in a module's input size, mean and deviation: a timm module's own, or else ImageNet's at 224 px."""
    config: dict[str, Any] = {"input_size": [224], "mean": Backbone.mean, "std": Backbone.std}
    config |= getattr(module, "pretrained_cfg", {})
    mean, std = (tuple(map(float, config[key] if own is None else own)) for key, own in (("mean", mean), ("std", std)))
    return size or config["input_size"][-1], mean, std


def make_taps(
    shapes: Shapes, layers: Sequence[str], pool: str | None, window: int | None, name: str
) -> tuple[Tap, ...]:
    """With no layer named, take the network's output or, if pooling was asked for, its last map."""
    if not layers:
        maps = [layer for layer, (_, rows, _) in shapes.items() if rows > 1 and not layer.endswith(CLASS_TOKEN)]
        layers = maps[-1:] if (pool or window) and maps else [OUTPUT]
    for layer in layers:
        check_layer(layer, list(shapes), name)
    return tuple(Tap(layer, shapes[layer], pool or "avg", window) for layer in dict.fromkeys(layers))


def parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _config(name: str) -> tuple[str, Any]:
    name = name.removeprefix("timm/")
    try:
        config: Any = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        closest = ", ".join(
            difflib.get_close_matches(
                name, timm.list_pretrained() if "." in name else timm.list_models(), n=5, cutoff=0
            )
        )
        raise ClassrepError(
            f"There is no backbone {name!r}. Choose a preset (default, fast, best, dinov2, paper, paper-compact) "
            f"or a timm name such as: {closest}."
        ) from None
    architecture = name.partition(".")[0]
    return (f"{architecture}.{config.tag}" if config.tag else architecture), config


def _create(name: str, size: int, path: Path | None) -> nn.Module:
    """Build a network without its classifier, so that its output is its embedding."""
    config = timm.get_pretrained_cfg(name)
    assert config is not None
    options: dict[str, Any] = {"img_size": size} if config.fixed_input_size else {}
    if path is not None:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": str(path), "custom_load": False}}
    try:
        return timm.create_model(name, num_classes=0, **options).eval()
    except (RuntimeError, AssertionError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ClassrepError(f"Can't build {name} at {size} px from {path} ({cause}).") from error
