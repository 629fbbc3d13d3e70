import hashlib
import os

import numpy as np
import pytest
from PIL import Image

from classrep.errors import ImageError
from classrep.images.content import read
from classrep.images.limits import MAX_FILE_BYTES
from classrep.images.original import Original


def digest(source, box=None):
    return Original(source).digest(box)


def test_a_path_and_its_bytes_agree(tmp_path):
    path = tmp_path / "a.jpg"
    path.write_bytes(b"not decoded here")
    assert read(path).data == b"not decoded here"
    expected = hashlib.sha256(b"not decoded here").digest()
    assert digest(path) == digest(str(path)) == digest(b"not decoded here") == expected


def test_the_box_is_part_of_the_digest():
    assert digest(b"a", (0, 0, 2, 2)) == digest(b"a", (0.0, 0.0, 2.0, 2.0))
    assert len({digest(b"a"), digest(b"a", (0, 0, 2, 2)), digest(b"a", (0, 0, 2, 3))}) == 3


def test_whatever_changes_decoding_changes_an_images_digest():
    images = [Image.new("P", (4, 2)) for _ in range(5)] + [Image.new("P", (2, 4)), Image.new("L", (4, 2))]
    images[1].putpalette([9, 9, 9])
    images[2].info["transparency"] = 0
    images[3].info["icc_profile"] = b"profile"
    images[4].getexif()[274] = 6
    assert len(set(map(digest, images))) == len(images)
    assert digest(images[1]) == digest(images[1].copy())


def test_an_arrays_digest_follows_its_values_not_its_memory():
    array = np.arange(48, dtype=np.uint8).reshape(6, 8)
    assert digest(array) == digest(np.asfortranarray(array))
    assert len({digest(array), digest(array.reshape(8, 6)), digest(array.view(np.int8))}) == 3


def test_unreadable_sources_name_the_cause_alone(tmp_path):
    (tmp_path / "empty").touch()
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for source, cause in [
        (tmp_path / "missing", "no such file"),
        (tmp_path / "empty", "empty"),
        (tmp_path / "empty" / "a.jpg", "not a directory"),
        (tmp_path / "huge", "over the limit"),
        (tmp_path, "folder"),
        ("a\0.jpg", "isn't valid"),
        (b"", "empty"),
        (42, "type int"),
        (np.array([[None]]), "object"),
    ]:
        with pytest.raises(ImageError, match=cause) as caught:
            read(source)
        assert str(tmp_path) not in str(caught.value)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(ImageError, match="not a regular file"):
        read(tmp_path / "pipe.jpg")
