"""Keep assembled graphs on disk, so that later runs need neither the weights nor the hub."""

from __future__ import annotations

import hashlib
import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from classrep.errors import ClassrepError
from classrep.features.families import family_of
from classrep.features.space import Backbone
from classrep.files import PathLike, cache_folder, replacing

# Raise this when a change to a builder alters its graph. One that alters its values needs a new Backbone.version.
GRAPH_VERSION = 3
# Past this, the graphs that have gone unused the longest are deleted.
MAX_BYTES = 2_000_000_000
log = logging.getLogger(__name__)


def sharing(backbones: Iterable[Backbone]) -> list[tuple[Backbone, ...]]:
    """Divide backbones into the sets that each run as one graph."""
    sets = defaultdict(list)
    for backbone in dict.fromkeys(backbones):
        sets[family_of(backbone).graph_key(backbone)].append(backbone)
    return list(map(tuple, sets.values()))


def features_output(backbone: Backbone) -> str:
    """Give the name under which a graph offers a backbone's (1, width) pooled features."""
    return f"features/{backbone.digest[:16]}"


def graph_of(backbones: Sequence[Backbone], *, int8: bool, weights: PathLike | None = None) -> bytes:
    """Give the serialised graph of one such set, assembling it if the cache has no sound copy."""
    # A graph that a model carries is quick to assemble, and is the user's own to keep or delete.
    cacheable = backbones[0].weights.graph is None
    is_quantised = int8 and family_of(backbones[0]).quantises
    digest = hashlib.sha256("".join(backbone.digest for backbone in backbones).encode()).hexdigest()
    name = f"{digest[:32]}-{'int8' if is_quantised else 'fp32'}-{GRAPH_VERSION}"
    if cacheable and (graph := _read(name)):
        return graph

    from classrep.features.assemble import assemble

    graph = assemble(backbones, int8=int8, weights=weights).SerializeToString()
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
                with suppress(OSError):
                    path.unlink()
        with replacing(_path(name, graph)) as stream:
            stream.write(graph)
    except (OSError, ClassrepError) as error:
        log.warning("Each run will rebuild its backbone, as the cache isn't writable: %s", error)


def _path(name: str, graph: bytes) -> Path:
    return cache_folder("graphs") / f"{name}-{zlib.crc32(graph):08x}.onnx"
