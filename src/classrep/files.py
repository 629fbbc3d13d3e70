"""Write files so that a kill, a full disk or a second writer can't leave half of one."""

from __future__ import annotations

import glob
import logging
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeAlias

from classrep.errors import ClassrepError, worded

PathLike: TypeAlias = str | os.PathLike[str]
# Windows's codes for a file that another program has open, and how long to wait for it to be closed.
_IN_USE, _WAIT_SECONDS = (5, 32), 10
log = logging.getLogger(__name__)


@contextmanager
def replacing(path: PathLike, *, like: PathLike | None = None) -> Iterator[IO[bytes]]:
    """Give a stream whose bytes replace `path` in one step, once they are all on disk.

    A symlink is followed. The new file takes the owner, group and permissions of `like`, or else of the old file.
    """
    target = Path(path).resolve()
    pattern = Path(like or target)
    # Beside the target, and not in a temporary folder, whose owner-only ACL a file would keep on Windows.
    draft = target.with_name(_draft_prefix(target) + secrets.token_hex(4))
    try:
        try:
            has_pattern = pattern.exists()
            with open(draft, "xb", opener=partial(os.open, mode=0o600 if has_pattern else 0o666)) as stream:
                if has_pattern:
                    _copy_access(pattern, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            _replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _cannot_write(path, error) from error
    _sync_folder(target.parent)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keep other writers of `path` waiting. One thread may nest this; a killed holder frees it."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    # Taking the lock needs write access to its file, which is empty, and another account may have left it there.
    lock = FileLock(target.with_name(f".{target.name}.lock"), mode=0o666, is_singleton=True)
    try:
        try:
            lock.acquire(timeout=2)
        except Timeout:
            log.warning("Waiting for another program to finish changing %s.", path)
            lock.acquire()
    except OSError as error:
        raise _cannot_write(path, error) from error
    try:
        remove_drafts(target)
        yield
    finally:
        if lock.lock_counter == 1:
            # Safe while it is held: a waiter that then locks the deleted file notices, and starts again.
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


def remove_drafts(target: Path) -> None:
    """Remove what a killed writer of a file left. No other writer of it may be at work."""
    for leftover in target.parent.glob(f"{glob.escape(_draft_prefix(target))}*"):
        with suppress(OSError):
            leftover.unlink()


def check_output(path: PathLike, *, force: bool) -> None:
    """Refuse an output path before any work is done for it."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise ClassrepError(f"{path} is a folder, a pipe or a device. Give the name of an ordinary file.")
    if is_read_only(target):
        raise ClassrepError(f"{path} is read-only. Make it writable, or work on a copy under another name.")
    if target.exists() and not force:
        way = worded(python="`overwrite=True` (for parts, `force=True`)", command="--force")
        raise ClassrepError(f"{path} already exists. Choose another name, or pass {way} to replace it.")
    if not target.parent.is_dir():
        raise ClassrepError(f"The folder {target.parent} doesn't exist. Create it first.")
    if not os.access(target.parent, os.W_OK):
        raise ClassrepError(f"The folder {target.parent} isn't writable. Choose another.")


def is_read_only(path: PathLike) -> bool:
    """Whether a file may not be changed. A rename would replace it regardless, and so would root."""
    return Path(path).exists() and not (Path(path).stat().st_mode & 0o222 and os.access(path, os.W_OK))


def back_up(path: PathLike) -> Path:
    """Copy a file to the first free name of NAME.bak, NAME.bak2, ..., so that no backup replaces another."""
    backup, number = Path(f"{path}.bak"), 1
    while backup.exists():
        number += 1
        backup = Path(f"{path}.bak{number}")
    with Path(path).open("rb") as original, replacing(backup, like=path) as copy:
        shutil.copyfileobj(original, copy)
    return backup


def cache_folder(name: str) -> Path:
    """Give a subfolder of the user's cache, readable by its owner alone. CLASSREP_CACHE_DIR moves it.

    Raises OSError if there can be none.
    """
    from platformdirs import user_cache_dir

    if not (root := os.environ.get("CLASSREP_CACHE_DIR")):
        # For an account with no home, platformdirs raises, or leaves the `~` as it is.
        with suppress(RuntimeError):
            root = user_cache_dir("classrep")
        if not root or not Path(root).is_absolute():
            raise OSError("this account has no home folder, so set CLASSREP_CACHE_DIR")
    folder = Path(root, name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _draft_prefix(target: Path) -> str:
    return f".{target.name}.draft-"


def _copy_access(pattern: Path, draft: Path) -> None:
    """Copy as much as this account may, and this file system can hold."""
    if hasattr(os, "chown"):
        status = pattern.stat()
        # A member of the group may give it the file. Only root may give it to another owner.
        for owner in (-1, status.st_uid):
            with suppress(OSError):
                os.chown(draft, owner, status.st_gid)
    with suppress(OSError):
        shutil.copystat(pattern, draft)  # With the mode comes any POSIX ACL. Writing then renews the times.


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while a reader, an indexer or a virus scanner has the target open, which is seldom for long."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            draft.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _sync_folder(folder: Path) -> None:
    """Hasten the rename to disk. It has happened, so a refusal (Windows, WSL, CIFS) is no failure."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _cannot_write(path: PathLike, error: OSError) -> ClassrepError:
    is_refused = isinstance(error, PermissionError)
    way = "Check its folder's permissions, close any program that has it open" if is_refused else "Free some space"
    return ClassrepError(
        f"Can't write {path}: {error.strerror or error}. Any earlier file is unchanged. {way}, or write elsewhere."
    )
