"""Tables that can't be read as they stand, and the finding of their images."""

import json
from pathlib import Path

import pytest

from classrep import extras
from classrep.errors import ClassrepError
from classrep.images.original import Original
from classrep.sources.arguments import items_of, labelled_items
from classrep.sources.data import Data
from classrep.sources.find import labelled
from classrep.threads import ordered_map


def make(*paths, text=""):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def listed(source):
    return [(item.label, item.path) for item in labelled(source)]


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("cp1252", "K\u00e4fer"),
        ("cp1252", "Gr\u00f6\u00dfe"),
        ("cp1250", "\u017c\u00f3\u0142w"),
        ("cp1251", "\u0431\u0430\u0431\u043e\u0447\u043a\u0430"),
        ("cp1253", "\u03c3\u03c6\u03ae\u03ba\u03b1"),
        ("gbk", "\u98de\u86fe\u548c\u8774\u8776"),
        ("utf-8", "\u00e9"),
        ("utf-16", "\u732b"),
        ("utf-16-le", "gu\u00eape"),
    ],
)
def test_csv_in_the_encodings_that_excel_uses(encoding, label):
    make("1.jpg")
    Path("t.csv").write_bytes(("path;label\r\n" + f"1.jpg;{label}\r\n" * 3).encode(encoding))
    assert listed("t.csv") == [(label, "1.jpg")] * 3


def test_a_missing_file_is_not_replaced_by_a_namesake():
    make("1.jpg", "old/2.jpg", "cats/3.jpg", "dogs/4.jpg")
    make("t.csv", text="path,label\n1.jpg,a\n2.jpg,a\ncats/3.jpg,a\ncats/4.jpg,a\n")
    assert [path for _, path in listed("t.csv")] == ["1.jpg", "2.jpg", "cats/3.jpg", "cats/4.jpg"]


@pytest.mark.parametrize(
    ("files", "rows", "message"),
    [
        (["a/1.jpg", "b/1.jpg"], "1,cat", "1 could be a/1.jpg or b/1.jpg.*`image_folder`"),
        (["1.jpg", "1.png"], "1,cat", "1 could be 1.jpg or 1.png"),
        (["1.jpg"], "/old/cats/1.jpg,cat\n/old/dogs/1.jpg,dog", "can't both be 1.jpg"),
        ([], "1.jpg,cat", "none of its images was found.*`image_folder`"),
        ([], "D:\\survey\\1.jpg,cat", "Windows computer.*`image_folder`"),
    ],
)
def test_images_that_cannot_be_placed_name_the_option(files, rows, message):
    make(*files)
    make("t.csv", text=f"path,label\n{rows}\n")
    with pytest.raises(ClassrepError, match=message):
        labelled("t.csv")


def test_the_image_folder_replaces_another_computers_folders():
    make("mine/1.jpg", "mine/2 b.jpg")
    make("lists/t.csv", text="path,label\nD:\\survey\\1.jpg,cat\nhttps://example.org/x/2%20b.jpg?key=1,dog\n")
    assert listed(Data("lists/t.csv", image_folder="mine")) == [("cat", "mine/1.jpg"), ("dog", "mine/2 b.jpg")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no label column among path, species.*`label_column`"),
        ({"label_column": "kind"}, "`label_column` is 'kind', but the columns are path, species"),
        ({"label_column": "species", "image_folder": "gone"}, "`image_folder` is gone"),
    ],
)
def test_a_wrong_option_lists_what_there_is(options, message):
    make("t.csv", text="path,species\n1.jpg,cat\n")
    with pytest.raises(ClassrepError, match=message):
        labelled(Data("t.csv", **options))


def test_the_group_column_can_be_named():
    make("1.jpg")
    make("t.csv", text="path,label,Patient\n1.jpg,cat,7\n")
    assert labelled(Data("t.csv", group_column="patient"))[0].group == "7"


