"""What names say about the files in a data folder. Nothing here touches a file system."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from classrep.sources.labels import class_name

# Where `sort` puts the images that it gives no class.
UNKNOWN_FOLDER, UNSURE_FOLDER, NO_LABELS_FOLDER = APART_FOLDERS = "_unknown", "_unsure", "_no-labels"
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
_LITTER_ENDINGS = (".aae", ".xmp", ".thm", ".lrv", ".aux.xml", ":zone.identifier")
_TABLES = "csv|tsv|tab|jsonl|ndjson|xls[xmb]?|ods|parquet"
_VIDEOS = "mp4|m4v|mov|avi|mkv|webm|wmv|asf|flv|mpe?g|m2?ts|ts|3gp|ogv|mxf|dv|h26[45]"
_NOT_IMAGES = re.compile(
    rf"^(readme|licen[cs]e|_success)$|\.({_TABLES}"
    r"|txt|md|rst|log|json|xml|ya?ml|toml|ini|html?|pdf|docx?|py|ipynb|sh|srt|names|labels|cache"
    r"|zip|tar|t?gz|7z|rar|mp3|wav"
    r"|crl|onnx|safetensors|pth?|pkl|np[yz]|mat|arrow|db|tfw|jgw)$",
    re.IGNORECASE,
)
_TABLE = re.compile(rf"\.({_TABLES})$", re.IGNORECASE)
_VIDEO = re.compile(rf"\.({_VIDEOS})$", re.IGNORECASE)
_IMAGE_OR_VIDEO = re.compile(
    rf"[^./\\]\.(jpe?g|jfif|png|webp|avif|hei[cf]|tiff?|gif|bmp|jp2|jxl|p[bgnp]m|dcm|dng|cr[23]|nef|arw|{_VIDEOS})$",
    re.IGNORECASE,
)
# The clip of a Live Photo, as phones and their exporters name it.
_LIVE_CLIP_ENDINGS = (".mov", ".mp4")
_LABEL_FILE = re.compile(
    rf"_?(metadata|labels?|annotations?|ground.?truth|train.?labels|manifest)\.({_TABLES}|json)|_classes\.csv",
    re.IGNORECASE,
)
_TRAINING = re.compile("train(?:ing)?")
_HELD_OUT = ("test", "testing", "val", "valid", "validation", "eval", "dev")


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system or a photo manager."""
    lower = name.lower()
    return lower.startswith((".", "~$")) or lower in _LITTER_NAMES or lower.endswith(_LITTER_ENDINGS)


def is_candidate(name: str) -> bool:
    """Whether a file may be an image or a video. One with an unknown extension, or with none, may."""
    return not is_litter(name) and _NOT_IMAGES.search(name) is None


def names_an_image(text: str) -> bool:
    """Whether some text ends as the name of an image or a video does."""
    return _IMAGE_OR_VIDEO.search(text) is not None


def is_video(name: str) -> bool:
    return _VIDEO.search(name) is not None


def is_manifest(name: str) -> bool:
    """Whether a file is a table by its name."""
    return _TABLE.search(name) is not None


def may_be_table(name: str) -> bool:
    return is_manifest(name) or name.lower().endswith((".txt", ".json"))


def is_label_file(name: str) -> bool:
    """Whether a file has a name that, by custom, says that it labels the folder that it is in."""
    return _LABEL_FILE.fullmatch(name) is not None


def sidecars(names: Collection[str]) -> set[str]:
    """Pick, from the files of one folder, those that accompany another: `a.txt`, `a.jpg.json`, a Live Photo's clip."""
    notes = {name for name in names if _NOT_IMAGES.search(name)}
    clips = {name for name in names if name.lower().endswith(_LIVE_CLIP_ENDINGS)}
    if not notes and not clips:
        return set()
    pictures = {name for name in names if name not in notes}
    stills = {name for name in pictures if not is_video(name)}
    return _named_after(notes, pictures) | _named_after(clips, stills)


def _named_after(names: set[str], others: set[str]) -> set[str]:
    stems = others | {name.rpartition(".")[0] for name in others if "." in name}
    return {name for name in names if name.rpartition(".")[0] in stems}


def class_of(relative_path: str) -> str | None:
    """Give the class of a `/`-separated path below the data folder, or None if it has none, as litter hasn't."""
    parts = [part for part in relative_path.split("/") if part]
    if len(parts) < 2 or parts[0] in APART_FOLDERS or any(map(is_litter, parts)):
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


def some(names: list[str]) -> str:
    """Show the first few names, for a message."""
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
