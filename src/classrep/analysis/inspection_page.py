"""The page of an inspection's evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from classrep.accounts import Opening
from classrep.analysis import plots
from classrep.analysis.drawing import fitted, heat_over, with_boxes
from classrep.analysis.pages import data_uri, render
from classrep.analysis.recognition import Assessment
from classrep.classifier import Classifier
from classrep.errors import ImageError
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.model.inspection.evaluation import Inspected, InspectionEvaluation
from classrep.model.inspection.model import GOOD, heat_of
from classrep.model.outlook import wilson_interval
from classrep.threads import ordered_map

SHOWN, EXAMPLES, SIDE = 24, 6, 320
# An inspection that catches this share of the defects is reported as working.
WELL_CAUGHT = 0.95


def inspection_page(assessment: Assessment, model: Classifier, title: str) -> str:
    result = assessment.evaluation
    assert isinstance(result, InspectionEvaluation)
    lists = {
        "Defects that escaped": (result.escaped[:SHOWN], len(result.escaped)),
        "Good parts that were rejected": (result.rejected[:SHOWN], len(result.rejected)),
        "Defects that were caught": (_spread(result.found, 2 * EXAMPLES), len(result.found)),
        "Good parts that passed": (_spread(result.passed, EXAMPLES), len(result.passed)),
    }
    shown = [each for own, _ in lists.values() for each in own]
    drawn = ordered_map(partial(_picture, reading=model.space.reading), shown, model.embedder.threads)
    figures = {"Escapes against false rejects": _trade_off(result)} if result.curve else {}
    return render(
        "inspection.html",
        title=title,
        opening=_opening(result),
        result=result,
        figures=figures | {"Scores": _scores(result)},
        lists=lists,
        pictures=dict(zip((each.item for each in shown), drawn, strict=True)),
    )


def _opening(result: InspectionEvaluation) -> Opening:
    say = partial(Opening, result.conclusion())
    if result.false_rejects is None or result.caught is None:
        return say("Test good parts and defects together, to see what catching more would cost in rejects.")
    if wilson_interval(result.false_rejects, result.good_images)[0] > 1 - result.pass_rate:
        return say("Too many good parts are rejected. Look at them below, and add ones like them to the model.", "bad")
    if result.caught >= WELL_CAUGHT:
        return say("Use the model. Test it again whenever the light, the camera or the part changes.", "good")
    return say(
        "Look at the defects that escaped, and add a few like them to the model. If they are tiny, fit again with "
        "`--smallest-defect`. A lower `--pass-rate` also catches more, at the cost that the curve shows.",
        "bad",
    )


def _spread(images: Sequence[Inspected], count: int) -> list[Inspected]:
    """Pick images evenly from the highest score to the lowest."""
    ranked = sorted(images, key=lambda each: -each.score)
    return [ranked[place] for place in np.linspace(0, len(ranked) - 1, min(count, len(ranked))).round().astype(int)]


def _picture(inspected: Inspected, reading: Reading) -> str:
    item, verdict = inspected.item, inspected.verdict
    original = Original(item.source, reading)
    try:
        picture, extent = fitted(original.picture(item.box, min_side=SIDE), SIDE), original.extent(item.box)
    except ImageError:
        return ""
    return data_uri(with_boxes(heat_over(picture, heat_of(verdict), full=1), verdict.regions or (), extent))


@plots.plot
def _trade_off(result: InspectionEvaluation) -> Axes:
    axes, colour = plots.new_axes(), plots.COLOURS[0]
    axes.step([p.false_rejects for p in result.curve], [p.escapes for p in result.curve], where="post", color=colour)
    here = [result.false_rejects or 0], [1 - (result.caught or 0)]
    axes.plot(*here, "o", color=plots.COLOURS[1], label=f"at a pass rate of {plots.percent_tick(result.pass_rate)}")
    axes.set(xlabel="Good parts rejected", ylabel="Defects that escape")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(plots.percent_tick)
    axes.legend()
    return axes


@plots.plot
def _scores(result: InspectionEvaluation) -> Axes:
    axes, scores = plots.new_axes(), np.array([each.score for each in result.inspected])
    is_good, bins = np.array([each.item.label == GOOD for each in result.inspected]), np.histogram_bin_edges(scores, 30)
    for name, own, colour in zip(("good parts", "defects"), (is_good, ~is_good), plots.COLOURS, strict=False):
        axes.stairs(np.histogram(scores[own], bins)[0], bins, fill=True, alpha=0.55, color=colour, label=name)
    axes.axvline(1, color="black", linestyle="--", linewidth=1, label="the default limit")
    axes.set(xlabel="Score", ylabel="Images")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return axes
