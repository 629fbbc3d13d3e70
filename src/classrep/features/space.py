"""FeatureSpace: everything that decides which feature vector an image gets (CRL Definition 4)."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from classrep.errors import ClassrepError

MIN_SIZE, MAX_SIZE = 28, 1036
MAX_WIDTH = 1_000_000
POOLS = ("avg", "max", "min", "none")
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def check_size(size: int) -> None:
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise ClassrepError(f"The size is {size} px. Give {MIN_SIZE} to {MAX_SIZE}.")


@dataclass(frozen=True)
class Weights:
    """A network's weights, matched by digest: a pinned file on the hub, or an ONNX graph held here."""

    sha256: str
    repo: str | None = field(default=None, compare=False)
    revision: str | None = field(default=None, compare=False)
    graph: bytes | None = field(default=None, compare=False, repr=False)
    # The PyTorch module that the graph came from, while it is at hand. It is never saved.
    module: Any = field(default=None, compare=False, repr=False)

    @classmethod
    def of_graph(cls, graph: bytes, module: Any = None) -> Weights:
        return cls(hashlib.sha256(graph).hexdigest(), graph=graph, module=module)


@dataclass(frozen=True)
class Tap:
    """One layer's output as a block of features.

    `shape` is the layer's (channels, rows, columns). `pool` is avg, max, min or none; it covers the whole
    map, or squares of `window` cells. The block is scaled to the Euclidean length `length`, unless that
    is None.
    """

    layer: str
    shape: tuple[int, int, int]
    pool: str = "avg"
    window: int | None = None
    length: float | None = 1.0

    def __post_init__(self) -> None:
        if self.pool not in POOLS:
            raise ClassrepError(f"There is no pooling {self.pool!r}. Choose from: {', '.join(POOLS)}.")
        if self.window is not None and (self.pool == "none" or not 1 <= self.window <= min(self.shape[1:])):
            raise ClassrepError(
                f"Can't pool {self.layer}, a map of {self.shape[1]} x {self.shape[2]}, by {self.pool} in windows "
                f"of {self.window}. Give avg, max or min, and a window that fits."
            )

    @property
    def pools_late(self) -> bool:
        """Whether the head pools, as the paper does it: the finished representative, not each image.

        An average gives the same either way, so it is always taken per image, which stores less.
        """
        return self.window is not None and self.pool in ("max", "min")

    @property
    def width(self) -> int:
        channels, rows, columns = self.shape
        if self.pool == "none" or self.pools_late:
            return math.prod(self.shape)
        if self.window is None:
            return channels
        return channels * (rows // self.window) * (columns // self.window)


@dataclass(frozen=True)
class Network:
    """A network and how it is fed: the whole image, resized bicubically to `size` x `size`.

    `family` says what builds its graph: `dinov2` and `mobilenetv2` are built in, `timm` is exported from
    the architecture `name`, `onnx` is held in `weights`, and `vectors` has none.
    """

    family: str
    name: str
    weights: Weights
    size: int
    taps: tuple[Tap, ...]
    parameters: int = field(compare=False)
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    def __post_init__(self) -> None:
        check_size(self.size)

    @property
    def digest(self) -> str:
        identity = self.to_dict() | {"weights": self.weights.sha256, "parameters": None}
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        weights = self.weights
        return {
            "family": self.family,
            "name": self.name,
            "weights": {"sha256": weights.sha256, "repo": weights.repo, "revision": weights.revision},
            "size": self.size,
            "taps": [asdict(tap) | {"shape": list(tap.shape)} for tap in self.taps],
            "parameters": self.parameters,
            "mean": list(self.mean),
            "std": list(self.std),
        }

    @classmethod
    def from_dict(cls, entry: Mapping[str, Any], graphs: Mapping[str, bytes]) -> Network:
        return cls(
            family=entry["family"],
            name=entry["name"],
            weights=Weights(**entry["weights"], graph=graphs.get(entry["weights"]["sha256"])),
            size=entry["size"],
            taps=tuple(Tap(**tap | {"shape": tuple(tap["shape"])}) for tap in entry["taps"]),
            parameters=entry["parameters"],
            mean=tuple(entry["mean"]),
            std=tuple(entry["std"]),
        )


@dataclass(frozen=True)
class FeatureSpace:
    """One or more networks whose taps are concatenated. Device and precision are not part of it."""

    networks: tuple[Network, ...]

    def __post_init__(self) -> None:
        if self.width > MAX_WIDTH:
            raise ClassrepError(f"That gives {self.width:,} features, over the limit of {MAX_WIDTH:,}. Pool them.")

    @classmethod
    def of_vectors(cls, width: int) -> FeatureSpace:
        """Give the space of a user's own feature vectors, which has no network to make more."""
        return cls((Network("vectors", "vectors", Weights(""), MIN_SIZE, (Tap("vectors", (width, 1, 1)),), 0),))

    @property
    def is_of_vectors(self) -> bool:
        return self.networks[0].family == "vectors"

    @property
    def taps(self) -> tuple[Tap, ...]:
        return tuple(tap for network in self.networks for tap in network.taps)

    @property
    def width(self) -> int:
        return sum(tap.width for tap in self.taps)

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(network.digest for network in self.networks).encode()).hexdigest()

    @property
    def sizes(self) -> set[int]:
        return {network.size for network in self.networks}

    @property
    def parameters(self) -> int:
        return sum(network.parameters for network in self.networks)

    @property
    def graphs(self) -> dict[str, bytes]:
        """The ONNX graphs that a model file must carry, by digest."""
        return {n.weights.sha256: n.weights.graph for n in self.networks if n.weights.graph is not None}

    def __str__(self) -> str:
        if self.is_of_vectors:
            return f"ready-made vectors of {self.width:,} values"
        networks = " + ".join(f"{network.name} at {network.size} px" for network in self.networks)
        return f"{networks} ({self.width:,} features, id {self.digest[:8]})"

    def to_dict(self) -> dict[str, Any]:
        return {"networks": [network.to_dict() for network in self.networks], "width": self.width}

    @classmethod
    def from_dict(cls, entry: Mapping[str, Any], graphs: Mapping[str, bytes]) -> FeatureSpace:
        space = cls(tuple(Network.from_dict(network, graphs) for network in entry["networks"]))
        if space.width != entry["width"]:
            raise ValueError(f"its networks give {space.width} features, not {entry['width']}")
        return space
