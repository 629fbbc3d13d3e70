"""Which audit checks each task's data, and how its result is told."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from classrep.accounts import Account, Opening
from classrep.analysis import audit_account, audit_page, auditing, multi_label_account, multi_label_pages
from classrep.analysis.multi_label_audit import audit_labels
from classrep.errors import ClassrepError


class Auditor(NamedTuple):
    """All but the first take the result of the first."""

    audit: Callable[..., Any]
    page: Callable[[Any, str], str]
    account: Callable[[Any], Account]
    opening: Callable[[Any, str], Opening]
    saved_changes: Callable[[Any], str]


AUDITORS = {
    task: Auditor(audit, pages.audit_page, words.audit_account, words.audit_opening, words.saved_changes)
    for task, audit, pages, words in (
        ("classify", auditing.audit, audit_page, audit_account),
        ("multi-label", audit_labels, multi_label_pages, multi_label_account),
    )
}


def auditor_for(task: str) -> Auditor:
    if task not in AUDITORS:
        raise ClassrepError(f"There is no audit for the task {task!r}. Choose from: {', '.join(AUDITORS)}.")
    return AUDITORS[task]
