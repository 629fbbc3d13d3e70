"""Write ONNX graphs as straight-line Python, in standard operators only."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 20
FLOAT, UINT8, BOOL = TensorProto.FLOAT, TensorProto.UINT8, TensorProto.BOOL
# 7 bits, because the u8s8 kernels of AVX2 without VNNI saturate at 8, and answers would differ by CPU.
WEIGHT_LEVELS = 63

Signature: TypeAlias = Mapping[str, tuple[int, Sequence[int | str]]]


def output_name(layer: str) -> str:
    """Give the name under which an embedded graph offers a layer's map."""
    return f"tap/{layer}"


class Builder:
    """Collects nodes. A value is a tensor's name; an array, list or number becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        outputs = [f"{operator}_{len(self.nodes)}_{index}" for index in range(count)]
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = f"constant_{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype == np.float64 else array, name)
        )
        return name

    def name(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def rows(self, value: str, start: int, stop: int, *, axis: int = 0) -> str:
        return self("Slice", value, [start], [stop], [axis])

    def length(self, value: str) -> str:
        """Give the lengths of a matrix's rows, never quite 0."""
        return self("Max", self("ReduceL2", value, [1]), 1e-12)

    def linear(self, value: str, weight: np.ndarray, bias: np.ndarray, *, int8: bool) -> str:
        """Apply an (outputs, inputs) weight. ONNX Runtime fuses the int8 form into one kernel."""
        if not int8:
            return self("Add", self("MatMul", value, weight.T), bias)
        steps = np.abs(weight).max(axis=1) / WEIGHT_LEVELS + np.float32(1e-12)
        levels = np.round(weight.T / steps).astype(np.int8)
        quantised, step, zero = self.several(3, "DynamicQuantizeLinear", value)
        product = self("MatMulInteger", quantised, levels, zero, np.zeros(len(steps), np.int8))
        return self("Add", self("Mul", self("Cast", product, to=FLOAT), self("Mul", step, steps)), bias)

    def include(self, model: onnx.ModelProto, value: str) -> dict[str, str]:
        """Splice in a graph of one input, and give the new names of its outputs."""
        prefix = f"graph_{len(self.nodes)}/"
        graph = onnx.compose.add_prefix_graph(model.graph, prefix)
        self.name(value, graph.input[0].name)
        self.nodes.extend(graph.node)
        self.constants.extend(graph.initializer)
        return {output.name.removeprefix(prefix): output.name for output in graph.output}

    def model(self, inputs: Signature, outputs: Signature) -> onnx.ModelProto:
        """Finish the graph, without what no output needs. A signature maps names to element types and shapes."""
        described = [
            [helper.make_tensor_value_info(name, kind, shape) for name, (kind, shape) in side.items()]
            for side in (inputs, outputs)
        ]
        needed, nodes = set(outputs), list[onnx.NodeProto]()
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(_inputs(node))
        constants = [constant for constant in self.constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "classrep", described[0], described[1], constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)


def _inputs(node: onnx.NodeProto) -> Iterator[str]:
    """Give the values that a node reads, those read inside its branches too."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs(inner)
