"""Refuse an output that would replace something that the same command reads, even with --force."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from classrep.cli.terminal import note
from classrep.errors import ClassrepError
from classrep.extras import require_extra
from classrep.files import PathLike, check_output, replacing

if TYPE_CHECKING:
    from classrep.images.item import Item

_ANNOTATIONS = (".xml", ".yaml", ".yml", ".names")


def refuse_one_name(first: PathLike | None, second: PathLike | None) -> None:
    # Letter case is ignored, as it is on the disks of Windows and macOS.
    if first and second and os.path.realpath(first).casefold() == os.path.realpath(second).casefold():
        raise ClassrepError(f"Two outputs are both named {second}, and one would replace the other. Rename one.")


def spare_inputs(
    output: PathLike | None,
    named: Iterable[PathLike | None],
    items: Sequence[Item] = (),
    *,
    reads_labels: bool = True,
) -> None:
    """`named` are the files and folders on the command line, and `items` the images that were found through them.

    Unless the command `reads_labels`, a table in a folder is no input, so earlier answers there can be replaced.
    """
    if output is None or not Path(output).exists():
        return
    from classrep.sources.names import is_candidate, names_an_image
    from classrep.sources.tree import identity

    paths = [os.fspath(path) for path in named if path]
    # A folder's other files are listed too, but only to be counted as skipped.
    listed = {item.path for item in items if item.path}
    inputs = [*paths, *(path for path in listed if names_an_image(path) or is_candidate(Path(path).name))]
    is_read = any(is_same_file(_file_on_disk(path), output) for path in inputs)
    if not is_read and _is_read_in_a_folder(Path(output).name, reads_labels):
        above = {identity(str(folder)) for folder in Path(output).resolve().parents}
        is_read = any(Path(path).is_dir() and identity(path) in above for path in paths)
    if is_read:
        raise ClassrepError(f"{output} is also an input, and writing there would destroy it. Choose another name.")


def is_same_file(one: PathLike, other: PathLike) -> bool:
    """`os.path.samefile` would say yes to any two files on a mount that gives them all the inode 0."""
    from classrep.sources.tree import identity

    try:
        return identity(os.fspath(one)) == identity(os.fspath(other))
    except (OSError, ValueError):
        return False


def _file_on_disk(path: str) -> str:
    """Give the archive that a path runs through, or else the path."""
    if ".zip" not in path.lower():
        return path
    return next((str(parent) for parent in Path(path).parents if parent.is_file()), path)


def _is_read_in_a_folder(name: str, reads_labels: bool) -> bool:
    from classrep.sources.names import is_candidate, is_label_file, may_be_table

    if is_candidate(name) or is_label_file(name) or name.lower().endswith((*_ANNOTATIONS, ".parquet", ".part")):
        return True
    return may_be_table(name) and (reads_labels or not name.lower().endswith((".csv", ".jsonl", ".json")))


def check_page(path: Path | None, force: bool) -> None:
    if path is not None:
        require_extra("report", "--html")
        check_output(path, force=force)


def write_page(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode(errors="replace"))
    note(f"Wrote {path}.")
