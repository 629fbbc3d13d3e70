import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The tests run in several processes, and idle threads that spin would slow the others.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from classrep import Classifier
from classrep.tour import draw

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory, worker_id):
    """Keep the user's own cache out of the tests. The workers share assembled networks, which are slow to make."""
    folder, base = tmp_path_factory.mktemp("cache"), tmp_path_factory.getbasetemp()
    (graphs := (base if worker_id == "master" else base.parent) / "graphs").mkdir(0o700, exist_ok=True)
    (folder / "graphs").symlink_to(graphs)
    os.environ["CLASSREP_CACHE_DIR"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CLASSREP_TEST_DATA"):
        pytest.skip("needs real images: set CLASSREP_TEST_DATA")
    return Path(os.environ["CLASSREP_TEST_DATA"])


@pytest.fixture(scope="session")
def tool():
    """Find a program. Its absence skips the test, unless CLASSREP_TEST_TOOLS says that all are installed."""

    def find(*names):
        if found := next(filter(None, map(shutil.which, names)), None):
            return found
        return (pytest.fail if os.environ.get("CLASSREP_TEST_TOOLS") else pytest.skip)(f"needs {names[0]}")

    return find


@pytest.fixture
def page(tool):
    from playwright.sync_api import sync_playwright

    chromium = tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser.new_page()
        browser.close()


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Drawings: `train` has 8 each of house, star and target, `test` has 4, and `later` has 8 faces."""
    root, rng = tmp_path_factory.mktemp("shapes"), random.Random(1)
    known = ["house", "star", "target"]
    for split, names, count in (("train", known, 8), ("test", known, 4), ("later", ["face"], 8)):
        for name in names:
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                draw(name, rng).save(root / split / name / f"{number}.png")
    return root


@pytest.fixture(scope="session")
def fitted(shapes, cache_dir):
    return Classifier.from_folder(shapes / "train", backbone="fast")


@pytest.fixture
def model(fitted):
    return fitted.copy()


@pytest.fixture
def model_file(model, tmp_path):
    model.save(tmp_path / "m.crl")
    return tmp_path / "m.crl"


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a process of its own, and check its exit status."""

    def run(*arguments, status=0, env=None, **options):
        command = [sys.executable, "-m", "classrep", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture
def command(capsys):
    """Run a command in this process, which is far quicker, and give what it printed. A refusal is raised."""
    from classrep.cli import app

    def run(*arguments):
        capsys.readouterr()
        assert not app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    return run
