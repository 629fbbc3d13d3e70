"""The pages of the task multi-label: an evaluation, and an audit on which the user accepts or rejects suggestions."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from classrep.accounts import Opening, some
from classrep.analysis.audit_page import MAX_SUGGESTIONS, how_to_review
from classrep.analysis.multi_label_account import audit_limits, audit_opening
from classrep.analysis.multi_label_audit import LabelAudit
from classrep.analysis.pages import render, thumbnails
from classrep.analysis.recognition import Assessment
from classrep.classifier import Classifier
from classrep.images.item import Item
from classrep.model.multi_label.evaluation import LabelEvaluation
from classrep.sources.label_sets import rows_of
from classrep.sources.manifest import is_in_a_file, manifest_lines

# A label under this F1 is weak.
GOOD_F1 = 0.8
MAX_MISTAKES = 48


def evaluation_page(assessment: Assessment, model: Classifier, title: str) -> str:
    result = assessment.evaluation
    assert isinstance(result, LabelEvaluation)
    mistakes = result.mistakes[:MAX_MISTAKES]
    return render(
        "multi_label_evaluation.html",
        title=title,
        opening=_evaluation_opening(result),
        result=result,
        account=[entry for entry in result.account() if entry != result.conclusion()],
        mistakes=mistakes,
        pictures=thumbnails((each.item for each in mistakes), model.space.reading),
    )


def _evaluation_opening(result: LabelEvaluation) -> Opening:
    weak = sorted((each.f1, label) for label, each in result.per_class.items() if each.f1 < GOOD_F1)
    if result.seen_in_training or not result.per_class:
        return Opening(result.conclusion(), "Test it on images that show its labels, and that it wasn't built from.")
    if not weak:
        return Opening(result.conclusion(), "Every label is found well, so put the model to use.", "good")
    names = some([label for _, label in weak])
    return Opening(
        result.conclusion(), f"Add images of the weakest labels, with boxes if the things are small: {names}."
    )


def audit_page(audit: LabelAudit, title: str) -> str:
    findings = audit.missing[:MAX_SUGGESTIONS] + audit.wrong[:MAX_SUGGESTIONS]
    leaks = (audit.leaks or [])[:MAX_SUGGESTIONS]
    table, rows = _table(audit) if all(map(is_in_a_file, audit.items)) else (None, {})
    shown = [each.item for each in findings] + [item for leak in leaks for item in (leak.item, leak.copies[0])]
    return render(
        "multi_label_audit.html",
        script="review.js" if table else None,
        title=title,
        opening=audit_opening(audit, how_to_review(can_save=bool(table))),
        limits=audit_limits(audit),
        audit=audit,
        table=table,
        rows=rows,
        pictures=thumbnails(shown, audit.reading, side=320),
        most=MAX_SUGGESTIONS,
    )


def _table(audit: LabelAudit) -> tuple[dict[str, Any], dict[tuple[Item, str | None], int]]:
    """Give what `review.js` needs, and the number of each of its entries.

    An entry is the lines of one label of one image, so that each can be accepted alone. Leaked images have none.
    """
    leaked = audit.leaked
    findings = {(each.item, each.label): each for each in audit.missing + audit.wrong if each.item not in leaked}
    held = [(item, label) for item in audit.items if item not in leaked for label in item.labels or [None]]
    entries = {entry: number for number, entry in enumerate(dict.fromkeys([*held, *findings]))}
    owners, rows = [], []
    for (item, label), number in entries.items():
        places = tuple(place for place in item.places if place[0] == label)
        forms = {"shown": rows_of(replace(item, labels=(label,) if label else (), places=places))}
        if (item, label) in findings:
            forms["empty"] = rows_of(replace(item, labels=(), places=()))
        owners += [(number, form) for form, own in forms.items() for _ in own]
        rows += [row for own in forms.values() for row in own]
    header, *lines = manifest_lines(rows, None)
    texts: dict[tuple[int, str], str] = defaultdict(str)
    for owner, line in zip(owners, lines, strict=True):
        texts[owner] += line
    # A wrong label leaves an empty row, so that an image stays in the table even if it was its only one.
    changes = {entries[entry]: "empty" if entries[entry] < len(held) else "shown" for entry in findings}
    table = {
        "header": header,
        "lines": [texts[number, "shown"] if number < len(held) else "" for number in entries.values()],
        "changed": {number: texts[number, form] for number, form in changes.items()},
        "choices": {entries[entry]: "change" for entry, each in findings.items() if each.is_sure},
        "options": " --task multi-label",
    }
    return table, entries
