"""Names for folders and files that every file system takes, and that classrep reads back."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import count

from classrep.sources.labels import readable
from classrep.sources.names import is_litter

# Well under the usual 255, to leave room for a number, an ending and a draft's prefix.
MAX_BYTES = 120
_FORBIDDEN = re.compile('[<>:"/\\\\|?*\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\..*)?", re.IGNORECASE)


def safe_name(text: str) -> str:
    """Change text as little as makes it one visible name on Linux, macOS and Windows."""
    name = _FORBIDDEN.sub("_", unicodedata.normalize("NFC", readable(text)))
    name = name.encode()[:MAX_BYTES].decode(errors="ignore").strip().rstrip(". ")
    if not name or name.startswith((".", "~$")) or _WINDOWS_DEVICE.fullmatch(name):
        name = f"_{name}"
    return f"{name}_" if is_litter(name) else name


def numbered(stem: str, ending: str = "") -> Iterator[str]:
    """Yield `a.jpg`, `a (2).jpg`, `a (3).jpg` and so on."""
    yield stem + ending
    yield from (f"{stem} ({number}){ending}" for number in count(2))


def folded(name: str) -> str:
    """Give the same text for names that are one name on macOS or Windows."""
    return unicodedata.normalize("NFD", name).upper().casefold()
