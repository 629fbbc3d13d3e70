"""The task through its doors, on real weights."""

import csv
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

from classrep import Classifier, ClassrepError, Item, Settings, explain, export_onnx
from classrep.features.runtime import open_session

GUIDE = Path(__file__).parents[2] / "docs/inspection.md"
BLOT = (110, 100, 134, 124)


def overlaps(first, second):
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def file_bytes(model):
    model.write(stream := io.BytesIO())
    return stream.getvalue()


def test_a_defect_is_boxed_and_a_good_part_is_quiet(inspector, plates):
    bad, good = inspector.predict([plates / "test/blot/0.png", plates / "test/good/20.png"])
    assert (bad.label, good.label, good.regions) == ("defect", "good", ())
    assert bad.defect_score > 1 > good.defect_score
    assert bad.familiarity < 0.05 < good.familiarity
    assert overlaps(bad.regions[0], BLOT) and bad.regions[0][0] > 60
    assert bad.defect_map.shape == (6, 10)
    assert list(bad.to_dict()) == ["path", "label", "defect_score", "familiarity", "regions"]
    hot, quiet = (explain(inspector, each.path).heats[0].values for each in (bad, good))
    assert hot.max() == 1 and quiet.mean() < 0.02


def test_regions_are_in_the_pixels_of_the_upright_whole_image(inspector, plate, tmp_path):
    large, exif = plate(50, BLOT).resize((2000, 1500), Image.Resampling.BICUBIC), Image.Exif()
    exif[274] = 6
    large.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.jpg", exif=exif, quality=95)
    (canvas := Image.new("RGB", (900, 700))).paste(plate(50, BLOT), (600, 400))
    sideways, boxed = inspector.predict([tmp_path / "sideways.jpg", Item(canvas, box=(600, 400, 800, 550))])
    assert overlaps(sideways.regions[0], np.multiply(BLOT, 10)) and sideways.regions[0][0] > 600
    assert overlaps(boxed.regions[0], np.add(BLOT, (600, 400) * 2)) and boxed.regions[0][0] > 660


def test_a_part_that_always_lies_one_way_is_a_defect_when_turned(inspector, plate):
    assert inspector.info()["turns"] == 0
    assert inspector.predict(plate(60).rotate(180))[0].label == "defect"


def test_parts_that_lie_any_way_use_turned_images(plate):
    images = [plate(seed, size=(112, 112)).transpose(seed % 7) for seed in range(7)]
    model = Classifier(task="inspect", size=84).fit(images)
    assert model.info()["turns"] >= 5
    assert model.predict(plate(30, size=(112, 112)))[0].label == "good"


def test_a_burst_counts_once_so_other_good_parts_still_pass(plate):
    noise = np.random.default_rng(0).integers(-2, 3, (3, 150, 200, 1))
    images = [(np.asarray(plate(seed)) + each).astype(np.uint8) for seed in range(6) for each in noise]
    model = Classifier(task="inspect", size=84).fit(images)
    assert model.info()["held_out_images"] == 6
    assert [answer.label for answer in model.predict(map(plate, range(40, 50)))].count("good") >= 8


def test_one_good_image_gives_answers_and_says_that_its_limit_is_a_guess(plate):
    model = Classifier(task="inspect", size=84).fit([plate(0)])
    bad, good = model.predict([plate(1, BLOT), plate(2)])
    assert bad.defect_score > good.defect_score and good.familiarity is None
    with pytest.raises(ClassrepError, match="only a guess"):
        export_onnx(model)


def test_order_merging_and_files_change_nothing(plate, tmp_path):
    good, bad = list(map(plate, range(4))), [plate(9, BLOT)]
    whole = Classifier(task="inspect", size=56).fit(good + bad, ["good"] * 4 + ["blot"])
    first, second = (Classifier(whole.space, task="inspect").fit(own) for own in (good[:1:-1], good[:3]))
    second.add(bad, label="spot")
    second.rename("spot", "blot")
    first.merge(second).save(tmp_path / "m.crl")
    assert file_bytes(Classifier.load(tmp_path / "m.crl")) == file_bytes(whole)
    assert Classifier.load(tmp_path / "m.crl").info() == whole.info()
    assert Classifier.load(tmp_path / "m.crl", editable=False).predict(bad) == whole.predict(bad)
    assert first.remove(images=good[3]).removed == first.remove("blot").removed == 1
    assert file_bytes(first) == file_bytes(second.fit(good[:3]))


