"""The examples, in Python and in a browser, answer as the library does for every task."""

import functools
import json
import random
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from classrep import Classifier, export_onnx
from classrep.tour import draw_part

EXAMPLES = Path(__file__).parents[1] / "examples"
# Lets the test hold back the decoding of `slow.jpg`, and see the sizes that reach the canvas.
SPY = """
const decode = createImageBitmap, held = new Promise((resolve) => (window.release = resolve));
window.createImageBitmap = async (source, options) => {
  if (source.name === "slow.jpg") await held;
  return decode(source, options);
};
const read = OffscreenCanvasRenderingContext2D.prototype.getImageData, close = ImageBitmap.prototype.close;
OffscreenCanvasRenderingContext2D.prototype.getImageData = function (...box) {
  window.pixels = box[2] * box[3];
  return read.apply(this, box);
};
window.freed = 0;
ImageBitmap.prototype.close = function () {
  window.freed++;
  close.apply(this);
};
"""


class Near:
    """Equals a point that is within a few pixels of a box."""

    def __init__(self, box):
        self.box = box

    def __eq__(self, point):
        return all(self.box[axis] - 30 <= point[axis] <= self.box[axis + 2] + 30 for axis in (0, 1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


@pytest.fixture(scope="module")
def cases(folder, fitted, shapes):
    """Write an export for each task, and give each one's photos with their answers."""
    rng, classifier = random.Random(0), fitted.copy()
    classifier.rename("house", "maison é")
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    Image.open(shapes / "train/house/0.png").rotate(180).save(folder / "house.jpg", exif=upside_down, quality=95)
    house = {"label": "maison é", "unknown": False}
    house["confidence"] = pytest.approx(classifier.predict(folder / "house.jpg")[0].confidence, abs=0.01)

    def part(defect=None):
        """Wider than high, so that rows can't be taken for columns."""
        return [each.resize((420, 300)) for each in draw_part(rng, defect)]

    good = [part()[0] for _ in range(5)]
    inspector = Classifier(task="inspect", size=140).fit(good)
    scratched, mask = part("scratch")
    scratched.save(folder / "scratched.png")
    good[0].save(folder / "good.png")
    bad, fine = (each.defect_score for each in inspector.predict([scratched, good[0]]))
    verdicts = {
        "scratched.png": {"label": "defect", "defect_score": pytest.approx(bad, abs=0.1)},
        "good.png": {"label": "good", "defect_score": pytest.approx(fine, abs=0.1), "worst_point": None},
    }
    verdicts["scratched.png"]["worst_point"] = Near(mask.getbbox())

    paths = sorted(shapes.glob("train/*/*"))
    labels = {"house": ["house", "pointed"], "star": ["pointed"], "target": []}
    labeller = Classifier(task="multi-label").fit(paths, [labels[path.parent.name] for path in paths])
    shutil.copy(shapes / "train/target/0.png", folder / "target.png")
    both = labeller.predict(folder / "house.jpg")[0].labels
    assert sorted(both) == ["house", "pointed"]

    for model in (classifier, inspector, labeller):
        (folder / f"{model.task}.onnx").write_bytes(export_onnx(model))
    (folder / "broken.jpg").write_text("no photo")
    return {
        "classify": {"house.jpg": house},
        "inspect": verdicts,
        "multi-label": {"house.jpg": {"labels": list(both)}, "target.png": {"labels": []}},
    }


@pytest.mark.parametrize("task", ["classify", "inspect", "multi-label"])
def test_the_python_example(cases, folder, task):
    command = [sys.executable, EXAMPLES / "classify.py", f"{task}.onnx", "broken.jpg", *cases[task]]
    unread, *answers = map(json.loads, subprocess.check_output(command, cwd=folder).splitlines())
    assert "Can't read broken.jpg" in unread["error"]
    assert answers == list(cases[task].values())


@pytest.fixture
def address(folder, tool):
    shutil.copytree(EXAMPLES / "javascript", folder, dirs_exist_ok=True)
    subprocess.run([tool("npm"), "install", "--no-audit", "--no-fund", "--silent"], cwd=folder, check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_javascript_example(cases, folder, address, page):
    def shows(status):
        expect(page.get_by_role("status")).to_contain_text(status, timeout=120_000)
        return json.loads(page.text_content("pre") or "null")

    def answer(photo):
        page.set_input_files("input", folder / photo)
        return shows(f"answer for {photo}")

    page.add_init_script(SPY)
    page.route("**/model.onnx", lambda route: route.continue_())  # Routing turns the browser's cache off.
    page.goto(address)
    assert shows("Can't load model.onnx: the server answered 404") is None
    for task in ("inspect", "multi-label", "classify"):
        shutil.copy(folder / f"{task}.onnx", folder / "model.onnx")
        page.reload()
        assert {photo: answer(photo) for photo in cases[task]} == cases[task]
    house = cases["classify"]["house.jpg"]

    assert answer("broken.jpg") is None
    assert shows("No answer for broken.jpg") is None

    Image.open(folder / "target.png").resize((8000, 6000), Image.Resampling.NEAREST).save(folder / "huge.jpg")
    assert answer("huge.jpg")["label"] == "target"
    assert page.evaluate("pixels") == pytest.approx(4e6, rel=0.01)

    shutil.copy(folder / "target.png", folder / "slow.jpg")
    page.set_input_files("input", folder / "slow.jpg")
    assert shows("Working on slow.jpg") is None
    assert answer("house.jpg") == house
    freed = page.evaluate("release(), freed")
    page.wait_for_function(f"freed == {freed + 2}", timeout=120_000)  # The slow photo's work ends with that.
    assert shows("answer for house.jpg") == house

    page.set_input_files("input", [])
    assert shows("Choose a photo") is None

    # A search for small defects gets every pixel.
    parts = [draw_part(random.Random(seed))[0] for seed in range(5)]
    searcher = Classifier(task="inspect", size=56, smallest_defect=350).fit(parts)
    (folder / "model.onnx").write_bytes(export_onnx(searcher))
    page.reload()
    score = searcher.predict(folder / "huge.jpg")[0].defect_score
    assert answer("huge.jpg")["defect_score"] == pytest.approx(score, rel=0.1)  # Their resizes differ a little.
    assert page.evaluate("pixels") == 48e6
