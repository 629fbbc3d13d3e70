"""The page's flows, in Chromium."""

import csv
import shutil
import zipfile
from collections import Counter

import pytest
from browsing import (
    accept_group,
    button,
    choose_files,
    drop,
    expect_classes,
    expect_saved,
    open_view,
    pick,
    told,
    truth_of,
)
from PIL import Image
from playwright.sync_api import expect

from classrep import Classifier


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value.path()


def test_from_a_card_to_sorted_folders(service, page, card, tmp_path):
    before, labelled = sorted(card.rglob("*")), Counter()
    page.goto(service(tmp_path / "new.crl", card))
    while len(labelled) < 3:
        labelled.update(dict([accept_group(page)]))
    expect_saved(tmp_path / "new.crl", labelled)

    page.reload()
    expect_classes(page, ["house", "star", "target"])
    expect(page.locator("#summary")).to_contain_text(f"{labelled.total()} labelled")
    open_view(page, "Images")
    expect(page.locator("#selected")).to_have_text("36 images")
    page.locator("#kinds").get_by_role("button", name="Labelled").first.click()
    expect(page.locator("#selected")).to_have_text(f"{labelled.total()} images")
    expect(page.locator("#grid .tag.own")).to_have_count(page.locator("#grid .tile").count())

    open_view(page, "Finish")
    with downloaded(page, "Download CSV").open() as table:
        rows = list(csv.DictReader(table))
    assert Counter(row["by"] for row in rows) == Counter(user=labelled.total(), model=36 - labelled.total())
    assert all(row["label"] == truth_of(row["path"]) and (card / row["path"]).exists() for row in rows)
    button(page, "Copy into folders").click()
    told(page, "36 new files")
    assert all(path.parent.name in (truth_of(path.name), "_unknown", "_unsure") for path in tmp_path.glob("sorted/*/*"))
    assert Classifier.load(downloaded(page, "Download model")).classes == labelled
    assert sorted(card.rglob("*")) == before
    page.click("text=API")
    expect(page.get_by_role("heading", name="POST /v1/predict")).to_be_visible()


def test_review_takes_one_key_an_image_and_undo_brings_it_back(service, page, model_file, shapes):
    page.goto(f"{service(model_file, shapes / 'test')}#review")
    expect(page.locator("#activity")).to_have_text("Saved")
    name, keys, asked = page.locator(".panel > .facts"), {"house": "1", "star": "2", "target": "3"}, []
    for _ in range(6):
        expect(page.locator(".answers button").first).to_be_visible()
        asked.append((name.inner_text(), page.locator(".panel h2").inner_text()))
        page.keyboard.press(keys[asked[-1][0].partition("/")[0]])
        expect(name).not_to_have_text(asked[-1][0])
    assert [why for _, why in asked].count("Spot check") == 2
    expect(page.locator("#estimate")).to_contain_text("right")
    page.keyboard.press("Control+z")
    expect(name).to_have_text(asked[-1][0])
    expect_saved(model_file, Counter(house=8, star=8, target=8) + Counter(n.partition("/")[0] for n, _ in asked[:5]))


def test_the_grid_selects_filters_searches_and_shows_any_format(service, page, model_file, card, shapes):
    Image.open(shapes / "later/face/0.png").save(card / "face-0.tiff")
    pytest.importorskip("pillow_heif").from_pillow(Image.open(shapes / "later/face/1.png")).save(card / "face-1.heic")
    page.goto(service(model_file, card))
    expect(page.locator("#activity")).to_have_text("Saved")
    open_view(page, "Images")
    page.fill("#file-search", "face")
    tiles = page.locator("#grid .tile")
    expect(tiles.locator(".tag")).to_have_text(["unknown"] * 2)
    for picture in tiles.locator("img").all():
        expect(picture).to_have_js_property("naturalWidth", 320)

    page.fill("#file-search", "star-test")
    expect(tiles).to_have_count(4)
    page.locator("#grid [title$='star-test0.png']").click()
    page.locator("#grid [title$='star-test2.png']").click(modifiers=["Shift"])
    page.keyboard.press("2")
    told(page, "Labelled 3 images as star.")
    expect(tiles.locator(".tag.own")).to_have_count(3)
    looks = [
        tiles.locator(tag).first.evaluate("n => getComputedStyle(n).borderStyle") for tag in (".own", ".tag:not(.own)")
    ]
    assert looks == ["solid", "dashed"]

    page.locator("#grid [title$='star-test0.png']").dblclick()
    expect(page.locator("#viewer")).to_contain_text("1 of 4")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer .panel > .facts")).to_contain_text("star-test1.png")
    button(page.locator("#viewer"), "Find similar").click()
    expect(page.locator("#selected")).to_have_text("38 images")
    in_order = (
        "nodes => nodes.sort((a, b) => a.offsetTop - b.offsetTop || a.offsetLeft - b.offsetLeft).map(n => n.title)"
    )
    expect(page.locator("#grid .tile:not([title])")).to_have_count(0)
    assert [truth_of(title) for title in tiles.evaluate_all(in_order)[:8]] == ["star"] * 8
    page.locator("#classes .name", has_text="house").click()
    expect(page.locator("#narrowing")).to_have_text("house ×")  # noqa: RUF001
    expect(page.locator("#grid .tile:not([title*='house'])")).to_have_count(0)


