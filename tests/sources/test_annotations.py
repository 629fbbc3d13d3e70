import json
from pathlib import Path

import pytest
from PIL import Image

from classrep.errors import ClassrepError, ImageError
from classrep.images.original import Original
from classrep.sources.find import labelled, unlabelled


def photo(path, size=(200, 100), orientation=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[274] = orientation
    Image.new("RGB", size).save(path, exif=exif)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def coco(annotations, **image):
    images = [{"id": 1, "file_name": "1.jpg", **image}]
    notes = [{"image_id": 1, "category_id": 1} | note for note in annotations]
    write("c.json", json.dumps({"images": images, "categories": [{"id": 1, "name": "moth"}], "annotations": notes}))
    return "c.json"


def boxes(source):
    return [(item.label, item.box) for item in labelled(source)]


def test_fractions_that_overhang_are_still_fractions():
    photo("d/images/1.jpg")
    write("d/labels/1.txt", "0 0.5 0.5 1.002 0.5\n")
    assert boxes("d") == [("0", (0, 25, 200, 75))]
    edges = "<xmin>0.5</xmin><ymin>0.25</ymin><xmax>1.002</xmax><ymax>0.75</ymax>"
    write("v/1.xml", f"<annotation><object><name>moth</name><bndbox>{edges}</bndbox></object></annotation>")
    photo("v/1.jpg")
    assert boxes("v") == [("moth", (100, 25, 200, 75))]
    photo("1.jpg")
    assert boxes(coco([{"bbox": [0, 0.25, 1.002, 0.5]}])) == [("moth", (0, 25, 200, 75))]


def test_fractions_are_of_the_upright_image():
    photo("d/images/1.jpg", orientation=6)
    write("d/labels/1.txt", "0 0.5 0.25 1 0.5 0.93\n")
    assert boxes("d") == [("0", (0, 0, 100, 100))]


def test_class_names_that_yaml_would_convert_are_kept():
    photo("d/images/1.jpg")
    write("d/labels/1.txt", "0 .5 .5 .2 .2 .1 .1 2\n1 .5 .5 .2 .2 .1 .1 2\n")
    write("d/data.yaml", "kpt_shape: [1, 3]\nnames: [no, 007]\n")
    assert boxes("d") == [("007", (80, 40, 120, 60)), ("no", (80, 40, 120, 60))]


def test_a_background_image_is_classified_but_not_learned():
    photo("d/images/1.jpg")
    photo("d/images/2.jpg")
    write("d/labels/1.txt", "0 .5 .5 .2 .2\n")
    assert [item.path for item in labelled("d")] == ["d/images/1.jpg"]
    assert [item.box for item in unlabelled(["d"])] == [(80, 40, 120, 60), None]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 .5 .5 .2 .2\n3 .5 .5 .2 .2", r"1\.txt, line 2: the class 3 has no name"),
        ("0 50 50 20 20", "line 1: the box isn't in fractions"),
        ("0 .5 .5 .2 .2\n0 .5 .5", "line 2: a box needs"),
    ],
)
def test_a_bad_yolo_line_is_named(line, message):
    photo("d/images/1.jpg")
    write("d/labels/1.txt", line)
    write("d/classes.txt", "moth\n")
    with pytest.raises(ClassrepError, match=message):
        labelled("d")


def test_splits_are_not_learned_together():
    for split in ("train", "val"):
        photo(f"d/images/{split}/1.jpg")
        write(f"d/labels/{split}/1.txt", "0 .5 .5 .2 .2\n")
    with pytest.raises(ClassrepError, match="such as d/images/train"):
        labelled("d")


def test_class_folders_keep_their_meaning_beside_a_detectors_sidecars():
    for name in ("images", "labels"):
        photo(f"d/{name}/1.jpg")
    photo("e/moth/1.jpg")
    write("e/moth/1.txt", "0 .5 .5 .2 .2\n")
    assert boxes("d") == [("images", None), ("labels", None)]
    assert boxes("e") == [("moth", None)]


def test_an_annotation_without_a_box_labels_the_whole_image():
    photo("1.jpg")
    assert boxes(coco([{}])) == [("moth", None)]


def test_boxes_drawn_on_another_shape_are_not_guessed_at():
    photo("1.jpg", orientation=6)
    (item,) = labelled(coco([{"bbox": [5, 5, 20, 20]}], width=200, height=100))
    with pytest.raises(ImageError, match="drawn on 200 x 100 pixels, but upright it is 100 x 200"):
        Original(item.source).picture(item.box)


@pytest.mark.parametrize(
    ("note", "message"),
    [({"category_id": 9}, "category_id 9, which isn't listed"), ({"bbox": [1, 2, "wide", 4]}, "isn't made of numbers")],
)
def test_a_bad_coco_entry_is_named(note, message):
    with pytest.raises(ClassrepError, match=message):
        labelled(coco([note]))


def test_classifying_a_folder_passes_over_no_image():
    photo("1.jpg")
    photo("2.jpg")
    coco([{"bbox": [5, 5, 20, 20]}])
    assert [(item.path, item.box) for item in unlabelled(["."])] == [("./1.jpg", (5, 5, 25, 25)), ("./2.jpg", None)]
