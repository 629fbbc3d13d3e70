"""How a user's label becomes a class's name."""

from __future__ import annotations

import unicodedata

from classrep.errors import ClassrepError


def class_name(label: object) -> str:
    """Spell a label the one way that models store it, so that NFC and NFD are one class."""
    name = "" if label is None else unicodedata.normalize("NFC", str(label)).strip()
    if not name:
        raise ClassrepError("A class name is empty. Give each class a name.")
    return name
