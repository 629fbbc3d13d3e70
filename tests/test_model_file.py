import json
import os
import resource
import signal
import stat
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from classrep import Classifier, ClassrepError
from classrep.errors import ModelFileError
from classrep.model import container


def rewrite(path, change):
    document, arrays = container.read(path, lambda name: True)
    del document["checksum"]
    change(document)
    with path.open("wb") as stream:
        container.write(stream, document, arrays)


def test_a_saved_model_answers_the_same_and_holds_no_path(model, model_file, shapes):
    for editable in (True, False):
        assert Classifier.load(model_file, editable=editable).predict(shapes / "test") == model.predict(shapes / "test")
    assert shapes.name.encode() not in model_file.read_bytes()
    Classifier.load(model_file).save(model_file.with_name("again.crl"))
    assert model_file.with_name("again.crl").read_bytes() == model_file.read_bytes()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.one_of(st.integers(0, 4000), st.integers(0, 10**7)), st.integers(0, 7), st.booleans())
def test_any_flipped_bit_or_cut_is_caught(model_file, position, bit, cut):
    data = bytearray(model_file.read_bytes())
    position %= len(data)
    data[position] ^= 1 << bit
    model_file.with_name("bad.crl").write_bytes(data[:position] if cut else data)
    with pytest.raises(ModelFileError, match=r"damaged|newer"):
        Classifier.load(model_file.with_name("bad.crl"), editable=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format_version=99), "version 99, which is newer.*Upgrade"),
        (lambda d: d.update(kind="hologram"), "kind 'hologram'"),
        (lambda d: d["classes"].update(moon=3), "don't fit together"),
        (lambda d: d["feature_space"]["looks"][0].pop(), "give 1856 features, not"),
        (lambda d: d["feature_space"]["looks"][0][0].update(size=10**6), "1000000 px"),
    ],
)
def test_a_newer_or_mismatched_file_names_the_cause(model_file, change, message):
    rewrite(model_file, change)
    with pytest.raises(ModelFileError, match=message):
        Classifier.load(model_file)


def test_other_files_are_not_taken_for_models(shapes, model_file):
    for path, message in ((shapes / "test/star/0.png", "not a classrep model"), (shapes / "x.crl", "no model file")):
        with pytest.raises(ModelFileError, match=message):
            Classifier.load(path)
    model_file.write_bytes((2**60).to_bytes(8, "little") + model_file.read_bytes()[8:])
    with pytest.raises(ModelFileError, match="over the limit"):
        Classifier.load(model_file)


def test_a_full_disk_leaves_the_old_model_whole(cli, model_file, shapes):
    before = model_file.read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)

    result = cli("add", model_file, shapes / "later", "--no-cache", status=1, preexec_fn=limit_files)
    assert "Can't write" in result.stderr
    assert model_file.read_bytes() == before
    assert [path.name for path in model_file.parent.iterdir()] == ["m.crl"]


def test_a_kill_while_saving_leaves_the_old_model_whole_and_unlocked(cli, model_file, shapes):
    before = model_file.read_bytes()
    script = "import os; from classrep.cli import main; os.fsync = lambda _: os.kill(os.getpid(), 9); main()"
    assert subprocess.call([sys.executable, "-c", script, "add", model_file, shapes / "later"]) == -signal.SIGKILL
    assert model_file.read_bytes() == before
    cli("add", model_file, shapes / "later")
    assert "face" in Classifier.load(model_file).classes
    assert [path.name for path in model_file.parent.iterdir()] == ["m.crl"]


def test_adds_at_once_lose_nothing(cli, model_file, shapes):
    add = [sys.executable, "-m", "classrep", "add", model_file]
    adders = [subprocess.Popen([*add, shapes / "later/face" / f"{n}.png", "--label", f"new{n}"]) for n in range(4)]
    assert [adder.wait() for adder in adders] == [0] * 4
    classes = json.loads(cli("info", model_file, "--json").stdout)["classes"]
    assert list(classes) == ["house", "new0", "new1", "new2", "new3", "star", "target"]


def test_saving_never_undoes_another_programs_change(model_file):
    stale = Classifier.load(model_file)
    with Classifier.edit(model_file) as model:
        model.rename("star", "sun")
    with pytest.raises(ClassrepError, match="was changed after"):
        stale.save(model_file)
    assert "sun" in Classifier.load(model_file).classes


def test_saving_keeps_permissions_and_links(model, model_file):
    umask = os.umask(0)
    os.umask(umask)
    assert stat.S_IMODE(model_file.stat().st_mode) == 0o666 & ~umask
    model_file.chmod(0o640)
    link = model_file.with_name("link.crl")
    link.symlink_to(model_file)
    model.remove("star")
    model.save(link)
    assert (link.is_symlink(), stat.S_IMODE(model_file.stat().st_mode)) == (True, 0o640)
    assert "star" not in Classifier.load(model_file).classes
