import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(list(map(str, command)), cwd=cwd, env=environment, text=True)


def test_a_wheel_runs_the_demo_with_only_its_own_dependencies(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"), cwd=tmp_path)
    assert "torch" not in run(*pip, "list", cwd=tmp_path)
    assert "unknown (closest" in run(tmp_path / "env/bin/classrep", "demo", cwd=tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_installs(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path]
    run(*pip, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert str(tmp_path) in run(
        sys.executable, "-c", "import classrep.classifier as c; print(c.__file__)", cwd=tmp_path
    )
