"""An audit in words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from classrep.accounts import Account, Opening, Table, counted, percent, some
from classrep.analysis.auditing import Audit, Suspect

ROWS, PATHS = 20, 4


def audit_opening(audit: Audit, how_to_review: str) -> Opening:
    conflicts = [own for own in audit.duplicates if len({item.label for item in own}) > 1]
    faults = _listed(
        (len(audit.mislabelled), "label", " that may well be wrong"),
        (len(audit.leaks or ()), "test image", " with a copy here"),
        (len(conflicts), "picture", " filed under more than one class"),
    )
    doubts = _listed(
        (len(audit.less_sure), "doubtful label", ""),
        (len(audit.near_leaks), "test image", " very like one here"),
        (len(audit.outliers), "image", " unlike any class"),
        (len(audit.duplicates) - len(conflicts), "repeated picture", ""),
    )
    images = counted(len(audit.items), "image")
    if faults:
        return Opening(f"The audit of {images} found {faults}.", how_to_review, "bad")
    leaks = "" if audit.test_images is None else f" No copy of the {counted(audit.test_images, 'test image')} is here."
    is_judged = audit.unjudged < len(audit.items) and len(audit.typical) > 1
    labels = "No label looks wrong among" if is_judged else "There are too few classes or images to check the labels of"
    if doubts:
        return Opening(f"{labels} {images}.{leaks} Worth a look: {doubts}.", how_to_review)
    next_step = "Nothing needs changing, so build a model with `classrep fit`."
    return Opening(f"{labels} {images}.{leaks}", next_step, "good" if is_judged else "")


def saved_changes(audit: Audit) -> str:
    """Say how the table that `Audit.save` writes differs from the data."""
    leaked = set(audit.leaked)
    kept = [each for each in audit.mislabelled + audit.less_sure if each.item not in leaked]
    sure = sum(each.is_sure for each in kept)
    text = f"It corrects {counted(sure, 'label')}, and leaves out {counted(len(leaked), 'leaked image')}."
    if len(kept) > sure:
        text += f" Less sure suggestions ({len(kept) - sure:,}) aren't applied, and stand in its `suggested` column."
    if lost := sorted(audit.typical.keys() - {item.label for item in audit.corrected()}):
        text += f" No image is left of {some(lost)}."
    return text


def audit_account(audit: Audit) -> Account:
    def suspects(found: Sequence[Suspect], score: Callable[[float], str]) -> list[list[object]]:
        return [[each.item.path, each.item.label, each.suggested, score(each.score)] for each in found]

    def paths(own: Sequence[str]) -> str:
        return ", ".join(own[:PATHS]) + ", ..." * (len(own) > PATHS)

    labels = ["image", "label", "suggested", "chance that it is wrong"]
    sections: dict[str, tuple[list[str], list[list[object]]]] = {
        "Likely mislabelled": (labels, suspects(audit.mislabelled, percent)),
        "Doubtful labels": (labels, suspects(audit.less_sure, percent)),
        "Unlike any class": (["image", "label", "closest", "oddness"], suspects(audit.outliers, "{:.1f}".format)),
        "Sets of copies": (
            ["images", "count"],
            [[paths([str(item.path) for item in own]), len(own)] for own in audit.duplicates],
        ),
        "Pairs of classes that overlap": (
            ["class", "class", "confused"],
            [[*pair.classes, percent(pair.share)] for pair in audit.overlaps],
        ),
    }
    if audit.leaks is not None:
        for title, leaks in (("with a copy here", audit.leaks), ("very like one here", audit.near_leaks)):
            rows: list[list[object]] = [[leak.item.path, leak.copies[0].path, len(leak.copies)] for leak in leaks]
            sections[f"Test images {title}"] = (["test image", "image here", "matches"], rows)
    account: Account = []
    for title, (header, rows) in sections.items():
        account += section(title, Table(header, rows, left=len(header) - 1))
    return account + audit_limits(audit)


def section(title: str, findings: Table) -> Account:
    """Count one kind of finding, and list the first few."""
    header, rows, left = findings
    more = f". The first {ROWS} follow; --json lists all." if len(rows) > ROWS else ""
    return [f"{title}: {len(rows):,}{more}", *([Table(header, rows[:ROWS], left)] if rows else [])]


def audit_limits(audit: Audit) -> Account:
    if not audit.unjudged:
        return []
    return [f"Labels not judged, for lack of other images of their class: {audit.unjudged:,}."]


def _listed(*findings: tuple[int, str, str]) -> str:
    phrases = [counted(count, noun) + rest for count, noun, rest in findings if count]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
