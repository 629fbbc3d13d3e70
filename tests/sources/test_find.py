from pathlib import Path

import pytest

from classrep.errors import ClassrepError
from classrep.images.item import Item
from classrep.sources.find import labelled, unlabelled
from classrep.sources.names import class_of


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def listed(data, **options):
    return [(item.label, item.source) for item in labelled(data, **options)]


def test_class_folders_are_sorted_and_paths_keep_their_spelling():
    make("d/b c/2.JPG", "d/b c/sub/1", "d/10/a.png", "d/_background_/_DSC0001.JPG")
    assert listed("./d/") == [
        ("10", "./d/10/a.png"),
        ("_background_", "./d/_background_/_DSC0001.JPG"),
        ("b c", "./d/b c/2.JPG"),
        ("b c", "./d/b c/sub/1"),
    ]


def test_litter_and_sidecars_pass_in_silence(caplog):
    make("d/a/1.jpg", "d/a/._1.jpg", "d/a/Thumbs.db", "d/a/1.txt", "d/a/1.jpg.json", "d/a/1.MOV")
    make("d/.ipynb_checkpoints/1.jpg", "d/__MACOSX/a/1.jpg", "d/a/@eaDir/1.jpg", "d/README", "d/.DS_Store")
    assert listed("d") == [("a", "d/a/1.jpg")]
    assert not caplog.records


def test_other_files_in_a_class_are_listed_so_that_they_are_reported():
    make("d/a/1.jpg", "d/a/notes.txt")
    assert listed("d") == [("a", "d/a/1.jpg"), ("a", "d/a/notes.txt")]


def test_both_spellings_of_an_accent_are_one_class():
    make("d/caf\u00e9/1.jpg", "d/cafe\u0301/2.jpg")
    assert [label for label, _ in listed("d")] == ["caf\u00e9"] * 2


def test_links_are_followed_and_loops_are_not():
    make("d/a/1.jpg", "elsewhere/2.jpg", "outside.jpg")
    links = {"d/b": "../elsewhere", "d/self": ".", "d/a/up": "..", "d/a/top": "../..", "d/a/x.jpg": "x.jpg"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    assert listed("d") == [("a", "d/a/1.jpg"), ("a", "d/a/x.jpg"), ("b", "d/b/2.jpg")]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["d/train/a/1.jpg", "d/test/a/1.jpg"], "such as d/train"),
        (["d/seg_train/a/1.jpg", "d/seg_test/1.jpg"], "such as d/seg_train"),
        (["d/1.jpg", "d/2.jpg"], r"only loose images \(2\)"),
        (["d/1.jpg", "d/labels.csv"], "such as d/labels.csv"),
        (["d/a/1.jpg", "d/b/notes.txt", "d/b/.DS_Store"], "d/b holds no images"),
        (["d"], "one file"),
        ([], "doesn't exist"),
    ],
)
def test_a_wrong_folder_says_what_to_pass(paths, message):
    make(*paths)
    with pytest.raises(ClassrepError, match=message):
        labelled("d")


def test_train_is_also_a_vehicle():
    make("d/train/1.jpg", "d/test_tube/1.jpg")
    assert [label for label, _ in listed("d")] == ["test_tube", "train"]


@pytest.mark.parametrize(
    ("paths", "warning"),
    [
        (["d/a/1.jpg", "d/2.jpg", "d/3.jpg"], "2 loose images"),
        (["d/pets/cat/1.jpg", "d/pets/dog/1.jpg"], "pass d/pets"),
    ],
)
def test_likely_mistakes_are_warned_of(paths, warning, caplog):
    make(*paths)
    labelled("d")
    assert warning in caplog.text


def test_one_label_for_an_image_a_folder_or_a_manifest():
    make("d/1.jpg")
    Path("m.csv").write_text("path,label\nd/1.jpg,old\n")
    for data in ("d/1.jpg", "d", "m.csv"):
        assert listed(data, label=" otter ") == [("otter", "d/1.jpg")]


def test_unlabelled_keeps_the_order_given_and_is_lazy():
    make("d/b.jpg", "d/a/z.jpg", "none/notes.txt")
    Path("m.csv").write_text("path\nz.jpg\ny.jpg\n")
    items = unlabelled(["missing.jpg", Path("d"), b"bytes", "m.csv", Item("kept"), "none"])
    expected = ["missing.jpg", "d/a/z.jpg", "d/b.jpg", b"bytes", "z.jpg", "y.jpg", "kept"]
    assert [next(items).source for _ in expected] == expected
    with pytest.raises(ClassrepError, match="none holds no images"):
        next(items)


def test_the_class_of_a_listed_path():
    paths = ["cat/sub/1.jpg", "_bg/_1.jpg", "1.jpg", "cat/._1.jpg", "__MACOSX/cat/1.jpg"]
    assert list(map(class_of, paths)) == ["cat", "_bg", None, None, None]
