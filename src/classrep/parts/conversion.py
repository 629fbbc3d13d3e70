"""Read a PyTorch module into a Circuit, with torch.fx."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from classrep.errors import ClassrepError
from classrep.features.tapping import evaluating
from classrep.parts.circuit import INPUT, Circuit, Node

_MODULES = {
    nn.ReLU: "relu",
    nn.ReLU6: "relu6",
    nn.SiLU: "silu",
    nn.GELU: "gelu",
    nn.Sigmoid: "sigmoid",
    nn.Hardswish: "hardswish",
    nn.Hardsigmoid: "hardsigmoid",
}
_FUNCTIONS: dict[Any, str] = {
    **dict.fromkeys([functional.relu, torch.relu, "relu", "relu_"], "relu"),
    **dict.fromkeys([torch.sigmoid, "sigmoid"], "sigmoid"),
    **dict.fromkeys([operator.add, operator.iadd, torch.add, "add", "add_"], "add"),
    **dict.fromkeys([operator.mul, torch.mul], "mul"),
    functional.relu6: "relu6",
    functional.silu: "silu",
}
_PASSING = (nn.Identity, nn.Dropout, nn.Dropout2d)


class _Tracer(fx.Tracer):
    """Also notes which node ends each module."""

    def __init__(self) -> None:
        super().__init__()
        self.ends: dict[str, fx.Node] = {}

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, nn.Conv2d | nn.BatchNorm2d | nn.LayerNorm) or super().is_leaf_module(module, name)

    def call_module(self, module: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        result = super().call_module(module, forward, args, kwargs)
        if isinstance(result, fx.Proxy):
            self.ends.setdefault(self.path_of_module(module), result.node)
        return result


class _Recorder(fx.Interpreter):
    """Runs the traced steps with the module's own code, and keeps each output as it first was."""

    def __init__(self, module: nn.Module, traced: fx.Graph) -> None:
        super().__init__(module, graph=traced)
        self.outputs: dict[fx.Node, torch.Tensor] = {}

    def run_node(self, step: fx.Node) -> Any:
        if isinstance(output := super().run_node(step), torch.Tensor):
            self.outputs[step] = output.clone()
        return output


