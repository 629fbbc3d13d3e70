"""The tasks: one module each, behind the interface in `base`."""

from __future__ import annotations

from typing import Any

from classrep.errors import ClassrepError
from classrep.files import PathLike
from classrep.model.file import stored_task
from classrep.tasks.base import Task
from classrep.tasks.classify import Classify
from classrep.tasks.inspect import Inspect
from classrep.tasks.multi_label import MultiLabel

TASKS: dict[str, Task[Any]] = {"classify": Classify(), "inspect": Inspect(), "multi-label": MultiLabel()}


def task_named(name: str) -> Task[Any]:
    if name not in TASKS:
        raise ClassrepError(f"There is no task {name!r}. Choose from: {', '.join(TASKS)}.")
    return TASKS[name]


def task_of_file(path: PathLike) -> Task[Any]:
    return task_named(stored_task(path))
