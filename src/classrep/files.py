"""Write files so that a kill, a full disk or a second writer can't leave half of one."""

from __future__ import annotations

import glob
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from classrep.errors import ClassrepError, worded

PathLike: TypeAlias = str | os.PathLike[str]
log = logging.getLogger(__name__)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Give a stream whose bytes replace `path` in one step, once they are all on disk.

    A symlink is followed, and an existing file keeps its permissions.
    """
    target = Path(path).resolve()
    try:
        # A folder of its own lets the new file take the umask's permissions, and stay private until whole.
        with tempfile.TemporaryDirectory(prefix=_draft_prefix(target), dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise _cannot_write(path, error) from error


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keep other writers of `path` waiting. One thread may nest this; a killed holder frees it."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)
    try:
        try:
            lock.acquire(timeout=2)
        except Timeout:
            log.warning("Waiting for another program to finish changing %s.", path)
            lock.acquire()
    except OSError as error:
        raise _cannot_write(path, error) from error
    try:
        for leftover in target.parent.glob(f"{glob.escape(_draft_prefix(target))}*"):
            shutil.rmtree(leftover, ignore_errors=True)  # From a writer that was killed.
        yield
    finally:
        if lock.lock_counter == 1:
            # Safe while it is held: a waiter that then locks the deleted file notices, and starts again.
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


def check_output(path: PathLike, *, force: bool) -> None:
    """Refuse an output path before any work is done for it."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise ClassrepError(f"{path} is a folder, a pipe or a device. Give the name of an ordinary file.")
    if target.exists() and not force:
        way = worded(python="`overwrite=True` (for parts, `force=True`)", command="--force")
        raise ClassrepError(f"{path} already exists. Choose another name, or pass {way} to replace it.")
    if not target.parent.is_dir():
        raise ClassrepError(f"The folder {target.parent} doesn't exist. Create it first.")
    if not os.access(target.parent, os.W_OK):
        raise ClassrepError(f"The folder {target.parent} isn't writable. Choose another.")


def back_up(path: PathLike) -> Path:
    """Copy a file to the first free name of NAME.bak, NAME.bak2, ..., so that no backup replaces another."""
    backup, number = Path(f"{path}.bak"), 1
    while backup.exists():
        number += 1
        backup = Path(f"{path}.bak{number}")
    with Path(path).open("rb") as original, replacing(backup) as copy:
        shutil.copymode(path, copy.name)
        shutil.copyfileobj(original, copy)
    return backup


def cache_folder(name: str) -> Path:
    """Give a subfolder of the user's cache, readable by its owner alone. CLASSREP_CACHE_DIR moves it."""
    from platformdirs import user_cache_dir

    folder = Path(os.environ.get("CLASSREP_CACHE_DIR") or user_cache_dir("classrep"), name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _draft_prefix(target: Path) -> str:
    return f".{target.name}.draft-"


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _cannot_write(path: PathLike, error: OSError) -> ClassrepError:
    return ClassrepError(
        f"Can't write {path}: {error.strerror or error}. Any earlier file is unchanged. "
        "Free some space, or choose another folder."
    )
