"""A cache of features on disk, so that a rerun pays only for new images."""

from __future__ import annotations

import logging
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from classrep.errors import ClassrepError
from classrep.files import cache_folder

DEFAULT_MEGABYTES = 2000
# Entries are written in groups, this often: all that a killed run can lose.
FLUSH_SECONDS = 1.0
# An entry's time of use is refreshed only when older than this, so that most hits write nothing.
REFRESH_SECONDS = 600
log = logging.getLogger(__name__)

_SCHEMA = """
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, used REAL, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON features (used);
"""


class FeatureCache:
    """Bytes by key, shared safely by threads and processes. The least recently used entries go first.

    A fault in the cache never fails a run: it is reported once, and the run goes on without it.
    """

    def __init__(self) -> None:
        self._limit = _size_limit()
        self._lock = threading.Lock()
        self._pending: dict[bytes, bytes] = {}
        self._flushed = time.monotonic()
        self._connection: sqlite3.Connection | None = None
        self._failed = False

    def get(self, key: bytes) -> bytes | None:
        with self._lock, self._surviving():
            if key in self._pending or self._failed:
                return self._pending.get(key)
            query = "SELECT value, checksum, used FROM features WHERE key = ?"
            for value, checksum, used in self._open().execute(query, (key,)).fetchall():
                if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                    if used < time.time() - REFRESH_SECONDS:
                        self._queue(key, value)
                    return value
        return None

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock, self._surviving():
            self._queue(key, value)

    def close(self) -> None:
        with self._lock:
            with self._surviving():
                self._flush()
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _queue(self, key: bytes, value: bytes) -> None:
        self._pending[key] = value
        if time.monotonic() > self._flushed + FLUSH_SECONDS:
            self._flush()

    def _flush(self) -> None:
        pending, self._pending, self._flushed = self._pending, {}, time.monotonic()
        if not pending or self._failed:
            return
        now = time.time()
        with self._open() as database:
            database.executemany(
                "INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)",
                [(key, now, zlib.crc32(value), value) for key, value in pending.items()],
            )
            oldest = "DELETE FROM features WHERE rowid IN (SELECT rowid FROM features ORDER BY used LIMIT 16)"
            while _used_bytes(database) > self._limit and database.execute(oldest).rowcount:
                pass

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            path = cache_folder("features") / "features.sqlite"
            if not path.exists():
                path.touch(mode=0o600)
            self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
            # This takes effect only on a new file. It hands evicted pages back to the file system.
            self._connection.executescript("PRAGMA auto_vacuum = FULL;" + _SCHEMA)
        return self._connection

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._failed = True
            log.warning("Going on without the feature cache: %s.", error)
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                with suppress(OSError):
                    (cache_folder("features") / "features.sqlite").unlink()


def _used_bytes(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _size_limit() -> float:
    setting = os.environ.get("CLASSREP_CACHE_MB") or DEFAULT_MEGABYTES
    try:
        return float(setting) * 1e6
    except ValueError:
        raise ClassrepError(f"CLASSREP_CACHE_MB is {setting!r}. Give a number of megabytes.") from None
