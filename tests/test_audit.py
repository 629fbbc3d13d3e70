import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from classrep import Classifier, ClassrepError, Item, audit, explain
from classrep.analysis.auditing import Suspect
from classrep.analysis.label_check import check_labels, fold_units
from classrep.features.space import FeatureSpace


@pytest.fixture
def messy(shapes, tmp_path):
    """The shapes with one wrong label, one stranger, an exact copy, a shrunken copy and a broken file."""
    folder = shutil.copytree(shapes / "train", tmp_path / "messy")
    (folder / "star/0.png").rename(folder / "house/wrong.png")
    Image.fromarray(load_sample_image("china.jpg")).save(folder / "target/stranger.jpg")
    shutil.copy(folder / "target/1.png", folder / "target/exact.png")
    Image.open(folder / "house/1.png").resize((190, 190)).save(folder / "house/small.jpg", quality=60)
    (folder / "star/broken.jpg").write_bytes(b"\xff\xd8\xff")
    return folder


def names(paths):
    return ["/".join(str(path).split("/")[-2:]) for path in paths]


def test_an_audit_finds_each_fault_changes_nothing_and_writes_a_manifest(cli, messy, shapes, page, tmp_path):
    tests = shutil.copytree(shapes / "test", tmp_path / "test")
    Image.open(messy / "star/3.png").save(tests / "star/leak.webp")
    before = {path: path.read_bytes() for path in messy.glob("*/*")}
    outputs = ["-o", tmp_path / "fixed.csv", "--html", tmp_path / "audit.html"]
    report = json.loads(cli("audit", messy, "--against", tests, "--json", *outputs).stdout)

    (wrong,) = report["mislabelled"]
    assert (*names([wrong["path"]]), wrong["label"], wrong["suggested"]) == ("house/wrong.png", "house", "star")
    assert names(row["path"] for row in report["outliers"])[0] == "target/stranger.jpg"
    assert sorted(map(names, report["duplicates"])) == [
        ["house/1.png", "house/small.jpg"],
        ["target/1.png", "target/exact.png"],
    ]
    assert [names([leak["path"], *leak["copies"]]) for leak in report["leaks"]] == [["star/leak.webp", "star/3.png"]]
    assert (report["skipped"], report["overlapping_classes"]) == (1, [])
    assert {path: path.read_bytes() for path in messy.glob("*/*")} == before
    assert Classifier.from_folder(tmp_path / "fixed.csv").classes == {"house": 9, "star": 7, "target": 9}
    assert "house/wrong.png" in cli("audit", messy).stdout
    page.goto((tmp_path / "audit.html").as_uri())
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") >= 8


def test_copies_do_not_vouch_for_each_other(messy):
    for quality in (50, 70, 90):
        Image.open(messy / "house/wrong.png").save(messy / f"house/wrong{quality}.jpg", quality=quality)
    assert [suspect.suggested for suspect in audit(messy).mislabelled] == ["star"] * 4


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return {names([row["path"]])[0]: row for row in csv.DictReader(stream)}


def test_the_page_saves_the_table_that_was_chosen_and_it_fits_from_anywhere(messy, page, tmp_path, monkeypatch):
    from classrep.analysis.audit_page import audit_page

    star = '=</script>"é", <b>'
    monkeypatch.chdir(tmp_path)
    (messy / "star/2.png").rename(messy / "target/leaked.png")
    (messy / "star/4.png").rename(messy / "target/wrong.png")
    files = sorted(path.relative_to(tmp_path) for path in messy.glob("*/*"))
    items = [Item(file, file.parent.name.replace("star", star)) for file in files]
    found = audit(items, against=Image.open(messy / "target/leaked.png").resize((200, 200)), backbone="fast")
    found.save("default.csv")
    (tmp_path / "audit.html").write_text(audit_page(found, "Audit"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "audit.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert "1 test image with a copy here" in page.inner_text(".conclusion")

    def saved():
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(file := tmp_path / "downloads/corrected.csv")
        return {name: (row["label"], row["old_label"]) for name, row in rows_of(file).items()}

    assert saved() == {
        name: (row["label"], row["old_label"]) for name, row in rows_of(tmp_path / "default.csv").items()
    }
    for button in page.locator("text=Accept all").all():
        button.click()
    page.locator(".card", has_text="target/wrong.png").first.locator("text=Reject").click()
    page.locator(".card", has_text="house/small.jpg").last.locator("text=Leave out").click()
    rows = saved()
    assert (rows["house/wrong.png"], rows["target/wrong.png"]) == ((f"'{star}", "house"), ("target", "target"))
    assert set(names(files)) - rows.keys() == {"house/small.jpg", "target/leaked.png", "star/broken.jpg"}
    fitted = Classifier.from_folder(tmp_path / "downloads/corrected.csv", backbone="fast")
    assert fitted.classes[star] == sum(label == f"'{star}" for label, _ in rows.values()) >= 5


def test_only_sure_corrections_are_written_and_the_old_label_stays(messy, tmp_path):
    found = audit(messy, backbone="fast")
    one, other, third = [item for item in found.items if item.label == "star"][:3]
    suspects = [Suspect(one, "house", 0.99, is_sure=True), Suspect(other, "house", 0.6)]
    replace(found, mislabelled=suspects, less_sure=[Suspect(third, "target", 0.2)]).save(tmp_path / "fixed.csv")
    rows = [rows_of(tmp_path / "fixed.csv")[name] for name in names(item.path for item in (one, other, third))]
    assert [(row["label"], row["old_label"], row["suggested"]) for row in rows] == [
        ("house", "star", "house"),
        ("star", "star", "house"),
        ("star", "star", "target"),
    ]


@pytest.mark.parametrize("against", ["tset", "", "messy/star/broken.jpg"])
def test_a_test_set_that_cannot_be_read_is_refused(command, messy, against, monkeypatch):
    monkeypatch.chdir(messy.parent)
    with pytest.raises(ClassrepError, match="No test image could be read"):
        command("audit", messy, "--against", against, "--backbone", "fast")


def test_a_crop_in_the_test_set_is_listed_but_its_original_stays(shapes):
    crop = Item(Image.open(shapes / "train/star/3.png").crop((4, 3, 316, 318)))
    found = audit(shapes / "train", against=[crop, shapes / "test"], backbone="fast")
    assert [(leak.item.source, names([leak.copies[0].path])) for leak in found.near_leaks] == [
        (crop.source, ["star/3.png"])
    ]
    assert (found.leaks, len(found.corrected())) == ([], 24)


def test_a_table_with_nothing_left_is_refused(shapes, tmp_path):
    with pytest.raises(ClassrepError, match="Every image has a copy in the test set"):
        audit(shapes / "test", against=shapes / "test", backbone="fast").save(tmp_path / "fixed.csv")
    assert not (tmp_path / "fixed.csv").exists()


def test_a_burst_does_not_vouch_for_its_wrong_label():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(6), 12)
    photos = rng.normal(size=(6, 256))[truth] + rng.normal(size=(72, 256))
    labels = np.where(np.arange(72) % 12 == 0, (truth + 1) % 6, truth)
    frames = (np.repeat(photos, 5, axis=0) + 0.15 * rng.normal(size=(360, 256))).astype(np.float16)
    ids = np.arange(1, 361, dtype=np.uint64)
    verdicts = check_labels(frames, np.repeat(labels, 5), ids, ids, FeatureSpace.of_vectors(256), 1)
    assert (verdicts.mislabelled == np.repeat(labels != truth, 5)).all()


def check(centres, labels):
    noise = 0.8 * np.random.default_rng(1).normal(size=(480, 64))
    features, ids = (np.repeat(centres, 40, axis=0) + noise).astype(np.float16), np.arange(480, dtype=np.uint64)
    return check_labels(features, labels, ids, ids + 1, FeatureSpace.of_vectors(64), 2)


def test_generated_flips_are_found():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(12), 40)
    flipped = rng.random(480) < 0.1
    verdicts = check(rng.normal(size=(12, 64)), np.where(flipped, (truth + rng.integers(1, 12, 480)) % 12, truth))
    assert (verdicts.mislabelled == flipped).mean() > 0.99
    assert (verdicts.best == truth).all()


