"""The page and the routes with the other two tasks, in Chromium."""

import csv
import io
import shutil

import httpx
import pytest
from browsing import button, choose_files, drop, expect_saved, open_view, told
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from classrep import Classifier, ClassrepError


def row_schema(address):
    return httpx.get(f"{address}openapi.json", trust_env=False).json()["components"]["schemas"]["PredictionRow"]


def test_number_keys_toggle_the_labels_of_a_multi_label_model(service, page, shapes, tmp_path):
    images = [path for path in sorted(shapes.glob("train/*/*")) if int(path.stem) < 4]
    model = Classifier("fast", task="multi-label").fit(images, [[path.parent.name] for path in images])
    model.save(path := tmp_path / "sets.crl")
    (tmp_path / "card").mkdir()
    for name in ("house", "star"):
        shutil.copy(shapes / f"test/{name}/0.png", tmp_path / f"card/{name}.png")
    page.goto(address := service(path, tmp_path / "card"))
    assert set(row_schema(address)["required"]) == {"path", "labels", "probabilities"}
    expect(page.locator("#activity")).to_have_text("Saved")
    open_view(page, "Images")
    (star := page.locator("#grid [title='star.png']")).click()
    for key, labels in (("2", "star"), ("1", "house, star"), ("3", "house, star, target"), ("1", "star, target")):
        page.keyboard.press(key)
        expect(star.locator(".own bdi")).to_have_text(labels)
    expect_saved(path, {"house": 4, "star": 5, "target": 5})

    # Review starts from the guesses, and stores nothing until they are confirmed.
    open_view(page, "Review")
    expect(page.locator(".answers [aria-pressed=true] bdi")).to_have_text(["house"])
    page.keyboard.press("1")
    expect(page.locator(".answers .primary")).to_contain_text("Confirm 0 labels")
    page.keyboard.press("Enter")
    told(page, "having none of the labels")
    table = httpx.get(f"{address}v1/pile/answers.csv", trust_env=False, timeout=60).text
    rows = csv.DictReader(io.StringIO(table))
    assert [(row["path"], row["labels"], row["by"]) for row in rows] == [
        ("house.png", "", "user"),
        ("star.png", "star;target", "user"),
    ]

    button(page, "Edit house").click()
    button(page, "Remove the class").click()
    told(page, "Removed house.")
    for _ in range(6):
        with page.expect_response("**/pile/undo"):
            page.click("#undo")
        told(page, "Undid")
    expect(page.locator("#undo")).to_be_disabled()
    expect_saved(path, model.classes)
    httpx.get(f"{address}v1/classes", trust_env=False, timeout=60)  # Waits for the file.
    assert Classifier.load(path).bank.records == model.bank.records
    open_view(page, "Try")
    choose_files(page, page.locator("#try-files"), [shapes / "test/target/0.png"])
    expect(page.locator("figure b")).to_have_text("target")


@pytest.fixture
def plates(tmp_path):
    """Eight good plates, and one with a stain near its top right corner."""
    for number in range(9):
        plate = Image.new("RGB", (400, 300), (150 + number, 150, 160))
        (pen := ImageDraw.Draw(plate)).ellipse((120 + number, 70, 280 + number, 230), outline="white", width=8)
        if number == 8:
            pen.ellipse((310, 30, 360, 80), fill="darkred")
        plate.save(tmp_path / f"{number}.png")
    return sorted(tmp_path.glob("*.png"))


def test_an_inspection_takes_examples_and_shows_where_the_defect_is(service, page, command, plates, tmp_path):
    page.goto(address := service(path := tmp_path / "parts.crl", blank=Classifier("fast", task="inspect")))
    assert {"defect_score", "regions"} <= set(row_schema(address)["required"])
    expect(page.locator("#tabs a:visible")).to_have_text(["Try", "Finish"])
    choose_files(page, button(page, "Add images to good"), plates[:3] + plates[4:8])
    told(page, "Added 7 examples of good.")
    drop(page, page.locator("#try-files"), [plates[3], plates[8]])
    expect(page.locator("figure b")).to_have_text(["good", "defect"])

    good, defect = page.locator("figure").all()
    expect(good.locator(".region")).to_have_count(0)
    picture, box = defect.locator("img").bounding_box(), defect.locator(".region").first.bounding_box()
    for start, length, stain in (("x", "width", 335 / 400), ("y", "height", 55 / 300)):
        assert box[start] < picture[start] + stain * picture[length] < box[start] + box[length]
        assert box[length] < picture[length] * 0.6
    hottest = (
        "c => Math.max(...c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter((_, n) => n % 4 == 3))"
    )
    assert good.locator("canvas").evaluate(hottest) < defect.locator("canvas").evaluate(hottest) / 2

    button(defect, "defect").click()
    expect_saved(path, {"defect": 1, "good": 7})
    button(page.locator("#messages"), "Undo").click()
    expect_saved(path, {"good": 7})
    with pytest.raises(ClassrepError, match="inspection model can't label"):
        command("label", tmp_path, "-o", path)
