"""Video as frames. Listing a clip decodes nothing: a frame is decoded when it is read, on the thread that reads it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, pairwise

import numpy as np

from classrep.errors import ImageError
from classrep.extras import require_extra
from classrep.images.item import Item, Stored, Unreadable
from classrep.sources import tree
from classrep.sources.playback import Clip, as_video_error, frame_times, opened, pixels_at

_IDENTIFYING_BYTES = 1 << 20


@dataclass(frozen=True)
class Frame(Stored):
    """The first frame of a clip at or after `time`. Once the last listed frame is read, the file is closed."""

    clip: Clip
    time: float
    is_last: bool = False

    @property
    def path(self) -> str:
        return self.clip.path

    @property
    def taken(self) -> str | None:
        return self.clip.recorded

    def fetch(self) -> np.ndarray:
        return pixels_at(self.clip, self.time, then_close=self.is_last)


def frames_of(item: Item, every: float) -> Iterator[Item]:
    """Expand an item that names a video: to the frame at its `time` if it has one, else to one `every` so often.

    The frames share a group unless the item has its own. A clip that can't be read gives one item that says why.
    """
    path = item.path or ""
    try:
        require_extra("video", "reading video", error=ImageError)
        clip = _clip(path, every)
        item = replace(item, group=item.group or f"clip-{clip.fingerprint}")
        if item.time is not None:
            yield replace(item, source=Frame(clip, item.time))
            return
        is_empty = True
        for time, following in pairwise(chain(frame_times(clip), [None])):
            assert time is not None
            is_empty = False
            yield replace(item, source=Frame(clip, time, is_last=following is None), time=time)
        if is_empty:
            raise ImageError("the video has no frames; copy or export it again")
    except ImageError as error:
        yield replace(item, source=Unreadable(path, str(error)), time=None)


def _clip(path: str, every: float) -> Clip:
    with as_video_error():
        with tree.open_file(path) as file:
            # By content, so that a copy of the clip under another name falls in the same group.
            digest = hashlib.sha256(b"%d " % tree.size_of(path) + file.read(_IDENTIFYING_BYTES))
        with opened(path) as stream:
            tags = stream.container.metadata
    recorded = tags.get("com.apple.quicktime.creationdate") or tags.get("creation_time")
    return Clip(path, every, digest.hexdigest()[:16], _iso_time(recorded))


def _iso_time(text: str | None) -> str | None:
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    # A clock that was never set gives the start of 1904 or of 1970.
    return time.isoformat(timespec="seconds") if time.year > 1970 else None
