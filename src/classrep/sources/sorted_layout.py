"""What a reader needs to know of a folder that `sort` wrote."""

# ruff: noqa: PTH118
from __future__ import annotations

import json
import os

from classrep.errors import ClassrepError
from classrep.sources import tree

# Hidden, so that listings pass over it.
CLASSES_FILE = ".classrep-classes.json"


def classes_by_folder(root: str) -> dict[str, str]:
    """Give the class that each folder was made for, since not every name can be a folder's. Elsewhere, nothing."""
    if not tree.is_file(path := os.path.join(root, CLASSES_FILE)):
        return {}
    with tree.reading(path) as file:
        try:
            classes = json.load(file)
        except ValueError:
            classes = None
    if not isinstance(classes, dict) or not all(isinstance(name, str) for name in classes.values()):
        raise ClassrepError(f"{path} is damaged. Delete it, and each class will have its folder's name.")
    return classes
