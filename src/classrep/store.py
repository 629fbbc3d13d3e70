"""Store: a model that stays open. It is always one whole version of its file, which others may also change."""

from __future__ import annotations

import ctypes
import gc
import logging
import re
import sqlite3
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TypeVar

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.settings import Settings
from classrep.files import PathLike, check_output, is_read_only, locked, replacing
from classrep.model.inspection.model import GOOD

T = TypeVar("T")
log = logging.getLogger(__name__)


class Unavailable(Exception):
    """A fault of the server's own files. Its cause names local paths, so it goes only to the log."""


class Store:
    """A model is never changed once it is served: a change is made to a copy, saved, and then swapped in."""

    def __init__(self, path: PathLike, settings: Settings, blank: Classifier | None = None) -> None:
        """`blank` is the model to start from if there is no file."""
        self.path, self._settings, self._lock = Path(path), replace(settings, cache=False), threading.Lock()
        stamp = self._stamp()
        if stamp is None:
            check_output(path, force=True)
            model = blank or Classifier(settings=self._settings)
        else:
            model = Classifier.load(path, settings=self._settings)
            if blank is not None and blank.space.digest not in model.space.accepted_digests:
                raise ClassrepError(
                    f"{path} exists, and has its own backbone. "
                    "Leave out the backbone, the size, the white level and the bands."
                )
        self._state = stamp, model

    def warm_up(self) -> None:
        """Load the backbones, so that a problem with them stops the start and not a request."""
        self.latest.embedder.warm_up()

    @property
    def latest(self) -> Classifier:
        """The model as it was last read or saved."""
        return self._state[1]

    @property
    def work_folder(self) -> Path:
        """Where the page keeps its journal and its uploads."""
        return self.path.with_name(f"{self.path.name}.work")

    def is_stale(self) -> bool:
        return self._stamp() not in (None, self._state[0])

    def current(self) -> Classifier:
        """Give the model, reading it again if another program has replaced the file."""
        if self.is_stale():
            with self._lock:
                self._refresh()
        return self.latest

    def change(self, edit: Callable[[Classifier], T]) -> T:
        """Apply an edit to a copy of the latest model, keeping any class that it drops. It is on disk on return."""
        results = []

        def edited(before: Classifier) -> Classifier:
            results.append(edit(model := before.copy()))
            if lost := before.classes.keys() - model.classes.keys():
                self.keep_removed(before, lost)
            return model

        self.replace(edited)
        return results[0]

    def replace(self, make: Callable[[Classifier], Classifier]) -> Classifier:
        """Save and serve the model that is made from the latest one, and give it."""
        self.require_writable()
        # The file's lock comes first, so that waiting for another program doesn't hold up predictions.
        with ExitStack() as stack:
            with private("locked"):
                stack.enter_context(locked(self.path))
            model = make(self.current())
            if model.classes:
                model.fitted  # noqa: B018  Derived before the lock below is taken.
            with self._lock, private("saved"):
                model.save(self.path)
                self._state = self._stamp(), model
        _release_memory()
        return model

    def require_writable(self) -> None:
        if is_read_only(self.path):
            raise ClassrepError("The model file is read-only. Make it writable, or serve a copy.")

    def keep_removed(self, model: Classifier, classes: Collection[str]) -> None:
        """Save some classes as a model of their own, beside this one, which `merge` can restore."""
        # No inspection model can be made of defects alone.
        needed = {*classes, GOOD} if model.task == "inspect" else set(classes)
        kept = model.with_bank(model.bank.remove(model.classes.keys() - needed))
        with private("backed up"):
            backup = next(path for path in map(self.removed_file, count(1)) if not path.exists())
            with replacing(backup, like=self.path) as stream:
                kept.write(stream)

    def removed_file(self, number: int) -> Path:
        return self.path.with_suffix(f".removed-{number}.crl")

    def removed_numbers(self) -> list[int]:
        """Give the numbers of the files that `keep_removed` wrote, the latest first."""
        pattern = re.compile(rf"{re.escape(self.path.stem)}\.removed-([1-9][0-9]*)\.crl")
        matches = (pattern.fullmatch(path.name) for path in self.path.parent.iterdir())
        return sorted((int(match[1]) for match in matches if match), reverse=True)

    def _refresh(self) -> None:
        (known, old), stamp = self._state, self._stamp()
        if stamp not in (None, known):
            with private("read"):
                model = Classifier.load(self.path, settings=self._settings)
            if model.space.looks == old.space.looks:
                model = model.with_embedder(old.embedder.with_reading(model.space.reading))
            self._state = stamp, model

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


def _release_memory() -> None:
    """Free earlier models. glibc would keep their memory, in a separate pool for each thread that made one."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def private(done: str, what: str = "The model file") -> Iterator[None]:
    """Keep the cause of a fault in the server's files for its log."""
    try:
        yield
    except (ClassrepError, OSError, sqlite3.Error) as error:
        log.error("%s", error)
        raise Unavailable(f"{what} couldn't be {done}, so nothing changed. The server's log says why.") from None
