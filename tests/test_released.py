"""What users stored with a released version still opens, and gives the answers that that version gave."""

import inspect
import json
from importlib import import_module
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from classrep import Classifier, Item, Settings, export_onnx
from classrep.features.cpu import CpuRunner
from classrep.features.embedder import Embedder
from classrep.features.pooling import pooled
from classrep.model import container

FIXTURES = Path(__file__).parent / "fixtures"
IMAGES = FIXTURES / "images"
ITEMS = [*map(Item, sorted(IMAGES.iterdir())), Item(IMAGES / "large.jpg", box=(150.5, 250, 620, 700))]
FEW = [Item(IMAGES / name) for name in ("house.png", "large.jpg", "tiny.png")]
VERSIONS = [f"v{number + 1}" for number in range(container.FORMAT_VERSION)]
MODELS = [(v, name) for v in VERSIONS for name in json.loads((FIXTURES / v / "answers.json").read_text())]
PRESETS = [(v, path.stem.removeprefix("empty-")) for v in VERSIONS for path in sorted(FIXTURES.glob(f"{v}/empty-*"))]
# fp32 kernels differ between CPUs by about 1e-6, and features are rounded to fp16.
MIN_FP32_COSINE = 0.99999
# In int8, such a difference can move a value to the next level, and later layers magnify that.
MIN_INT8_COSINE = 0.985
# From the same features, only the order of sums may differ.
ANSWER_TOLERANCE = 1e-4


def reference(version, name):
    return np.load(FIXTURES / version / "reference.npz")[name]


def lowest_cosine(ours, theirs):
    ours, theirs = np.float64(ours), np.float64(theirs)
    return ((ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)).min()


def assert_released_answers(model, version, name):
    expected = json.loads((FIXTURES / version / "answers.json").read_text())[name]
    assert (model.classes, model.head, model.space.digest) == tuple(map(expected.get, ("classes", "head", "space_id")))
    assert model.info()["expected_accuracy"] == expected["expected_accuracy"]
    found = model.predict_features(reference(version, f"{name} features"))
    for ours, theirs in zip(found, expected["answers"], strict=True):
        assert (ours.label, ours.unknown) == (theirs["label"], theirs["unknown"])
        assert ours.familiarity == pytest.approx(theirs["familiarity"], abs=10 * ANSWER_TOLERANCE)
        assert {c.label: c.confidence for c in ours.top} == pytest.approx(theirs["confidences"], abs=ANSWER_TOLERANCE)
        assert {c.label: c.score for c in ours.top} == pytest.approx(theirs["scores"], abs=ANSWER_TOLERANCE)
    return found


@pytest.mark.parametrize(("version", "preset"), PRESETS)
def test_a_saved_preset_computes_the_same_features(version, preset):
    space = Classifier.load(FIXTURES / version / f"empty-{preset}.crl").space
    if preset.startswith("paper"):
        pytest.importorskip("timm")
    for precision, least in (("fp32", MIN_FP32_COSINE), ("int8", MIN_INT8_COSINE))[: 2 - preset.startswith("paper")]:
        embedder = Embedder(space, Settings(cache=False), CpuRunner(space, int8=precision == "int8"))
        features = [result.features for result in embedder.stream(FEW)]
        assert lowest_cosine(features, reference(version, f"{preset} {precision}")) > least


@pytest.mark.parametrize(("version", "name"), MODELS)
def test_a_saved_model_gives_the_same_answers_before_and_after_saving_again(version, name, tmp_path):
    model = Classifier.load(FIXTURES / version / f"{name}.crl")
    assert model.info()["format_version"] == int(version[1:])
    assert (
        lowest_cosine(
            [result.features for result in model.embedder.stream(ITEMS)], reference(version, f"{name} features")
        )
        > MIN_INT8_COSINE
    )
    assert_released_answers(model, version, name)
    model.save(tmp_path / "again.crl")
    again = Classifier.load(tmp_path / "again.crl")
    assert again.info() == model.info() | {"format_version": container.FORMAT_VERSION}
    found = assert_released_answers(again, version, name)

    session = onnxruntime.InferenceSession(export_onnx(again, head_only=True))
    for features, expected in zip(pooled(reference(version, f"{name} features"), model.space.taps), found, strict=True):
        probabilities, unknown, _ = session.run(None, {"features": features})
        assert (probabilities.max(), unknown[0]) == (pytest.approx(expected.confidence, abs=1e-4), expected.unknown)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_saved_model_can_still_be_edited_and_merged(version, shapes):
    model = Classifier.load(FIXTURES / version / "representatives.crl")
    before = model.classes
    model.merge(Classifier(model.space).fit(shapes / "later"))
    assert model.classes == before | {"face": 8}
    assert {each.label for each in model.predict(shapes / "later")} == {"face"}
    assert model.evaluate(shapes / "test").top1 == 1


def test_a_saved_part_gives_the_same_maps():
    torch = pytest.importorskip("torch")
    from classrep.images.original import Original
    from classrep.images.reading import Reading
    from classrep.parts import Part

    part = Part.load(FIXTURES / "v1" / "part.part")
    size = part.origin.size
    pixels = np.array([Original(item.source, Reading(version=1)).view(None, {size}).pixels(size) for item in FEW])
    np.testing.assert_allclose(part.maps(torch.from_numpy(pixels)), reference("v1", "part maps"), atol=1e-4)


@pytest.mark.parametrize("line", (FIXTURES / "documented.txt").read_text().splitlines())
def test_every_documented_name_is_still_there(line):
    """A line is a module, a name in it, and the parameters that the docs show."""
    module, path, *parameters = line.split()
    pytest.importorskip({"parts": "timm", "spark": "pyspark"}.get(module.rpartition(".")[2], "numpy"))
    value = import_module(module)
    for name in path.split("."):
        value = getattr(value, name) if hasattr(value, name) else value.__dataclass_fields__[name]
    if parameters:
        assert set(parameters) <= inspect.signature(value).parameters.keys()
