import csv
import io
import json
import os
import pty
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from classrep import Classifier


def test_fit_predict_evaluate_and_info(cli, shapes, tmp_path):
    train, file = shutil.copytree(shapes / "train", tmp_path / "train"), tmp_path / "m.crl"
    (train / "star" / "empty.jpg").touch()
    result = cli("fit", train, "-o", file, "--backbone", "fast")
    assert "3 classes, 24 images" in result.stdout
    assert re.search(r"Skipped .*empty\.jpg.*\nSkipped 1 unreadable file", result.stderr)

    images = [shapes / "test/star/0.png", train / "star/empty.jpg", shapes / "later/face/0.png"]
    rows = [json.loads(line) for line in cli("predict", file, *images, "--format", "jsonl").stdout.splitlines()]
    assert [row["path"] for row in rows] == list(map(str, images))
    assert (rows[0]["label"], rows[0]["top"][0]["confidence"]) == ("star", rows[0]["confidence"])
    assert (set(rows[1]), rows[2]["unknown"]) == ({"path", "error"}, True)
    assert "unknown (closest: " in cli("predict", file, images[2]).stdout
    assert "unknown" not in cli("predict", file, images[2], "--pass-rate", 1).stdout

    report = json.loads(cli("evaluate", file, shapes / "test", "--json").stdout)
    assert (report["images"], report["top1"], report["skipped"]) == (12, 1, 0)
    assert re.search(r"star +4 +100.0% +100.0%", cli("evaluate", file, shapes / "test").stdout)
    info = json.loads(cli("info", file, "--json").stdout)
    assert (info["classes"]["star"], info["format_version"], info["feature_space"]["width"]) == (8, 2, 3392)


def test_no_output_is_replaced_without_force(cli, model_file, shapes):
    precious = model_file.with_name("precious")
    for command in (
        ["fit", shapes / "later", "--backbone", "fast"],
        ["embed", shapes / "later", "--backbone", "fast"],
        ["merge", model_file, model_file],
    ):
        precious.write_text("keep me")
        assert "--force" in cli(*command, "-o", precious, status=1).stderr
        assert precious.read_text() == "keep me"
        cli(*command, "-o", precious, "--force")
        assert precious.stat().st_size > 10_000


def test_remove_keeps_every_backup(cli, model_file, shapes):
    original = model_file.read_bytes()
    cli("remove", model_file, "house")
    cli("remove", model_file, "--images", shapes / "train/star/0.png", shapes / "train/star/1.png")
    assert Classifier.load(model_file).classes == {"star": 6, "target": 8}
    assert model_file.with_name("m.crl.bak").read_bytes() == original
    assert Classifier.load(model_file.with_name("m.crl.bak2")).classes == {"star": 8, "target": 8}
    assert "no class" in cli("remove", model_file, "star", "target", status=1).stderr


def test_names_stay_text_in_csv_and_in_the_terminal(cli, model_file, shapes):
    cli("rename", model_file, "star", "=SUM(A1)")
    cli("rename", model_file, "house", "[red]\x1b[2Jé")
    images = [shapes / "test/star/0.png", shapes / "test/house/0.png"]
    rows = list(csv.DictReader(io.StringIO(cli("predict", model_file, *images, "--format", "csv", "--top", 2).stdout)))
    assert (rows[0]["label"], rows[0]["unknown"] in ("true", "false")) == ("'=SUM(A1)", True)
    assert float(rows[0]["confidence"]) > float(rows[0]["confidence_2"])
    assert "[red]\\x1b[2Jé" in cli("predict", model_file, *images, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_one_image_a_class_says_that_it_cannot_calibrate(cli, shapes, tmp_path):
    (tmp_path / "list.csv").write_text(f"path,label\n{shapes}/train/star/0.png,a\n{shapes}/train/house/0.png,b\n")
    assert "no confidence" in cli("fit", tmp_path / "list.csv", "-o", tmp_path / "m.crl", "--backbone", "fast").stderr
    row = json.loads(cli("predict", tmp_path / "m.crl", shapes / "test/star/0.png", "--format", "jsonl").stdout)
    assert (row["label"], row["confidence"], row["unknown"]) == ("a", None, None)


def test_embed_writes_arrays_without_pickle(cli, model, shapes, tmp_path):
    cli("embed", shapes / "test", "-o", tmp_path / "f.npz", "--backbone", "fast", "--threads", 1, "--no-cache")
    with np.load(tmp_path / "f.npz") as saved:
        np.testing.assert_array_equal(saved["features"], model.embed(saved["paths"]).features)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "{model}", "missing.jpg"], "no such file"),
        (["predict", "{model}", "{shapes}", "--pass-rate", "95"], "such as 0.95"),
        (["predict", "{model}", "{shapes}", "--threads", "0"], "1 or more"),
        (["predict", "{model}", "{shapes}", "--device", "tpu"], "no device 'tpu'"),
        (["fit", "{shapes}", "-o", "{model}.new"], "Pass one of them"),
        (["fit", "{shapes}/train", "-o", "{shapes}/no/m.crl"], "doesn't exist"),
        (["fit", "{shapes}/train", "-o", "{shapes}", "--force"], "ordinary file"),
        (["add", "{shapes}/no.crl", "{shapes}/train"], "no model file"),
    ],
)
def test_bad_input_gets_a_message(cli, model_file, shapes, arguments, message):
    assert message in cli(*(a.format(model=model_file, shapes=shapes) for a in arguments), status=1).stderr


def test_missing_weights_are_asked_for_once_and_the_way_out_is_named(cli, shapes, tmp_path):
    bare = {"HF_HUB_CACHE": str(tmp_path), "CLASSREP_CACHE_DIR": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    message = cli("fit", shapes / "train", "-o", tmp_path / "m.crl", status=1, env=bare).stderr
    assert (message.count("Downloading"), "--weights" in message) == (1, True)


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(cli, model_file, shapes):
    assert cli("predict", model_file, shapes / "test", "--format", "csv").stderr == ""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "classrep", "predict", model_file, shapes / "test", "--format", "jsonl"]
    output = subprocess.check_output(command, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    assert len(output.splitlines()) == 12
    assert b"12/12" in os.read(ours, 1 << 16)


def test_a_warm_run_opens_no_connection_and_loads_nothing_heavy(shapes, model_file):
    script = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit("network"))
import classrep.cli
assert "numpy" not in sys.modules
classrep.Classifier.load(sys.argv[1], settings=classrep.Settings(cache=False)).predict(sys.argv[2])
assert not {"torch", "scipy", "sklearn", "huggingface_hub"} & set(sys.modules)
classrep.embed(sys.argv[2], backbone="fast", size=42)  # A new graph, from weights that are already cached.
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, model_file, shapes / "test/star/0.png"], check=True)