def test_a_defect_example_raises_its_kind_and_is_never_a_good_reference(inspector, plate):
    def faint(seed, left):
        ImageDraw.Draw(image := plate(seed)).line([left, 90, left + 30, 130], (120, 120, 120), 4)
        return image

    tests = [faint(seed, seed) for seed in range(100, 150, 10)]
    before = [answer.defect_score for answer in inspector.predict(tests)]
    examples = [faint(seed, 120) for seed in range(3)]
    inspector.add(examples, label="good")
    inspector.add(examples, label="scratch")
    assert np.mean([answer.defect_score for answer in inspector.predict(tests)]) > 1.05 * np.mean(before)
    assert [answer.label for answer in inspector.predict(examples)] == ["defect"] * 3
    assert inspector.add(examples[0], label="good", move=True).removed == 1
    assert inspector.classes == {"good": 23, "scratch": 2}


def test_evaluation_agrees_with_scikit_learn_and_judges_maps(inspector, plates):
    result = inspector.evaluate(plates / "test", masks=plates / "masks")
    truth = [each.item.label != "good" for each in result.inspected]
    assert result.auroc == pytest.approx(roc_auc_score(truth, [each.score for each in result.inspected]))
    assert (result.caught, result.by_kind["blot"].images, result.maps.first_box_touches) == (1, 4, 1)
    assert result.maps.images == 4 and result.maps.pixel_auroc > 0.98
    assert result.false_rejects <= 1 / 6
    assert inspector.evaluate(plates / "test/good").auroc is None
    with pytest.raises(ClassrepError, match="no mask for any defect"):
        inspector.evaluate(plates / "test", masks=plates / "test/good")


@pytest.fixture(scope="module")
def tiled(plate):
    images = [plate(seed, size=(420, 300)) for seed in range(4)]
    return Classifier(task="inspect", size=56, smallest_defect=12).fit(images)


def test_tiles_find_a_mark_that_is_far_smaller_than_a_patch_would_be(tiled, plate):
    mark = (300, 250, 312, 262)
    (answer,) = tiled.predict(plate(9, mark, (420, 300)))
    assert answer.defect_map.shape == (26, 36)
    assert overlaps(answer.regions[0], mark) and answer.regions[0][2] - answer.regions[0][0] <= 60
    (refused,) = tiled.predict(Image.new("L", (7000, 7000)))
    assert "`smallest_defect` 15 or more" in refused.error


def test_the_export_gives_the_same_maps_whole_and_in_tiles(tiled, plate):
    """It differs only by keeping the good patches in 8 bits."""
    tiled.add(plate(8, BLOT, (420, 300)), label="blot")
    session = open_session(export_onnx(tiled), threads=1)
    for size in ((420, 300), (500, 130), (40, 30)):
        image = plate(7, (20, 10, 34, 24), size)
        defect, score, values = session.run(["defect", "defect_score", "defect_map"], {"image": np.asarray(image)})
        (answer,) = tiled.predict(image)
        assert (bool(defect[0]), values.shape) == (answer.label == "defect", answer.defect_map.shape)
        assert score[0] == pytest.approx(answer.defect_score, rel=0.01)
        assert np.corrcoef(values.ravel(), answer.defect_map.ravel())[0, 1] > 0.99


def test_pytorch_gives_the_same_map_for_an_image_that_is_not_square(inspector, plates, tmp_path):
    inspector.save(tmp_path / "m.crl")
    other = Classifier.load(tmp_path / "m.crl", settings=Settings(device="torch-cpu"))
    ours, theirs = (each.predict(plates / "test/blot/0.png")[0] for each in (inspector, other))
    assert theirs.defect_score == pytest.approx(ours.defect_score, rel=0.1)
    assert np.corrcoef(ours.defect_map.ravel(), theirs.defect_map.ravel())[0, 1] > 0.97


