"""Find a font that can draw a line of text. Pillow's own has little more than ASCII."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from PIL import ImageFont

Font: TypeAlias = ImageFont.FreeTypeFont | ImageFont.ImageFont
SIZE = 15
# Plain faces that cover many scripts, on Linux, macOS and Windows.
_PREFERRED = ("dejavusans", "notosans-regular", "arial unicode", "segoeui", "arial", "notosanscjk-regular", "msyh")
_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "$WINDIR/Fonts",
)
_ENDINGS = (".ttf", ".otf", ".ttc")
_NO_LETTER = "\U0010fffe"


def lettered(text: str) -> tuple[str, Font]:
    """Give the font that has most of a line's letters, and the line with any others spelt in Latin letters."""
    text = unicodedata.normalize("NFC", "".join(letter if letter.isprintable() else " " for letter in text))
    best, fewest = ImageFont.load_default(SIZE), {letter for letter in text if not letter.isascii()}
    for font in _installed_fonts():
        missing = _missing(font, text)
        if not missing:
            return text, font
        if len(missing) < len(fewest):
            best, fewest = font, missing
    from anyascii import anyascii

    return "".join(anyascii(letter) or "?" if letter in fewest else letter for letter in text), best


def _missing(font: Font, text: str) -> set[str]:
    """A font draws one and the same box for every letter that it lacks."""
    try:
        box = bytes(font.getmask(_NO_LETTER))
        return {letter for letter in set(text) - {" "} if bytes(font.getmask(letter)) == box}
    except OSError:
        return set(text)


def _installed_fonts() -> Iterator[Font]:
    for file in font_files():
        try:
            yield ImageFont.truetype(file, SIZE)
        except OSError:
            continue  # A damaged font, or one of pictures in a fixed size.


@cache
def font_files() -> list[Path]:
    """List the system's fonts and those that come with matplotlib, the likeliest to serve first."""
    folders = [Path(os.path.expandvars(os.path.expanduser(folder))) for folder in _FOLDERS]  # noqa: PTH111
    if (matplotlib := find_spec("matplotlib")) and matplotlib.origin:
        folders.append(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf")
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix.lower() in _ENDINGS]
    rank = {name: place for place, name in enumerate(_PREFERRED)}
    # A last-resort font has a different box for each script, which would pass for a letter.
    usable = (file for file in files if "lastresort" not in file.stem.lower())
    return sorted(usable, key=lambda file: (rank.get(file.stem.lower(), len(rank)), len(file.stem), file))
