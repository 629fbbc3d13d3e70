"""An audit of images with several labels, in words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Sequence

from classrep.accounts import Account, Opening, Table, counted, percent, some
from classrep.analysis.audit_account import section
from classrep.analysis.multi_label_audit import Finding, LabelAudit


def audit_opening(audit: LabelAudit, how_to_review: str) -> Opening:
    findings = [
        (len(audit.missing), "label", "that may be missing"),
        (len(audit.wrong), "label", "that may be wrong"),
        (len(audit.leaks or ()), "test image", "with a copy here"),
    ]
    images = counted(len(audit.items), "image")
    if phrases := [f"{counted(count, noun)} {rest}" for count, noun, rest in findings if count]:
        is_bad = audit.leaks or any(each.is_sure for each in audit.missing + audit.wrong)
        return Opening(f"The audit of {images} found {', and '.join(phrases)}.", how_to_review, "bad" if is_bad else "")
    if {label for item in audit.items for label in item.labels or ()} <= set(audit.unjudged):
        return Opening(f"There are too few unrelated images among {images} to check.", "Label some more images.")
    next_step = "Nothing needs changing, so build a model with `classrep fit --task multi-label`."
    return Opening(f"No label looks missing or wrong among {images}.", next_step, "good")


def saved_changes(audit: LabelAudit) -> str:
    """Say how the table that `LabelAudit.save` writes differs from the data."""
    leaked = audit.leaked
    added, removed = (
        sum(each.is_sure and each.item not in leaked for each in found) for found in (audit.missing, audit.wrong)
    )
    return (
        f"It adds {counted(added, 'label')}, removes {removed:,}, and leaves out "
        f"{counted(len(leaked), 'leaked image')}. Its `missing` and `wrong` columns hold all the suggestions."
    )


def audit_account(audit: LabelAudit) -> Account:
    def labels(found: Sequence[Finding]) -> Table:
        rows = [[each.item.path, each.label, percent(each.probability)] for each in found]
        return Table(["image", "label", "chance that it is shown"], rows, left=2)

    account = section("Likely missing", labels(audit.missing))
    account += section("Likely wrong", labels(audit.wrong))
    if audit.leaks is not None:
        rows = [[leak.item.path, leak.copies[0].path] for leak in audit.leaks]
        account += section("Test images with a copy here", Table(["test image", "copy"], rows, left=2))
    return account + audit_limits(audit)


def audit_limits(audit: LabelAudit) -> Account:
    return [f"Not checked, for lack of unrelated images: {some(audit.unjudged)}."] if audit.unjudged else []
