"""The page of an audit."""

from __future__ import annotations

from functools import partial

from classrep.analysis.auditing import Audit
from classrep.analysis.pages import render, thumbnail

MAX_FINDINGS = 200


def audit_page(audit: Audit, title: str) -> str:
    return render(
        "audit.html", title=title, audit=audit, most=MAX_FINDINGS, thumbnail=partial(thumbnail, reading=audit.reading)
    )
