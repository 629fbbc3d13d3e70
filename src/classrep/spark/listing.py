"""List images as a DataFrame. The driver lists, by the local rules: Spark's own reader would skip `_DSC0001.JPG`."""

from __future__ import annotations

import os
import posixpath
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyarrow import fs
from pyspark.sql import DataFrame, SparkSession

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.files import PathLike
from classrep.images.item import Item, Stored
from classrep.sources.data import Data, as_data
from classrep.sources.find import check_classes, expand, labelled
from classrep.sources.folders import without_apart
from classrep.sources.labels import readable
from classrep.sources.manifest import read_manifest
from classrep.sources.names import class_of, is_candidate, is_litter, is_manifest, sidecars
from classrep.sources.objects import sources_in
from classrep.spark.references import reference_to
from classrep.spark.session import parallelism
from classrep.spark.storage import fetch, is_uri, locate

# A task holds at most this many images, so that a lost one costs little.
TASK_IMAGES = 5000
_SCHEMA = pa.schema(
    {
        "position": pa.int64(),
        "path": pa.string(),
        "image": pa.string(),
        "label": pa.string(),
        "group": pa.string(),
        "box": pa.list_(pa.float64()),
        "time": pa.float64(),
    }
)


def labelled_frame(spark: SparkSession, data: PathLike | Data) -> DataFrame:
    """List labelled images by their source's path, or a folder of class folders or a table by its URI.

    The columns are `position` (in the listing), `path` (as found), `image` (what executors read), `label`, `group`,
    `box` and `time`.
    """
    data = as_data(data)
    if (uri := _uri_of(data)) is None:
        return _frame(spark, labelled(data))
    if is_manifest(uri):
        return _frame(spark, _remote_manifest(data, need_labels=True))
    names = _remote_files(uri)
    folders = without_apart(uri, sorted({name.partition("/")[0] for name in names if "/" in name}))
    check_classes(uri, folders, [name for name in names if "/" not in name])
    return _frame(spark, [Item(f"{uri.rstrip('/')}/{name}", class_of(name)) for name in names if class_of(name)])


def unlabelled_frame(spark: SparkSession, *paths: PathLike | Data, model: Classifier | None = None) -> DataFrame:
    """List any sources of images in order, with the same columns.

    With a `model`, the rows are those that its own `predict` gives: for multi-label, each image once and whole.
    """
    items = [item for data in sources_in(paths) for item in _expand(data)]
    return _frame(spark, items if model is None else list(model.steps.subjects(items)))


def _uri_of(data: Data) -> str | None:
    return data.source if isinstance(data.source, str) and is_uri(data.source) else None


def _expand(data: Data) -> Iterable[Item]:
    if (path := _uri_of(data)) is None:
        return expand(data)
    if is_manifest(path):
        return _remote_manifest(data, need_labels=False)
    with _reaching(path):
        system, inner = locate(path)
        is_folder = system.get_file_info(inner).type == fs.FileType.Directory
    return [Item(f"{path.rstrip('/')}/{name}") for name in _remote_files(path)] if is_folder else [Item(path)]


def _remote_files(uri: str) -> list[str]:
    """Give the paths under a URI in the order of a local walk, without litter and sidecars."""
    with _reaching(uri):
        system, root = locate(uri)
        entries = system.get_file_info(fs.FileSelector(root, recursive=True))
    by_folder = defaultdict(list)
    for entry in entries:
        *folders, name = parts = entry.path[len(root) + 1 :].split("/")
        if entry.is_file and not any(map(is_litter, parts)):
            by_folder[tuple(folders)].append(name)
    kept = sorted((*folders, name) for folders, names in by_folder.items() for name in set(names) - sidecars(names))
    if not any(is_candidate(parts[-1]) for parts in kept):
        raise ClassrepError(f"{uri} holds no images. Pass a folder that has some.")
    return ["/".join(parts) for parts in kept]


def _remote_manifest(data: Data, *, need_labels: bool) -> list[Item]:
    uri = data.source
    with tempfile.TemporaryDirectory() as folder:
        parent, _, name = uri.rpartition("/")
        with _reaching(uri):
            Path(folder, name).write_bytes(fetch(uri))
        items = list(
            read_manifest(replace(data, source=Path(folder, name), image_folder=None), need_labels=need_labels)
        )

    def place(path: str) -> str:
        if not path.startswith(folder):
            return path
        if data.image_folder is not None:
            return os.fspath(data.image_folder).rstrip("/") + path.removeprefix(folder).replace("\\", "/")
        scheme, _, rest = parent.partition("://")
        return f"{scheme}://{posixpath.normpath(rest + path.removeprefix(folder).replace(chr(92), '/'))}"

    if not all(isinstance(item.source, str) for item in items):
        raise ClassrepError(f"{uri} holds the images themselves. Read it with Spark, and pass the DataFrame in Python.")
    return [replace(item, source=place(str(item.source)), time=None) for item in items]


@contextmanager
def _reaching(uri: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ClassrepError(f"Can't read {uri}: {error}. Check the address and the credentials.") from error


def _frame(spark: SparkSession, items: Sequence[Item]) -> DataFrame:
    here = Path.cwd()
    columns = [
        range(len(items)),
        [item.path and readable(item.path) for item in items],
        [reference_to(item.source, here) for item in items],
        *([getattr(item, name) for item in items] for name in ("label", "group", "box", "time")),
    ]
    frame = spark.createDataFrame(pa.table(list(map(list, columns)), schema=_SCHEMA))
    tasks = max(1, min(len(items), max(parallelism(spark), len(items) // TASK_IMAGES)))
    if any(isinstance(item.source, Stored) for item in items):
        # A clip or a Parquet file is quick to read only forwards, so each task gets one run of it.
        return frame.repartitionByRange(tasks, "position").sortWithinPartitions("position")
    return frame.repartition(tasks)
