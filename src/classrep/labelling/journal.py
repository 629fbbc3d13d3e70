"""Journal: the page's edits, on disk before they are acknowledged.

Saving a model takes seconds, so an edit waits here until the model file has it. The journal also keeps what undoes
each edit, and the spot checks. Like the model, it holds no path and no pixels.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from classrep.errors import ClassrepError
from classrep.labelling.edits import Edit, from_bytes, to_bytes
from classrep.labelling.estimate import Check
from classrep.store import private

MAX_STEPS = 500
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = FULL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS unsaved (number INTEGER PRIMARY KEY AUTOINCREMENT, edit BLOB);
CREATE TABLE IF NOT EXISTS steps (number INTEGER PRIMARY KEY AUTOINCREMENT, story TEXT, expects TEXT, inverse BLOB);
CREATE TABLE IF NOT EXISTS checks (step INTEGER, id TEXT, chance REAL, was_right INTEGER);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);
COMMIT;
"""


@dataclass(frozen=True)
class Step:
    """Something that the user did. Undoing it is safe only while the inverse has at stake what it `expects`."""

    story: str
    inverse: Edit
    expects: str
    checks: Sequence[Check] = ()


class Journal:
    """The file is made at the first edit, and one program has it at a time. So does one thread."""

    def __init__(self, path: Path) -> None:
        self._path, self._connection = path, None
        if path.exists():
            self._connection = self._open()

    def record(self, edit: Edit, step: Step) -> int:
        """Store an edit that the user made, and give its step's number."""
        with self._writing() as database:
            database.execute("INSERT INTO unsaved (edit) VALUES (?)", (to_bytes(edit),))
            values = step.story, step.expects, to_bytes(step.inverse)
            number = database.execute("INSERT INTO steps VALUES (NULL, ?, ?, ?)", values).lastrowid or 0
            checks = [(number, str(each.id), each.chance, each.was_right) for each in step.checks]
            database.executemany("INSERT INTO checks VALUES (?, ?, ?, ?)", checks)
            database.execute("DELETE FROM steps WHERE number <= ?", (number - MAX_STEPS,))
        return number

    def drop_step(self, number: int, inverse: Edit | None) -> None:
        """Forget a step, and store the edit that undid it, if any did."""
        with self._writing() as database:
            if inverse is not None:
                database.execute("INSERT INTO unsaved (edit) VALUES (?)", (to_bytes(inverse),))
                database.execute("DELETE FROM checks WHERE step = ?", (number,))
            database.execute("DELETE FROM steps WHERE number = ?", (number,))

    def last_story(self) -> tuple[int, str] | None:
        return next(iter(self._rows("SELECT number, story FROM steps ORDER BY number DESC LIMIT 1")), None)

    def step(self, number: int) -> Step:
        ((story, inverse, expects),) = self._rows("SELECT story, inverse, expects FROM steps WHERE number = ?", number)
        return Step(story, from_bytes(inverse), expects)

    def checks(self) -> list[Check]:
        rows = self._rows("SELECT id, chance, was_right FROM checks ORDER BY rowid")
        return [Check(int(content_id), chance, bool(was_right)) for content_id, chance, was_right in rows]

    def unsaved(self) -> dict[int, Edit]:
        """Give the edits that the model file lacks, in order, by number."""
        return {number: from_bytes(edit) for number, edit in self._rows("SELECT * FROM unsaved ORDER BY number")}

    def mark_saved(self, up_to: int) -> None:
        with self._writing() as database:
            database.execute("DELETE FROM unsaved WHERE number <= ?", (up_to,))

    def note(self, name: str) -> Any:
        return next(
            (json.loads(value) for (value,) in self._rows("SELECT value FROM notes WHERE name = ?", name)), None
        )

    def set_note(self, name: str, value: object) -> None:
        with self._writing() as database:
            database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def clear(self) -> None:
        if self._connection is not None:
            with self._writing() as database:
                for table in ("unsaved", "steps", "checks", "notes"):
                    database.execute(f"DELETE FROM {table}")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _rows(self, query: str, *values: object) -> list[Any]:
        with private("read", "The journal of edits"):
            return [] if self._connection is None else self._connection.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        self._connection = self._connection or self._open()
        with private("written", "The journal of edits"), self._connection:
            yield self._connection

    def _open(self) -> sqlite3.Connection:
        with private("opened", "The journal of edits"):
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            connection = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            try:
                connection.executescript(_SCHEMA)
                return connection
            except sqlite3.Error as error:
                connection.close()
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise sqlite3.Error(f"{self._path}: {error}. Move it away to go on from the saved model.") from None
        raise ClassrepError("Another classrep has its page open on this model. Stop that one, or use another model.")
