import json
import random

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from classrep import Classifier, ClassrepError, export_onnx
from classrep.features.builder import FLOAT, Builder
from classrep.features.cpu import CpuRunner
from classrep.features.embedder import Embedder
from classrep.features.settings import Settings
from classrep.features.space import Backbone, FeatureSpace, Tap, Weights
from classrep.model.answers import Question
from classrep.model.bank import Bank, Row
from classrep.model.inspection.limit import Limits
from classrep.tour import draw_part

RATES = (0.6, 0.8, 0.9, 0.93, 0.95, 0.99, 0.999)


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


def test_an_inspections_export_gives_the_librarys_familiarity():
    rng = random.Random(0)
    *good, fine = (draw_part(rng)[0].resize((84, 84)) for _ in range(7))
    model = Classifier(task="inspect", size=84).fit(good)
    session = onnxruntime.InferenceSession(export_onnx(model))
    assert [each.name for each in session.get_outputs()] == ["defect", "defect_score", "defect_map", "familiarity"]
    for image in (fine, draw_part(rng, "scratch")[0].resize((84, 84))):
        (familiarity,) = session.run(["familiarity"], {"image": np.asarray(image)})
        assert familiarity[0] == pytest.approx(model.predict(image)[0].familiarity, abs=0.05)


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


@pytest.mark.parametrize("built_in", [0.55, 0.95, 0.99])
def test_familiarity_gives_a_cascades_unknowns_at_other_pass_rates(built_in):
    """Each look has its own noise, so the looks often disagree on how familiar an image is."""
    rng, widths = np.random.default_rng(0), (24, 32, 48)
    centres = rng.normal(size=(8, sum(widths)))

    def images(classes):
        looks = np.split(centres[classes] + rng.normal(size=(len(classes), sum(widths))), np.cumsum(widths)[:-1], 1)
        return np.hstack([look / np.linalg.norm(look, axis=1, keepdims=True) for look in looks]).astype(np.float16)

    taps = [Tap("x", (width, 1, 1)) for width in widths]
    space = FeatureSpace(tuple((Backbone("vectors", "x", Weights(""), 28, (t,), 4**n),) for n, t in enumerate(taps)))
    classes, queries = np.arange(300) % 6, images(np.arange(800) % 8)
    bank = Bank(space.width).add(Row(str(classes[n]), n, row) for n, row in enumerate(images(classes)))
    model = Classifier(space).with_bank(bank)
    assert [stage.stop is not None for stage in model.fitted.stages] == [True, True, False]

    session = onnxruntime.InferenceSession(export_onnx(model, head_only=True, pass_rate=built_in))
    assert [each.name for each in session.get_outputs()] == ["probabilities", "unknown", "familiarity"]
    inputs = [{"features": np.float32(query)} for query in queries]
    familiarity = np.array([session.run(["familiarity"], each)[0][0] for each in inputs])
    for rate in (rate for rate in RATES if rate >= min(built_in, 0.9)):
        expected = [each.unknown for each in model.fitted.predict(queries, Question(pass_rate=rate))]
        assert (familiarity < 1 - rate).tolist() == expected, rate
    answers = model.fitted.predict(queries, Question(pass_rate=built_in))
    for each, answer in zip(inputs, answers, strict=True):
        assert_same(session, each, answer)
    if built_in == 0.95:
        # It is the library's own value, but where that would give the wrong answer at 90%.
        own = np.array([answer.familiarity for answer in answers])
        differs = abs(familiarity - own) > 1e-3
        assert differs.any() and (familiarity[differs] < 0.1).all() and (own[differs] >= 0.1).all()


@pytest.mark.parametrize("scores", [[0.4], [0.3, 0.3, 0.35, 0.5, 0.5, 0.52], np.linspace(1, 2, 30) ** 2])
def test_an_inspections_familiarity_is_the_librarys(scores):
    limits, op = Limits(np.array(scores)), Builder()
    op.name(limits.add_familiarity(op, "score"), "familiarity")
    graph = op.model({"score": (FLOAT, [1])}, {"familiarity": (FLOAT, [1])})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for score in np.random.default_rng(0).uniform(0, 2 * scores[-1], 200):
        ((familiarity,),) = session.run(None, {"score": np.float32([score])})
        assert familiarity == pytest.approx(limits.familiarity(score), abs=1e-5)
        assert [familiarity < 1 - rate for rate in RATES] == [score > limits.at(rate) for rate in RATES]
