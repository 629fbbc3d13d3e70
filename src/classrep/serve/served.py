"""Served: what the routes share, which is the model's store and, where the page may label, its desk."""

from __future__ import annotations

import logging
import threading
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.files import is_read_only
from classrep.labelling.desk import Desk
from classrep.serve.guard import Policy
from classrep.store import Store, Unavailable

log = logging.getLogger(__name__)


class Served:
    """Without a `desk`, one for uploads is opened when it is first needed. The page sorts into `sorted_folder`."""

    def __init__(self, store: Store, policy: Policy, desk: Desk | None, sorted_folder: Path | None) -> None:
        self.store, self.policy, self.sorted_folder = store, policy, sorted_folder
        self._desk, self._lock = desk, threading.Lock()

    @property
    def is_editable(self) -> bool:
        return self.policy.may_edit and self.store.latest.contents.has_bank and not is_read_only(self.store.path)

    @property
    def has_pile(self) -> bool:
        """An inspection has no features of whole images, by which to group them."""
        return self.is_editable and self.store.latest.task != "inspect"

    def desk(self) -> Desk:
        if not self.has_pile:
            raise ClassrepError("This service has no pile: its model can't be edited, or is for inspection.")
        with self._lock:
            if self._desk is None:
                self._desk = Desk(self.store)
                self._desk.start()
        return self._desk

    def resume(self) -> None:
        """Open the desk of an earlier run, whose journal may hold edits that the model file lacks."""
        if self.has_pile and self.store.work_folder.exists():
            try:
                self.desk()
            except (ClassrepError, Unavailable) as error:
                log.warning("The page can't label for now. %s", error)

    def model(self) -> Classifier:
        """Give the model with every edit that has been acknowledged."""
        if self._desk is not None and not self._desk.notebook.is_saved:
            self._desk.notebook.save()
        return self.store.current()

    async def current(self) -> Classifier:
        """Do as `model` does, on another thread if it may take a while."""
        is_behind = self.store.is_stale() or (self._desk is not None and not self._desk.notebook.is_saved)
        return await run_in_threadpool(self.model) if is_behind else self.store.latest

    def close(self) -> None:
        if self._desk is not None:
            try:
                self._desk.close()
            except (ClassrepError, Unavailable) as error:
                log.error("%s The last edits are in the journal, and are saved at the next start.", error)
