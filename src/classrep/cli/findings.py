"""Describe the results of analyses to people."""

from __future__ import annotations

from typing import TYPE_CHECKING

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

    tell(assessment.evaluation.account() + assessment.comparisons())
    if isinstance(assessment.evaluation, Evaluation):
        print_opening(assessment.evaluation.opening())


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
    judged = f"{counted(tuning.images, 'image')} of {counted(tuning.classes, 'class')}"
    say(f"Accuracy is from {judged}, each judged as if new. The best of many runs is a little high.")
    say(f"The quickest within {100 * tuning.margin:.1f} points of the best:")
    say()
    say(command)
