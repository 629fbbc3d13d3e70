import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from PIL import Image

from classrep import extras
from classrep.errors import ImageError

ROOT = Path(__file__).parent.parent


def run(*command, cwd, check=True):
    """The only `pip` on the PATH belongs to another Python than the one under test."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, text=True, capture_output=True)
    assert not (check and result.returncode), result.stderr
    return result.stdout if check else result.stderr


def advised_packages(message, cwd):
    """Resolve the command that a message gives, and list what it would install."""
    command = shlex.split(re.search(r"Run: (.*)", message)[1])
    if command[0] == "uv":
        return set(re.findall(r"\+ ([\w-]+)==", run(*command, "--dry-run", cwd=cwd, check=False)))
    report = json.loads(run(*command, "--dry-run", "--quiet", "--report", "-", cwd=cwd))
    return {each["metadata"]["name"].lower() for each in report["install"]}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command of a wheel, in an environment that has no pip and a space in its path."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT, cwd=folder)
    venv.create(folder / "my env")
    pip = [sys.executable, "-m", "pip", "--python", folder / "my env/bin/python"]
    run(*pip, "install", "--quiet", "--no-compile", *folder.glob("*.whl"), cwd=folder)
    assert "torch" not in run(*pip, "list", cwd=folder)
    return folder / "my env/bin/classrep"


def test_a_wheel_shows_all_three_jobs_with_only_its_own_dependencies(installed, tmp_path):
    output = run(installed, "demo", "--keep", "kept", cwd=tmp_path)
    pile, before, after, parts = re.split(r"2\. Classify|Added the class face|3\. Inspect", output)
    assert re.search(r"star +26\s+target +17\s+house +11\s+face +6", pile)
    assert re.search(r"face.png +unknown", before)
    assert re.search(r"face.png +face +9\d", after)
    assert re.search(r"flower.png +unknown", after)
    assert len(re.findall(r"good/\d.png +good", parts)) == 4
    found = re.findall(r"((?:hole|scratch)/\d.png) +defect +(\d+), (\d+), (\d+), (\d+)", parts)
    assert len(found) == 6
    for name, *box in found:
        assert Image.open(tmp_path / "kept/parts/masks" / name).crop(tuple(map(int, box))).getbbox()
    kept = {"train", "later", "new", "shapes.crl", "pile", "sorted", "parts", "parts.crl"}
    assert {path.name for path in (tmp_path / "kept").glob("[!.]*")} == kept


def test_a_wheels_advice_installs_the_extra_into_its_own_environment(installed, tmp_path):
    packages = advised_packages(run(installed, "serve", "m.crl", cwd=tmp_path, check=False), tmp_path)
    assert {"fastapi", "uvicorn"} <= packages and not {"classrep", "numpy"} & packages


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_installs_and_its_advice_resolves(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path]
    run(*pip, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert str(tmp_path) in run(
        sys.executable, "-c", "import classrep.classifier as c; print(c.__file__)", cwd=tmp_path
    )
    script = "import sys; sys.modules['pydicom'] = None; import classrep.extras as e; e.require_extra('dicom', 'It')"
    message = run(sys.executable, "-c", script, cwd=tmp_path, check=False).splitlines()[-1]
    assert f"Run: {shlex.quote(sys.executable)} -m pip install" in message
    assert advised_packages(f"{message} --ignore-installed", tmp_path) == {"pydicom"}


def test_the_advice_names_what_the_extras_declare():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

    def requirements(extra):
        for each in declared[extra]:
            yield from requirements(inner[1]) if (inner := re.fullmatch(r"classrep\[(\w+)\]", each)) else [each]

    for_users = declared.keys() - {"test", "lint", "benchmark"}
    assert {extra: set(modules.values()) for extra, modules in extras.EXTRAS.items()} == {
        extra: set(requirements(extra)) for extra in for_users
    }


def test_the_advice_suits_pipx_and_uv(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/tools/python")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    monkeypatch.setattr(extras.shutil, "which", lambda name: name)
    assert extras.advice("av>=19") == 'uv pip install --python /tools/python "av>=19"'
    (tmp_path / "pipx_metadata.json").touch()
    assert extras.advice("av>=19") == f'pipx inject {tmp_path.name} "av>=19"'


def test_an_images_error_names_no_path_but_the_log_does_once(monkeypatch, caplog):
    extras.advice_for_an_image.cache_clear()
    monkeypatch.setattr(extras, "has_extra", lambda extra: False)
    for _ in range(2):
        with pytest.raises(ImageError, match=r"pip install \"pydicom") as caught:
            extras.require_extra("dicom", "reading DICOM", error=ImageError)
        assert sys.executable not in str(caught.value)
    assert caplog.text.count(extras.advice("pydicom>=3.0")) == 1


def test_no_page_has_an_index_asked_for_classrep():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        assert not re.search(r"(pipx?|tool) install [\"']?classrep(\[[\w,]+\])?[\"'`\n]", page.read_text()), page