def test_classes_that_overlap_are_paired_rather_than_called_mislabelled():
    centres = np.random.default_rng(0).normal(size=(12, 64))
    centres[11] = centres[10]
    verdicts = check(centres, np.repeat(np.arange(12), 40))
    assert [pair[:2] for pair in verdicts.overlaps] == [(10, 11)]
    assert verdicts.mislabelled.mean() < 0.02


def test_copies_are_linked_with_groups():
    units = fold_units(np.array([0, 0, 1, 2]), np.array([0, 7, 7, 0], np.uint64))
    assert units[0] == units[1] == units[2] != units[3]


def test_the_heat_lies_on_the_object_and_examples_are_found_by_content(model, shapes, tmp_path):
    scene = Image.new("RGB", (320, 320), "white")
    scene.paste(Image.open(shapes / "test/star/0.png").resize((170, 170)), (150, 150))
    moved = shutil.copytree(shapes / "train", tmp_path / "elsewhere")
    result = explain(model, scene, data=moved)
    assert result.prediction.label == "star"
    assert result.heats[0].values[28:, 28:].sum() > 0.5 * result.heats[0].values.sum()
    assert [example.label for example in result.examples] == ["star"] * 3 + [result.prediction.top[1].label]
    assert all(example.item.path.startswith(str(moved / example.label)) for example in result.examples)
    assert result.picture().width > 1000


def test_ranking_puts_a_class_first(cli, model_file, shapes):
    lines = cli("predict", model_file, shapes / "test", shapes / "later", "--rank", "star", "--format", "jsonl").stdout
    rows = [json.loads(line) for line in lines.splitlines()]
    assert ["star" in row["path"].split("/")[-2] for row in rows] == [True] * 4 + [False] * 16
    assert [row["likeness"] for row in rows] == sorted((row["likeness"] for row in rows), reverse=True)
    assert len(cli("predict", model_file, shapes / "test", "--rank", "star", "--top", 2).stdout.splitlines()) == 3


def test_boxes_crop_in_fit_and_predict_and_a_predicted_csv_reads_back(cli, shapes, tmp_path):
    rows = ["path,label,left,top,right,bottom"]
    for number in range(4):
        pair = Image.new("RGB", (640, 320))
        for left, name, label in ((0, "star", "-1"), (320, "house", "=home")):
            pair.paste(Image.open(shapes / f"train/{name}/{number}.png"), (left, 0))
            rows.append(f"{number}.png,{label},{left},0,{left + 320},320")
        pair.save(tmp_path / f"{number}.png")
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    cli("fit", "boxes.csv", "-o", "m.crl", "--backbone", "fast", cwd=tmp_path)
    assert Classifier.load(tmp_path / "m.crl").predict(shapes / "test/star/0.png")[0].label == "-1"
    (tmp_path / "answers.csv").write_text(cli("predict", "m.crl", "boxes.csv", "--format", "csv", cwd=tmp_path).stdout)
    assert Classifier.from_folder(tmp_path / "answers.csv", backbone="fast").classes == {"-1": 4, "=home": 4}
