import os
import subprocess
import sys
from pathlib import Path

import pytest

from classrep.errors import ClassrepError, ImageError
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.sources.find import labelled, unlabelled
from classrep.sources.manifest import write_manifest
from classrep.sources.names import class_of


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


def test_a_mount_without_inodes_is_listed_whole(monkeypatch):
    make("d/a/1.jpg", "d/a/sub/2.jpg", "d/b/3.jpg")
    Path("d/a/up").symlink_to("..")
    real = os.stat

    def without_inode(path, **options):
        status = real(path, **options)
        return os.stat_result((status[0], 0, *status[2:]))

    monkeypatch.setattr(os, "stat", without_inode)
    assert [item.path for item in unlabelled(["d"])] == ["d/a/1.jpg", "d/a/sub/2.jpg", "d/b/3.jpg"]
    assert [label for label, _ in listed("d")] == ["a", "a", "b"]


@pytest.mark.parametrize("folder", ["card", "card/DCIM"])
def test_a_camera_card_is_refused_with_the_way_out(folder):
    make("card/DCIM/100CANON/IMG_0001.JPG", "card/DCIM/101CANON/IMG_0002.JPG")
    with pytest.raises(ClassrepError, match=r"camera's card.*Copy some photos of each class"):
        labelled(folder)
    assert len(list(unlabelled([folder]))) == 2


def test_class_folders_that_are_twins_are_refused():
    make("d/Pieris_rapae/1.jpg", "d/pieris rapae/2.jpg")
    with pytest.raises(ClassrepError, match="'Pieris_rapae' and 'pieris rapae' differ only"):
        labelled("d")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_survive_a_manifest():
    path = os.fsdecode(b"d/gu\xeape/\xe9t\xe9.jpg")
    make(path)
    assert listed("d") == [("gu\u00eape", path)]
    Path("out").mkdir()
    write_manifest(labelled("d"), "out/m.csv")
    assert "\u00e9t\u00e9.jpg" in Path("out/m.csv").read_text("utf-8")
    assert [(label, os.path.normpath(found)) for label, found in listed("out/m.csv")] == [("gu\u00eape", path)]
    Path("raw.csv").write_bytes(b"path,label\n" + os.fsencode(path) + b",wasp\n")
    assert listed("raw.csv") == [("wasp", path)]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("photos.tar.gz", b"\x1f\x8b\x08\0", "a gzip archive"),
        ("photos.tar", bytes(257) + b"ustar\0", "a tar archive"),
        ("photos.7z", b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
        ("photos.rar", b"Rar!\x1a\x07", "a RAR archive"),
        ("photos.npy", b"\x93NUMPY\x01\0", "a NumPy file"),
        ("photos.h5", b"\x89HDF\r\n", "an HDF5 file"),
        ("labels.pdf", b"%PDF-1.7", "a PDF"),
        ("labels.csv", b"\x89PNG\r\n\x1a\n", "an image"),
        ("labels.csv", b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
        ("labels.xlsx", b"<html><table>", "HTML"),
        ("labels.csv", bytes(range(256)), "binary data"),
    ],
)
def test_other_files_are_refused_by_their_real_name(name, content, kind):
    Path(name).write_bytes(content)
    with pytest.raises(ClassrepError, match=f"{name} is {kind}"):
        labelled(name)


def test_notes_that_a_wildcard_brings_along_are_skipped_and_named():
    Path("notes.txt").write_text("Taken by the river.\n")
    Path("1.json").write_text('{"iso": 200}')
    for item in unlabelled(["notes.txt", "1.json"]):
        with pytest.raises(ImageError, match="neither an image nor a list of images"):
            Original(item.source).digest()


def test_importing_sources_loads_no_heavy_library():
    heavy = {"av", "chardet", "imagecodecs", "pandas", "pyarrow", "pydicom", "python_calamine", "rawpy", "yaml"}
    script = f"import sys, classrep.sources.arguments, classrep.images.original; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
