import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tifffile
import timm
import torch
from PIL import Image

from classrep import Classifier, ClassrepError, explain, export_onnx
from classrep.model.heads.trained import TrainedHead
from classrep.parts import (
    Pick,
    Recipe,
    Source,
    as_backbone,
    base_from_module,
    extend,
    extract_parts,
    learn,
    save_library,
)


@pytest.fixture(scope="module")
def learned(parts, shapes):
    return learn(shapes / "train", parts)


@pytest.fixture
def four_classes(shapes, tmp_path):
    shutil.copytree(shapes / "later", tmp_path / "data")
    return shutil.copytree(shapes / "train", tmp_path / "data", dirs_exist_ok=True)


def test_the_form_follows_where_the_parts_come_from(learned, parts, shapes):
    mobile = Source("mobilenetv2_100.ra_in1k", size=64)
    other = extract_parts(
        mobile, [Pick("stripe", mobile.part_layer, (1, 2, 3))], shapes / "test", recipe=Recipe(steps=2)
    )
    apart, mixed = learn(shapes / "train", parts, mode="seq"), learn(shapes / "train", parts + other)
    assert [model.head for model in (learned, apart, mixed)] == ["ShaDPE", "SeqDPE", "SeqDPE of ShaDPEs"]
    assert [len(TrainedHead.among(model.fitted.heads).layers) for model in (learned, apart, mixed)] == [1, 2, 2]
    assert learned.info()["parameters"] < min(0.05 * parts[0].origin.parameters, apart.info()["parameters"] / 3)
    assert all(model.evaluate(shapes / "test").top1 == 1 for model in (learned, apart, mixed))


def test_a_learned_model_runs_without_torch(learned, shapes, tmp_path):
    file, image = tmp_path / "m.crl", shapes / "test/star/0.png"
    learned.save(file)

    def run(*arguments):
        script = "import sys; sys.modules['torch'] = None; from classrep.cli import main; main()"
        return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)

    assert json.loads(run("info", file, "--json").stdout)["kind"] == "network"
    assert json.loads(run("evaluate", file, shapes / "test", "--json").stdout)["top1"] == 1
    assert (
        run("export", file, "-o", tmp_path / "m.onnx").returncode
        == run("rename", file, "star", "a star").returncode
        == 0
    )
    explained = json.loads(run("explain", file, image, "-o", tmp_path / "why.png", "--json").stdout)
    assert (explained["label"], len(explained["parts"])) == ("a star", len(learned.info()["parts"]))
    for refused in (
        run("add", file, shapes / "later"),
        run("remove", file, "house"),
        run("merge", file, file, "-o", f"{file}2"),
    ):
        assert "parts extend" in refused.stderr


def test_credits_add_up_to_the_lead_over_a_typical_image(learned, shapes):
    result, head = explain(learned, shapes / "test/house/0.png"), TrainedHead.among(learned.fitted.heads)
    best, rival = (learned.fitted.labels.index(candidate.label) for candidate in result.prediction.top)
    typical = head.match(head.typical[None])[0][0]
    lead = result.prediction.top[0].score - result.prediction.top[1].score - (typical[best] - typical[rival])
    total = sum(part.credit for part in result.parts)
    assert total == pytest.approx(lead * learned.fitted.calibration.softmax.sharpness, rel=1e-3)


@pytest.mark.parametrize("form", ["reduced", "complete"])
def test_a_learned_model_is_extended_and_exported(learned, parts, four_classes, shapes, form, tmp_path):
    extend(learned, four_classes, parts, form=form).save(tmp_path / "m.crl")
    model = Classifier.load(tmp_path / "m.crl")
    assert model.evaluate(shapes / "test").top1 == model.evaluate(shapes / "later").top1 == 1
    pixels = np.asarray(Image.open(shapes / "later/face/0.png").resize((64, 64)))
    probabilities, *_ = onnxruntime.InferenceSession(export_onnx(model)).run(None, {"image": pixels})
    assert probabilities[0] == pytest.approx(model.predict(pixels)[0].confidence, abs=1e-3)


