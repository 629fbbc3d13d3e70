import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import csr_matrix

from classrep import Classifier, ClassrepError, Data, Item
from classrep.sources.find import labelled
from classrep.sources.label_lists import LabelColumn, label_cell
from classrep.tasks import task_named

STEPS = task_named("multi-label")
WANTED = {"a.png": ("camel", "horse"), "b.png": ("horse",), "c.png": ()}
TABLES = {
    "rows.csv": "path,label\na.png,camel\nb.png,horse\na.png,horse\nc.png,\n",
    "cell.csv": "path,labels\na.png,camel; horse\nb.png,horse\nc.png,\n",
    "bars.csv": "path,labels\na.png,camel|horse\nb.png,horse\nc.png\n",
    "commas.csv": 'path,labels\na.png,"camel, horse"\nb.png,horse\nc.png,\n',
    "excel.csv": 'path;labels\na.png;"camel;horse"\nb.png;horse\nc.png;\n',
    "python.csv": "path,labels\na.png,\"['camel', 'horse']\"\nb.png,['horse']\nc.png,[]\n",
    "numpy.csv": "path,labels\na.png,['camel' 'horse']\nb.png,['horse']\nc.png,[]\n",
    "hot.csv": "path,camel,horse\na.png,1,1\nb.png,0,1\nc.png,0,\n",
    "lists.jsonl": "".join(json.dumps({"path": path, "labels": own}) + "\n" for path, own in WANTED.items()),
}


@pytest.fixture
def folder(tmp_path):
    for shade, name in enumerate(WANTED):
        Image.new("RGB", (40, 20), (80 * shade, 0, 0)).save(tmp_path / name)
    return tmp_path


def found(items):
    assert {item.judged for item in items} == {frozenset({"camel", "horse"})}
    assert len({item.path for item in items}) == len(items)
    return {item.path[-5:]: item.labels for item in items}


@pytest.mark.parametrize("name", TABLES)
def test_every_form_of_table(folder, name):
    (folder / name).write_text(TABLES[name])
    assert found(items := STEPS.listed(Data(folder / name))) == found(STEPS.items(folder / name)) == WANTED
    assert found(STEPS.items(items)) == WANTED


@pytest.mark.parametrize("name", list(TABLES)[1:])
def test_without_the_task_the_option_is_named(folder, name):
    (folder / name).write_text(TABLES[name])
    with pytest.raises(ClassrepError, match="multi-label"):
        labelled(folder / name)


def test_many_repeated_rows_name_the_option_but_a_stray_does_not(folder):
    for number in range(20):
        shutil.copy(folder / "a.png", folder / f"{number}.png")
    rows = "path,label\n" + "".join(f"{number}.png,camel\n" for number in range(20))
    (folder / "t.csv").write_text(rows + "0.png,horse\n")
    assert len(labelled(folder / "t.csv")) == 21
    (folder / "t.csv").write_text(rows + "0.png,horse\n1.png,horse\n2.png,horse\n")
    with pytest.raises(ClassrepError, match=r"3 of its 20 images.*multi-label"):
        labelled(folder / "t.csv")


@pytest.mark.parametrize(
    "names", [["apple, red", "apple, green", "apple"], ["animal;deer", "animal;fox", "plant;oak"], ["a|b", "c", "d"]]
)
def test_names_with_a_separator_stay_classes(folder, names):
    (folder / "t.csv").write_text("path,label\n" + "".join(f'{p},"{n}"\n' for p, n in zip(WANTED, names, strict=True)))
    assert {item.label for item in labelled(folder / "t.csv")} == set(names)


def test_a_name_with_a_comma_is_one_label(folder, caplog):
    (folder / "t.csv").write_text('path,label\na.png,"tench, Tinca"\na.png,boat\nb.png,boat\n')
    assert STEPS.names(STEPS.items(folder / "t.csv")) == {"tench, Tinca", "boat"}
    assert "read as one label" in caplog.text


def test_written_cells_read_back_whatever_the_names():
    sets = [[], ["a", "b"], ["a;b"], ["x, y", "a|b"], ["[1]"], ["nan"], ["'=1"], ["0", "1"], ['say "hi"', "(é)"], ["1"]]
    cells = list(map(label_cell, sets))
    assert (list(map(LabelColumn.of(cells).shown, cells)), cells[1]) == (sets, "a;b")


