import random
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from classrep import extras
from classrep.errors import ClassrepError, ImageError
from classrep.images.original import Original
from classrep.sources import playback
from classrep.sources.arguments import items_of, labelled_items
from classrep.sources.data import Data
from classrep.sources.manifest import write_manifest
from classrep.threads import ordered_map

av = pytest.importorskip("av")


def clip(path, frames=35, *, codec="libx264", rotation=0, mirror=False, **tags):
    """Write ten frames a second. Each shows its number in binary, in eight bars on the top half."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        container.metadata.update(tags)
        stream = container.add_stream(codec, rate=10, width=128, height=32, options={"g": "12", "bf": "2"})
        stream.codec_context.pix_fmt = "yuv420p"
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for number in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(bars(number), format="rgb24")))
        container.mux(stream.encode())
    return path


def bars(number):
    pixels = np.zeros((32, 128, 3), np.uint8)
    pixels[:16] = np.unpackbits(np.uint8(number)).repeat(16)[:, None] * 255
    return pixels


def number_in(item):
    return int(np.packbits(np.asarray(Original(item.source).picture())[8, 8::16, 0] > 128)[0])


@pytest.mark.parametrize(
    ("name", "codec"),
    [("c.mp4", "libx264"), ("c.MOV", "libx264"), ("c.mkv", "libx264"), ("c.ts", "libx264"), ("c.avi", "mpeg4")],
)
def test_a_frame_is_taken_every_second(name, codec):
    items = items_of(clip(name, codec=codec))
    assert isinstance(items, Iterator)
    assert [(item.path, item.time, number_in(item)) for item in items] == [(name, s, 10 * s) for s in range(4)]


@pytest.mark.parametrize(("every", "numbers"), [(0, range(35)), (0.1, range(35)), (1.25, [0, 13, 25]), (60, [0])])
def test_every_sets_the_interval(every, numbers):
    assert list(map(number_in, items_of(Data(clip("c.mp4"), every=every)))) == list(numbers)


def test_a_negative_interval_is_refused():
    with pytest.raises(ClassrepError, match="`every` is -1"):
        Data("c.mp4", every=-1)


@pytest.mark.parametrize(("name", "codec"), [("c.mp4", "libx264"), ("c.mkv", "libx264"), ("c.avi", "libx264")])
def test_frames_can_be_read_in_any_order(name, codec):
    items = list(items_of(Data(clip(name, 150, codec=codec), every=0)))
    order = [*random.Random(0).sample(range(150), 60), 149, 149, 0]
    assert list(ordered_map(lambda index: number_in(items[index]), order, 3)) == order


def test_listing_decodes_nothing_and_threads_decode_each_frame_once(monkeypatch):
    decoded, real = [], playback._decoded
    monkeypatch.setattr(playback, "_decoded", lambda stream: (decoded.append(1) or frame for frame in real(stream)))
    items = labelled_items(Data(clip("c.mp4", 200), every=0), "moth")
    assert not decoded
    assert list(ordered_map(number_in, items, 4)) == list(range(200))
    assert len(decoded) == 200


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_frames_are_upright(rotation, mirror):
    item = list(items_of(clip("c.mp4", rotation=rotation, mirror=mirror)))[1]
    # The rotation is anticlockwise, and comes before the mirror.
    expected = np.rot90(bars(10), rotation // 90)[:, :: -1 if mirror else 1]
    # The codec blurs the bars' edges. Any other turn is over 30 levels away.
    assert np.abs(np.asarray(Original(item.source).picture(), int) - expected).mean() < 5


def test_the_frames_of_a_clip_share_a_group():
    clip("d/moth/a.mp4")
    clip("d/moth/b.mp4", 12)
    shutil.copytree("d", "copy")
    groups = [item.group for item in labelled_items("d", None)]
    assert [groups.count(group) for group in dict.fromkeys(groups)] == [4, 2]
    assert groups == [item.group for item in labelled_items("copy", None)]
    assert {item.group for item in labelled_items(["d/moth/a.mp4"], ["moth"], groups=["site"])} == {"site"}


def test_a_live_photos_clip_is_ignored():
    clip("d/moth/IMG_1.MOV")
    Image.new("RGB", (8, 8)).save("d/moth/IMG_1.JPG")
    assert [item.path for item in labelled_items("d", None)] == ["d/moth/IMG_1.JPG"]


def test_frames_survive_a_manifest():
    write_manifest(labelled_items(clip("c.mp4"), "moth")[1:3], "m.csv")
    assert [(item.time, number_in(item)) for item in labelled_items("m.csv", None)] == [(1, 10), (2, 20)]


def test_a_clip_in_a_zip_archive_is_read():
    clip("d/moth/c.mp4")
    assert list(map(number_in, labelled_items(shutil.make_archive("p", "zip", "d"), None))) == [0, 10, 20, 30]


def test_a_frame_has_its_clips_capture_time():
    item = next(iter(items_of(clip("c.mp4", creation_time="2024-05-31T18:04:09Z"))))
    assert Original(item.source).taken() == "2024-05-31T18:04:09+00:00"


def test_a_clip_that_cannot_be_read_gives_one_row_that_says_why(monkeypatch):
    def cause(path):
        (item,) = items_of(path)
        assert item.path == path
        with pytest.raises(ImageError) as caught:
            Original(item.source).digest()
        return str(caught.value)

    Path("cut.mp4").write_bytes(Path(clip("c.mp4")).read_bytes()[:500])
    Path("list.mp4").write_text("ffconcat version 1.0\nfile c.mp4\n")
    assert "no video, or an incomplete one" in cause("cut.mp4")
    assert "no video, or an incomplete one" in cause("list.mp4")
    assert cause("gone.mp4") == "no such file"
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    assert '`video` extra. Run: pip install "av' in cause("c.mp4")


def test_every_frame_of_real_clips_is_the_one_that_plain_decoding_gives(data):
    for path in sorted((data / "video").iterdir()):
        with av.open(path) as container:
            for item, frame in zip(items_of(Data(path, every=0)), container.decode(video=0), strict=True):
                assert np.array_equal(item.source.fetch(), frame.to_ndarray(format="rgb24")), (path.name, item.time)
