"""Time each command as a whole process, on a tenth of a folder's classes and on all: `python commands.py FOLDER`.

The first command fills an empty feature cache, so the others show what they cost beyond running the networks.
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from support import whole_process

COMMANDS = [
    "fit data -o m.crl",
    "predict m.crl data -o answers.csv",
    "evaluate m.crl data --html evaluation.html",
    "suggest data --model m.crl",
    "suggest data",
    "sort m.crl data -o sorted",
    "audit data --html audit.html",
    "gap m.crl data --html gap.html",
    "explain m.crl IMAGE -o why.png --data data",
    "export m.crl -o m.onnx",
]


def times(classes: list[Path]) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as work, chdir(work):
        for folder in classes:
            shutil.copytree(folder, Path("data", folder.name))
        image = str(min(Path("data").glob("*/*")))
        commands = ([sys.executable, "-m", "classrep", *line.replace("IMAGE", image).split()] for line in COMMANDS)
        return [whole_process(command, CLASSREP_CACHE_DIR=f"{work}/cache") for command in commands]


if __name__ == "__main__":
    every = sorted(Path(sys.argv[1]).resolve().iterdir())
    for line, *results in zip(COMMANDS, times(every[::10]), times(every), strict=True):
        print(f"| `{line}` |", " | ".join(f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in results), "|")
