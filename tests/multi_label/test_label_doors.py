"""The task through the shared code, on drawings and the real network."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from classrep import Classifier, ClassrepError, Item, audit_labels, explain, export_onnx
from classrep.analysis.multi_label_pages import audit_page

GUIDE = Path(__file__).parents[2] / "docs/multi-label.md"


def shown(model):
    return {key: record.shown for key, record in model.bank.records.items()}


def test_it_finds_the_shapes_and_says_where(tagger, scenes):
    folder, boxes = scenes
    result = tagger.evaluate(folder / "test.csv")
    assert (result.images, result.mean_ap > 0.95, result.macro_f1 > 0.85) == (12, True, True)
    name = max(list(boxes)[-12:], key=lambda name: len(boxes[name]))
    heats = {heat.caption.split()[0]: heat.values for heat in explain(tagger, folder / name).heats}
    assert heats.keys() == boxes[name].keys()
    for label, (left, top, right, bottom) in boxes[name].items():
        y, x = (np.argwhere(heats[label] == heats[label].max()).mean(axis=0) + 0.5) * 168 / len(heats[label])
        assert (left <= x <= right, top <= y <= bottom) == (True, True)


def test_the_export_and_ready_features_answer_as_images_do(tagger, scenes):
    paths = sorted(scenes[0].glob("*.png"))[-4:]
    embedded, labels = tagger.embed(paths), np.array(tagger.fitted.labels)
    whole, head = (onnxruntime.InferenceSession(export_onnx(tagger, head_only=only)) for only in (False, True))
    rows = zip(paths, embedded.features, tagger.predict(paths), tagger.predict_features(embedded), strict=True)
    for path, features, expected, ready in rows:
        assert ready.probabilities == pytest.approx(expected.probabilities, abs=1e-5)
        for session, inputs in ((whole, {"image": np.asarray(Image.open(path))}), (head, {"features": features})):
            chances, present = session.run(["probabilities", "present"], inputs)
            assert dict(zip(labels, chances, strict=True)) == pytest.approx(expected.probabilities, abs=1e-4)
            assert set(labels[present]) == set(expected.labels)


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_its_own_answers_fit_again_whatever_the_labels(tagger, scenes, command, tmp_path, ending):
    tagger.rename("house", "house; or hut")
    tagger.rename("star", "=star, pointed")
    tagger.save(tmp_path / "m.crl")
    (tmp_path / "broken.png").write_bytes(b"junk")
    table = scenes[0] / "test.csv"
    command("predict", tmp_path / "m.crl", table, tmp_path / "broken.png", "-o", tmp_path / f"answers.{ending}")
    again = Classifier(tagger.space, task="multi-label").fit(tmp_path / f"answers.{ending}")
    assert sorted(map(sorted, shown(again).values())) == sorted(sorted(each.labels) for each in tagger.predict(table))


def test_class_folders_join_copies_and_name_the_option_without_it(tagger, scenes, tmp_path):
    for name, own in list(scenes[1].items())[:-12]:
        for label in own or ["_no-labels"]:
            (tmp_path / label).mkdir(exist_ok=True)
            shutil.copy(scenes[0] / name, tmp_path / label / f"{label}-{name}")
    model = Classifier(tagger.space, task="multi-label").fit(tmp_path)
    assert model.bank.is_same(tagger.bank)
    assert (model.evaluate(tmp_path).images, model.last_change.added) == (32, 32)
    with pytest.raises(ClassrepError, match="multi-label"):
        Classifier("dinov2", size=28).fit(tmp_path)


def test_boxes_reach_the_bank_and_predict_takes_each_image_once(tagger, scenes, tmp_path):
    folder, boxes = scenes
    name = max(boxes, key=lambda name: len(boxes[name]))
    rows = "".join(f"{folder / name},{label},{','.join(map(str, box))}\n" for label, box in boxes[name].items())
    (tmp_path / "boxes.csv").write_text("path,label,left,top,right,bottom\n" + rows)
    (answer,) = tagger.predict(tmp_path / "boxes.csv")
    assert (answer.box, tagger.predict(Item(folder / name, box=(0, 0, 50, 50)))[0].box) == (None, (0, 0, 50, 50))
    (record,) = tagger.fit(tmp_path / "boxes.csv").bank.records.values()
    for label, *edges in record.places:
        assert np.array(edges) * 168 / 255 == pytest.approx(boxes[name][label], abs=1)
    assert len(record.places) == 3


def test_edits_on_the_command_line(tagger, tagger_file, scenes, command):
    image = scenes[0] / "00.png"
    (key,) = tagger.embed(image).ids.tolist()

    def after(*arguments):
        command(arguments[0], tagger_file, *arguments[1:])
        return shown(Classifier.load(tagger_file)).get(key)

    assert after("add", image, "--label", "sun;sky") == {"sun", "sky", *scenes[1]["00.png"]}
    assert after("add", image, "--label", '["a;b", "star"]', "--move") == {"a;b", "star"}
    assert after("rename", "a;b", "house", "--merge") == {"house", "star"}
    assert after("remove", "house") == {"star"}
    assert after("add", image, "--label", "[]", "--move") == set()
    assert after("remove", "--images", image) is None


def test_class_and_rank(tagger, tagger_file, scenes, command):
    table = scenes[0] / "test.csv"
    rows = list(
        csv.DictReader(command("predict", tagger_file, table, "--class", "star", "--format", "csv").splitlines())
    )
    assert (list(rows[0])[:3], {row["labels"] for row in rows}) == (
        ["path", "labels", "probability_star"],
        {"", "star"},
    )
    chances = sorted((each.probabilities["star"] for each in tagger.predict(table)), reverse=True)
    assert [each.likeness for each in tagger.rank(table, "star")] == pytest.approx(chances, abs=1e-5)
    with pytest.raises(ClassrepError, match="no class 'moon'"):
        tagger.predict(table, classes=["moon"])


def test_what_does_not_suit_the_task_is_refused(tagger, fitted, scenes):
    for options, message in [({"backbone": "paper"}, "backbones default"), ({"head": "cosine"}, "one head")]:
        with pytest.raises(ClassrepError, match=message):
            Classifier(task="multi-label", **options)
    with pytest.raises(ClassrepError, match="different tasks"):
        tagger.merge(fitted)
    with pytest.raises(ClassrepError, match="None of the images has a label"):
        tagger.fit([scenes[0] / "00.png"], [[]])
    with pytest.raises(ClassrepError, match="already a class 'star'"):
        tagger.add(scenes[0] / "00.png", label=["Star"])


def test_the_audit_finds_planted_mistakes_and_its_page_mends_them(tagger, scenes, tmp_path, page):
    folder, boxes = scenes
    labels = {name: set(own) for name, own in boxes.items()}
    lacking = next(name for name in labels if "star" in labels[name])
    extra = next(name for name in labels if "house" not in labels[name])
    labels[lacking].remove("star")
    labels[extra].add("house")
    items = [Item(str(folder / name), labels=tuple(own)) for name, own in labels.items()]
    audit = audit_labels(items, backbone=tagger.space, against=folder / "43.png")
    assert (Path(audit.missing[0].item.path).name, audit.missing[0].label) == (lacking, "star")
    assert (Path(audit.wrong[0].item.path).name, audit.wrong[0].label) == (extra, "house")

    (tmp_path / "audit.html").write_text(audit_page(audit, "Audit"))
    page.goto((tmp_path / "audit.html").as_uri())
    for section in ("missing", "wrong"):
        page.locator(f"#{section} .card button[value=change]").first.click()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "corrected.csv")
    corrected = {Path(item.path).name: set(item.labels) for item in tagger.steps.items(tmp_path / "corrected.csv")}
    leaked = {Path(item.path).name for item in audit.leaked}
    assert "43.png" in leaked
    assert corrected == {name: set(own) for name, own in boxes.items() if name not in leaked}


def test_the_commands_of_the_guide(scenes, shapes, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(scenes[0], tmp_path / "work"))
    shutil.copytree(shapes / "later/face", "zebras")
    shutil.copytree(shapes / "test/star", "new-photos")
    shutil.copy("01.png", "photo.png")
    printed = {}
    for line in re.findall(r"^classrep (.*?)(?: +#.*)?$", GUIDE.read_text(), re.MULTILINE):
        arguments = shlex.split(line)
        small = ["--size", "126"] if arguments[0] in ("fit", "audit") else []
        printed[arguments[0]] = command(*arguments, *small)
    assert printed.keys() >= {"fit", "predict", "add", "evaluate", "explain", "audit", "export"}
    assert "mean average precision" in printed["evaluate"]
    assert "zebra" in json.loads(command("info", "tags.crl", "--json"))["thresholds"]
    assert "Surest mistakes" in Path("report.html").read_text()
    assert len(Classifier(task="multi-label").steps.items("corrected.csv")) == 32


def test_a_correction_that_takes_a_label_s_last_image_says_so(tagger, scenes, caplog):
    tagger.add(scenes[0] / "43.png", label="moon")
    tagger.add(scenes[0] / "43.png", label="star", move=True)
    assert "moon" not in tagger.classes and "The label moon is gone" in caplog.text
