"""What a model file holds, and under which names. docs/model-file.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import IO, Any

import numpy as np

from classrep.errors import ModelFileError
from classrep.files import PathLike
from classrep.model import container
from classrep.model.bank import Bank
from classrep.model.calibration import Calibration
from classrep.model.container import Pieces
from classrep.model.head import Head
from classrep.model.layout import Block
from classrep.model.matcher import Matcher
from classrep.model.network import Dense, NetworkHead, PartMap
from classrep.model.predictor import Predictor
from classrep.model.representative import Representative

KINDS = ("representatives", "network")
_CALIBRATION_ARRAYS = ("cuts", "shares", "tried", "right")


@dataclass(frozen=True, eq=False)
class Stored:
    """A model's contents. The feature space is plain data here; `graphs` are its embedded networks."""

    feature_space: Mapping[str, Any]
    graphs: Mapping[str, bytes]
    head: str
    counts: Mapping[str, int]
    predictor: Predictor | None  # None when there are no classes
    bank: Bank | None  # None for a network, or when it wasn't asked for
    kind: str = "representatives"
    checksum: str = ""


def write_model(stream: IO[bytes], model: Stored) -> str:
    """Write a model, and give its checksum."""
    document: dict[str, Any] = {
        "kind": model.kind,
        "feature_space": model.feature_space,
        "head": model.head,
        "classes": dict(model.counts),
    }
    arrays: dict[str, Pieces] = {
        f"graph.{digest}": np.frombuffer(graph, np.uint8) for digest, graph in model.graphs.items()
    }
    if model.predictor is not None:
        _put_predictor(model.predictor, document, arrays)
    if model.bank is not None and model.bank.classes:
        _put_bank(model.bank, arrays)
    return container.write(stream, document, arrays)


def read_model(path: PathLike, *, bank: bool = True) -> Stored:
    """Read a model. Without `bank`, only what prediction needs is kept in memory."""
    document, arrays = container.read(path, lambda name: bank or not name.startswith("bank."))
    if document.get("kind") == "part":
        raise ModelFileError(f"{path} is a part, not a model. Make a model from parts with `classrep parts learn`.")
    if document.get("kind") not in KINDS:
        raise ModelFileError(f"{path} is a model of the kind {document.get('kind')!r}. Upgrade classrep to open it.")
    try:
        counts, width = document["classes"], document["feature_space"]["width"]
        return Stored(
            feature_space=document["feature_space"],
            graphs={name: array.tobytes() for name, array in _section(arrays, "graph").items()},
            head=document["head"],
            counts=counts,
            predictor=_get_predictor(document, arrays, width) if counts else None,
            bank=_get_bank(counts, _section(arrays, "bank"), width) if bank and document["kind"] != "network" else None,
            kind=document["kind"],
            checksum=document["checksum"],
        )
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise container.damaged(path, f"its parts don't fit together ({error})") from error


def _put_predictor(predictor: Predictor, document: dict[str, Any], arrays: dict[str, Pieces]) -> None:
    head, calibration = predictor.head, predictor.calibration
    if isinstance(head, NetworkHead):
        document["network"] = {"relu": [layer.relu for layer in head.layers], "parts": list(map(asdict, head.parts))}
        arrays["network.typical"] = head.typical
        for index, layer in enumerate(head.layers):
            arrays |= {f"dense{index}.{name}": getattr(layer, name) for name in ("inputs", "weight", "bias")}
        head = head.familiar
    document["blocks"] = [[block.shape, block.pool, block.window] for block in head.blocks]
    arrays |= {f"whitening.{index}": factor for index, factor in enumerate(head.factors)}
    arrays |= {f"matcher.{field.name}": getattr(head.matcher, field.name) for field in fields(Matcher)}
    if calibration is not None:
        document["calibration"] = {"sharpness": calibration.sharpness, "label_noise": calibration.label_noise}
        arrays |= {f"calibration.{name}": getattr(calibration, name) for name in _CALIBRATION_ARRAYS}


def _get_predictor(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray], width: int) -> Predictor:
    blocks = tuple(Block(tuple(shape), pool, window) for shape, pool, window in document["blocks"])
    factors = tuple(arrays[f"whitening.{index}"] for index in range(len(blocks)))
    head = Head(blocks, factors, Matcher(**_section(arrays, "matcher")))
    if sum(block.width for block in blocks) != width or len(head.matcher.starts) != len(document["classes"]):
        raise ValueError("the head is for other features or other classes")
    labels, calibration = tuple(document["classes"]), None
    if "calibration" in document:
        calibration = Calibration(**document["calibration"] | _section(arrays, "calibration"))
    if document["kind"] == "representatives":
        return Predictor(labels, head, calibration)
    relus, parts = document["network"]["relu"], tuple(PartMap(**part) for part in document["network"]["parts"])
    layers = tuple(Dense(**_section(arrays, f"dense{index}"), relu=relu) for index, relu in enumerate(relus))
    return Predictor(labels, NetworkHead(layers, head, parts, arrays["network.typical"], document["head"]), calibration)


def _put_bank(bank: Bank, arrays: dict[str, Pieces]) -> None:
    classes = [bank.classes[label] for label in bank.labels]
    arrays["bank.totals"] = [each.total[None] for each in classes]
    arrays["bank.sample_counts"] = np.array([len(each.sample) for each in classes], np.int64)
    for name in ("ids", "sample", "sample_ids", "sample_groups"):
        arrays[f"bank.{name}"] = [getattr(each, name) for each in classes]


def _get_bank(counts: Mapping[str, int], arrays: Mapping[str, np.ndarray], width: int) -> Bank:
    if not counts:
        return Bank(width)
    if arrays["totals"].shape[1] != width or sum(counts.values()) != len(arrays["ids"]):
        raise ValueError("the representatives are for other features or other images")
    ids = np.split(arrays["ids"], np.cumsum(list(counts.values()))[:-1])
    edges = np.cumsum(arrays["sample_counts"])[:-1]
    samples = (np.split(arrays[name], edges) for name in ("sample", "sample_ids", "sample_groups"))
    return Bank(width, dict(zip(counts, map(Representative, arrays["totals"], ids, *samples), strict=True)))


def _section(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}
