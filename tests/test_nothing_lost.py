"""No command destroys a class or an input, and files survive other accounts and other systems."""

import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

from classrep import Classifier, ClassrepError, files
from classrep.cli.outputs import is_same_file

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other accounts")
OWNER, COLLEAGUE, TEAM = 12001, 12002, 12000


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(model_file, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shapes / "test", "d")
    shutil.make_archive("d", "zip", "d")
    rows = [f"{path.relative_to('d')},{path.parent.name}" for path in Path("d").glob("*/*.png")]
    Path("d/metadata.csv").write_text("\n".join(["path,label", *rows]))
    Path("t.csv").write_text("path,label\nd/star/0.png,star\nd.zip/house/0.png,house\n")
    Path("link").symlink_to("m.crl")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "export m.crl -o m.crl",
        "export m.crl -o link",
        "fit t.csv -o t.csv",
        "fit t.csv -o d/star/0.png",
        "fit t.csv -o d.zip",
        "fit d -o d/metadata.csv",
        "fit d --backbone m.crl -o m.crl",
        "embed d.zip/star -o d.zip",
        "predict m.crl t.csv -o t.csv",
        "predict m.crl d -o d/metadata.csv",
        "evaluate m.crl d --html m.crl",
        "audit t.csv -o ./t.csv",
        "audit d -o d/metadata.csv",
        "audit d --against t.csv --html t.csv",
        "explain m.crl d/star/0.png -o d/star/0.png",
        "explain m.crl d/star/0.png --data d -o d/house/1.png",
        "gap m.crl d --html link",
        "parts find d -o d/star/0.png",
        "parts extend m.crl d -o m.crl",
    ],
)
def test_force_never_replaces_an_input(command, project, line):
    pytest.importorskip("timm" if line.startswith("parts") else "jinja2")
    before = everything_in(project)
    with pytest.raises(ClassrepError, match="is also an input"):
        command(*line.split(), "--force")
    assert everything_in(project) == before


def test_two_outputs_need_two_names(command, project):
    pytest.importorskip("jinja2")
    with pytest.raises(ClassrepError, match="Two outputs"):
        command("audit", "d", "-o", "out", "--html", "d/../out")
    assert not Path("out").exists()


def test_earlier_answers_among_the_images_can_be_replaced(command, project):
    Path("d/star/answers.csv").write_text("old")
    command("predict", "m.crl", "d/star", "-o", "d/star/answers.csv", "--force")
    assert Path("d/star/answers.csv").read_text().count(".png,star,") == 4


def test_a_move_and_a_merge_in_place_keep_backups(command, project, shapes):
    first = Path("m.crl").read_bytes()
    assert "m.crl.bak" in command("add", "m.crl", shapes / "train/star", "--label", "house", "--move")
    assert Classifier.load("m.crl").classes == {"house": 16, "target": 8}
    second = Path("m.crl").read_bytes()
    command("merge", "m.crl", "m.crl.bak", "-o", "m.crl", "--force")
    assert (Path("m.crl.bak").read_bytes(), Path("m.crl.bak2").read_bytes()) == (first, second)


@pytest.mark.parametrize("line", ["add m.crl d", "remove m.crl star", "rename link star sun", "fit d -o m.crl --force"])
def test_a_read_only_model_is_never_changed(command, project, line):
    Path("m.crl").chmod(0o444)
    before = everything_in(project)
    with pytest.raises(ClassrepError, match="is read-only"):
        command(*line.split())
    assert everything_in(project) == before


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@needs_root
def test_an_edit_by_root_leaves_the_model_and_its_backup_to_their_owner(command, model_file):
    os.chown(model_file, OWNER, TEAM)
    model_file.chmod(0o600)
    command("remove", model_file, "star")
    assert access(model_file) == access(model_file.with_name("m.crl.bak")) == (OWNER, TEAM, 0o600)


@needs_root
def test_a_second_account_can_take_the_lock_and_keeps_the_group(tmp_path, monkeypatch):
    (shared := tmp_path / "shared").write_bytes(b"old")
    os.chown(shared, OWNER, TEAM)
    shared.chmod(0o660)
    with files.locked(shared):
        assert access(tmp_path / ".shared.lock")[2] == 0o666
    chown = os.chown

    def as_a_colleague(path, owner, group):
        if owner != -1:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        chown(path, COLLEAGUE, group)

    monkeypatch.setattr(os, "chown", as_a_colleague)
    with files.replacing(shared) as stream:
        stream.write(b"new")
    assert (shared.read_bytes(), access(shared)) == (b"new", (COLLEAGUE, TEAM, 0o660))


def test_a_folder_that_cannot_be_synced_is_no_failure(model, model_file, monkeypatch):
    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", files_only)
    model.rename("star", "sun")
    model.save(model_file)
    assert "sun" in Classifier.load(model_file).classes


def test_a_draft_lies_beside_its_target_and_waits_for_a_reader_on_windows(tmp_path, monkeypatch):
    replace, drafts = Path.replace, []

    def in_use_at_first(draft, target):
        drafts.append(draft)
        if len(drafts) < 3:
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", in_use_at_first)
    with files.replacing(tmp_path / "out") as stream:
        stream.write(b"new")
    assert (everything_in(tmp_path), drafts[0].parent) == ({tmp_path / "out": b"new"}, tmp_path)


def test_files_are_told_apart_where_every_inode_is_0(project, monkeypatch):
    real = os.stat

    def without_inode(*arguments, **options):
        mode, _, *rest = real(*arguments, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(os, "stat", without_inode)
    assert (is_same_file("link", "m.crl"), is_same_file("t.csv", "m.crl")) == (True, False)


@pytest.mark.parametrize("home", ["~/.cache/classrep", RuntimeError("Could not determine home directory.")])
def test_a_cache_with_no_home_fails_no_run_and_leaves_nothing(model, shapes, tmp_path, monkeypatch, caplog, home):
    def user_cache_dir(_):
        if isinstance(home, Exception):
            raise home
        return home

    model.embedder.warm_up()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLASSREP_CACHE_DIR")
    monkeypatch.setattr("platformdirs.user_cache_dir", user_cache_dir)
    assert model.predict(shapes / "test/star/0.png")[0].label == "star"
    assert ("CLASSREP_CACHE_DIR" in caplog.text, list(tmp_path.iterdir())) == (True, [])


def test_a_damaged_cache_that_cannot_be_deleted_fails_no_run(model, shapes, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    model.embedder.warm_up()
    monkeypatch.setenv("CLASSREP_CACHE_DIR", str(tmp_path))
    (files.cache_folder("features") / "features.sqlite").write_bytes(b"junk" * 1000)
    monkeypatch.setattr(Path, "unlink", refuse)
    assert model.predict(shapes / "test/star/0.png")[0].label == "star"
