"""Part: a deep part embedding that stands alone, and the library folder that keeps parts."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from classrep.errors import ClassrepError, ModelFileError
from classrep.files import PathLike, check_output, replacing
from classrep.model import container
from classrep.parts import cores
from classrep.parts.circuit import Circuit, Node
from classrep.parts.source import Origin

SUFFIX = ".part"
_ARRAYS = ("weight", "bias")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pick:
    """Neurons of one layer that act as a part. The scores, from 0 to 1, are None if the user picked them."""

    name: str
    layer: str
    neurons: tuple[int, ...]
    donor: str | None = None
    selectivity: float | None = None
    localisation: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.layer, str):
            raise ClassrepError(f"The part {self.name!r} of the layer {self.layer!r} needs both names as text.")
        neurons = list(self.neurons)
        if not neurons or not all(isinstance(neuron, Integral) for neuron in neurons):
            raise ClassrepError(f"The part {self.name!r} needs one or more neurons, as whole numbers.")
        object.__setattr__(self, "neurons", tuple(dict.fromkeys(map(int, neurons))))


@dataclass(frozen=True, eq=False)
class Part:
    """The picked neurons, with the network below them. `fidelity` is their correlation with the source's."""

    pick: Pick
    origin: Origin
    circuit: Circuit
    node: str
    fidelity: float | None = None

    @property
    def name(self) -> str:
        return self.pick.name

    def maps(self, pixels: Tensor) -> Tensor:
        """Give (n, neurons, rows, columns) activations for (n, size, size, 3) pixels."""

        def run(batch: Tensor) -> Tensor:
            values = self.circuit.run(self.origin.normalise(batch), [self.node])
            return self.circuit.pick(values, self.node, self.pick.neurons)

        return cores.by_batch(run, pixels)

    def save(self, path: PathLike) -> None:
        plain = [field.name for field in fields(Node) if field.name not in _ARRAYS]
        document = {
            "kind": "part",
            "pick": asdict(self.pick),
            "origin": asdict(self.origin),
            "node": self.node,
            "fidelity": self.fidelity,
            "nodes": [{name: getattr(node, name) for name in plain} for node in self.circuit.nodes],
        }
        arrays = {
            f"{node.name}/{name}": value.numpy()
            for node, *values in self.circuit.weighted()
            for name, value in zip(_ARRAYS, values, strict=True)
        }
        with replacing(path) as stream:
            container.write(stream, document, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Part:
        document, arrays = container.read(path, lambda name: True)
        if document.get("kind") != "part":
            raise ModelFileError(f"{path} is a model, not a part. Give the folder that `parts extract` wrote.")
        try:
            nodes = []
            for entry in document["nodes"]:
                own: dict[str, Any] = {
                    key: torch.tensor(arrays[at]) for key in _ARRAYS if (at := f"{entry['name']}/{key}") in arrays
                }
                nodes.append(Node(**_tuples(entry) | own))
            pick, origin = Pick(**document["pick"]), Origin(**_tuples(document["origin"]))
            return cls(pick, origin, Circuit(tuple(nodes)), document["node"], document["fidelity"])
        except (KeyError, TypeError, ValueError) as error:
            raise container.damaged(path, f"its layers don't fit together ({error})") from error


def file_stems(names: Iterable[str]) -> list[str]:
    """Give file names that are safe on any system, and refuse names that would share one."""
    stems = [re.sub(r"[^\w-]+", "_", name)[:80] or "part" for name in names]
    folded = [stem.casefold() for stem in stems]
    for stem in stems:
        if folded.count(stem.casefold()) > 1:
            raise ClassrepError(f"Two parts are named {stem!r}, or nearly so. Give each a name of its own.")
    return stems


def library_paths(names: Iterable[str], folder: PathLike, *, force: bool) -> list[Path]:
    """Make the folder, and give each part's file in it, refusing to replace one without `force`."""
    paths = [Path(folder, stem + SUFFIX) for stem in file_stems(names)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        check_output(path, force=force)
    return paths


def save_library(parts: Sequence[Part], folder: PathLike, *, force: bool = False) -> None:
    """Add parts to a library folder. Those already there stay, unless they have the same name."""
    paths = library_paths((part.name for part in parts), folder, force=force)
    for part, path in zip(parts, paths, strict=True):
        part.save(path)
    if others := sorted(path.name for path in set(Path(folder).glob(f"*{SUFFIX}")) - set(paths)):
        log.warning("%s also holds %s. Delete any that you don't want learned from.", folder, ", ".join(others))


def load_library(*paths: PathLike) -> list[Part]:
    """Load part files, and all those in folders."""
    files = []
    for path in map(Path, paths):
        found = sorted(path.glob(f"[!.]*{SUFFIX}")) if path.is_dir() else [path]
        if not found:
            raise ClassrepError(f"{path} holds no {SUFFIX} files. Make some with `classrep parts extract`.")
        files += found
    return [Part.load(file) for file in dict.fromkeys(files)]


def _tuples(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