def test_a_stray_table_does_not_relabel_class_folders():
    make("d/cat/1.jpg", "d/dog/2.jpg")
    make("d/answers.csv", text="path,label,confidence,unknown\ncat/1.jpg,dog,0.6,false\ndog/2.jpg,dog,0.9,false\n")
    make("d/metadata.csv", text="file_name,caption\ncat/1.jpg,asleep\n")
    assert listed("d") == [("cat", "d/cat/1.jpg"), ("dog", "d/dog/2.jpg")]


def test_subfolders_and_a_table_that_disagree_are_refused():
    make("d/north/1.jpg", "d/south/2.jpg")
    make("d/survey.csv", text="path,label\nnorth/1.jpg,cat\nsouth/2.jpg,dog\n")
    with pytest.raises(ClassrepError, match="Pass that table to use its labels"):
        labelled("d")


def test_shards_are_never_classes_beside_a_label_file():
    make("d/part0/1.jpg", "d/part1/2.jpg")
    make("d/metadata.csv", text="file_name,species\npart0/1.jpg,cat\npart1/2.jpg,dog\n")
    with pytest.raises(ClassrepError, match="`label_column`"):
        labelled("d")
    assert [label for label, _ in listed(Data("d", label_column="species"))] == ["cat", "dog"]


def test_images_that_the_label_file_leaves_out_are_counted(caplog):
    make("d/1.jpg", "d/2.jpg")
    make("d/labels.csv", text="path,label\n1.jpg,cat\n")
    assert listed("d") == [("cat", "d/1.jpg")]
    assert "doesn't list: 1 (d/2.jpg)" in caplog.text


def test_the_json_lines_of_predict_read_back():
    make("1.jpg", "2.jpg")
    answer = {"path": "1.jpg", "box": [1, 2, 30, 40], "label": "cat", "confidence": 0.9, "unknown": False, "top": [{}]}
    rows = [answer, answer | {"path": "2.jpg", "unknown": True}, {"path": "3.jpg", "error": "no such file"}]
    make("t.jsonl", text="\n".join(map(json.dumps, rows)))
    assert [(item.path, item.label, item.box) for item in labelled("t.jsonl")] == [("1.jpg", "cat", (1, 2, 30, 40))]


def test_a_frame_with_a_missing_label_is_refused():
    pd = pytest.importorskip("pandas")
    make("1.jpg", "2.jpg")
    frame = pd.DataFrame({"path": ["1.jpg", "2.jpg"], "label": ["moth", None]}).convert_dtypes()
    with pytest.raises(ClassrepError, match=r"2\.jpg has no label"):
        labelled_items(frame.path, frame.label)
    with pytest.raises(ClassrepError, match=r"row 1: 2\.jpg has no label"):
        labelled_items(frame, None)
    assert [(item.path, item.label) for item in labelled_items(frame.dropna(), None)] == [("1.jpg", "moth")]
    assert [item.label for item in labelled_items(frame, [4, 5])] == ["4", "5"]


def test_a_hugging_face_data_set_with_splits_says_which_to_pass():
    datasets = pytest.importorskip("datasets")
    splits = datasets.DatasetDict({"train": datasets.Dataset.from_dict({"path": ["1.jpg"]})})
    with pytest.raises(ClassrepError, match=r"such as data\['train'\]"):
        items_of(splits)


def test_parquet_cells_are_fetched_in_any_order():
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    files = [b"image %d" % number for number in range(6000)]
    pq.write_table(pa.table({"image": files}), "t.parquet", row_group_size=5000)
    items = list(items_of("t.parquet"))
    assert items[5001].path == "t.parquet#5002"
    order = [*range(6000), 3, 5999, 4998, 0]
    fetched = ordered_map(lambda index: Original(items[index].source).digest(), order, 4)
    assert list(fetched) == [Original(files[index]).digest() for index in order]


def test_parquet_without_its_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    make("t.parquet", text="PAR1")
    with pytest.raises(ClassrepError, match=r'Parquet.*`parquet` extra.* "pyarrow'):
        labelled("t.parquet")
