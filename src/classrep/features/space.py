"""FeatureSpace: everything that decides which feature vector an image gets (CRL Definition 4)."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from classrep.errors import ClassrepError, option, worded
from classrep.images.reading import Reading

MIN_SIZE, MAX_SIZE = 28, 1036
MAX_WIDTH = 1_000_000
MIN_DEFECT = 3
POOLS = ("avg", "max", "min", "std", "none", "cells")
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

    `shape` is the layer's (channels, rows, columns). `pool` is avg, max, min, std (the standard deviation) or none;
    it covers the whole map, or squares of `window` cells. The pool `cells` is avg in squares, with narrower ones for
    what is left over at the edges. The block is scaled to the Euclidean length `length`, unless that is None.
    `weight` is how much its scores count until a user's own images say otherwise.
    """

    layer: str
    shape: tuple[int, int, int]
    pool: str = "avg"
    window: int | None = None
    length: float | None = 1.0
    weight: float = field(default=1.0, compare=False)

    def __post_init__(self) -> None:
        if self.pool not in POOLS:
            raise ClassrepError(f"There is no pooling {self.pool!r}. Choose from: {', '.join(POOLS)}.")
        if self.pool == "cells" and self.window is None:
            raise ClassrepError(f"The pooling cells needs their size. Give {option('window')} as well.")
        if self.window is not None and (self.pool in ("std", "none") or not 1 <= self.window <= min(self.shape[1:])):
            raise ClassrepError(
                f"Can't pool {self.layer}, a map of {self.shape[1]} x {self.shape[2]}, by {self.pool} in windows "
                f"of {self.window}. Give avg, max or min, and a window that fits."
            )

    @property
    def pools_late(self) -> bool:
        """Whether the model pools, as the paper does it: the finished representative, not each image.

        An average gives the same either way, so it is always taken per image, which stores less.
        """
        return self.window is not None and self.pool in ("max", "min")

    @property
    def width(self) -> int:
        """The number of values that a backbone gives, and a model stores."""
        return math.prod(self.shape) if self.pools_late else self.pooled_width

    @property
    def pooled_width(self) -> int:
        """The number of values that a head takes, and a user sees."""
        channels, rows, columns = self.shape
        if self.pool == "none":
            return channels * rows * columns
        if self.window is None:
            return channels
        if self.pool == "cells":
            return channels * math.ceil(rows / self.window) * math.ceil(columns / self.window)
        return channels * (rows // self.window) * (columns // self.window)


@dataclass(frozen=True)
class Backbone:
    """A pretrained network and how it is fed: the whole image, resized to `size` x `size`.

    `family` names the module of `features.families` that builds it. `version` names the choices of that module that
    change a feature's value, such as which layers are quantised; a family keeps every released version for good.
    """

    family: str
    name: str
    weights: Weights
    size: int
    taps: tuple[Tap, ...]
    parameters: int = field(compare=False)
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    version: int = 1

    def __post_init__(self) -> None:
        check_size(self.size)

    @property
    def width(self) -> int:
        return sum(tap.width for tap in self.taps)

    @cached_property
    def digest(self) -> str:
        identity: dict[str, Any] = self.to_dict() | {"weights": self.weights.sha256, "parameters": None}
        for tap in identity["taps"]:
            del tap["weight"]  # It changes no feature.
        if self.version == 1:
            del identity["version"]  # Exported heads hold ids that were made without it.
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
            "version": self.version,
        }

    @classmethod
    def from_dict(cls, entry: Mapping[str, Any], graphs: Mapping[str, bytes]) -> Backbone:
        return cls(
            family=entry["family"],
            name=entry["name"],
            weights=Weights(**entry["weights"], graph=graphs.get(entry["weights"]["sha256"])),
            size=entry["size"],
            taps=tuple(Tap(**tap | {"shape": tuple(tap["shape"])}) for tap in entry["taps"]),
            parameters=entry["parameters"],
            mean=tuple(entry["mean"]),
            std=tuple(entry["std"]),
            version=entry["version"],
        )


@dataclass(frozen=True)
class Tiling:
    """Says that an image keeps its shape, and gives features by patch. It gets as many as the backbone's square has.

    With `smallest_defect`, no patch covers more than so many pixels, and a large image is covered with tiles.
    """

    smallest_defect: float | None = None

    def __post_init__(self) -> None:
        if self.smallest_defect is not None and not MIN_DEFECT <= self.smallest_defect < math.inf:
            raise ClassrepError(
                f"{option('smallest_defect')} is {self.smallest_defect:g}. Give {MIN_DEFECT} pixels or more."
            )


