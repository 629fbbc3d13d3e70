"""Desk: a pile and its model, kept up to date while a user labels.

Two threads work behind the user. One reads the pile. The other saves the model after each edit, and then has it answer
for every image. Each change gives a new `State`, so whoever holds one needs no lock.
"""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded, Skipped
from classrep.features.embedder import Embedder
from classrep.features.space import FeatureSpace
from classrep.images.item import Item
from classrep.labelling.guesses import Guesses
from classrep.labelling.holdings import Holdings, Labels
from classrep.labelling.intake import Intake, settled
from classrep.labelling.journal import Journal
from classrep.labelling.notebook import Notebook
from classrep.labelling.pile import FeatureFile, Picture, Pile
from classrep.model.answers import Prediction, Question
from classrep.sources.data import Data
from classrep.store import Store, Unavailable, private

# Images that have been read join the pile this often, and the model answers for this many at a time.
ARRIVAL_SECONDS, ANSWER_ROWS = 0.5, 1024
RETRY_SECONDS, CLOSING_SECONDS = 5, 10
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class State:
    """`waiting` counts the files that are still to be read; it is None until they have been listed."""

    pile: Pile
    model: Classifier
    guesses: Guesses
    waiting: int | None = None
    skipped: tuple[Skipped, ...] = ()
    version: int = 0
    is_edited: bool = False  # since the desk was opened
    started: float = field(default_factory=time.monotonic)

    @cached_property
    def holdings(self) -> Holdings:
        return Holdings.of(self.model.bank)

    @cached_property
    def labels(self) -> dict[int, Labels]:
        """The user's own labels, by row."""
        return self.holdings.labels_by_row(self.pile.ids)

    def undecided(self, row: int, names: Collection[str]) -> Labels:
        """Give those of the names that are still the model's to answer, though the image has some of the user's."""
        return self.holdings.undecided(int(self.pile.ids[row]), names)

    @cached_property
    def is_labelled(self) -> np.ndarray:
        mask = np.zeros(len(self.pile), bool)
        mask[list(self.labels)] = True
        return mask

    @property
    def takes_sets(self) -> bool:
        """Whether an image may have any number of labels."""
        return self.model.task == "multi-label"

    @property
    def unanswered(self) -> np.ndarray:
        """The rows that lack the answer of the model as it now is."""
        return np.flatnonzero(~self.guesses.rows["is_fresh"] & bool(self.model.classes))

    def answers(self, rows: np.ndarray, top: int = 1) -> list[Prediction]:
        """Give the model's own answers, deriving it if need be."""
        return self.model.fitted.predict(self.pile.features[rows], Question(top))


