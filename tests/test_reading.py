"""A model's levels and bands, from its first deep images to its file, its features and its merges."""

import json

import numpy as np
import pytest
import tifffile

from classrep import Classifier, ClassrepError, Item, audit, embed
from classrep.analysis.tuning import tune
from classrep.images import settling

TEXTURE = np.random.default_rng(0).uniform(0.8, 1, (4, 32, 32))


def deep(peak):
    return list((TEXTURE * peak).astype(np.uint16))


def test_dim_and_bright_images_are_told_apart_and_the_file_keeps_the_level(model, tmp_path):
    model.fit(deep(1000)[:3] + deep(4000)[:3] + deep(16000)[:3], np.repeat(["dim", "middling", "bright"], 3))
    model.save(tmp_path / "m.crl")
    again = Classifier.load(tmp_path / "m.crl")
    assert again.space.reading.white_level == 16383
    answers = again.predict([deep(peak)[3] for peak in (1000, 4000, 16000)])
    assert [answer.label for answer in answers] == ["dim", "middling", "bright"]


def test_filling_in_levels_keeps_the_backbones_the_features_and_the_shards(model, fitted, shapes):
    earlier = model.embed(shapes / "test/star")
    model.add(deep(4000), label="scan")
    assert (model.space.reading.white_level, fitted.space.reading.white_level) == (4095, None)
    assert model.embedder.runner is fitted.embedder.runner
    assert {answer.label for answer in model.predict_features(earlier)} == {"star"}
    shard = fitted.copy().fit(shapes / "later")
    for merged in (model.copy().merge(shard), shard.copy().merge(model)):
        assert merged.space == merged.embedder.space == merged.fitted.space == model.space
        assert len(merged.classes) == 5


def test_other_levels_are_refused_and_change_nothing(model, fitted):
    model.fit(deep(1000), "dim")
    with pytest.raises(ClassrepError, match="learned as blank"):
        model.add(deep(16000), label="bright")
    other = fitted.copy().fit(deep(16000), "bright")
    with pytest.raises(ClassrepError, match="read images differently"):
        model.merge(other)
    with pytest.raises(ClassrepError, match="own backbone and levels"):
        model.predict_features(other.embed(deep(1000)))
    assert (model.classes, model.space.reading.white_level) == ({"dim": 4}, 1023)
    assert model.fit(deep(16000), "bright").space == other.space


def test_a_chosen_level_outlasts_a_fit_and_belongs_to_the_space(fitted):
    model = Classifier("fast", white_level=5000).with_embedder(fitted.embedder).fit(deep(1000), "dim")
    assert model.space.reading.white_level == 5000
    with pytest.raises(ClassrepError, match="in its own way"):
        Classifier(model.space, white_level=6000)


def test_embed_audit_and_tune_scale_deep_images_alike(model):
    images, labels = deep(1000) + deep(4000), ["dim"] * 4 + ["bright"] * 4
    unsettled = model.copy()
    model.fit(images, labels)
    assert [answer.label for answer in model.predict_features(embed(images, backbone="fast"))] == labels
    assert embed(images[:1], backbone=unsettled.space).space_id == unsettled.space.digest
    items = list(map(Item, images, labels))
    found = audit(items, backbone="fast")
    assert found.reading == model.space.reading
    assert all(len({item.label for item in copies}) == 1 for copies in found.duplicates)
    assert tune(items, backbones=["fast"]).choice.accuracy == model.info()["expected_accuracy"]


def test_ordinary_files_are_not_decoded_to_settle(model, shapes, monkeypatch):
    monkeypatch.setattr(settling, "read", lambda source: pytest.fail(f"{source} was read whole"))
    assert model.add(shapes / "later").added == 8


def test_bands_and_white_level_on_the_command_line(command, tmp_path):
    for name, band in (("wet", 3), ("dry", 1)):
        (tmp_path / "d" / name).mkdir(parents=True)
        for number, values in enumerate(deep(3000)):
            bands = np.zeros((32, 32, 13), np.uint16)
            bands[..., band] = values
            tifffile.imwrite(
                tmp_path / f"d/{name}/{number}.tif", bands, photometric="minisblack", planarconfig="contig"
            )
    choices = ["--backbone", "fast", "--bands", "4,3,2", "--white-level", 3000]
    command("fit", tmp_path / "d", "-o", tmp_path / "m.crl", *choices)
    reading = Classifier.load(tmp_path / "m.crl").space.reading
    assert (reading.bands, reading.white_level) == ((4, 3, 2), 3000)
    assert json.loads(command("evaluate", tmp_path / "m.crl", tmp_path / "d", "--json"))["top1"] == 1
