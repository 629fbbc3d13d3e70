import json
import re
import shlex

import numpy as np
import pytest
from PIL import Image
from scipy.stats import ks_2samp
from sklearn.metrics.pairwise import cosine_similarity

from classrep import Classifier, ClassrepError, Item
from classrep.analysis.drift import drift
from classrep.analysis.gap import domain_gap
from classrep.analysis.recognition import Assessment, assess, cut_to
from classrep.analysis.tuning import tune
from classrep.features.embedded import Embedded
from classrep.features.space import FeatureSpace
from classrep.judging import evaluate_embedded
from classrep.model.bank import Bank, Row


def synthetic(names, *, apart, noise, seed=0):
    """A model of generated features, whose classes lie `apart` from a shared direction."""
    rng, model = np.random.default_rng(seed), Classifier(FeatureSpace.of_vectors(768))
    centres = 1 + apart * rng.normal(size=(len(names), 768))
    bank = Bank(768).add(
        Row(name, int(rng.integers(2**63)), (centre + noise * rng.normal(size=768)) / 40)
        for name, centre in zip(names, centres, strict=True)
        for _ in range(10)
    )
    return model.with_bank(bank)


def test_the_gap_is_equation_6_over_pairs_of_representatives():
    source, target = synthetic("abcdef", apart=1, noise=1), synthetic("uvwxyz", apart=0.9, noise=1, seed=1)
    matrices = [cosine_similarity([each.mean for each in m.bank.classes.values()]) for m in (source, target)]
    pairs = [matrix[np.triu_indices(6, 1)] for matrix in matrices]
    gap = domain_gap(source, target).to_dict()
    assert gap["ks"] == pytest.approx(ks_2samp(*pairs).statistic)
    assert [gap["source_median"], gap["target_median"]] == pytest.approx(np.median(pairs, axis=1), abs=1e-5)
    assert gap["target"]["classes"]["u"]["group_similarity"] == pytest.approx(matrices[1][0, 1:].mean(), abs=1e-5)


@pytest.mark.parametrize(
    ("names", "apart", "noise", "verdict"),
    [
        ("abcdef", 1, 1, "homogeneous"),
        ("uvwxyz", 1, 1, "heterogeneous"),
        ("uvwxyz", 0.05, 1, "negative transfer"),
        ("uvwxyz", 0.3, 0.1, "heterogeneous"),
    ],
)
def test_verdicts(names, apart, noise, verdict):
    target = synthetic(names, apart=apart, noise=noise, seed=1)
    assert domain_gap(synthetic("abcdef", apart=1, noise=1), target).verdict == verdict


def test_drift_is_reported_only_for_different_images(model, shapes):
    same, other = drift(model, shapes / "test"), drift(model, shapes / "later")
    assert (same.verdict, other.verdict, other.unknown_rate, round(other.ks)) == ("no drift", "drift", 1, 1)


def test_source_classes_of_the_same_name_stay_distinct(model, shapes):
    # The source is built from the test images themselves, so it wins, and each win is a mistake.
    result = assess(model, shapes / "test", source=Classifier.from_folder(shapes / "test", backbone="fast"))
    assert result.target_only.top1 == result.evaluation.top2 == 1
    assert result.evaluation.top1 < 0.6
    assert all(c.predicted == f"source:{c.label}" for c in result.evaluation.confusions)
    assert result.evaluation.missing_classes == []


def test_a_model_can_be_cut_to_fewer_images(cli, model, model_file, shapes):
    assert cut_to(model, 2).classes == {"house": 2, "star": 2, "target": 2}
    with pytest.raises(ClassrepError, match="1 or more"):
        cut_to(model, 0)
    report = json.loads(cli("evaluate", model_file, shapes / "test", "--shots", "100,1,8", "--json").stdout)
    assert [row["images_per_class"] for row in report["by_images_per_class"]] == [1, 8], "the model has 8 a class"
    assert report["by_images_per_class"][1]["top1"] == report["top1"]


def test_tune_prints_a_command_that_builds_its_choice(cli, shapes, tmp_path):
    pytest.importorskip("timm")
    options = ["--backbone", "resnet18", "--layer", "layer1", "--layer", "layer4", "--size", 64]
    result = json.loads(cli("tune", shapes / "train", *options, "--json").stdout)
    trials = result["trials"]
    assert len(trials) == 12
    assert [t["accuracy"] for t in trials] == sorted((t["accuracy"] for t in trials), reverse=True)
    assert result["choice"]["accuracy"] >= trials[0]["accuracy"] - result["margin"]
    cli(*shlex.split(result["command"])[1:], cwd=tmp_path)
    assert Classifier.load(tmp_path / "model.crl").info()["expected_accuracy"] == result["choice"]["accuracy"]


