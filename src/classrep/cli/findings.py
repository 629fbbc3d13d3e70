"""Describe the results of analyses to people."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from classrep.accounts import LISTED
from classrep.cli.predictions import print_predictions
from classrep.cli.terminal import counted, percent, say, table, tell

if TYPE_CHECKING:
    from classrep.accounts import Opening
    from classrep.analysis.explanation import Explanation
    from classrep.analysis.recognition import Assessment
    from classrep.analysis.tuning import Tuning


def print_opening(opening: Opening) -> None:
    """A terminal shows the end of its output, so what a page opens with comes last here."""
    say()
    say(opening.conclusion)
    say(f"Next: {opening.next_step}")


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
