"""The slips and accidents that the page must prevent or forgive, in Chromium."""

import shutil

import httpx
import pytest
from browsing import button, choose_files, drop, expect_classes, expect_saved, open_view, pick, told
from PIL import Image
from playwright.sync_api import expect

from classrep import Classifier
from classrep.sources.names import APART_FOLDERS

START = {"house": 8, "star": 8, "target": 8}


@pytest.fixture
def visit(service, page, model_file):
    def start(folder=None, **policy):
        page.goto(service(model_file, folder, **policy))
        expect_classes(page, list(START))

    return start


def new_class(page, name, paths):
    button(page, "New class").click()
    with page.expect_file_chooser() as chooser:
        pick(page, name)
    chooser.value.set_files(list(paths))


def try_one(page, path):
    choose_files(page, page.locator("#try-files"), [path])
    return page.locator("figure").first


def test_a_removed_class_can_be_restored_after_other_edits(visit, page, model_file, shapes):
    visit()
    button(page, "Edit star").click()
    button(page, "Remove the class").click()
    expect_classes(page, ["house", "target"])
    choose_files(page, button(page, "Add images to house"), [shapes / "test/house/0.png"])
    told(page, "Labelled 1 image as house.")
    page.click("text=Removed classes")
    button(page, "Restore star").click()
    expect_saved(model_file, START | {"house": 9})


def test_a_mistaken_example_can_be_taken_out(visit, page, model_file, shapes):
    visit(shapes / "train")
    expect(page.locator("#activity")).to_have_text("Saved")
    page.locator("#classes .name", has_text="star").click()
    page.locator("#grid [title='star/3.png']").click()
    button(page, "Clear label").click()
    expect_saved(model_file, START | {"star": 7})
    page.click("#undo")
    expect_saved(model_file, START)


def test_classes_are_renamed_merged_and_searched(service, page, model, shapes, tmp_path):
    model.add(sorted(shapes.glob("later/face/*")), [f"Visage {number}" for number in range(8)])
    model.save(path := tmp_path / "many.crl")
    page.goto(service(path))
    button(page, "Edit star").click()
    pick(page, "<img src=x> étoile")
    page.fill("#class-search", "ETOI")
    expect_classes(page, ["<img src=x> étoile"])
    page.fill("#class-search", "")
    button(page, "Edit target").click()
    button(page, "Merge into another class…").click()
    pick(page, "hou")
    others = {f"Visage {number}": 1 for number in range(8)}
    expect_saved(path, others | {"<img src=x> étoile": 8, "house": 16})
    page.reload()
    for story in ("Undid: Merged", "Undid: Renamed"):
        page.click("#undo")
        told(page, story)
    expect_saved(path, others | START)


def test_a_photo_starts_a_class_and_the_down_key_saves_nothing(visit, page, model_file, shapes):
    visit()
    other = button(try_one(page, shapes / "later/face/0.png"), "Another or a new class…")
    other.press("ArrowDown")
    other.click()
    page.keyboard.press("ArrowDown")
    expect(page.locator("dialog [aria-selected=true]")).to_contain_text("house")
    assert not model_file.with_name("m.crl.work").exists()
    pick(page, "face")
    expect(page.locator("figure")).to_contain_text("Now an example of face")
    expect_saved(model_file, START | {"face": 1})


def test_a_stale_card_does_not_bring_back_a_removed_class(visit, page, model_file, shapes):
    visit()
    star = button(try_one(page, shapes / "test/star/0.png"), "star")
    expect(star).to_be_visible()
    page.route("**/v1/pile", lambda route: None)  # The page hears nothing of the removal.
    httpx.delete(f"{page.url}v1/classes/star", trust_env=False).raise_for_status()
    star.click()
    told(page, "There is no class star")
    assert Classifier.load(model_file).classes == {"house": 8, "target": 8}


def test_a_finishing_upload_leaves_the_name_that_is_being_typed(visit, page, shapes):
    visit(shapes / "test")
    held = []
    page.route("**/pile/uploads", lambda route: held.append(route))
    with page.expect_request("**/pile/uploads"):
        new_class(page, "face", shapes.glob("later/face/*"))
    name = page.locator(".group input").first
    name.press_sequentially("half a na")
    held[0].continue_()
    expect_classes(page, ["face", *START])
    expect(page.locator("#activity")).to_have_text("Saved")
    expect(name).to_have_value("half a na")
    expect(name).to_be_focused()


