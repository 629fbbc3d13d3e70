"""Optional dependencies: a missing one gives its install command."""

from __future__ import annotations

from importlib.util import find_spec

from classrep.errors import ClassrepError

_MODULES = {
    "torch": ("torch", "timm", "onnxscript", "matplotlib", "jinja2"),
    "serve": ("fastapi", "uvicorn", "python_multipart", "prometheus_client"),
    "spark": ("pyspark", "pyarrow", "pandas"),
    "report": ("matplotlib", "jinja2"),
    "video": ("av",),
    "parquet": ("pyarrow",),
    "dicom": ("pydicom",),
}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) is not None for module in _MODULES[extra])


def require_extra(extra: str, purpose: str, *, error: type[ClassrepError] = ClassrepError) -> None:
    if not has_extra(extra):
        # pip takes the extra's list from the classrep that is installed, be it from a wheel, from git or from source.
        raise error(f'{purpose} needs the `{extra}` extra. Run: pip install "classrep[{extra}]"')
