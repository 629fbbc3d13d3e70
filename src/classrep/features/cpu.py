"""Run a feature space on the CPU with ONNX Runtime."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from classrep.features.graphs import GRAPH_VERSION, features_output, graph_of, sharing
from classrep.features.runner import Run
from classrep.features.space import Backbone, FeatureSpace, map_output
from classrep.files import PathLike


class CpuRunner:
    """Runs one image at a time.

    Dynamic int8 scales are set per call, so a batch would make an image's features depend on its neighbours.
    """

    batch_size = 1

    def __init__(
        self,
        space: FeatureSpace,
        *,
        int8: bool = True,
        weights: PathLike | None = None,
        graphs: Sequence[bytes] | None = None,
    ) -> None:
        """`graphs` are those of another runner of this space, as Spark's executors are sent them."""
        self.space, self.int8, self.weights, self._graphs = space, int8, weights, graphs
        self.name = f"cpu-{'int8' if int8 else 'fp32'}-{GRAPH_VERSION}"
        self._sessions: dict[tuple[int, int], Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Sessions don't pickle, so a copy starts without them."""
        return partial(CpuRunner, int8=self.int8, weights=self.weights, graphs=self._graphs), (self.space,)

    def graphs(self) -> list[bytes]:
        return [self._graph(number) for number in range(len(self._sets))]

    def open(self, backbone: Backbone, threads: int) -> Run:
        session, outputs = self._session(backbone, threads), [features_output(backbone)]
        return lambda images: np.concatenate([session.run(outputs, {"pixels": pixels})[0] for pixels in images])

    def maps(self, backbone: Backbone, pixels: np.ndarray, threads: int = 1) -> dict[str, np.ndarray]:
        layers = list(dict.fromkeys(tap.layer for tap in backbone.taps))
        maps = self._session(backbone, threads).run(list(map(map_output, layers)), {"pixels": pixels})
        return {layer: values[0] for layer, values in zip(layers, maps, strict=True)}

    @cached_property
    def _sets(self) -> list[tuple[Backbone, ...]]:
        return sharing(self.space.backbones)

    def _graph(self, number: int) -> bytes:
        if self._graphs:
            return self._graphs[number]
        return graph_of(self._sets[number], int8=self.int8, weights=self.weights)

    def _session(self, backbone: Backbone, threads: int) -> Any:
        from classrep.features.runtime import open_session

        number = next(number for number, own in enumerate(self._sets) if backbone in own)
        with self._lock:
            if (number, threads) not in self._sessions:
                self._sessions[number, threads] = open_session(self._graph(number), threads=threads)
            return self._sessions[number, threads]
