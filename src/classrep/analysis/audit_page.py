"""The page of an audit, on which the user accepts or rejects each suggestion and saves the corrected table."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from classrep.analysis.audit_account import audit_limits, audit_opening
from classrep.analysis.auditing import Audit, notes_on
from classrep.analysis.pages import render, thumbnails
from classrep.images.item import Item
from classrep.sources.manifest import is_in_a_file, manifest_lines

MAX_SUGGESTIONS, MAX_FINDINGS, MAX_IN_A_SET = 1000, 200, 6


def audit_page(audit: Audit, title: str) -> str:
    suspects = audit.mislabelled[:MAX_SUGGESTIONS] + audit.less_sure[:MAX_FINDINGS]
    leaks = [*(audit.leaks or [])[:MAX_SUGGESTIONS], *audit.near_leaks[:MAX_SUGGESTIONS]]
    sets = audit.duplicates[:MAX_FINDINGS] + [leak.copies for leak in leaks]
    shown = [each.item for each in suspects + audit.outliers[:MAX_FINDINGS]] + [leak.item for leak in leaks]
    shown += [item for own in sets for item in own[:MAX_IN_A_SET]]
    examples = {name: audit.typical[name] for each in suspects for name in (str(each.item.label), each.suggested)}
    rows = {item: row for row, item in enumerate(audit.items)}
    table = _table(audit, rows) if all(map(is_in_a_file, audit.items)) else None
    return render(
        "audit.html",
        script="review.js" if table else None,
        title=title,
        opening=audit_opening(audit, how_to_review(can_save=bool(table))),
        limits=audit_limits(audit),
        audit=audit,
        table=table,
        leaked=set(audit.leaked),
        rows=rows,
        pictures=thumbnails(shown, audit.reading),
        examples=dict(zip(examples, thumbnails(examples.values(), audit.reading, side=64).values(), strict=True)),
        most={"suggestions": MAX_SUGGESTIONS, "findings": MAX_FINDINGS, "in_a_set": MAX_IN_A_SET},
    )


def how_to_review(*, can_save: bool) -> str:
    if can_save:
        return (
            "Accept or reject each suggestion below, then save the corrected table. Your own files are never changed."
        )
    return "Look through the pictures below, and correct the data that they came from."


def _table(audit: Audit, rows: dict[Item, int]) -> dict[str, Any]:
    """Give what `review.js` needs. Paths are absolute, since the browser chooses the folder that it saves to."""
    suspects = {rows[each.item]: each for each in audit.mislabelled + audit.less_sure}
    kept = audit.grouped()
    changed = [replace(kept[row], label=each.suggested) for row, each in suspects.items()]
    suggestions = [(item, suspects[row].suggested if row in suspects else None) for row, item in enumerate(kept)]
    header, *lines = manifest_lines(kept + changed, None, notes_on(suggestions + [suggestions[n] for n in suspects]))
    choices = {row: "change" for row, each in suspects.items() if each.is_sure}
    return {
        "header": header,
        "lines": lines[: len(kept)],
        "changed": dict(zip(suspects, lines[len(kept) :], strict=True)),
        "choices": choices | {rows[item]: "drop" for item in audit.leaked},
    }
