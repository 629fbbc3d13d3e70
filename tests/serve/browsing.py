"""What a user does on the page, for the browser tests."""

import time

from playwright.sync_api import expect

from classrep import Classifier


def drop(page, target, paths):
    """Drag real files and folders from the desktop onto a locator."""
    box, session = target.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        session.send("Input.dispatchDragEvent", {"type": step, "data": data, **place})


def choose_files(page, button, paths):
    with page.expect_file_chooser() as chooser:
        button.click()
    chooser.value.set_files(list(paths))


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def told(page, text):
    expect(page.locator("#messages")).to_contain_text(text)


def open_view(page, name):
    page.locator("#tabs").get_by_role("link", name=name).click()


def pick(page, name):
    page.locator("dialog input").fill(name)
    page.keyboard.press("Enter")


def expect_classes(page, names):
    expect(page.locator("#classes .name bdi")).to_have_text(names)


def expect_saved(path, classes):
    """The model file follows the page by a moment."""
    deadline = time.monotonic() + 60
    while (found := Classifier.load(path).classes) != classes and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == classes


def truth_of(name):
    return name.rpartition("/")[2].partition("-")[0]


def accept_group(page):
    """Name the first group by its first image, and tick only that kind. Give the name and the number accepted."""
    group = page.locator(".group").first
    expect(group.locator(".tile[title]").first).to_be_visible()
    tiles, shown = group.locator(".tile:not(.gone)").all(), group.element_handle()
    kinds = [truth_of(tile.get_attribute("title")) for tile in tiles]
    for tile, kind in zip(tiles, kinds, strict=True):
        if (kind == kinds[0]) != tile.is_checked():
            tile.click()
    group.locator("input").fill(kinds[0])
    group.locator("input").press("Enter")
    shown.wait_for_element_state("hidden")
    return kinds[0], kinds.count(kinds[0])
