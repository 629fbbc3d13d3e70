import os
import shutil
import stat
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from classrep import Classifier, Settings
from classrep.features.cache import FeatureCache


@pytest.fixture
def database(tmp_path, monkeypatch, cache_dir, fitted):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "graphs").symlink_to(cache_dir / "graphs")
    monkeypatch.setenv("CLASSREP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "features" / "features.sqlite"


def embed(images, backbone="fast", **settings):
    """Give the features, and how many images the last backbone had to run on."""
    model, runs = Classifier(backbone, settings=Settings(**settings)), []
    load, last = model.embedder.runner.open, model.space.backbones[-1]

    def counting(backbone, threads):
        return lambda batch: runs.extend(batch if backbone == last else ()) or load(backbone, threads)(batch)

    model.embedder.runner.open = counting
    return model.embed(images).features, len(runs)


def test_a_rerun_pays_only_for_new_content(database, shapes, tmp_path):
    folder = shutil.copytree(shapes / "test" / "star", tmp_path / "stars")
    first, runs = embed(folder)
    assert runs == 4
    again, runs = embed(shapes / "test" / "star")
    assert runs == 0
    np.testing.assert_array_equal(first, again)
    shutil.copy(shapes / "test" / "house" / "0.png", folder / "0.png")
    assert embed(folder)[1] == 1
    assert embed(folder, "default")[1] == 4
    assert embed(folder, cache=False)[1] == 4


def test_the_cache_keeps_each_look_that_was_taken(database, shapes):
    model, runs = Classifier.from_folder(shapes / "train"), Counter()
    load = model.embedder.runner.open
    model.embedder.runner.open = lambda each, n: (
        lambda batch: runs.update([each.size] * len(batch)) or load(each, n)(batch)
    )
    first = model.predict(shapes / "test")
    assert runs[128] == 12 > runs[196]
    model.embed(shapes / "test")
    assert model.predict(shapes / "test") == first
    assert runs == {128: 12, 112: 12, 196: 12}


def test_an_interrupted_run_keeps_its_work(database, shapes):
    done = []

    def interrupt(count):
        done.append(count)
        if len(done) == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed(shapes / "train", progress=interrupt)
    assert embed(shapes / "train")[1] <= 14


def test_the_cache_is_private_and_keeps_no_image_from_memory(database, shapes):
    embed((shapes / "test" / "star" / "0.png").read_bytes())
    assert not database.exists()
    embed(shapes / "test" / "star")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (database, database.parent)] == [0o600, 0o700]


def test_the_cache_stays_within_its_size_and_drops_the_oldest(database, monkeypatch):
    monkeypatch.setenv("CLASSREP_CACHE_MB", "1")
    for batch in range(10):
        cache = FeatureCache()
        for number in range(100):
            cache.put(b"%d %d" % (batch, number), os.urandom(4096))
        cache.close()
        assert database.stat().st_size <= 1.02e6
    assert cache.get(b"0 0") is None
    assert len(cache.get(b"9 99")) == 4096


def test_a_damaged_cache_costs_only_time(database, shapes, caplog):
    first, _ = embed(shapes / "test" / "star")
    database.write_bytes(b"rubbish" * 1000)
    np.testing.assert_array_equal(embed(shapes / "test" / "star")[0], first)
    assert caplog.text.count("without the feature cache") == 1
    assert [embed(shapes / "test" / "star")[1] for _ in range(2)] == [4, 0]


def test_processes_share_the_cache(database):
    script = """
import sys
from classrep.features.cache import FeatureCache
for number in range(50):
    cache = FeatureCache()
    cache.put(f"{sys.argv[1]} {number}".encode(), bytes([number]) * 4096)
    cache.close()
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    cache = FeatureCache()
    assert all(cache.get(f"{name} {n}".encode()) == bytes([n]) * 4096 for name in "abc" for n in range(50))
