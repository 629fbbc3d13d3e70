import os
import zipfile
from pathlib import Path

import pytest

from classrep.errors import ClassrepError, ImageError
from classrep.images import archive
from classrep.images.content import read
from classrep.sources.find import labelled
from classrep.sources.manifest import write_manifest


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("p.zip", "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return "p.zip"


def test_a_member_is_read_in_place_by_its_path():
    items = labelled(zipped({"moth\\1.jpg": b"one", "../../wasp/2.jpg": b"two"}))
    assert [(item.label, item.path) for item in items] == [("moth", "p.zip/moth/1.jpg"), ("wasp", "p.zip/wasp/2.jpg")]
    assert [path.name for path in Path().iterdir()] == ["p.zip"]
    write_manifest(items, "m.csv")
    assert [read(item.source).data for item in labelled("m.csv")] == [b"one", b"two"]
    with pytest.raises(ImageError, match="no such file"):
        read("p.zip/moth/3.jpg")


def test_an_archive_of_one_class_keeps_that_class():
    assert [item.label for item in labelled(zipped({"good/1.jpg": b"one"}))] == ["good"]


def test_a_rewritten_archive_is_read_afresh():
    zipped({"a/1.jpg": b"old"})
    assert read("p.zip/a/1.jpg").data == b"old"
    zipped({"a/1.jpg": b"newer"})
    assert read("p.zip/a/1.jpg").data == b"newer"


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_MEMBERS", 1, "2 entries, over the limit of 1"),
        ("MAX_LISTING_BYTES", 60, "list of files is over 60 bytes"),
        ("ALWAYS_ALLOWED_BYTES", 1000, "would unpack to 2,000,000 bytes, over the limit of 200 times"),
    ],
)
def test_an_archive_past_a_limit_is_refused(limit, value, message, monkeypatch):
    monkeypatch.setattr(archive, limit, value)
    with pytest.raises(ClassrepError, match=message):
        labelled(zipped({"a/1.bmp": bytes(1_000_000), "a/2.bmp": bytes(1_000_000)}))


def test_archives_that_cannot_be_read_say_why():
    with pytest.raises(ClassrepError, match="compressed with bzip2"):
        labelled(zipped({"a/1.jpg": b"one"}, zipfile.ZIP_BZIP2))
    whole = Path(zipped({"a/1.jpg": os.urandom(500)})).read_bytes()
    Path("cut.zip").write_bytes(whole[:300])
    with pytest.raises(ClassrepError, match="damaged or incomplete"):
        labelled("cut.zip")
    locked = bytearray(whole)
    locked[whole.rindex(b"PK\1\2") + 8] |= 1
    Path("locked.zip").write_bytes(locked)
    with pytest.raises(ClassrepError, match="has a password"):
        labelled("locked.zip")