def test_a_timm_checkpoint_is_extended(command, parts, four_classes, shapes, tmp_path):
    network = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=3).eval()
    features = Classifier("resnet18.tv_in1k", size=64).embed(shapes / "train").features.reshape(3, 8, -1).mean(axis=1)
    network.fc.weight.data = torch.tensor(features - features.mean(axis=0))
    torch.save(network.state_dict(), tmp_path / "net.pth")
    save_library(parts, tmp_path / "lib")
    words = [
        "parts",
        "extend",
        tmp_path / "net.pth",
        four_classes,
        "--parts",
        tmp_path / "lib",
        "-o",
        tmp_path / "m.crl",
    ]
    command(*words, "--arch", "resnet18", "--arch-size", 64, "--label", "face")
    model = Classifier.load(tmp_path / "m.crl")
    assert model.evaluate(shapes / "test").top1 == model.evaluate(shapes / "later").top1 == 1
    with pytest.raises(ClassrepError, match="another order: house, star, target"):
        extend(base_from_module(network, ["star", "house", "target"], size=64), four_classes, parts)


def test_extending_needs_old_and_new_classes(learned, model, parts, shapes):
    for base, data, message in (
        (learned, "later", "no images of the old classes"),
        (learned, "train", "already has all"),
        (model, "later", "Use `add`"),
    ):
        with pytest.raises(ClassrepError, match=message):
            extend(base, shapes / data, parts)


def test_parts_serve_as_a_backbone(parts, shapes):
    model = Classifier(as_backbone(parts)).fit(shapes / "train")
    assert len(model.space.backbones) == 1
    model.add(shapes / "later")
    assert model.evaluate(shapes / "test").top1 == 1


def test_find_show_and_extract_on_the_command_line(command, shapes, page, tmp_path):
    picks, name = tmp_path / "picks.json", "<b>roof/../x"
    command("parts", "find", shapes / "train", "-o", picks, "--size", 64, "--neurons", f"{name}=3,4")
    assert "roof" in command("parts", "extract", picks, "-o", tmp_path / "lib", "--steps", 2, "--budget", 0.015)
    command("parts", "show", tmp_path / "lib", "--images", shapes / "train", "-o", tmp_path / "pages")
    page.goto((tmp_path / "pages/index.html").as_uri())
    page.click("h2 a")
    assert page.text_content("h1") == name
    assert page.locator(".tree li li li").count() >= 8
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_options_that_would_be_ignored_are_refused(command, learned, parts, four_classes, tmp_path):
    save_library(parts, tmp_path / "lib")
    learned.save(old := tmp_path / "old.crl")
    given = [four_classes, "--parts", tmp_path / "lib", "-o", tmp_path / "m.crl"]
    for words, message in (
        (["learn", *given, "--budget", 0.01], "--budget applies only to parts found in --donors"),
        (["learn", *given, "--keep", tmp_path / "kept"], "--keep applies only"),
        (["learn", *given, "--donors", four_classes, "--keep", old], "is a file"),
        (["extend", old, *given, "--white-level", 1000], "keeps its own way to read images"),
    ):
        with pytest.raises(ClassrepError, match=message):
            command("parts", *words)


def test_every_command_reads_by_the_given_bands_and_white_level(command, shapes, tmp_path):
    """Only the last three of five bands hold the drawing."""
    for path in [*shapes.glob("test/house/*"), *shapes.glob("test/star/*")]:
        drawing = 4 * np.asarray(Image.open(path).convert("RGB").resize((32, 32)), np.uint16)
        (folder := tmp_path / "data" / path.parent.name).mkdir(parents=True, exist_ok=True)
        bands = np.dstack([np.zeros((32, 32, 2), np.uint16), drawing])
        tifffile.imwrite(folder / f"{path.stem}.tif", bands, photometric="minisblack", planarconfig="contig")
    data, picks, library = tmp_path / "data", tmp_path / "picks.json", tmp_path / "lib"
    for words in (
        ["find", data, "-o", picks, "--size", 32, "--count", 4],
        ["extract", picks, "-o", library, "--budget", 1],
        ["show", library / "star-1.part", "--images", data, "-o", tmp_path / "pages"],
        ["learn", data, "--parts", library, "-o", tmp_path / "m.crl"],
    ):
        command("parts", *words, "--bands", "3,4,5", "--white-level", 1020, "--strict")
    model = Classifier.load(tmp_path / "m.crl")
    assert (model.space.reading.bands, model.space.reading.white_level) == ((3, 4, 5), 1020)
    assert model.evaluate(data).top1 == 1


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("fixtures/*/network.crl")), ids=lambda p: p.name)
def test_networks_of_every_format_version_open_whole(path, shapes):
    assert Classifier.load(path).evaluate(shapes / "test").top1 > 0.9
