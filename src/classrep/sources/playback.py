"""Decode a clip's frames with PyAV, for threads that ask for them roughly in order."""

from __future__ import annotations

import heapq
import math
import os
import threading
from collections import OrderedDict
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from classrep.errors import ImageError
from classrep.images.limits import check_pixels
from classrep.sources import tree

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

# FFmpeg also knows playlists and scripts, which would have it open other files and addresses.
_CONTAINERS = "mov,matroska,avi,asf,flv,mpegts,mpeg,ogg,mxf,dv,h264,hevc,m4v,mpegvideo"
# These give every frame its own time. In the others, frames are counted.
_TIMED = ("mov", "matroska", "flv", "mpegts")
_SEEKABLE = ("mov", "matroska")
# Frames are stored in the order of decoding, at most this far from the order of showing.
_REORDERING = 32
# A gap this long is crossed by seeking, and a shorter one by decoding.
_SEEK_SECONDS = 4.0
# A time that was printed to the millisecond still finds its frame.
_TOLERANCE = 0.0006
_KEPT_FRAMES, _KEPT_BYTES = 64, 96_000_000
_OPEN_CLIPS = 6

_this_thread = threading.local()


@dataclass(frozen=True)
class Clip:
    """A video file, the seconds between the frames that are wanted, a digest of its start, and its capture time."""

    path: str
    every: float
    fingerprint: str
    recorded: str | None

    def is_due(self, time: float, previous: float | None) -> bool:
        """Whether a frame is the first at or after a multiple of `every`."""
        if previous is None or not self.every:
            return previous is None or time > previous
        return math.floor((time + _TOLERANCE) / self.every) > math.floor((previous + _TOLERANCE) / self.every)


def frame_times(clip: Clip) -> Iterator[float]:
    """Yield the time of each wanted frame, in seconds from the start, without decoding any."""
    with as_video_error(), opened(clip.path) as stream:
        previous = None
        for time in _packet_times(stream):
            if clip.is_due(time, previous):
                yield time
            previous = time


def pixels_at(clip: Clip, time: float, *, then_close: bool) -> np.ndarray:
    """Give a frame as upright (height, width, 3) uint8, or raise ImageError."""
    from av.video.reformatter import VideoReformatter

    player = _player(clip, os.getpid())
    with as_video_error():
        frame = player.frame_at(time, then_close)
        if not hasattr(_this_thread, "reformatter"):
            _this_thread.reformatter = VideoReformatter()
        pixels = _this_thread.reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    return _upright(pixels, player.matrix)


@contextmanager
def opened(path: str) -> Iterator[VideoStream]:
    import av

    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    with tree.open_file(path) as file, av.open(file, "r", container_options=options) as video:
        stream = video.streams.best("video")
        if not isinstance(stream, av.VideoStream):
            raise ImageError("the file has no video track, only sound or data")
        if (codec := stream.codec_context) is None:
            raise ImageError("the video's codec isn't one that FFmpeg reads; export it as H.264")
        if codec.width:
            check_pixels(codec.width, codec.height)
        codec.thread_count = 1
        yield stream


@contextmanager
def as_video_error() -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        cause = (error.strerror or str(error)).lower()
        raise ImageError(f"it is no video, or an incomplete one ({cause}); copy or export it again") from error
    except FileNotFoundError:
        raise ImageError("no such file") from None
    except OSError as error:
        raise ImageError(f"it can't be read: {(error.strerror or str(error)).lower()}") from error


class _Player:
    """Decodes one clip forwards, and keeps the last few wanted frames for threads that come late."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self._lock = clip, threading.Lock()
        self._frames: Generator[tuple[float, VideoFrame]] | None = None
        self._position: float | None = None
        self._kept: OrderedDict[float, VideoFrame] = OrderedDict()
        self._can_seek = False
        # The file's display matrix, as (a, b, c, d): a pixel at (x, y) is shown at (ax + cy, bx + dy).
        self.matrix = (1, 0, 0, 1)

    def frame_at(self, time: float, then_close: bool) -> VideoFrame:
        with self._lock:
            frame = self._kept.pop(time, None)
            try:
                return self._advance_to(time) if frame is None else frame
            except BaseException:
                then_close = True
                raise
            finally:
                if then_close:
                    self._close()

    def _advance_to(self, time: float) -> VideoFrame:
        gap = -1 if self._position is None else time - _TOLERANCE - self._position
        if self._frames is None or gap < 0 or (gap > _SEEK_SECONDS and self._can_seek):
            self._close()
            self._frames = self._decode_from(time)
        for at, frame in self._frames:
            previous, self._position = self._position, at
            if at >= time - _TOLERANCE:
                return frame
            if self._clip.is_due(at, previous):
                self._kept[at] = frame
                size = sum(plane.buffer_size for plane in frame.planes)
                while len(self._kept) > min(_KEPT_FRAMES, _KEPT_BYTES // size):
                    self._kept.popitem(last=False)
        raise ImageError(f"the video has no frame at {time:g} s: it ends or breaks off before that")

    def _decode_from(self, time: float) -> Generator[tuple[float, VideoFrame]]:
        """Yield frames and their times, starting at or before this time."""
        with opened(self._clip.path) as stream:
            self._can_seek = _container_of(stream) in _SEEKABLE
            if self._can_seek and time > _SEEK_SECONDS:
                # A second early, since the frames shown just before a key frame may be stored after it.
                target = (stream.start_time or 0) + int((time - 1) / (stream.time_base or 1))
                stream.container.seek(target, stream=stream)  # type: ignore[attr-defined]
            for count, frame in enumerate(_decoded(stream)):
                if count == 0 and (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
                    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
                    self.matrix = a, b, c, d
                yield _time(stream, frame.pts, count), frame

    def _close(self) -> None:
        if self._frames is not None:
            self._frames.close()
        self._frames = self._position = None


@lru_cache(maxsize=_OPEN_CLIPS)
def _player(clip: Clip, process: int) -> _Player:
    """The process is in the key, so that a forked worker doesn't share its parent's open file."""
    return _Player(clip)


def _decoded(stream: VideoStream) -> Iterator[VideoFrame]:
    import av

    for packet in stream.container.demux(stream):  # type: ignore[attr-defined]
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            # As in a player, a damaged frame is dropped and the clip goes on.
            continue


def _packet_times(stream: VideoStream) -> Iterator[float]:
    waiting: list[float] = []
    packets = stream.container.demux(stream)  # type: ignore[attr-defined]
    for count, packet in enumerate(packet for packet in packets if packet.size and not packet.is_discard):
        heapq.heappush(waiting, _time(stream, packet.pts, count))
        if len(waiting) > _REORDERING:
            yield heapq.heappop(waiting)
    yield from sorted(waiting)


def _time(stream: VideoStream, stamp: int | None, count: int) -> float:
    if stamp is not None and stream.time_base and _container_of(stream) in _TIMED:
        return round(float((stamp - (stream.start_time or 0)) * stream.time_base), 6)
    return round(count / float(stream.guessed_rate or stream.average_rate or 25), 6)


def _container_of(stream: VideoStream) -> str:
    return stream.container.format.name.partition(",")[0]


def _upright(pixels: np.ndarray, matrix: tuple[int, int, int, int]) -> np.ndarray:
    a, b, c, d = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.transpose(1, 0, 2), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