@pytest.mark.parametrize(
    "labels",
    [
        [["horse", "camel"], ["horse"], []],
        [{"horse", "camel"}, "horse", None],
        ["camel;horse", "horse", ""],
        pd.Series([["camel", "horse"], np.array(["horse"]), float("nan")]),
        pd.DataFrame({"camel": [1, 0, 0], "horse": [True, True, False]}),
    ],
)
def test_labels_in_python(folder, labels):
    assert found(STEPS.items([folder / name for name in WANTED], labels)) == WANTED


@pytest.mark.parametrize("form", [np.array, np.float32, np.bool_, csr_matrix, list])
def test_multi_hot_rows_are_named_by_their_columns(folder, form):
    items = STEPS.items([folder / name for name in WANTED], form([[1, 1, 0], [0, 1, 0], [0, 0, 0]]))
    assert ([item.labels for item in items], items[0].judged) == ([("0", "1"), ("1",), ()], {"0", "1", "2"})
    assert all(item.judged is items[0].judged for item in items)


def test_lists_of_numbers_and_bad_arguments(folder):
    paths = [folder / name for name in WANTED]
    assert [item.labels for item in STEPS.items(paths, [[0, 1], [1], [7]])] == [("0", "1"), ("1",), ("7",)]
    for labels, message in [(np.full((3, 2), 0.4), "other than 0 and 1"), ([["a"]], "3 images but 1 labels")]:
        with pytest.raises(ClassrepError, match=message):
            STEPS.items(paths, labels)
    with pytest.raises(ClassrepError, match="has no labels"):
        STEPS.items([Item(paths[0])])
    with pytest.raises(ClassrepError, match="multi-label"):
        Classifier("fast").fit(paths, [["a", "b"], ["a"], []])


def coco(folder):
    images = [{"id": n, "file_name": name} for n, name in enumerate(WANTED)]
    notes = [(0, 0, [0, 0, 10, 10], 0), (0, 1, [20, 10, 20, 10], 0), (1, 1, [0, 0, 40, 20], 1)]
    notes = [dict(zip(("image_id", "category_id", "bbox", "iscrowd"), note, strict=True)) for note in notes]
    names = [{"id": 0, "name": "camel"}, {"id": 1, "name": "horse"}]
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": notes, "categories": names}))


def yolo(folder):
    (folder / "classes.txt").write_text("camel\nhorse\n")
    (folder / "a.txt").write_text("0 0.125 0.25 0.25 0.5\n1 0.75 0.75 0.5 0.5\n")
    (folder / "b.txt").write_text("1 0.5 0.5 1 1\n")


def voc(folder):
    thing = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    things = {"a": [("camel", 0, 0, 10, 10), ("horse", 20, 10, 40, 20)], "b": [("horse", 0, 0, 40, 20)], "c": []}
    for stem, own in things.items():
        (folder / f"{stem}.xml").write_text(f"<annotation>{''.join(thing.format(*each) for each in own)}</annotation>")


@pytest.mark.parametrize("write", [coco, yolo, voc])
def test_annotations_give_whole_images_with_boxes_but_crops_to_a_classifier(folder, write):
    write(folder)
    items = STEPS.items(folder)
    assert (found(items), {item.box for item in items}) == (WANTED, {None})
    assert dict(next(item for item in items if item.path.endswith("a.png")).places) == {
        "camel": (0, 0, 10, 10),
        "horse": (20, 10, 40, 20),
    }
    assert all(item.box for item in labelled(folder))


def test_lists_of_one_class_number_are_not_multi_hot(folder):
    paths = [folder / name for name in WANTED]
    assert [item.labels for item in STEPS.items(paths, [[0], [1], [1]])] == [("0",), ("1",), ("1",)]
    assert [item.labels for item in STEPS.items(paths, np.array([[0], [1], [1]]))] == [(), ("0",), ("0",)]


@pytest.mark.parametrize("cells", [["camel;horse", "horse", "camel"], ["['camel', 'horse']", "['horse']", "['camel']"]])
def test_a_column_that_the_user_has_read_never_becomes_classes(folder, cells):
    with pytest.raises(ClassrepError, match=r"In `labels`, .*multi-label"):
        Classifier("fast").fit([folder / name for name in WANTED], pd.Series(cells))
