"""Set up an environment in .venv, then run the demo, the tests or the linters. Needs only Python.

python3 run.py demo
python3 run.py test [PYTEST ARGUMENTS]
python3 run.py lint
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# The extras that each task needs, and its commands.
TASKS = {
    "demo": ("", [["classrep", "demo"]]),
    "test": ("[test,lint]", [["pytest", "-n", "2", "--dist", "loadfile", "--no-loadscope-reorder"]]),
    "lint": ("[test,lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}


def run(program, *arguments):
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(extras):
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extras.encode()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{wanted[:16]}"
    if not stamp.exists():
        print(f"Installing classrep{extras} in {ENVIRONMENT}", flush=True)
        if not any(PROGRAMS.glob("pip*")):
            venv.create(ENVIRONMENT, with_pip=True)
        run("python", "-m", "pip", "install", "--quiet", "--no-compile", "--editable", f".{extras}")
        stamp.touch()


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("classrep needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    # Packages are compiled as they are first imported. With this set, every process would compile them again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    extras, commands = TASKS[sys.argv[1]]
    install(extras)
    for command in commands:
        run(*command, *sys.argv[2:])


if __name__ == "__main__":
    main()
