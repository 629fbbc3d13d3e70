import json
import shlex

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics.pairwise import cosine_similarity

from classrep import Classifier, ClassrepError, Item
from classrep.analysis.gap import domain_gap, drift
from classrep.analysis.recognition import assess, cut_to
from classrep.features.space import FeatureSpace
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
    assert (same.verdict, other.verdict, other.unknown_rate, other.ks) == ("no drift", "drift", 1, 1)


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
    report = json.loads(cli("evaluate", model_file, shapes / "test", "--shots", "8,1", "--json").stdout)
    assert [row["images_per_class"] for row in report["by_images_per_class"]] == [1, 8]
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


def test_pages_open_in_a_browser_and_names_stay_text(model, shapes, page, tmp_path):
    from classrep.analysis.evaluation_page import evaluation_page
    from classrep.analysis.gap_page import gap_page

    name = "<img src=x onerror=alert(1)> $x^$ & é\x07"
    model.rename("star", name)
    items = [Item(path, "target") for path in (shapes / "test/star").iterdir()] + [
        Item(shapes / "test/star/0.png", name)
    ]
    pages = {
        evaluation_page(assess(model, items, shots=[1, 2]), model, name): 9,
        gap_page(domain_gap(model, model), name): 4,
        gap_page(drift(model, shapes / "later"), name): 1,
    }
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for html, pictures in pages.items():
        (tmp_path / "page.html").write_text(html)
        page.goto((tmp_path / "page.html").as_uri())
        assert page.text_content("h1") == name
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * pictures
    assert all(url.startswith(("file:", "data:")) for url in requests)


def test_gap_on_the_command_line(cli, model_file, shapes, tmp_path):
    assert "homogeneous" in cli("gap", model_file, model_file).stdout
    result = json.loads(cli("gap", model_file, shapes / "later", "--json", "--html", tmp_path / "gap.html").stdout)
    assert result["target_median"] < result["source_median"]
    assert "--force" in cli("gap", model_file, model_file, "--html", tmp_path / "gap.html", status=1).stderr
