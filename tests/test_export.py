import functools
import json
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from classrep import Classifier, ClassrepError, export_onnx
from classrep.features.cpu import CpuRunner
from classrep.features.embedder import Embedder
from classrep.features.settings import Settings
from classrep.features.space import FeatureSpace
from classrep.model.bank import Bank, Row

EXAMPLES = Path(__file__).parents[1] / "examples"


def assert_same(session, inputs, prediction, tolerance=1e-3):
    probabilities, unknown = session.run(["probabilities", "unknown"], inputs)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    assert (labels[probabilities.argmax()], unknown.tolist()) == (prediction.label, [prediction.unknown])
    for candidate in prediction.top:
        assert probabilities[labels.index(candidate.label)] == pytest.approx(candidate.confidence, abs=tolerance)


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_an_export_answers_as_the_library_does_at_any_size(model, shapes, precision):
    graph = export_onnx(model, precision=precision)
    onnx.checker.check_model(loaded := onnx.load_model_from_string(graph), full_check=True)
    assert {node.domain for node in loaded.graph.node} == {""}
    model = model.with_embedder(Embedder(model.space, Settings(), CpuRunner(model.space, int8=precision == "int8")))
    session = onnxruntime.InferenceSession(graph)
    for image in (Image.open(shapes / "test/star/0.png"), Image.fromarray(load_sample_image("china.jpg"))):
        for size in ((128, 128), (640, 120), (32, 32), (112, 300), (1, 1)):
            pixels = np.asarray(image.resize(size))
            assert_same(session, {"image": pixels}, model.predict(pixels)[0], 0.03)


def test_the_cascade_is_exported_whole_and_as_a_head(shapes):
    model = Classifier.from_folder(shapes / "train")
    model.add(shapes / "test/star/0.png", label="house", move=True)
    graph = export_onnx(model)
    onnx.checker.check_model(loaded := onnx.load_model_from_string(graph), full_check=True)
    assert ("If" in {node.op_type for node in loaded.graph.node}, len(graph) < 50e6) == (True, True)
    whole, head = map(onnxruntime.InferenceSession, (graph, export_onnx(model, head_only=True)))
    paths = [*sorted((shapes / "test").glob("*/*")), shapes / "later/face/0.png"]
    expected = model.predict(paths)
    assert (expected[4].label, expected[-1].unknown) == ("house", True)
    for path, features, prediction in zip(paths, model.embed(paths).features, expected, strict=True):
        assert_same(head, {"features": features}, prediction)
        assert_same(whole, {"image": np.asarray(Image.open(path))}, prediction, 0.05)


def test_a_head_for_ready_made_vectors_takes_them_at_any_length():
    rng, model = np.random.default_rng(0), Classifier(FeatureSpace.of_vectors(40))
    vectors = rng.normal(size=(30, 40)) + np.tile(rng.normal(size=(3, 40)), (10, 1)) / 2
    model = model.with_bank(
        Bank(40).add(Row(str(n % 3), n, row / np.linalg.norm(row)) for n, row in enumerate(vectors))
    )
    session, queries = onnxruntime.InferenceSession(export_onnx(model, head_only=True)), 9 * np.float32(vectors[:6] + 1)
    for query, prediction in zip(queries, model.predict_features(queries), strict=True):
        assert_same(session, {"features": query}, prediction, 5e-3)


@pytest.mark.parametrize("pool", ["max", "min"])
def test_the_papers_pooling_is_exported(shapes, pool):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 9, 6))
    model = Classifier(network, size=40, layer="0", pool=pool, window=4).fit(shapes / "train")
    pixels = np.asarray(Image.open(shapes / "test/star/0.png").resize((40, 40)))
    assert_same(onnxruntime.InferenceSession(export_onnx(model)), {"image": pixels}, model.predict(pixels)[0])
    session = onnxruntime.InferenceSession(export_onnx(model, head_only=True))
    assert_same(session, {"features": model.embed(pixels).features[0]}, model.predict(pixels)[0])
    assert model.predict_features(model.embed(pixels))[0].confidence == pytest.approx(
        model.predict(pixels)[0].confidence
    )


def test_an_uncalibrated_model_says_why_it_cannot_be_exported(shapes):
    with pytest.raises(ClassrepError, match=r"Can't export.*too few images"):
        export_onnx(Classifier("fast").fit([shapes / "test/star/0.png"], ["star"]))


@pytest.fixture
def sideways(cli, model_file, shapes, tmp_path):
    """An export, and a house stored upside down with a note to turn it."""
    cli("rename", model_file, "house", "maison é")
    cli("export", model_file, "-o", tmp_path / "model.onnx")
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.open(shapes / "train/house/0.png").rotate(180).save(tmp_path / "photo.jpg", exif=exif, quality=95)
    (expected,) = Classifier.load(model_file).predict(tmp_path / "photo.jpg")
    return {"label": "maison é", "confidence": pytest.approx(expected.confidence, abs=0.01), "unknown": False}


def test_the_python_example(sideways, tmp_path):
    command = [sys.executable, EXAMPLES / "classify.py", tmp_path / "model.onnx", tmp_path / "photo.jpg"]
    assert json.loads(subprocess.check_output(command)) == sideways


def test_the_javascript_example(sideways, page, tool, tmp_path):
    shutil.copytree(EXAMPLES / "javascript", tmp_path, dirs_exist_ok=True)
    subprocess.run([tool("npm"), "install", "--no-audit", "--no-fund", "--silent"], cwd=tmp_path, check=True)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}")
        page.set_input_files("input", tmp_path / "photo.jpg")
        assert json.loads(page.text_content("pre:not(:empty)")) == sideways
        server.shutdown()
