"""Keep assembled graphs on disk, so that later runs need neither the weights nor the network."""

from __future__ import annotations

import logging
import zlib
from pathlib import Path

from classrep.errors import ClassrepError
from classrep.features.space import Network
from classrep.files import PathLike, cache_folder, replacing

# Raise this when a change to a builder alters its graph.
GRAPH_VERSION = 1
log = logging.getLogger(__name__)


def network_graph(network: Network, *, int8: bool, weights: PathLike | None = None) -> bytes:
    """Give the serialised graph, assembling it if the cache has no sound copy."""
    name = f"{network.digest[:32]}-{'int8' if int8 else 'fp32'}-{GRAPH_VERSION}"
    try:
        for path in cache_folder("graphs").glob(f"{name}-*.onnx"):
            graph = path.read_bytes()
            if path == _path(name, graph):
                return graph
    except OSError as error:
        log.debug("Can't read the graph cache: %s", error)

    from classrep.features.assemble import assemble

    graph = assemble(network, int8=int8, weights=weights).SerializeToString()
    try:
        with replacing(_path(name, graph)) as stream:
            stream.write(graph)
    except (OSError, ClassrepError) as error:
        log.warning("Each run will rebuild its network, as the cache isn't writable: %s", error)
    return graph


def _path(name: str, graph: bytes) -> Path:
    return cache_folder("graphs") / f"{name}-{zlib.crc32(graph):08x}.onnx"
