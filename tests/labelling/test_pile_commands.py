import csv
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

import classrep
from classrep import Classifier, ClassrepError, Item

GUIDE = (Path(__file__).parents[2] / "docs/sorting.md").read_text()


@pytest.fixture
def card(shapes, tmp_path, monkeypatch):
    """Twelve drawings that the shared model hasn't learnt, each named for its kind."""
    monkeypatch.chdir(tmp_path)
    Path("card").mkdir()
    for path in shapes.glob("test/*/*.png"):
        shutil.copy(path, f"card/{path.parent.name}-{path.name}")


def kind(path):
    return Path(path).name.partition("-")[0]


def test_the_guide_leads_from_a_card_to_sorted_folders(card, shapes, command):
    for path in shapes.glob("train/*/*.png"):
        shutil.copy(path, f"card/{path.parent.name}-1{path.name}")
    for line in re.findall(r"(?m)^\$ classrep (.*)", GUIDE):
        words, _, file = line.partition(" > ")
        printed = command(*shlex.split(words))
        if file:
            header, *rows = csv.reader(io.StringIO(printed))
            assert (header, {label for _, label in rows}) == (["path", "label"], {""})
            Path(file).write_text("path,label\n" + "".join(f"{path},{kind(path)}\n" for path, _ in rows))
    assert sum(Classifier.load("birds.crl").classes.values()) == 18
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], {})
    copies = list(Path("sorted").glob("*/*"))
    assert sorted(path.name for path in copies) == sorted(path.name for path in Path("card").iterdir())
    sure = [path for path in copies if not path.parent.name.startswith("_")]
    assert len(sure) >= 30
    assert all(path.parent.name == kind(path) for path in sure)
    assert list(Classifier.from_folder("sorted").classes) == ["house", "star", "target"]


def test_a_new_kind_is_suggested_early_and_learnt_or_repeated_images_never(card, shapes, model_file, command):
    shutil.copy(shapes / "later/face/0.png", "card/face-0.png")
    shutil.copy("card/face-0.png", "card/face-again.png")
    shutil.copy(shapes / "train/star/0.png", "card/learnt.png")
    Path("card/broken.png").touch()
    printed = command("suggest", "card", "--model", model_file, "--count", 99, "--format", "jsonl")
    rows = [json.loads(line) for line in printed.splitlines()]
    assert len(rows) == 13
    assert {row["path"]: row["guess"]["unknown"] for row in rows[:3]}["card/face-0.png"]
    assert re.search(r"face-0.png +unknown \(closest", command("suggest", "card", "--model", model_file))
    assert "_unknown       2" in command("sort", model_file, "card/face-0.png", "card/face-again.png", "-o", "out")


def test_a_filled_in_table_of_boxes_is_learnt_from_wherever_it_is_saved(card, command):
    Path("card/star-0.png").rename("=1+1.png")
    Path("boxes.csv").write_text("path,left,top,right,bottom\n=1+1.png,0,0,40,50\ncard/house-0.png,5,5,60,60\n")
    lines = command("suggest", "boxes.csv", "--backbone", "fast", "--format", "csv").splitlines()
    assert lines[0] == "path,label,left,top,right,bottom"
    assert not any(line.startswith("=") for line in lines)
    Path("elsewhere").mkdir()
    Path("elsewhere/labels.csv").write_text("\n".join(line.replace(",,", ",thing,") for line in lines))
    assert Classifier.from_folder("elsewhere/labels.csv", backbone="fast").classes == {"thing": 2}


def test_sorting_into_the_pile_twice_adds_nothing(card, model_file, command):
    printed = [command("sort", model_file, "card", "-o", "card/sorted", "--link") for _ in range(2)]
    assert [each.splitlines()[-1] for each in printed] == [f"Wrote {n} new files in card/sorted." for n in (12, 0)]
    assert [path.is_symlink() for path in Path("card/sorted").glob("*/*")] == [True] * 12


def test_bad_arguments_are_refused_before_anything_is_written(card, model):
    with pytest.raises(ClassrepError, match="The count is 0"):
        classrep.suggest("card", 0)
    with pytest.raises(ClassrepError, match="has its own features"):
        classrep.suggest("card", model=model, backbone="fast")
    with pytest.raises(ClassrepError, match="No image could be read"):
        classrep.suggest(["nowhere.png"], model=model)
    with pytest.raises(ClassrepError, match="The least confidence is 90"):
        classrep.sort(model, "card", "out", min_confidence=90)
    assert not Path("out").exists()
    picture = Image.open("card/star-0.png")
    assert classrep.suggest([Item(picture)], model=model)[0].item.source is picture


def test_a_model_of_several_labels_suggests_and_sorts(card, shapes):
    paths = sorted(shapes.glob("train/*/*.png"))
    labels = [[] if path.parent.name == "house" else [path.parent.name, "emblem"] for path in paths]
    model = Classifier(task="multi-label").fit(paths, labels)
    found = classrep.suggest([*paths[:2], "card/star-0.png"], model=model)
    assert [(each.path, set(each.to_dict()["guess"]["labels"])) for each in found] == [
        ("card/star-0.png", {"star", "emblem"})
    ]
    result = classrep.sort(model, ["card/star-0.png", "card/house-0.png"], "out")
    assert result.counts == {"star": 1, "emblem": 1, "_no-labels": 1}
