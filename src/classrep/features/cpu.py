"""Run a feature space on the CPU with ONNX Runtime."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from classrep.errors import ClassrepError
from classrep.features.graphs import GRAPH_VERSION, network_graph
from classrep.features.space import FeatureSpace
from classrep.files import PathLike

RETRY_SECONDS = 2


class CpuRunner:
    """Embeds one image a call, from any number of threads.

    Dynamic int8 scales are set per call, so a batch would make an image's features depend on its neighbours.
    """

    batch_size = 1

    def __init__(
        self,
        space: FeatureSpace,
        *,
        int8: bool = True,
        weights: PathLike | None = None,
        graphs: list[bytes] | None = None,
    ) -> None:
        self.space, self.int8, self.weights, self._graphs = space, int8, weights, graphs
        self.name = f"cpu-{'int8' if int8 else 'fp32'}-{GRAPH_VERSION}"
        self._sessions: dict[int, list[Any]] = {}
        self._lock = threading.Lock()
        self._failure: tuple[ClassrepError, float] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Sessions don't pickle, so a copy starts without them."""
        return partial(CpuRunner, int8=self.int8, weights=self.weights, graphs=self._graphs), (self.space,)

    def graphs(self) -> list[bytes]:
        """Give each network's graph: those handed in, as they are to Spark's executors, or the cached ones."""
        return self._graphs or [
            network_graph(network, int8=self.int8, weights=self.weights) for network in self.space.networks
        ]

    def run(self, pixels: Mapping[int, np.ndarray], *, threads: int = 1) -> np.ndarray:
        """Turn one image, given at each size that the networks take, into a feature vector."""
        blocks = [
            session.run(["features"], {"pixels": pixels[network.size]})[0][0]
            for network, session in zip(self.space.networks, self._open(threads), strict=True)
        ]
        return np.concatenate(blocks)

    def _open(self, threads: int) -> list[Any]:
        with self._lock:
            if threads not in self._sessions:
                from classrep.features.runtime import open_session

                if self._failure is not None and time.monotonic() < self._failure[1]:
                    raise self._failure[0]
                try:
                    self._sessions[threads] = [open_session(graph, threads=threads) for graph in self.graphs()]
                except ClassrepError as error:
                    # Otherwise each image that is waiting would try the download again.
                    self._failure = error, time.monotonic() + RETRY_SECONDS
                    raise
            return self._sessions[threads]
