"""What a model file holds, and under which names. docs/model-file.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import IO, Any, NamedTuple

import numpy as np

from classrep.errors import ModelFileError, worded
from classrep.features.space import FeatureSpace
from classrep.files import PathLike, check_output, locked, replacing
from classrep.model import container
from classrep.model.base import BaseModel
from classrep.model.container import Pieces
from classrep.model.contents import Contents, Editable, ReadOnly, Trained
from classrep.model.migration import from_version_1
from classrep.model.storing import BANKS, flatten, rebuild

KINDS = ("representatives", "network")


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
        "task": contents.task,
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
        document |= {name: flatten(getattr(model, name), name, arrays) for name in _own_fields(type(model))}
        if whole and contents.kind == "representatives":
            arrays |= {f"bank.{name}": each for name, each in contents.require_bank().to_arrays(model.labels).items()}
    return container.write(stream, document, arrays)


def read_model(path: PathLike, *, bank: bool = True) -> Opened:
    """Read a model of any released format. Without `bank`, only what prediction needs is kept in memory."""
    document, arrays = container.read(path, lambda name: bank or not name.startswith("bank."))
    if document.get("kind") == "part":
        learn = worded(python="parts.learn", command="classrep parts learn")
        raise ModelFileError(f"{path} is a part, not a model. Make a model from parts with `{learn}`.")
    if document.get("kind") not in KINDS:
        raise ModelFileError(f"{path} is a model of the kind {document.get('kind')!r}. Upgrade classrep to open it.")
    if _task(document) not in BANKS:
        raise ModelFileError(f"{path} is a model for the task {_task(document)!r}. Upgrade classrep to open it.")
    try:
        if document["format_version"] == 1:
            document = from_version_1(document, arrays)
        return Opened(_contents(document, arrays, bank), document["checksum"], document["format_version"])
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise container.damaged(path, f"its parts don't fit together ({error})") from error


def stored_task(path: PathLike) -> str:
    """Give a model's task from its header alone."""
    return _task(container.stored_document(path) or container.read(path, lambda _: False)[0])


def _task(document: Mapping[str, Any]) -> str:
    return str(document.get("task", "classify"))


def _contents(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray], with_bank: bool) -> Contents:
    graphs = {name: array.tobytes() for name, array in _section(arrays, "graph").items()}
    space, counts = FeatureSpace.from_dict(document["feature_space"], graphs), document["classes"]
    common, bank_type = (space, document["head"], document["own_labels"]), BANKS[_task(document)]
    if not counts:
        return Editable(*common, bank_type.empty(space))
    own = {name: rebuild(document[name], arrays) for name in _own_fields(bank_type.model_type)}
    model = bank_type.model_type(space, counts, **own)
    model.check_fits()
    if document["kind"] == "network":
        return Trained(*common, model)
    if not with_bank:
        return ReadOnly(*common, model)
    return Editable(*common, bank_type.from_arrays(counts, _section(arrays, "bank"), space), [model])


def _own_fields(model_type: type[BaseModel]) -> list[str]:
    return [each.name for each in fields(model_type)[len(fields(BaseModel)) :]]


def _section(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}