@dataclass(frozen=True)
class FeatureSpace:
    """An ordered list of looks at an image, the cheapest first, each through one or more backbones.

    A feature vector is all their taps, concatenated. Device and precision are not part of the space.
    """

    looks: tuple[tuple[Backbone, ...], ...]
    reading: Reading = field(default_factory=Reading)
    tiling: Tiling | None = None

    def __post_init__(self) -> None:
        if self.width > MAX_WIDTH:
            raise ClassrepError(f"That gives {self.width:,} features, over the limit of {MAX_WIDTH:,}. Pool them.")

    @classmethod
    def of(cls, *backbones: Backbone, reading: Reading | None = None) -> FeatureSpace:
        """Give the space that takes one look, through all these backbones."""
        return cls((backbones,), reading or Reading())

    @classmethod
    def of_vectors(cls, width: int) -> FeatureSpace:
        """Give the space of a user's own feature vectors, which has no backbone to make more."""
        backbone = Backbone("vectors", "vectors", Weights(""), MIN_SIZE, (Tap("vectors", (width, 1, 1)),), 0)
        # No image is read, so all such spaces of one width are the same.
        return cls.of(backbone, reading=Reading(version=1))

    @property
    def is_of_vectors(self) -> bool:
        return self == FeatureSpace.of_vectors(self.width)

    @cached_property
    def backbones(self) -> tuple[Backbone, ...]:
        return tuple(backbone for look in self.looks for backbone in look)

    @property
    def taps(self) -> tuple[Tap, ...]:
        return tuple(tap for backbone in self.backbones for tap in backbone.taps)

    def taps_of(self, look: int) -> tuple[Tap, ...]:
        return tuple(tap for backbone in self.looks[look] for tap in backbone.taps)

    def cost_of(self, look: int) -> float:
        """Give a rough measure of the time that a look takes, to compare with the others of this space."""
        return sum(backbone.parameters * backbone.size**2 for backbone in self.looks[look])

    @cached_property
    def width(self) -> int:
        return sum(tap.width for tap in self.taps)

    @property
    def pooled_width(self) -> int:
        return sum(tap.pooled_width for tap in self.taps)

    @cached_property
    def columns(self) -> list[slice]:
        """Where each look's values are in a stored vector."""
        return spans(sum(backbone.width for backbone in look) for look in self.looks)

    @cached_property
    def pooled_columns(self) -> list[slice]:
        """Where each look's values are in a pooled vector."""
        return spans(sum(tap.pooled_width for tap in self.taps_of(look)) for look in range(len(self.looks)))

    @cached_property
    def digest(self) -> str:
        identity = " ".join("".join(backbone.digest for backbone in look) for look in self.looks)
        if self.reading != Reading(version=1):  # Exported heads hold ids that were made without it.
            identity += json.dumps({name: value for name, value in asdict(self.reading).items() if value is not None})
        if self.tiling is not None:
            identity += json.dumps(asdict(self.tiling))
        return hashlib.sha256(identity.encode()).hexdigest()

    @cached_property
    def sizes(self) -> frozenset[int]:
        return frozenset(backbone.size for backbone in self.backbones)

    @property
    def parameters(self) -> int:
        """The number of weights, counting once those that several looks share."""
        return sum({backbone.weights: backbone.parameters for backbone in self.backbones}.values())

    @property
    def graphs(self) -> dict[str, bytes]:
        """The ONNX graphs that a model file must carry, by digest."""
        return {b.weights.sha256: b.weights.graph for b in self.backbones if b.weights.graph is not None}

    @cached_property
    def accepted_digests(self) -> frozenset[str]:
        """Its own digest, and those that it had before its levels were filled in. Such features are still good."""
        return frozenset(self.with_reading(reading).digest for reading in self.reading.earlier())

    def with_reading(self, reading: Reading) -> FeatureSpace:
        return self if reading == self.reading else replace(self, reading=reading)

    def with_choices(self, *, white_level: float | None, bands: Sequence[int] | None) -> FeatureSpace:
        """Give a new space that reads images as its user asked. With neither choice made, it is this one."""
        if white_level is None and bands is None:
            return self
        chosen = Reading.chosen(white_level=white_level, bands=bands)
        if self.reading not in (Reading(), chosen):
            raise ClassrepError(
                "A model's feature space reads images in its own way. "
                f"Leave out {option('white_level')} and {option('bands')}, or name the backbone itself."
            )
        return self.with_reading(chosen)

    def joined(self, other: FeatureSpace) -> FeatureSpace:
        """Give the space of both, or fail. They may differ only in levels that one has and the other lacks."""
        if (other.looks, other.tiling) != (self.looks, self.tiling):
            way = worded(python="`Classifier(model.space)`", command="--backbone MODEL.crl")
            raise ClassrepError(
                f"The models have different feature spaces: {self} and {other}. "
                f"Fit one again with the other's features, through {way}."
            )
        return self.with_reading(self.reading.joined(other.reading))

    def require_same(self, other: FeatureSpace) -> None:
        """Fail unless the features of the two can be compared."""
        self.joined(other)

    def __str__(self) -> str:
        if self.is_of_vectors:
            return f"ready-made vectors of {self.width:,} values"
        looks = (" + ".join(f"{backbone.name} at {backbone.size} px" for backbone in look) for look in self.looks)
        if self.tiling is not None:
            defect = self.tiling.smallest_defect
            tiles = "" if defect is None else f", in tiles for defects of {defect:g} px"
            return f"patches of {next(looks)}{tiles} (id {self.digest[:8]})"
        return f"{', then '.join(looks)} ({self.width:,} features, id {self.digest[:8]})"

    def to_dict(self) -> dict[str, Any]:
        looks = [[backbone.to_dict() for backbone in look] for look in self.looks]
        tiling = {} if self.tiling is None else {"tiling": asdict(self.tiling)}
        return {"looks": looks, "reading": asdict(self.reading), "width": self.width} | tiling

    @classmethod
    def from_dict(cls, entry: Mapping[str, Any], graphs: Mapping[str, bytes]) -> FeatureSpace:
        looks = tuple(tuple(Backbone.from_dict(backbone, graphs) for backbone in look) for look in entry["looks"])
        space = cls(looks, Reading(**entry["reading"]), Tiling(**entry["tiling"]) if "tiling" in entry else None)
        if space.width != entry["width"]:
            raise ValueError(f"its backbones give {space.width} features, not {entry['width']}")
        return space


def map_output(layer: str) -> str:
    """Give the name under which a graph offers a layer's map, by patch."""
    return f"tap/{layer}"


def spans(widths: Iterable[int], start: int = 0) -> list[slice]:
    """Give the columns of blocks of these widths, laid side by side from `start`."""
    return [slice(*edges) for edges in pairwise(accumulate(widths, initial=start))]