class Conversion:
    """A module's layers as Nodes. Batch norms are folded into their convolutions, unless those are `tapped`.

    A layer that can't be converted is an error only for the layers that depend on it.
    """

    def __init__(self, module: nn.Module, tapped: Collection[str] = ()) -> None:
        self._module, self._tapped, tracer = module, tapped, _Tracer()
        try:
            with evaluating(module):
                traced = tracer.trace(module)
        except Exception as error:  # Tracing runs the network's own code, which may raise anything.
            cause = str(error).partition("\n")[0]
            raise ClassrepError(
                f"torch.fx can't trace {type(module).__name__} ({cause}). Parts need a convolutional network "
                "whose path doesn't depend on its input."
            ) from error
        self._nodes: dict[str, Node] = {}
        # What each traced step became: a node's name, or the error that it ran into.
        self._results: dict[fx.Node, str | ClassrepError] = {}
        for step in traced.nodes:
            try:
                self._results[step] = INPUT if not self._results else self._convert(step)
            except ClassrepError as error:
                self._results[step] = error
        self._layers = {name: name for name in self._nodes} | {p: self._results[s] for p, s in tracer.ends.items()}
        self._traced = traced
        self._steps = {name: step for step, name in self._results.items() if isinstance(name, str)} | tracer.ends
        self.circuit = Circuit(tuple(self._nodes.values()))

    @property
    def layers(self) -> list[str]:
        return list(self._layers)

    @property
    def is_complete(self) -> bool:
        """Whether every convolution was converted."""
        return not any(
            isinstance(self._layers.get(name), ClassrepError)
            for name, module in self._module.named_modules()
            if isinstance(module, nn.Conv2d)
        )

    def node_of(self, layer: str) -> str:
        """Give the name of the node that holds a layer's output."""
        if isinstance(result := self._layers[layer], ClassrepError):
            raise result
        return result

    def layer_of(self, node: str) -> str:
        return min((layer for layer, result in self._layers.items() if result == node), key=len)

    @torch.no_grad()
    def check(self, layers: Collection[str], size: int) -> None:
        """Refuse layers at which the circuit and the module disagree, as when one branch changes another's input."""
        image = torch.randn(1, 3, size, size, generator=torch.Generator().manual_seed(0))
        ours, recorder = self.circuit.run(image), _Recorder(self._module, self._traced)
        recorder.run(image)
        for layer in (layer for layer in layers if layer in self._steps):
            theirs = recorder.outputs[self._steps[layer]]
            if (ours[self.node_of(layer)] - theirs).norm() > 1e-3 * theirs.norm():
                raise ClassrepError(
                    f"A copy of the layers up to {layer} gives other values than the network does, so parts can't be "
                    "taken from there. An in-place activation on a value that is used again can cause this. "
                    "Turn `inplace` off, or choose an earlier layer."
                )

    def _convert(self, step: fx.Node) -> str:
        inputs = []
        for each in step.all_input_nodes:
            if isinstance(result := self._results[each], ClassrepError):
                raise result
            inputs.append(result)
        if step.op == "call_module":
            return self._convert_module(step, self._module.get_submodule(str(step.target)), inputs[0])
        op = _FUNCTIONS.get(step.target) if step.op in ("call_function", "call_method") else None
        if op in ("add", "mul"):
            if len(inputs) == 2 and not step.kwargs and len({self._neurons(name) for name in inputs}) == 1:
                return self._add(step.name, op, *inputs)
        elif op is not None:
            return self._add(step.name, op, inputs[0])
        elif step.target == "mean" and step.args[1:] == ((2, 3),) and step.kwargs.get("keepdim"):
            return self._add(step.name, "mean", inputs[0])
        where = next(reversed(step.meta.get("nn_module_stack", {"": None})))
        raise _unsupported(where or step.name, getattr(step.target, "__name__", str(step.target)))

    def _convert_module(self, step: fx.Node, module: nn.Module, source: str) -> str:
        name = str(step.target)
        if isinstance(module, nn.BatchNorm2d) and module.running_var is not None:
            source = self._normalise(step, module, source)
            # timm's batch norms carry their activation.
            name, module = f"{name}.act", getattr(module, "act", nn.Identity())
        if isinstance(module, _PASSING):
            return source
        if type(module) in _MODULES and getattr(module, "approximate", "none") == "none":
            return self._add(name, _MODULES[type(module)], source)
        if isinstance(module, nn.Conv2d) and type(module).forward is nn.Conv2d.forward:
            return self._convolve(name, module, source)
        if isinstance(module, nn.AdaptiveAvgPool2d) and module.output_size in (1, (1, 1)):
            return self._add(name, "mean", source)
        if isinstance(module, nn.MaxPool2d | nn.AvgPool2d) and getattr(module, "dilation", 1) == 1:
            options: dict[str, Any] = {key: _pair(getattr(module, key)) for key in ("kernel_size", "stride", "padding")}
            options["ceil_mode"] = module.ceil_mode
            if isinstance(module, nn.MaxPool2d):
                return self._add(name, "max_pool", source, options=options)
            return self._add(
                name, "avg_pool", source, options=options | {"count_include_pad": module.count_include_pad}
            )
        raise _unsupported(name, type(module).__name__)

    def _convolve(self, name: str, conv: nn.Conv2d, source: str) -> str:
        depthwise = 1 < conv.groups == conv.in_channels == conv.out_channels
        if (conv.groups > 1 and not depthwise) or conv.padding_mode != "zeros" or isinstance(conv.padding, str):
            raise _unsupported(name, f"Conv2d with {conv.groups} groups and {conv.padding_mode} padding {conv.padding}")
        weight = conv.weight.detach().clone()
        return self._add(
            f"{name} before its norm" if name in self._tapped else name,
            "depthwise" if depthwise else "conv",
            source,
            options={key: _pair(getattr(conv, key)) for key in ("stride", "padding", "dilation")},
            weight=weight,
            bias=torch.zeros(len(weight)) if conv.bias is None else conv.bias.detach().clone(),
        )

    @torch.no_grad()
    def _normalise(self, step: fx.Node, norm: Any, source: str) -> str:
        gain = (norm.weight if norm.affine else 1) / (norm.running_var + norm.eps).sqrt()
        shift = (norm.bias if norm.affine else 0) - norm.running_mean * gain
        before, conv = step.all_input_nodes[0], self._nodes.get(source)
        is_private = len(before.users) == 1 and before.target == source
        if conv is not None and conv.weight is not None and conv.bias is not None and is_private:
            weight = conv.weight * gain[:, None, None, None]
            self._nodes[source] = replace(conv, weight=weight, bias=conv.bias * gain + shift)
            return source
        options = {"stride": [1, 1], "padding": [0, 0], "dilation": [1, 1]}
        return self._add(
            str(step.target), "depthwise", source, options=options, weight=gain.view(-1, 1, 1, 1), bias=shift
        )

    def _add(self, name: str, op: str, *inputs: str, **fields: Any) -> str:
        while name in self._nodes or name == INPUT:
            name += "'"
        reads = self._neurons(inputs[0])
        neurons = tuple(range(len(fields["weight"]))) if op == "conv" else reads
        self._nodes[name] = Node(name, op, inputs, neurons, reads, **fields)
        return name

    def _neurons(self, name: str) -> tuple[int, ...]:
        return (0, 1, 2) if name == INPUT else self._nodes[name].neurons


def _pair(value: Any) -> list[int]:
    return list(value) if isinstance(value, tuple | list) else [value, value]


def _unsupported(name: str, kind: str) -> ClassrepError:
    return ClassrepError(
        f"The layer {name} ({kind}) isn't supported in a part. Choose a layer before it, or a network made of "
        "convolutions, batch norms, pooling and additions, such as a ResNet, VGG or MobileNetV2."
    )
