"""Send backbones and heads to each executor once, as files, so that executors need no access to the hub."""

from __future__ import annotations

import hashlib
import io
import tempfile
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from pyspark import TaskContext
from pyspark.sql import SparkSession

from classrep.classifier import Classifier
from classrep.errors import ClassrepError, option
from classrep.features.cpu import CpuRunner
from classrep.features.embedder import Embedder
from classrep.features.settings import Settings
from classrep.features.space import FeatureSpace
from classrep.images.reading import Reading
from classrep.model import container
from classrep.model.answers import Question
from classrep.model.contents import Contents
from classrep.model.file import read_model, write_model
from classrep.predicting import Predictor
from classrep.spark.session import is_connect

_sent: WeakKeyDictionary[SparkSession, set[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Delivery:
    """The names of the files sent, and how to read images. It is all that a task carries."""

    backbones: str
    reading: Reading
    heads: str | None = None

    def embedder(self) -> Embedder:
        context = TaskContext.get()
        return _embedder(self.backbones, int(context.cpus()) if context else 1).with_reading(self.reading)

    def predictor(self, question: Question) -> Predictor:
        assert self.heads is not None
        return Predictor(_contents(self.heads).model(), question, {})


def deliver(spark: SparkSession, model: Classifier, *, backbones: bool, heads: bool) -> Delivery:
    """Send a model's feature space; with its `backbones` if there are images to embed, and its `heads` to predict."""
    runner, space = model.embedder.runner, model.space.with_reading(Reading()).to_dict()
    if not isinstance(runner, CpuRunner):
        raise ClassrepError(f"Executors run the backbones on their CPUs. Leave out {option('device')}.")
    graphs = {
        str(index): np.frombuffer(graph, np.uint8) for index, graph in enumerate(runner.graphs() if backbones else ())
    }
    container.write(stream := io.BytesIO(), {"kind": "backbones", "feature_space": space}, graphs)
    sent = _send(spark, stream.getvalue())
    if not heads:
        return Delivery(sent, model.space.reading)
    write_model(stream := io.BytesIO(), model.contents, whole=False)
    return Delivery(sent, model.space.reading, _send(spark, stream.getvalue()))


def _send(spark: SparkSession, content: bytes) -> str:
    name = f"classrep-{hashlib.sha256(content).hexdigest()[:24]}"
    if name not in _sent.setdefault(spark, set()):
        if not (path := Path(_folder().name, name)).exists():
            path.write_bytes(content)
        if is_connect(spark):
            spark.addArtifacts(str(path), file=True)
        else:
            spark.sparkContext.addFile(str(path))
        _sent[spark].add(name)
    return name


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    """The driver serves these files to executors that join later, so they stay until it exits."""
    return tempfile.TemporaryDirectory(prefix="classrep-")


def _received(name: str) -> str:
    from pyspark import SparkFiles

    return SparkFiles.get(name)


# Workers are reused between tasks, so each builds these once. Sessions don't survive a fork, hence not before.
@lru_cache(2)
def _embedder(name: str, threads: int) -> Embedder:
    document, arrays = container.read(_received(name), lambda _: True)
    space = FeatureSpace.from_dict(document["feature_space"], {})
    runner = CpuRunner(space, graphs=[arrays[str(index)].tobytes() for index in range(len(arrays))])
    return Embedder(space, Settings(threads=threads, cache=False), runner)


@lru_cache(2)
def _contents(name: str) -> Contents:
    return read_model(_received(name), bank=False).contents
