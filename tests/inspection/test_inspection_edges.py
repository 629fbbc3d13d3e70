"""Untidy data and unusual sources."""

import shutil

import pytest
from PIL import Image

from classrep import Classifier, ClassrepError, Data
from classrep.tasks import task_named

LATER = task_named("inspect")
FIRST = LATER.for_new_model()
BLOT = (110, 100, 134, 124)


def write(root, *names):
    for shade, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (40, 40), shade).save(root / name)
    return root


def labels(steps, source):
    """The command line and Python must list alike."""
    listed = sorted(item.label for item in steps.listed(Data(source)))
    assert listed == sorted(item.label for item in steps.items(source))
    return listed


@pytest.mark.parametrize("steps", [FIRST, LATER])
def test_a_table_beside_loose_images_says_which_are_good(steps, tmp_path):
    write(tmp_path, "a.png", "b.png")
    (tmp_path / "metadata.csv").write_text("file_name,label\na.png,good\nb.png,dent\n")
    assert labels(steps, tmp_path) == ["dent", "good"]


def test_annotated_defects_are_not_taken_for_good(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
    notes = f"<annotation><filename>a.png</filename><object><name>dent</name>{box}</object></annotation>"
    (write(tmp_path, "a.png") / "a.xml").write_text(notes)
    with pytest.raises(ClassrepError, match=r"None of the classes \(dent\)"):
        labels(FIRST, tmp_path)


def test_notes_beside_good_images_change_nothing(tmp_path):
    write(tmp_path, "a.png", "b.png")
    (tmp_path / "a.txt").write_text("exposure 20 ms\n")
    (tmp_path / "log.csv").write_text("time,exposure\n1,20\n")
    assert set(labels(FIRST, tmp_path)) == {"good"}


@pytest.mark.parametrize("name", ["OK", "normal", "Pass"])
def test_the_usual_names_for_good_parts_are_no_kind_of_defect(name, tmp_path):
    write(tmp_path, f"{name}/a.png", "NG/b.png")
    assert labels(FIRST, tmp_path) == labels(LATER, tmp_path) == ["NG", "good"]
    assert labels(LATER, tmp_path / name) == ["good"]


def test_a_folder_named_good_may_hold_classes(tmp_path):
    write(tmp_path, "good/good/a.png", "good/dent/b.png")
    assert labels(FIRST, tmp_path / "good") == ["dent", "good"]


def test_a_zipped_folder_is_good_at_first_and_later_a_class(tmp_path):
    archive = shutil.make_archive(tmp_path / "z", "zip", write(tmp_path / "d", "monday/a.png", "monday/b.png"))
    assert (labels(FIRST, archive), labels(LATER, archive)) == (["good"] * 2, ["monday"] * 2)


@pytest.fixture(scope="module")
def small(plate, cache_dir):
    return Classifier(task="inspect", size=56).fit([*map(plate, range(3)), plate(9, BLOT)], ["good"] * 3 + ["blot"])


@pytest.mark.parametrize(("name", "merge"), [("Good", False), ("ok", True), ("good", False)])
def test_a_defect_is_never_given_a_name_that_means_good(small, name, merge):
    with pytest.raises(ClassrepError, match=r"means good parts|already"):
        small.copy().rename("blot", name, merge=merge)


def test_a_test_set_with_no_good_class_says_how_to_name_it(small, plate):
    result = small.evaluate([plate(20), plate(21, BLOT)], ["ok_front", "def_front"])
    assert "name it `good`" in str(result.account())


def test_tiny_thin_and_blank_images_get_a_verdict(small):
    sizes = [(1, 1), (900, 1), (50, 50)]
    answers = small.predict([Image.new("RGB", size, "white") for size in sizes])
    for answer, (width, height) in zip(answers, sizes, strict=True):
        left, top, right, bottom = answer.regions[0]
        assert answer.label == "defect" and 0 <= left < right <= width and 0 <= top < bottom <= height


def test_a_video_is_learnt_and_judged_frame_by_frame(plate, tmp_path):
    av = pytest.importorskip("av")

    def film(name, images):
        with av.open(tmp_path / name, "w") as video:
            stream = video.add_stream("libx264", rate=1, width=200, height=150, options={"crf": "10"})
            for image in images:
                video.mux(stream.encode(av.VideoFrame.from_image(image)))
            video.mux(stream.encode())
        return tmp_path / name

    model = Classifier(task="inspect", size=84).fit(film("belt.mp4", map(plate, range(4))))
    assert (model.classes, model.info()["held_out_images"]) == ({"good": 4}, 4)
    good, bad = model.predict(film("later.mp4", [plate(0), plate(9, BLOT)]))
    assert [(each.time, each.label) for each in (good, bad)] == [(0, "good"), (1, "defect")]
    left, top, right, bottom = bad.regions[0]
    assert left < 122 < right and top < 112 < bottom