def test_the_guide(plates, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(plates, "parts")
    for folder in ("test", "masks"):
        Path("parts", folder, "blot").rename(Path("parts", folder, "scratch"))
    printed = []
    for line in re.findall(r"(?m)^\$ classrep (.*)", GUIDE.read_text()):
        words = shlex.split(line)
        if words[0] != "demo":
            printed.append(command(*words, *(["--size", 84] if words[0] == "fit" else [])))
    assert "a pass rate of up to 95.2% can be promised" in printed[0]
    assert any("Of 4 defective parts, 100.0%" in each for each in printed)
    assert "Defects that were caught" in Path("report.html").read_text()
    assert Classifier.load("parts.crl").classes == {"good": 20, "scratch": 4}
    figures = json.loads(command("evaluate", "parts.crl", "parts/test", "--json"))
    assert (figures["auroc"], figures["caught"], figures["seen_in_training"]) == (1, 1, 4)
    (row,) = csv.DictReader(io.StringIO(command("predict", "parts.crl", "parts/test/scratch/0.png", "--format", "csv")))
    assert overlaps(list(map(float, row["regions"].split(";")[0].split())), BLOT)
    command("sort", "parts.crl", "parts/test", "-o", "sorted")
    assert {path.name for path in Path("sorted/defect").iterdir()} >= {f"{number}.png" for number in range(4)}


def test_which_images_are_good_is_never_guessed(inspector, plates, tmp_path):
    shutil.copytree(plates / "test/blot", tmp_path / "days/monday")
    with pytest.raises(ClassrepError, match=r"None of the classes \(monday\) is named `good`"):
        Classifier(task="inspect").fit(tmp_path / "days")
    with pytest.raises(ClassrepError, match="may be good or not"):
        inspector.add(plates / "test/blot")
    shutil.copytree(plates / "test/good", tmp_path / "more/Good/tuesday")
    assert inspector.add(tmp_path / "more").added == inspector.add(plates / "test/good").unchanged == 6
    assert inspector.classes == {"good": 26}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda model: Classifier("paper", task="inspect"), "can't inspect. Choose one of default, fast, best"),
        (lambda model: Classifier(smallest_defect=20), "is for the task inspect"),
        (lambda model: Classifier(task="inspect", smallest_defect=0), "Give 3 pixels or more"),
        (lambda model: Classifier(model.space), "features of an inspection"),
        (lambda model: Classifier(task="inpsect"), "Choose from: classify, inspect, multi-label"),
        (lambda model: model.merge(Classifier("fast")), "different tasks"),
        (lambda model: model.merge(Classifier(task="inspect", size=112, smallest_defect=9)), "different feature"),
        (lambda model: model.rename("good", "fine"), "Rename only kinds of defect"),
        (lambda model: model.rank([], "good"), "only good or defect"),
        (lambda model: model.predict_features(np.ones((1, 768))), "needs the images"),
        (lambda model: export_onnx(model, head_only=True), "needs the image itself"),
    ],
)
def test_what_does_not_apply_is_refused(inspector, action, message):
    with pytest.raises(ClassrepError, match=message):
        action(inspector)


def test_a_rate_beyond_the_images_says_what_can_be_promised(inspector, plates, caplog):
    inspector.predict(plates / "test/good/20.png", pass_rate=0.99)
    assert "95.2% can be promised" in caplog.text and "99 unrelated good images" in caplog.text


def test_a_classifier_of_one_class_points_to_inspection(shapes):
    model = Classifier("fast").fit(shapes / "train/star", "star")
    assert "inspect" in str(model.fitted.account(by_class=False))


def test_a_stored_inspection_gives_the_same_answers():
    """int8 rounds a little otherwise on another CPU."""
    fixtures = Path(__file__).parents[1] / "fixtures"
    model = Classifier.load(fixtures / "v2/inspection.crl")
    answers = model.predict([fixtures / "images" / name for name in ("large.jpg", "tiny.png", "house.png")])
    assert (model.classes, model.space.digest[:16]) == ({"good": 3, "odd": 1}, "aff5debcb715c034")
    assert [answer.defect_score for answer in answers] == pytest.approx([0.277, 0.246, 0.001], abs=0.08)
    assert model.with_bank(model.bank.remove(["odd"])).info()["held_out_images"] == 3