def test_tune_keeps_to_its_maximum_of_images_however_many_classes(shapes):
    files = sorted(shapes.glob("train/*/*"))
    items = [Item(file, f"class {number // 4}") for number, file in enumerate(files)] + [Item(files[0], "single")]
    result = tune(items, backbones=["fast"], max_images=9)
    assert (result.images, result.classes) == (9, 3)


def test_pages_open_with_a_conclusion_fit_a_phone_and_keep_names_as_text(model, shapes, page, tmp_path):
    from classrep.analysis.evaluation_page import evaluation_page
    from classrep.analysis.gap_page import gap_page

    name = "<img src=x onerror=alert(1)> $x^$ & é\x07" + "long" * 30
    model.rename("star", name)
    items = [Item(path, "target") for path in (shapes / "test/star").iterdir()] + [
        Item(shapes / "test/star/0.png", name)
    ]
    pages = {
        evaluation_page(assess(model, items, shots=[1, 2], source=model), model, name): "for 1 of 5 test images",
        gap_page(domain_gap(model, model), name): "Both models have the same classes",
        gap_page(drift(model, [shapes / "later", b"no image"]), name): "Most of the 8 images are unlike anything",
    }
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 390, "height": 800})
    for html, conclusion in pages.items():
        (tmp_path / "page.html").write_text(html)
        page.goto((tmp_path / "page.html").as_uri())
        assert page.text_content("h1") == name
        assert conclusion in page.inner_text("h1 ~ section .conclusion")
        assert page.inner_text(".next-step code").startswith("classrep ")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)").count(True) >= 4
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert not re.search(r"=>|Eq\.|\bKS\b|paper|t-SNE|geneous", page.inner_text("body"))
    assert "1 file couldn't be read" in page.inner_text(".opening")
    assert all(url.startswith(("file:", "data:")) for url in requests)


def test_confused_pairs_come_first_with_their_own_pictures_and_cut_lists_say_so(page):
    from classrep.analysis.evaluation_page import evaluation_page

    names = [f"class {number:03}" for number in range(120)]
    model, rng = synthetic(names, apart=1, noise=1), np.random.default_rng(0)
    # Each of 50 classes is taken for the next, and the last of those most often.
    cases = [(n, n + 1) for n in range(50)] + [(49, 50)] * 6 + [(n, n) for n in range(120)]
    results = [
        Embedded(
            Item(Image.new("RGB", (8, 8), (truth, seen, 0)), names[truth]),
            features=np.float16(model.bank.classes[names[seen]].mean + rng.normal(size=768) / 40),
        )
        for truth, seen in cases
    ]
    evaluation = evaluate_embedded(model.contents, results, [], 0.95)
    first = evaluation.pictured[0]
    assert [item.source.getpixel((0, 0)) for item in first.mistaken] == [(49, 50, 0)] * 4
    assert [item.source.getpixel((0, 0)) for item in first.rightly_answered] == [(50, 50, 0)]
    assert "Those are 5 of 50 confused pairs; --json lists all." in evaluation.account()
    page.set_content(evaluation_page(Assessment(evaluation, None, {}), model, "Test"))
    assert page.locator("h2").first.inner_text() == "What is confused with what"
    row = page.locator("#pairs tr").nth(1)
    assert row.inner_text().strip() == "class 049 taken for class 050\n7 of 8 images, 4 shown"
    assert row.locator("img").count() == 5
    cuts = re.findall("Showing (.*)[.]", page.inner_text("body"))
    assert cuts == ["15 of 50 pairs", "24 of 56 mistakes", "40 of 120 classes", "100 of 120 classes"]


def test_a_test_on_training_images_opens_with_that(model, shapes):
    opening = model.evaluate(shapes / "train").opening()
    assert (opening.tone, opening.next_step.split(",")[0]) == ("bad", "Test it on images that it wasn't built from")


def test_gap_on_the_command_line(cli, model_file, shapes, tmp_path):
    assert "homogeneous" in cli("gap", model_file, model_file).stdout
    result = json.loads(cli("gap", model_file, shapes / "later", "--json", "--html", tmp_path / "gap.html").stdout)
    assert result["target_median"] < result["source_median"]
    assert "--force" in cli("gap", model_file, model_file, "--html", tmp_path / "gap.html", status=1).stderr