def test_a_long_list_has_nodes_only_for_what_is_in_sight(service, page, model_file, shapes):
    ids = [f"{number:016x}" for number in range(50_000)]
    page.route("**/pile/images?*", lambda route: route.fulfill(json=ids))
    page.goto(f"{service(model_file, shapes / 'test')}#images")
    expect(page.locator("#selected")).to_have_text("50,000 images")
    page.locator("#scroller").evaluate("node => node.scrollTop = node.scrollHeight")
    expect(page.locator(f"[data-id='{ids[-1]}']")).to_be_in_viewport()
    assert page.locator("#grid .tile").count() < 100
    button(page, "Select all").click()
    expect(page.locator("#selected")).to_have_text("50,000 selected")


def test_next_weeks_card_shows_its_new_kind_first(service, page, model_file, shapes, tmp_path):
    shutil.copytree(shapes / "test", tmp_path / "card")
    shutil.copytree(shapes / "later/face", tmp_path / "card/face")
    page.goto(service(model_file, tmp_path / "card"))
    expect(page.locator(".group").first).to_contain_text("Perhaps a new kind")
    assert page.locator(".group .tile").first.get_attribute("title").startswith("face/")


def test_uploads_make_a_pile_that_ends_in_a_zip_and_can_be_deleted(service, page, card, tmp_path):
    page.goto(service(tmp_path / "new.crl"))
    choose_files(page, button(page, "Choose images"), card.glob("DCIM/*/*"))
    told(page, "Added 36 images to the pile.")
    name, count = accept_group(page)
    open_view(page, "Finish")
    members = zipfile.ZipFile(downloaded(page, "Download as a zip")).namelist()
    assert len(members) == 36
    assert sum(member.startswith(f"{name}/{name}-") for member in members) >= count
    button(page, "Delete the uploads").click()
    button(page, "Delete them").click()
    told(page, "Deleted")
    assert not list(tmp_path.glob("new.crl.work/**/*.png"))
    expect_saved(tmp_path / "new.crl", {name: count})
    open_view(page, "Groups")
    expect(button(page, "Choose images")).to_be_visible()


def test_the_camera_gives_live_answers_and_examples(service, page, model_file):
    page.goto(service(model_file))
    page.click("#start-camera")
    expect(page.locator("#live b")).to_be_visible()
    page.click("#camera-class")
    pick(page, "test card")
    page.locator("#record").hover()
    page.mouse.down()
    expect(page.locator("#record")).not_to_have_text("Hold to record")
    page.wait_for_function("() => parseInt(document.getElementById('record').textContent.slice(11)) > 2")
    page.mouse.up()
    expect(page.locator("#live b")).to_have_text("test card")
    open_view(page, "Finish")
    page.wait_for_function("() => !document.querySelector('video').srcObject.active")


def test_a_read_only_service_asks_for_the_token_and_only_answers(service, page, model_file, shapes):
    page.goto(service(model_file, token="secret", edits=False))
    page.fill("#token", "secret")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("3 classes · 24 images")
    expect(page.locator("#tabs a:visible")).to_have_text(["Try", "Finish"])
    drop(page, page.locator("#try-files"), [shapes / "train/star/0.png", shapes / "later/face/0.png"])
    expect(page.locator("figure b")).to_have_text(["star", "Unknown"])
    expect(page.locator("figure button, #classes button")).to_have_count(0)
    assert list(model_file.parent.iterdir()) == [model_file]


def test_every_view_fits_a_phone(service, page, model, card, tmp_path):
    model.rename("star", "a class whose name goes on" * 6)
    model.save(tmp_path / "long.crl")
    page.set_viewport_size({"width": 390, "height": 780})
    page.goto(service(tmp_path / "long.crl", card))
    expect(page.locator("#activity")).to_have_text("Saved")
    ready = {
        "Groups": ".group .tile[title]",
        "Review": ".answers button",
        "Images": "#grid .tag",
        "Try": ".drop",
        "Finish": "#sort",
    }
    for view, selector in ready.items():
        open_view(page, view)
        expect(page.locator(selector).first).to_be_visible()
        assert page.evaluate("[...document.querySelectorAll('html, main > *')].every(n => n.scrollWidth <= 390)"), view
