"""Describe the results of analyses to people."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from classrep.accounts import LISTED
from classrep.cli.predictions import print_predictions
from classrep.cli.terminal import counted, percent, say, table, tell

if TYPE_CHECKING:
    from classrep.analysis.explanation import Explanation
    from classrep.analysis.recognition import Assessment
    from classrep.analysis.tuning import Tuning

AUDIT_ROWS = 20


def print_assessment(assessment: Assessment) -> None:
    from classrep.model.evaluation import Evaluation

    tell(assessment.evaluation.account())
    results = {f"{counted(n, 'image')} a class": result for n, result in assessment.by_images_per_class.items()}
    if assessment.target_only and isinstance(assessment.evaluation, Evaluation):
        results |= {"T=>T, own classes": assessment.target_only, "T=>S+T, with the source's": assessment.evaluation}
    if results:
        say()
        rows = ([name, *map(percent, (each.top1, each.top2, each.top5))] for name, each in results.items())
        table(["", "top-1", "top-2", "top-5"], rows)


def print_audit(audit: Mapping[str, Any]) -> None:
    def suspects(kind: str, score: Callable[[float], str]) -> list[list[str]]:
        return [[row["path"], row["label"], row["suggested"], score(row["score"])] for row in audit[kind]]

    copies = [[f"{', '.join(paths[:4])}{', ...' * (len(paths) > 4)}", len(paths)] for paths in audit["duplicates"]]
    sections: dict[str, tuple[list[str], list[Any]]] = {
        "Likely mislabelled": (["image", "label", "suggested", "chance"], suspects("mislabelled", percent)),
        "Outliers": (["image", "label", "closest", "deviations"], suspects("outliers", "{:.1f}".format)),
        "Sets of copies": (["images", "count"], copies),
        "Pairs of classes that overlap": (
            ["class", "class", "confused"],
            [[*pair["classes"], percent(pair["share"])] for pair in audit["overlapping_classes"]],
        ),
    }
    if audit["leaks"] is not None:
        leaks = [[leak["path"], leak["copies"][0], len(leak["copies"])] for leak in audit["leaks"]]
        sections["Test images with a copy here"] = (["test image", "copy", "copies"], leaks)
    say(f"Audited {counted(audit['images'], 'image')}.")
    if audit["unjudged"]:
        say(f"Labels not judged, for lack of other images of their class: {audit['unjudged']:,}.")
    for title, (header, rows) in sections.items():
        say()
        more = f". The first {AUDIT_ROWS} follow; --json lists all." if len(rows) > AUDIT_ROWS else ""
        say(f"{title}: {len(rows):,}{more}")
        if rows:
            table(header, rows[:AUDIT_ROWS], left=len(header) - 1)


def print_explanation(explanation: Explanation) -> None:
    from classrep.answer_files import Columns

    answer = explanation.prediction
    print_predictions([answer], Columns(type(answer), top=len(answer.top)))
    if explanation.parts:
        say()
        rows = ([p.name, f"{p.peak:.2f}", f"{p.x:.0%}, {p.y:.0%}", f"{p.credit:+.2f}"] for p in explanation.parts)
        table(["part", "peak", "across, down", "adds to the lead"], rows)
    if explanation.examples:
        say()
        rows = ([str(e.item.path), e.label] for e in explanation.examples)
        table(["nearest example", "class"], rows, left=2)


def print_gap(gap: Mapping[str, Any]) -> None:
    say(f"Verdict: {gap['verdict']}. {gap['reason']}")
    say(f"KS distance: {gap['ks']:.3f}.")
    if "images" in gap:
        from classrep.model.answers import FAMILIARITY

        say(f"Median familiarity: {gap['source_median']:.0%} held out, {gap['target_median']:.0%} in the new images.")
        say(f"An image's familiarity is {FAMILIARITY}.")
        return
    say()
    rows = [
        [
            name,
            len(gap[name]["classes"]),
            f"{gap[f'{name}_median']:.3f}",
            percent(gap[name]["expected_accuracy"]),
            "-" if (correlation := gap[name]["accuracy_similarity_correlation"]) is None else f"{correlation:.2f}",
        ]
        for name in ("source", "target")
    ]
    table(["", "classes", "median similarity", "expected accuracy", "their correlation by class"], rows)
    say()
    crowded = sorted(gap["target"]["classes"].items(), key=lambda pair: -pair[1]["group_similarity"])[:LISTED]
    rows = [[name, f"{each['group_similarity']:.3f}", percent(each["expected_accuracy"])] for name, each in crowded]
    table(["least distinct target classes", "group similarity", "expected accuracy"], rows)


def print_tuning(tuning: Tuning, command: str) -> None:
    rows = (
        [
            trial.backbone,
            trial.layer or "-",
            (trial.pool or "-") + (f" {trial.window}x{trial.window}" if trial.window else ""),
            trial.head,
            f"{trial.width:,}",
            percent(trial.accuracy),
            f"{trial.images_per_second:.0f}",
        ]
        for trial in tuning.trials
    )
    table(["backbone", "layer", "pool", "head", "features", "accuracy", "images/s"], rows, left=4)
    say()
    say(f"Accuracy is from held-out folds of {counted(tuning.images, 'image')}; the best of many runs a little high.")
    say(f"The quickest within {100 * tuning.margin:.1f} points of the best:")
    say()
    say(command)
