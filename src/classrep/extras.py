"""Optional dependencies: a missing one gives its install command."""

from __future__ import annotations

import logging
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from classrep.errors import ClassrepError, ImageError

# Each extra's modules, and their requirements in pyproject.toml. A Spark worker has this code but not that list.
_REPORT = {"jinja2": "jinja2>=3.1", "matplotlib": "matplotlib>=3.9"}
EXTRAS = {
    "dicom": {"pydicom": "pydicom>=3.0"},
    "parquet": {"pyarrow": "pyarrow>=17"},
    "report": _REPORT,
    "serve": {
        "fastapi": "fastapi>=0.115",
        "prometheus_client": "prometheus-client>=0.21",
        "python_multipart": "python-multipart>=0.0.20",
        "starlette": "starlette>=0.46",
        "uvicorn": "uvicorn[standard]>=0.32",
    },
    "spark": {"pandas": "pandas>=2.2,<3", "pyspark": "pyspark[connect]>=4.0,<5", "pyarrow": "pyspark[connect]>=4.0,<5"},
    "torch": _REPORT | {"onnxscript": "onnxscript>=0.5", "timm": "timm>=1.0.15", "torch": "torch>=2.9"},
    "video": {"av": "av>=19"},
}
log = logging.getLogger(__name__)


def has_extra(extra: str) -> bool:
    return all(find_spec(module) is not None for module in EXTRAS[extra])


def require_extra(extra: str, purpose: str, *, error: type[ClassrepError] = ClassrepError) -> None:
    if not has_extra(extra):
        advise = advice_for_an_image if error is ImageError else advice
        raise error(f"{purpose} needs the `{extra}` extra. Run: {advise(*EXTRAS[extra].values())}")


def advice(*requirements: str) -> str:
    """Give a command that installs packages for this very Python, whichever `pip` comes first on the PATH.

    It names the packages themselves. Given `classrep[extra]`, an installer may fetch a stranger's package of that name.
    """
    return f"{_installer()} {_arguments(requirements)}"


@cache
def advice_for_an_image(*requirements: str) -> str:
    """An image's error goes into tables and the service's answers, so only the log gets this machine's path, once."""
    log.warning("Some files need another package. To install it for this Python, run: %s", advice(*requirements))
    return f"pip install {_arguments(requirements)} (in classrep's environment)"


def _arguments(requirements: Iterable[str]) -> str:
    return " ".join(f'"{each}"' if ">" in each else each for each in dict.fromkeys(requirements))


def _installer() -> str:
    python, environment = _quoted(sys.executable), Path(sys.prefix)
    if (environment / "pipx_metadata.json").exists():
        return f"pipx inject {_quoted(environment.name)}"
    if find_spec("pip") is not None:
        return f"{python} -m pip install"
    # uv makes environments that have no pip.
    return f"uv pip install --python {python}" if shutil.which("uv") else f"pip --python {python} install"


def _quoted(word: str) -> str:
    return subprocess.list2cmdline([word]) if os.name == "nt" else shlex.quote(word)
