"""Notebook: a model as the user has edited it. Edits go to the journal at once, and to the model file soon after."""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection, Sequence

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.labelling.edits import Edit
from classrep.labelling.estimate import Check
from classrep.labelling.holdings import Holdings
from classrep.labelling.journal import Journal, Step
from classrep.store import Store

log = logging.getLogger(__name__)


class Notebook:
    """`model` is the file's model with the unsaved edits applied. Hold `lock` from reading it to changing it."""

    model: Classifier
    last_step: tuple[int, str] | None  # its number and its story
    checks: list[Check]

    def __init__(self, store: Store, journal: Journal) -> None:
        self.store, self._journal = store, journal
        self.lock, self._saving = threading.RLock(), threading.Lock()
        self._saved = store.current()
        self._journal_backbones = _backbones(self._saved)
        self._recover()
        self._catch_up(self._saved)

    @property
    def is_saved(self) -> bool:
        """Whether the model file has every edit. Only then is `model` already derived."""
        return not self._has_unsaved

    def do(self, edit: Edit, story: str, inverse: Edit, checks: Sequence[Check] = ()) -> int:
        """Make an edit, which is on disk when this returns, and give the number of its step."""
        self.store.require_writable()
        model = edit.applied(self.model)
        if self.is_saved and not self.store.path.exists():
            # The journal's features mean nothing without the model's feature space.
            self._saved = self.store.replace(lambda latest: latest)
        if self._journal.note("backbones") != _backbones(model):
            self._journal.set_note("backbones", _backbones(model))
        number = self._journal.record(edit, Step(story, inverse, inverse.at_stake(model), checks))
        self._took(model)
        return number

    def undo(self, number: int) -> Step:
        """Undo the last step, which the caller names so that a repeated request undoes no other."""
        self.store.require_writable()
        if self.last_step is None or self.last_step[0] != number:
            raise ClassrepError("That is no longer the latest edit, so it wasn't undone.")
        step = self._journal.step(number)
        try:
            if step.inverse.at_stake(self.model) != step.expects:
                raise ClassrepError("another program has changed those labels since.")
            model = step.inverse.applied(self.model)
        except ClassrepError as error:
            self._journal.drop_step(number, None)
            self.last_step = self._journal.last_story()
            raise ClassrepError(f"That can't be undone: {error}") from None
        self._journal.drop_step(number, step.inverse)
        self._took(model)
        return step

    def follow(self) -> None:
        """Take in what another program or another route has saved. A save that is under way will do that itself."""
        if self._saving.acquire(blocking=False):
            try:
                if (latest := self.store.current()) is not self._saved:
                    with self.lock:
                        self._catch_up(latest)
            finally:
                self._saving.release()

    def save(self) -> None:
        """Bring the model file up to date. Edits go on meanwhile. Don't hold `lock`."""
        with self._saving:
            with self.lock:
                unsaved = self._journal.unsaved() if self._has_unsaved else {}
            if not unsaved:
                return

            def edited(latest: Classifier) -> Classifier:
                model = self._replayed(latest, unsaved.values())
                with self.lock:
                    self._journal.set_note("saving", [max(unsaved), _fingerprint(model)])
                return model

            saved = self.store.replace(edited)
            with self.lock:
                self._journal.mark_saved(max(unsaved))
                self._catch_up(saved)

    def close(self) -> None:
        with self.lock:
            self._journal.close()

    def _recover(self) -> None:
        """Drop what doesn't apply to the file: the edits of another model, or those that it got just before a kill."""
        if not self.store.path.exists() or self._journal.note("backbones") != _backbones(self._saved):
            self._journal.clear()
        elif (saving := self._journal.note("saving")) and saving[1] == _fingerprint(self._saved):
            self._journal.mark_saved(saving[0])

    def _catch_up(self, saved: Classifier) -> None:
        unsaved = self._journal.unsaved()
        self.model, self._has_unsaved = self._replayed(saved, unsaved.values()), bool(unsaved)
        self._saved = saved
        self.last_step, self.checks = self._journal.last_story(), self._journal.checks()

    def _replayed(self, model: Classifier, edits: Collection[Edit]) -> Classifier:
        if edits and self._journal_backbones != _backbones(model):
            log.warning("The model file was replaced by one of another kind, so the page's last edits don't apply.")
            return model
        for edit in edits:
            try:
                model = edit.applied(model)
            except ClassrepError as error:
                log.warning("An edit from the page no longer applies, as the model file has changed: %s", error)
        return model

    def _took(self, model: Classifier) -> None:
        self.model, self._has_unsaved = model, True
        self.last_step, self.checks = self._journal.last_story(), self._journal.checks()


def _fingerprint(model: Classifier) -> str:
    return Holdings.of(model.bank).fingerprint()


def _backbones(model: Classifier) -> list[str]:
    return [model.task, *(backbone.digest for backbone in model.space.backbones)]
