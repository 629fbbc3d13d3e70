"""What a model file holds, and under which names. docs/model-file.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from classrep.errors import ModelFileError, worded
from classrep.features.space import FeatureSpace
from classrep.files import PathLike, check_output, locked, replacing
from classrep.model import container
from classrep.model.bank import Bank
from classrep.model.container import Pieces
from classrep.model.contents import Contents, Editable, ReadOnly, Trained
from classrep.model.migration import from_version_1
from classrep.model.model import Model
from classrep.model.representative import Representative
from classrep.model.storing import flatten, rebuild

KINDS = ("representatives", "network")
_SAMPLE_ARRAYS = ("sample", "sample_ids", "sample_groups", "sample_corrected")


class Opened(NamedTuple):
    contents: Contents
    checksum: str
    format_version: int


def save_model(path: PathLike, contents: Contents, *, overwrite: bool, replaces: str | None) -> str:
    """Write a model in one step, and give its checksum. `replaces` is the checksum that the file had when read."""
    check_output(path, force=True)
    with locked(path):
        check_output(path, force=overwrite)
        if replaces is not None and container.stored_checksum(path) not in (None, replaces):
            raise ModelFileError(
                f"{path} was changed after this model was read from it, and saving would lose that change. "
                "Save under another name, or make changes inside `with Classifier.edit(path)`."
            )
        with replacing(path) as stream:
            return write_model(stream, contents)


def write_model(stream: IO[bytes], contents: Contents, *, whole: bool = True) -> str:
    """Write a model, and give its checksum. Unless it is `whole`, it holds only what classifies features."""
    document: dict[str, Any] = {
        "kind": contents.kind,
        "feature_space": contents.space.to_dict(),
        "head": contents.head,
        "classes": {},
        "own_labels": dict(sorted(contents.own_labels.items())),
    }
    graphs = contents.space.graphs if whole else {}
    arrays: dict[str, Pieces] = {f"graph.{digest}": np.frombuffer(graph, np.uint8) for digest, graph in graphs.items()}
    if contents.counts:
        model = contents.model()
        document["classes"] = dict(model.counts)
        document |= {name: flatten(getattr(model, name), name, arrays) for name in ("stages", "outlook")}
        if whole and contents.kind == "representatives":
            arrays |= _bank_arrays([contents.require_bank().classes[label] for label in model.labels])
    return container.write(stream, document, arrays)


def read_model(path: PathLike, *, bank: bool = True) -> Opened:
    """Read a model of any released format. Without `bank`, only what prediction needs is kept in memory."""
    document, arrays = container.read(path, lambda name: bank or not name.startswith("bank."))
    if document.get("kind") == "part":
        learn = worded(python="parts.learn", command="classrep parts learn")
        raise ModelFileError(f"{path} is a part, not a model. Make a model from parts with `{learn}`.")
    if document.get("kind") not in KINDS:
        raise ModelFileError(f"{path} is a model of the kind {document.get('kind')!r}. Upgrade classrep to open it.")
    try:
        if document["format_version"] == 1:
            document = from_version_1(document, arrays)
        return Opened(_contents(document, arrays, bank), document["checksum"], document["format_version"])
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise container.damaged(path, f"its parts don't fit together ({error})") from error


def _contents(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray], with_bank: bool) -> Contents:
    graphs = {name: array.tobytes() for name, array in _section(arrays, "graph").items()}
    space, counts = FeatureSpace.from_dict(document["feature_space"], graphs), document["classes"]
    common = space, document["head"], document["own_labels"]
    if not counts:
        return Editable(*common, Bank(space.width))
    model = Model(space, counts, rebuild(document["stages"], arrays), rebuild(document["outlook"], arrays))
    if model.match(np.ones((1, space.width), np.float16)).scores.shape[1] != len(counts):
        raise ValueError("the heads are for other classes")
    if document["kind"] == "network":
        return Trained(*common, model)
    if not with_bank:
        return ReadOnly(*common, model)
    return Editable(*common, _bank(counts, _section(arrays, "bank"), space.width), [model])


def _bank_arrays(classes: list[Representative]) -> dict[str, Pieces]:
    arrays: dict[str, Pieces] = {
        f"bank.{name}": [getattr(each, name) for each in classes] for name in ("ids", *_SAMPLE_ARRAYS)
    }
    arrays["bank.totals"] = [each.total[None] for each in classes]
    arrays["bank.sample_counts"] = np.array([len(each.sample) for each in classes], np.int64)
    return arrays


def _bank(counts: Mapping[str, int], arrays: Mapping[str, np.ndarray], width: int) -> Bank:
    if arrays["totals"].shape[1] != width or sum(counts.values()) != len(arrays["ids"]):
        raise ValueError("the representatives are for other features or other images")
    ids = np.split(arrays["ids"], np.cumsum(list(counts.values()))[:-1])
    edges = np.cumsum(arrays["sample_counts"])[:-1]
    samples = (np.split(arrays[name], edges) for name in _SAMPLE_ARRAYS)
    return Bank(width, dict(zip(counts, map(Representative, arrays["totals"], ids, *samples), strict=True)))


def _section(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}