def test_a_number_key_labels_the_group_on_the_screen_and_then_the_next(visit, page, shapes):
    visit(shapes / "test")
    expect(page.locator(".group").nth(2)).to_be_attached()
    first, second, third = page.query_selector_all(".group")[:3]
    first.query_selector(".tile").focus()
    # The focus is in a group above the screen, and the top of the one in sight is cut off.
    second.evaluate("card => ((card.style.minHeight = '200vh'), card.scrollIntoView({ block: 'center' }))")
    page.keyboard.press("1")
    second.wait_for_element_state("hidden")
    first.scroll_into_view_if_needed()
    for key, group in (("2", first), ("3", third)):
        page.keyboard.press(key)
        group.wait_for_element_state("hidden")


def test_the_same_photos_in_a_second_class_are_moved_with_a_notice(visit, page, model_file, shapes):
    visit()
    drop(page, page.locator("#classes li", has_text="house"), sorted(shapes.glob("train/star/*"))[:3])
    told(page, "Labelled 3 images as house. Moved 3 from star.")
    expect_saved(model_file, START | {"house": 11, "star": 5})
    button(page.locator("#messages"), "Undo").click()
    expect_saved(model_file, START)


def test_a_dropped_folder_of_class_folders_becomes_those_classes(service, page, shapes, tmp_path):
    shutil.copytree(shapes / "test", folder := tmp_path / "mine")
    shutil.copy(folder / "star/0.png", folder / "house/also a star.png")
    for number, apart in enumerate(APART_FOLDERS):
        (folder / apart).mkdir()
        shutil.copy(shapes / f"later/face/{number}.png", folder / apart)
    page.goto(service(tmp_path / "new.crl"))
    drop(page, page.locator("#no-groups h2"), [folder])
    button(page, "Yes, label each image by its folder").click()
    told(page, "Labelled 11 images. Left out 1 image that came under two classes.")
    expect_saved(tmp_path / "new.crl", {"house": 4, "star": 3, "target": 4})


def test_messages_show_where_the_user_is(visit, page, shapes):
    visit()
    choose_files(page, page.locator("#try-files"), shapes.glob("t*/*/*"))
    expect(page.locator("figure")).to_have_count(36)
    page.locator("figure").last.get_by_role("button").first.click()
    expect(page.locator("#try-files")).not_to_be_in_viewport()
    expect(page.locator("#messages div", has_text="image")).to_be_in_viewport(ratio=1)


def test_a_cut_connection_leaves_no_half_class_and_can_be_retried(visit, page, model_file, card):
    visit()
    for path in card.glob("DCIM/*/*"):
        path.write_bytes(path.read_bytes() + b"another photo")
    sent = []

    def cut_the_second(route):
        sent.append(route)
        route.abort() if len(sent) == 2 else route.continue_()

    page.route("**/pile/uploads", cut_the_second)
    new_class(page, "drawing", card.glob("DCIM/*/*"))
    told(page, "The upload stopped after 16 of 36 files. The service can't be reached.")
    assert httpx.get(f"{page.url}v1/classes", trust_env=False).json() == START
    button(page, "Retry").click()
    told(page, "Labelled 36 images as drawing.")
    assert len(sent) == 4
    expect_saved(model_file, START | {"drawing": 36})


def test_a_token_in_another_alphabet_locks_nothing(service, page, model_file, shapes):
    page.goto(service(model_file, shapes / "test", token="secret"))
    for token, cause in (("пароль", "only ASCII"), ("other", "That token is wrong.×")):  # noqa: RUF001
        page.fill("#token", token)
        page.keyboard.press("Enter")
        told(page, cause)
        page.reload()
    page.fill("#token", "secret")
    page.keyboard.press("Enter")
    expect(page.locator(".group img").first).to_have_js_property("naturalWidth", 320)


def test_names_may_hold_any_languages_spaces_and_joiners(visit, page, model_file, shapes):
    visit()
    names = ["grand\u00a0duc", "\u0645\u06cc\u200c\u0631\u0648\u062f", "\U0001f469\u200d\U0001f33e"]
    for number, name in enumerate(names):
        new_class(page, name, [shapes / f"later/face/{number}.png"])
        expect(page.locator("#classes li")).to_have_count(4 + number)
    expect_saved(model_file, START | dict.fromkeys(names, 1))
    face = {"images": (shapes / "later/face/7.png").read_bytes()}
    added = (
        httpx.post(f"{page.url}v1/classes", data={"label": name}, files=face, trust_env=False)
        for name in [*names, "a\nb", "\u200d"]
    )
    assert [response.status_code for response in added] == [200, 200, 200, 422, 422]


def test_a_refused_file_does_not_stop_the_others(visit, page, shapes, tmp_path):
    Image.new("1", (2000, 2000)).save(tmp_path / "large.png")
    visit(max_pixels=1_000_000)
    open_view(page, "Images")
    new_class(page, "face", [tmp_path / "large.png", *shapes.glob("later/face/*")])
    told(page, "Labelled 8 images as face.")
    told(page, "Skipped large.png")
