import enum
import io
import json

import numpy as np
import pytest

from classrep.errors import ClassrepError, ImageError
from classrep.images.original import Original
from classrep.sources.arguments import items_of, labelled_items
from classrep.sources.labels import class_name, plain_label, twin_of


class Kind(enum.IntEnum):
    MOTH = 4


@pytest.mark.parametrize(
    ("label", "plain"),
    [
        (" moth ", "moth"),
        (b"moth", "moth"),
        (np.str_("007"), "007"),
        ("1.0", "1.0"),
        (1.0, 1),
        (np.int64(3), 3),
        (np.array(3), 3),
        (np.float32(0.1), 0.1),
        (np.True_, True),
        (Kind.MOTH, 4),
    ],
)
def test_a_label_becomes_a_json_value_and_a_name(label, plain):
    assert json.dumps(plain_label(label)) == json.dumps(plain)
    assert class_name(label) == str(plain)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (["a", "b"], "list of values"),
        (np.array([0, 1, 0]), "argmax"),
        ({"a"}, "set of values"),
        (float("nan"), "missing"),
        (None, "missing"),
        (object(), "of type object"),
        ("  ", "empty"),
    ],
)
def test_what_is_no_label_is_refused(label, message):
    with pytest.raises(ClassrepError, match=message):
        class_name(label)


def test_labels_from_pandas_and_pytorch():
    pd, torch = pytest.importorskip("pandas"), pytest.importorskip("torch")
    images = [b"one", b"two"]
    for labels in (torch.tensor([0, 1]), torch.tensor([0.0, 1.0]), pd.Series([0, 1], dtype="Int64")):
        assert [item.label for item in labelled_items(images, labels)] == ["0", "1"]
    for labels, message in (
        (torch.eye(2), "argmax"),
        (pd.get_dummies(["a", "b"]), "one value for each image"),
        (["a", pd.NA], "index 1 has no label"),
        (["a", pd.NaT], "index 1 has no label"),
        (torch.tensor([0, float("nan")]), "index 1 has no label"),
    ):
        with pytest.raises(ClassrepError, match=message):
            labelled_items(images, labels)


def test_a_number_is_one_class_and_one_group_in_any_form():
    items = labelled_items([b"a", b"b", b"c", b"d"], [1, 1.0, "1.0", "1.10"], groups=[7, 7.0, np.int8(7), np.nan])
    assert [(item.label, item.group) for item in items] == [("1", "7")] * 3 + [("1.10", None)]


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("pieris_rapae", "Pieris rapae"),
        ("red-fox", "RedFox"),
        ("class_1", "Class 1"),
        ("\uff43\uff41\uff54", "cat"),
        ("1.0", "1"),
        ("007", "7"),
        ("ok", "OK"),
    ],
)
def test_twins(name, other):
    assert twin_of(name, ["wasp", other]) == other
    with pytest.raises(ClassrepError, match="differ only in how they are written"):
        labelled_items([b"a", b"b"], [name, other if name != "1.0" else "01"])


@pytest.mark.parametrize(
    ("name", "other"),
    [("a", "A"), ("Aa", "AA"), ("A-", "A"), ("-1", "1"), ("1-12", "11-2"), ("1.1", "1.10"), ("_", "-"), ("cat", "cat")],
)
def test_names_that_are_not_twins(name, other):
    assert twin_of(name, [other]) is None


def test_a_file_object_is_one_image_wherever_its_position():
    file = io.BytesIO()
    file.write(b"two\nlines")
    (item,) = items_of(file)
    assert (item.source, file.tell()) == (b"two\nlines", 9)


def test_file_objects_that_cannot_be_read_say_why():
    closed = io.BytesIO(b"gone")
    closed.close()
    for item, cause in zip(items_of([io.StringIO("text"), closed]), ["'rb'", "closed file"], strict=True):
        with pytest.raises(ImageError, match=cause):
            Original(item.source).digest()


def test_a_mapping_is_not_taken_for_its_keys():
    with pytest.raises(ClassrepError, match="type dict isn't an image"):
        items_of({"moth": ["1.jpg"]})