class Desk:
    """`folder` is the pile, besides any uploads. With `cache`, a folder that was read before is read quickly."""

    def __init__(self, store: Store, folder: Data | None = None, *, cache: bool = False) -> None:
        store.current().contents.require_bank()
        if store.latest.task == "inspect":
            raise ClassrepError("An inspection model can't label a pile. Serve it, and give it examples on its page.")
        self.store, self.work_folder = store, store.work_folder
        self.intake = Intake(folder, self.work_folder / "uploads")
        self.notebook = Notebook(store, Journal(self.work_folder / "journal.sqlite"))
        model = self.notebook.model
        self.state = State(Pile.empty(model.space), model, Guesses.none())
        # Tells this desk's versions from those before a restart.
        self.token = secrets.token_hex(4)
        # What has stopped the reading or the saving, in words for the user.
        self.problems: dict[str, str] = {}
        self._cache, self._file = cache, self._new_file()
        # Held while the pile grows, which may take a second, so that edits needn't wait for it.
        self._growing = threading.Lock()
        self._is_closed, self._is_working, self._retry_at = False, False, 0.0
        self._reader: threading.Thread | None = None

    def start(self, listed: Sequence[Item] | None = None) -> None:
        """Start to read the pile, which is listed first unless the caller has done that."""
        self._reader = threading.Thread(target=self._guarded, args=("reading", self._read, listed), daemon=True)
        self._reader.start()

    def current(self) -> State:
        """Give the state, with any change that another program has made to the model file."""
        with self.editing():
            return self.state

    @contextmanager
    def editing(self) -> Iterator[dict[str, str]]:
        """Hold the state still while the notebook is changed, then follow it. Put any renamed class in the dict."""
        self.notebook.follow()
        with self.notebook.lock:
            renamed: dict[str, str] = {}
            self._follow_notebook({})
            yield renamed
            self._follow_notebook(renamed)
            self._wake()

    def settle(self) -> State:
        """Save the model, and give a state whose model is that of the file."""
        while True:
            self.notebook.save()
            with self.editing():
                if self.notebook.is_saved:
                    return self.state

    def upload(self, files: Sequence[tuple[str, bytes]]) -> list[Embedded]:
        """Add named images to the pile, and give each one's result. The readable ones are kept beside the model."""
        self.store.require_writable()
        items = [Item(content) for _, content in files]
        embedder = self._embedder(cache=False).settled(items)
        results, arrived = list(embedder.stream(items, dated=True)), []
        for (name, content), result in zip(files, results, strict=True):
            if result.error is None:
                item = self.intake.keep(name, content)
                arrived.append(Picture(self.intake.name_of(item), replace(result, item=item), is_upload=True))
        self.add(arrived, embedder.space)
        return results

    def delete_uploads(self) -> None:
        """Delete the uploaded files. The model keeps what it has learnt from them."""
        if self.state.waiting != 0:
            raise ClassrepError("The pile is still being read. Try again when it has been.")
        with self._growing, self.notebook.lock:
            guesses, file = self.state.guesses, self._new_file()
            rows = [row for row, own in enumerate(self.state.pile.pictures) if not own[0].is_upload]
            with private("written", "The pile's features"):
                pile = self.state.pile.only(rows, file)
            self.intake.delete_uploads()
            self._file = file
            self._update(pile=pile, guesses=replace(guesses, rows=guesses.rows[rows]))

    def add(self, arrived: Sequence[Picture], space: FeatureSpace) -> None:
        """Add images that are already embedded."""
        with self._growing:
            pile = self.state.pile.with_pictures(arrived, space, self._file)
            with self.notebook.lock:
                self._update(pile=pile, guesses=self.state.guesses.grown_to(len(pile)))
                self._wake()

    def close(self) -> None:
        """Stop the work, and save the model."""
        self._is_closed = True
        try:
            self.notebook.save()
        finally:
            self.notebook.close()
            if self._reader is not None:
                self._reader.join(CLOSING_SECONDS)

    def _new_file(self) -> FeatureFile:
        with private("written", "The model's folder"):
            return FeatureFile(self.store.path.parent, self.store.latest.space.width)

    def _embedder(self, *, cache: bool) -> Embedder:
        space = self.state.pile.space.joined(self.state.model.space)
        embedder = self.store.latest.embedder.with_reading(space.reading)
        return embedder.with_settings(replace(embedder.settings, cache=cache))

    def _update(self, **changes: object) -> None:
        self.state = replace(self.state, version=self.state.version + 1, **changes)  # type: ignore[arg-type]

    def _follow_notebook(self, renamed: Mapping[str, str]) -> None:
        state, model = self.state, self.notebook.model
        if model is not state.model:
            if model.space.looks != state.pile.space.looks or model.task != state.model.task:
                raise ClassrepError("The model file was replaced by one of another kind. Start the service again.")
            guesses = state.guesses.after_edit(state.pile, state.model.bank, model.bank, renamed)
            self._update(model=model, guesses=guesses, is_edited=True)

    def _read(self, listed: Sequence[Item] | None) -> None:
        try:
            items = self.intake.listed(self.state.model.steps) if listed is None else listed
            with self.notebook.lock:
                self._update(waiting=len(items), started=time.monotonic())
            # The features of uploads are never cached.
            for is_upload in (True, False):
                own = [item for item in items if self.intake.is_upload(item) == is_upload]
                embedder = settled(self._embedder(cache=self._cache and not is_upload), own)
                results = embedder.stream(self.intake.with_frames(own), dated=True)
                for batch in _as_they_come(results, lambda: self._is_closed):
                    self._take(batch, embedder.space, is_upload)
            if (pile_map := self.state.pile.map) is not None and not self._is_closed:
                pile_map.cover  # noqa: B018  Made now, so that the next groups needn't wait for it.
        finally:
            with self.notebook.lock:
                self._update(waiting=0)
                self._wake()

    def _take(self, batch: list[Embedded], space: FeatureSpace, is_upload: bool) -> None:
        name = self.intake.name_of
        self.add([Picture(name(each.item), each, is_upload) for each in batch if each.error is None], space)
        skipped = tuple(Skipped(name(each.item), each.error) for each in batch if each.error is not None)
        # A video counts as one file, at its first frame.
        files = sum(not each.item.time for each in batch)
        with self.notebook.lock:
            self._update(waiting=max((self.state.waiting or 0) - files, 1), skipped=self.state.skipped + skipped)

    def _wake(self) -> None:
        """Start the thread that saves and answers, if it has work. The caller holds the lock."""
        has_work = not self.notebook.is_saved or len(self.state.unanswered)
        if has_work and not self._is_working and not self._is_closed and time.monotonic() > self._retry_at:
            self._is_working = True
            threading.Thread(target=self._guarded, args=("saving", self._work), daemon=True).start()

    def _work(self) -> None:
        try:
            while not self._is_closed:
                self.notebook.save()
                self.problems.pop("saving", None)
                with self.editing():
                    state, is_saved = self.state, self.notebook.is_saved
                    if not len(rows := state.unanswered[:ANSWER_ROWS]) and is_saved:
                        self._is_working = False
                        return
                if is_saved:
                    self._answer(state, rows)
        except BaseException:
            self._retry_at, self._is_working = time.monotonic() + RETRY_SECONDS, False
            raise

    def _answer(self, state: State, rows: np.ndarray) -> None:
        answers = state.answers(rows)
        with self.notebook.lock:
            now = self.state
            # An edit may have come meanwhile, or uploads may have been deleted.
            if now.model is state.model and np.array_equal(now.pile.ids[: len(state.pile)], state.pile.ids):
                self._update(guesses=now.guesses.answered(rows, answers))

    def _guarded(self, job: str, work: Callable[..., None], *arguments: object) -> None:
        """Show a thread's failure on the page. Its cause may name local paths, so that goes to the log."""
        try:
            work(*arguments)
        except Exception as error:
            if not isinstance(error, Unavailable):
                log.error("%s", error, exc_info=not isinstance(error, ClassrepError | OSError))
            safe = " Your labels are safe in the journal, and it will be tried again." if job == "saving" else ""
            self.problems[job] = f"The {job} has stopped, and the server's log says why.{safe}"


def _as_they_come(results: Iterable[Embedded], should_stop: Callable[[], bool]) -> Iterator[list[Embedded]]:
    batch, due = [], time.monotonic() + ARRIVAL_SECONDS
    for result in results:
        if should_stop():
            return
        batch.append(result)
        if time.monotonic() > due:
            yield batch
            batch, due = [], time.monotonic() + ARRIVAL_SECONDS
    if batch:
        yield batch
