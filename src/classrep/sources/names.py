"""What names say about the files in a data folder. Nothing here touches a file system."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from classrep.sources.labels import class_name

_LITTER_NAMES = frozenset(
    {
        "$recycle.bin",
        "@eadir",
        "__macosx",
        "__pycache__",
        "desktop.ini",
        "ehthumbs.db",
        "icon\r",
        "lost+found",
        "picasa.ini",
        "system volume information",
        "thumbs.db",
    }
)
_LITTER_ENDINGS = (".aae", ".xmp", ":zone.identifier")
_NOT_IMAGES = re.compile(
    r"^(readme|licen[cs]e|_success)$|\.("
    r"txt|md|rst|log|csv|tsv|jsonl?|xml|ya?ml|toml|ini|html?|pdf|docx?|xlsx?|ods|py|ipynb|sh"
    r"|zip|tar|t?gz|7z|rar|mov|mp4|m4v|avi|mkv|webm|mp3|wav"
    r"|crl|onnx|safetensors|pth?|pkl|np[yz]|mat|parquet|db|tfw|jgw)$",
    re.IGNORECASE,
)
_TRAINING = re.compile("train(?:ing)?")
_HELD_OUT = ("test", "testing", "val", "valid", "validation", "eval", "dev")


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system or a photo manager."""
    lower = name.lower()
    return lower.startswith((".", "~$")) or lower in _LITTER_NAMES or lower.endswith(_LITTER_ENDINGS)


def is_candidate(name: str) -> bool:
    """Whether a file may be an image. One with an unknown extension, or with none, may."""
    return not is_litter(name) and _NOT_IMAGES.search(name) is None


def is_manifest(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def sidecars(names: Collection[str]) -> set[str]:
    """Pick, from the files of one folder, those that accompany an image: `a.txt` or `a.jpg.json`."""
    others = {name for name in names if _NOT_IMAGES.search(name)}
    if not others:
        return others
    images = {name for name in names if name not in others}
    stems = images | {name.rpartition(".")[0] for name in images if "." in name}
    return {name for name in others if name.rpartition(".")[0] in stems}


def class_of(relative_path: str) -> str | None:
    """Give the class of a `/`-separated path below the data folder, or None for litter and loose files."""
    parts = [part for part in relative_path.split("/") if part]
    if len(parts) < 2 or any(map(is_litter, parts)):
        return None
    return class_name(parts[0])


def training_split(folders: Iterable[str]) -> str | None:
    """Give the training folder, if these are the splits of a data set (`seg_train`, `seg_test`).

    A lone `train` is a class, like `bus`.
    """
    by_lower = {folder.lower(): folder for folder in folders}
    for lower, folder in by_lower.items():
        if _TRAINING.search(lower) and any(_TRAINING.sub(word, lower) in by_lower for word in _HELD_OUT):
            return folder
    return None
