import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def answers(lines):
    """Drop the figures and the closest classes, which rounding can change from one CPU to another."""
    return [line.split()[:2] for line in lines]


def test_the_examples_run_and_print_what_the_readme_shows(cli, tmp_path):
    lines = block("console").splitlines()
    outputs = [cli(*shlex.split(line)[2:], cwd=tmp_path).stdout for line in lines if line.startswith("$")]
    assert answers(outputs[-1].splitlines()) == answers(lines[len(outputs) :])
    assert subprocess.check_output([sys.executable, "-c", block("python")], cwd=tmp_path, text=True) == "face\n"


def test_the_first_classifier_of_the_guide(shapes, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(shapes, tmp_path / "demo"))
    Path("test/star").rename("new")
    for line in re.findall(r"(?m)^\$ classrep (.*)", (ROOT / "docs/usage.md").read_text()):
        printed = command(*shlex.split(line))
    assert Path("answers.csv").read_text().count(",star,") == 4
    assert "m.crl: 4 classes, 32 images." in printed


def test_links_between_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, heading in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text())
                assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                    page,
                    heading,
                )
