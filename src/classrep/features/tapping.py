"""Read any layer of a PyTorch module as a (N, C, H, W) map, and export the module up to there."""

from __future__ import annotations

import difflib
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from classrep.errors import ClassrepError
from classrep.features.builder import OPSET, check_weight_bytes
from classrep.features.space import Backbone, map_output

# The layer that stands for whatever the module returns.
OUTPUT = "output"
CLASS_TOKEN = ":class"


class _Finished(Exception):
    """Every tap has its value, so the rest of the network needn't run."""


class Tapped(nn.Module):
    """Gives the named layers' outputs. A layer that runs more than once gives its first.

    A transformer's patch tokens are laid out as their grid, and `LAYER:class` gives its class token.
    """

    def __init__(self, network: nn.Module, layers: Sequence[str], *, stop_early: bool = False) -> None:
        super().__init__()
        self.network, self.layers, self.stop_early = network, tuple(layers), stop_early

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        wanted = {layer.removesuffix(CLASS_TOKEN) for layer in self.layers}
        seen: dict[str, Tensor] = {}

        def keep(name: str, output: Any) -> None:
            if name in wanted and name not in seen:
                # The next layer may be an in-place activation.
                seen[name] = _first_tensor(output).clone()
                if self.stop_early and len(seen) == len(wanted):
                    raise _Finished

        with watching(self.network, keep), suppress(_Finished):
            keep(OUTPUT, self.network(images))
        aspect = images.shape[2] / images.shape[3]
        return tuple(as_map(seen[name.removesuffix(CLASS_TOKEN)], self.network, name, aspect) for name in self.layers)


class _BackboneModule(nn.Module):
    def __init__(self, taps: Tapped, final_norm: nn.Module | None, contiguous: bool) -> None:
        super().__init__()
        self.taps, self.final_norm, self.contiguous = taps, final_norm, contiguous

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        maps: Sequence[Tensor] = self.taps(images.contiguous() if self.contiguous else images)
        if self.final_norm is None:
            return maps
        return [self.final_norm(each.movedim(1, 3)).movedim(3, 1) for each in maps]


def tapped(
    network: nn.Module, backbone: Backbone, *, final_norm: str | None = None, contiguous: bool = False
) -> nn.Module:
    """Give a module that runs `network` only as far as a backbone's taps, and passes each through `final_norm`."""
    taps = Tapped(network, [tap.layer for tap in backbone.taps], stop_early=True)
    return _BackboneModule(taps, network.get_submodule(final_norm) if final_norm else None, contiguous)


@contextmanager
def watching(network: nn.Module, callback: Callable[[str, Any], None]) -> Iterator[None]:
    """Call back with each submodule's name and output."""
    handles = [
        module.register_forward_hook(lambda _module, _inputs, output, name=name: callback(name, output))
        for name, module in network.named_modules()
        if name
    ]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Run a caller's network in eval mode, and leave each of its modules as it was."""
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def as_map(output: Tensor, network: nn.Module, layer: str, aspect: float = 1.0) -> Tensor:
    """Give a layer's output as (N, C, H, W). `aspect` is the image's height over its width."""
    if output.ndim == 2:
        return output[:, :, None, None]
    if output.ndim == 3:
        if layer.endswith(CLASS_TOKEN):
            return output[:, 0, :, None, None]
        tokens = output[:, getattr(network, "num_prefix_tokens", 0) :]
        rows, columns = (round(math.sqrt(tokens.shape[1] * ratio)) for ratio in (aspect, 1 / aspect))
        if rows * columns != tokens.shape[1]:
            return output.transpose(1, 2)[..., None]
        return tokens.transpose(1, 2).unflatten(2, (rows, columns))
    # Inputs are square, so a map whose last side differs has its channels there.
    return output.permute(0, 3, 1, 2) if output.shape[1] == output.shape[2] != output.shape[3] else output


def layer_shapes(network: nn.Module, size: int) -> dict[str, tuple[int, int, int]]:
    """Give every layer that can be tapped, in running order, with its (channels, rows, columns)."""
    shapes: dict[str, tuple[int, int, int]] = {}

    def record(name: str, output: Any) -> None:
        value = _first_tensor(output)
        if isinstance(value, Tensor) and value.is_floating_point() and 2 <= value.ndim <= 4 and len(value) == 1:
            has_class_token = value.ndim == 3 and getattr(network, "has_class_token", False)
            for layer in [name, name + CLASS_TOKEN] if has_class_token else [name]:
                _, channels, rows, columns = as_map(value, network, layer).shape
                shapes.setdefault(layer, (channels, rows, columns))

    try:
        with evaluating(network), torch.no_grad(), watching(network, record):
            record(OUTPUT, network(_example(network, size)))
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ClassrepError(f"The network can't take an RGB image of {size} px ({cause}). Give its size.") from error
    return shapes


def check_layer(layer: str, layers: Sequence[str], network: str) -> None:
    if layer not in layers:
        closest = ", ".join(difflib.get_close_matches(layer, layers, n=5, cutoff=0))
        raise ClassrepError(
            f"{network} has no layer {layer!r}. The closest names are: {closest}. `classrep layers` lists them all."
        )


def export(network: nn.Module, layers: Sequence[str], size: int) -> bytes:
    """Give an ONNX graph from a normalised (1, 3, size, size) image to a map named after each layer.

    Whatever comes after the last of those layers is left out.
    """
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with evaluating(network), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                Tapped(network, layers).eval(),
                (_example(network, size),),
                output_names=[map_output(layer) for layer in layers],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ClassrepError(f"The network can't be exported to ONNX ({cause}). Choose another network.") from error
    finally:
        logger.setLevel(level)
    assert program is not None
    weights = (value.const_value for value in program.model.graph.initializers.values())
    check_weight_bytes(sum(each.nbytes for each in weights if each is not None))
    model: Any = program.model_proto
    # The exporter notes source paths and stack traces, which would leak into models and change their digests.
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    return bytes(model.SerializeToString())


def _example(network: nn.Module, size: int) -> Tensor:
    return torch.zeros(1, 3, size, size, device=next(network.parameters(), torch.zeros(0)).device)


def _first_tensor(output: Any) -> Any:
    if isinstance(output, dict):
        output = list(output.values())
    return output[0] if isinstance(output, tuple | list) and output else output
