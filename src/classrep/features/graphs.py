"""Keep assembled graphs on disk, so that later runs need neither the weights nor the network."""

from __future__ import annotations

import logging
import zlib
from contextlib import suppress
from pathlib import Path

from classrep.errors import ClassrepError
from classrep.features.space import Network
from classrep.files import PathLike, cache_folder, replacing

# Raise this when a change to a builder alters its graph.
GRAPH_VERSION = 1
# Past this, the graphs that have gone unused the longest are deleted.
MAX_BYTES = 2_000_000_000
log = logging.getLogger(__name__)


def network_graph(network: Network, *, int8: bool, weights: PathLike | None = None) -> bytes:
    """Give the serialised graph, assembling it if the cache has no sound copy."""
    # A graph that a model carries is quick to assemble, and is the user's own to keep or delete.
    cacheable = network.weights.graph is None
    name = f"{network.digest[:32]}-{'int8' if int8 and network.family == 'dinov2' else 'fp32'}-{GRAPH_VERSION}"
    if cacheable and (graph := _read(name)):
        return graph

    from classrep.features.assemble import assemble

    graph = assemble(network, int8=int8, weights=weights).SerializeToString()
    if cacheable:
        _write(name, graph)
    return graph


def _read(name: str) -> bytes | None:
    with suppress(OSError):
        for path in cache_folder("graphs").glob(f"{name}-*.onnx"):
            graph = path.read_bytes()
            if path == _path(name, graph):
                with suppress(OSError):
                    path.touch()
                return graph
    return None


def _write(name: str, graph: bytes) -> None:
    try:
        room = MAX_BYTES - len(graph)
        for path in sorted(cache_folder("graphs").glob("*.onnx"), key=lambda path: -path.stat().st_mtime):
            if (room := room - path.stat().st_size) < 0:
                path.unlink()
        with replacing(_path(name, graph)) as stream:
            stream.write(graph)
    except (OSError, ClassrepError) as error:
        log.warning("Each run will rebuild its network, as the cache isn't writable: %s", error)


def _path(name: str, graph: bytes) -> Path:
    return cache_folder("graphs") / f"{name}-{zlib.crc32(graph):08x}.onnx"
