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

from classrep.errors import ClassrepError
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.sources.find import check_classes, labelled, unlabelled
from classrep.sources.manifest import read_manifest
from classrep.sources.names import class_of, is_candidate, is_litter, is_manifest, sidecars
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
    }
)


def labelled_frame(spark: SparkSession, data: PathLike) -> DataFrame:
    """List a folder of class folders or a manifest, by its path or its URI.

    The columns are `position` (in the listing), `path` (as found), `image` (absolute), `label`, `group` and `box`.
    """
    data = os.fspath(data)
    if not is_uri(data):
        return _frame(spark, labelled(data))
    if is_manifest(data):
        return _frame(spark, _remote_manifest(data, need_labels=True))
    names = _remote_files(data)
    folders = sorted({name.partition("/")[0] for name in names if "/" in name})
    check_classes(data, folders, [name for name in names if "/" not in name])
    return _frame(spark, [Item(f"{data.rstrip('/')}/{name}", class_of(name)) for name in names if "/" in name])


def unlabelled_frame(spark: SparkSession, *paths: PathLike) -> DataFrame:
    """List images, folders and manifests in order, with the same columns."""
    return _frame(spark, [item for path in paths for item in _expand(os.fspath(path))])


def _expand(path: str) -> Iterable[Item]:
    if not is_uri(path):
        return unlabelled([path])
    if is_manifest(path):
        return _remote_manifest(path, need_labels=False)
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


def _remote_manifest(uri: str, *, need_labels: bool) -> list[Item]:
    with tempfile.TemporaryDirectory() as folder:
        parent, _, name = uri.rpartition("/")
        with _reaching(uri):
            Path(folder, name).write_bytes(fetch(uri))
        items = list(read_manifest(Path(folder, name), need_labels=need_labels))

    def place(path: str) -> str:
        if not path.startswith(folder):
            return path
        scheme, _, rest = parent.partition("://")
        return f"{scheme}://{posixpath.normpath(rest + path.removeprefix(folder).replace(chr(92), '/'))}"

    return [replace(item, source=place(str(item.source))) for item in items]


@contextmanager
def _reaching(uri: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ClassrepError(f"Can't read {uri}: {error}. Check the address and the credentials.") from error


def _frame(spark: SparkSession, items: Sequence[Item]) -> DataFrame:
    paths = [str(item.source) for item in items]
    here = Path.cwd()
    columns = [
        range(len(items)),
        paths,
        [path if is_uri(path) else os.path.join(here, path) for path in paths],  # noqa: PTH118
        *([getattr(item, name) for item in items] for name in ("label", "group", "box")),
    ]
    try:
        table = pa.table(list(map(list, columns)), schema=_SCHEMA)
    except UnicodeEncodeError as error:
        raise ClassrepError(f"Spark can't carry the name {error.object!r}, which isn't UTF-8. Rename it.") from None
    tasks = min(len(items), max(parallelism(spark), len(items) // TASK_IMAGES))
    return spark.createDataFrame(table).repartition(max(1, tasks))
