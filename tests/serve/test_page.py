from PIL import Image
from playwright.sync_api import expect

from classrep import Classifier

DROP = """(zone, files) => {
  const dataTransfer = new DataTransfer();
  files.forEach((bytes, index) => dataTransfer.items.add(new File([new Uint8Array(bytes)], `<i>${index}.png`)));
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def drop(page, selector, paths):
    page.locator(selector).evaluate(DROP, [list(path.read_bytes()) for path in paths])


def test_a_whole_visit(client, page, model_file, shapes):
    requests, problems, name = [], [], "<img src=x> face"
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(str(client.base_url))
    expect(page.locator("#summary")).to_contain_text("3 classes · 24 images")

    drop(page, "#classify", [shapes / "train/star/0.png", shapes / "later/face/0.png"])
    expect(page.locator("figure b")).to_have_text(["star", "Unknown"])
    page.locator("figure").first.get_by_role("button", name="house").click()
    expect(page.locator("figure").first).to_contain_text("Now an example of house")
    assert Classifier.load(model_file).classes == {"house": 9, "star": 7, "target": 8}

    page.fill("#name", name)
    drop(page, "#examples", sorted((shapes / "later/face").iterdir())[1:])
    expect(page.locator("#classes span").first).to_have_text(name)
    page.set_input_files("#classify input", shapes / "later/face/1.png")
    expect(page.locator("figure b").first).to_have_text(name)

    page.get_by_role("button", name="Remove target").click()
    expect(page.locator("#message")).to_contain_text("Removed target")
    with page.expect_download() as download:
        page.click("#get-model")
    assert list(Classifier.load(download.value.path()).classes) == [name, "house", "star"]
    page.click("text=API")
    expect(page.get_by_role("heading", name="POST /v1/predict")).to_be_visible()
    assert not problems
    assert all(url.removeprefix("blob:").startswith(str(client.base_url)) for url in requests)


def test_the_page_asks_for_the_token_and_hides_edits(serve, page, model_file):
    page.goto(str(serve(model_file, "--token", "secret", "--read-only").base_url))
    page.fill("#token", "secret")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("read-only")
    expect(page.locator("#editor")).to_be_hidden()


def test_a_refused_file_does_not_stop_the_others(serve, page, model_file, shapes, tmp_path):
    Image.new("1", (2000, 2000)).save(tmp_path / "large.png")
    page.goto(str(serve(model_file, "--max-megapixels", 1).base_url))
    page.fill("#name", "face")
    page.set_input_files("#examples input", [tmp_path / "large.png", *(shapes / "later/face").iterdir()])
    expect(page.locator("#message")).to_contain_text("Added 8 images to face. Skipped large.png")
