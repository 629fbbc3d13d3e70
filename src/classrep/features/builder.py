"""Write ONNX graphs as straight-line Python, in standard operators only."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import TensorProto, helper, numpy_helper

from classrep.errors import ClassrepError, option

OPSET = 20
# A protobuf holds at most 2 GiB, and a graph's nodes need some of it.
MAX_WEIGHT_BYTES = 2**31 - 2**24
FLOAT, UINT8, BOOL = TensorProto.FLOAT, TensorProto.UINT8, TensorProto.BOOL
# 7 bits, because the u8s8 kernels of AVX2 without VNNI saturate at 8, and answers would differ by CPU.
WEIGHT_LEVELS = 63

Signature: TypeAlias = Mapping[str, tuple[int, Sequence[int | str] | None]]


def check_weight_bytes(count: int) -> None:
    if count > MAX_WEIGHT_BYTES:
        raise ClassrepError(
            f"The weights come to {count / 2**30:.1f} GiB, and one ONNX graph holds under 2 GiB. Choose a smaller "
            f"network or an earlier {option('layer')}. A timm network of any size can also run in PyTorch, with "
            f"{option('device')} cuda or torch-cpu."
        )


class Builder:
    """Collects nodes. A value is a tensor's name; an array, list or number becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[bytes, TensorProto] = {}
        self._sizes: dict[str, int] = {}
        self._serial = itertools.count()

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        outputs = [f"{operator}_{next(self._serial)}" for _ in range(count)]
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        """Add a constant. Equal ones are stored once, so weights that two looks share are too."""
        array = np.asarray(value)
        tensor = numpy_helper.from_array(array.astype(np.float32) if array.dtype == np.float64 else array)
        content = hashlib.sha256(serialised := tensor.SerializeToString()).digest()
        tensor.name = f"constant_{len(self._constants)}"
        name = str(self._constants.setdefault(content, tensor).name)
        self._sizes[name] = len(serialised)
        return name

    def compact(self, values: np.ndarray) -> str:
        """Add an fp32 constant, stored in fp16 if that loses nothing."""
        with np.errstate(over="ignore"):
            halves = values.astype(np.float16)
        return self.cast(halves) if np.array_equal(halves, values) else self.constant(values)

    def cast(self, value: Any, kind: DTypeLike = np.float32) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

    def name(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def rows(self, value: str, start: int, stop: int, *, axis: int = 0) -> str:
        return self("Slice", value, [start], [stop], [axis])

    def columns(self, value: str, span: slice) -> str:
        return self.rows(value, span.start, span.stop, axis=1)

    def length(self, value: str) -> str:
        """Give the lengths of a matrix's rows, never quite 0."""
        return self("Max", self("ReduceL2", value, [1]), 1e-12)

    def resized(self, planes: Any, shape: Any) -> str:
        """Resize (1, C, H, W) planes to a shape, as Pillow's bicubic filter does."""
        return self("Resize", planes, "", "", shape, mode="cubic", cubic_coeff_a=-0.5, antialias=1, exclude_outside=1)

    def interpolated(self, value: str, xs: np.ndarray, ys: np.ndarray, *, left: float, right: float) -> str:
        """Do as `np.interp` does, for a vector of one value."""
        xs, ys = xs.astype(np.float32), ys.astype(np.float32)
        slopes = np.divide(np.diff(ys), np.diff(xs), out=np.zeros(len(xs) - 1), where=np.diff(xs) > 0)
        # Each piece of the line has a starting x, a starting y and a slope. The first and the last are level.
        pieces = np.array([[0, *xs], [left, *ys], [0, *slopes, 0]])
        piece = self("ReduceSum", self.cast(self("LessOrEqual", xs, value), np.int64))
        x, y, slope = (self("Gather", row, piece) for row in pieces)
        inside = self("Add", y, self("Mul", slope, self("Sub", value, x)))
        return self("Where", self("Greater", value, xs[-1]), float(right), inside)

    def highest_by(self, row: str, keys: np.ndarray, count: int) -> str:
        """Give, for each key under `count`, the highest of a (1, n) row's values with that key."""
        lowest = np.full((1, count), np.finfo(np.float32).min)
        return self("ScatterElements", lowest, keys[None].astype(np.int64), row, axis=1, reduction="max")

    def linear(self, value: str, weight: np.ndarray, bias: np.ndarray, *, int8: bool) -> str:
        """Apply an (outputs, inputs) weight. ONNX Runtime fuses the int8 form into one kernel."""
        if not int8:
            return self("Add", self("MatMul", value, weight.T), bias)
        steps = np.abs(weight).max(axis=1) / WEIGHT_LEVELS + np.float32(1e-12)
        levels = np.round(weight.T / steps).astype(np.int8)
        quantised, step, zero = self.several(3, "DynamicQuantizeLinear", value)
        product = self("MatMulInteger", quantised, levels, zero, np.zeros(len(steps), np.int8))
        return self("Add", self("Mul", self.cast(product), self("Mul", step, steps)), bias)

    def include(self, model: onnx.ModelProto, value: str) -> dict[str, str]:
        """Splice in a graph of one input, and give the new names of its outputs."""
        prefix = f"graph_{next(self._serial)}/"
        graph = onnx.compose.add_prefix_graph(model.graph, prefix)
        self.name(value, graph.input[0].name)
        renamed = {tensor.name: self.constant(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
        for node in _with_inner(graph.node):
            node.input[:] = [renamed.get(name, name) for name in node.input]
        self.nodes.extend(graph.node)
        return {output.name.removeprefix(prefix): output.name for output in graph.output}

    def choose(self, condition: str, ready: Sequence[str], otherwise: Callable[[], Sequence[str]]) -> list[str]:
        """Give the `ready` values if the condition holds. Only if it doesn't are the nodes of `otherwise` run."""
        return self.either(condition, lambda: ready, otherwise)

    def either(
        self, condition: str, then: Callable[[], Sequence[str]], otherwise: Callable[[], Sequence[str]]
    ) -> list[str]:
        """Run the nodes of only one branch, and give its values."""
        first = self._inner(then)
        return self.several(len(first.output), "If", condition, then_branch=first, else_branch=self._inner(otherwise))

    def repeat(self, count: str, build: Callable[[str], str]) -> str:
        """Run the nodes of `build` so many times, each with its number from 0, and stack their values."""
        number, going = (f"{name}_{next(self._serial)}" for name in ("number", "going"))
        inputs = [
            helper.make_tensor_value_info(number, TensorProto.INT64, []),
            helper.make_tensor_value_info(going, BOOL, []),
        ]
        return self("Loop", count, "", body=self._inner(lambda: [going, build(number)], inputs))

    def _inner(self, build: Callable[[], Sequence[str]], inputs: Sequence[onnx.ValueInfoProto] = ()) -> onnx.GraphProto:
        outer, self.nodes = self.nodes, []
        outputs = [self("Identity", value) for value in build()]
        inner, self.nodes = self.nodes, outer
        described = list(map(helper.make_empty_tensor_value_info, outputs))
        return helper.make_graph(_needed(inner, outputs)[0], outputs[0], inputs, described)

    def model(self, inputs: Signature, outputs: Signature) -> onnx.ModelProto:
        """Finish the graph, without what no output needs. A signature maps names to element types and shapes."""
        described = [
            [helper.make_tensor_value_info(name, kind, shape) for name, (kind, shape) in side.items()]
            for side in (inputs, outputs)
        ]
        nodes, needed = _needed(self.nodes, outputs)
        constants = [constant for constant in self._constants.values() if constant.name in needed]
        check_weight_bytes(sum(self._sizes[constant.name] for constant in constants))
        graph = helper.make_graph(nodes, "classrep", described[0], described[1], constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """Give the nodes that the outputs need, and all the values that those read."""
    values, kept = set(outputs), []
    for node in reversed(nodes):
        if values.intersection(node.output):
            kept.append(node)
            values.update(name for each in _with_inner([node]) for name in each.input)
    return kept[::-1], values


def _with_inner(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Give nodes, and those inside their branches."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _with_inner(attribute.g.node)
