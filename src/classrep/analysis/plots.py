"""The plots of the HTML pages, each as a data URI. Names stay text: nothing is read as mathematics."""

from __future__ import annotations

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from classrep.analysis.distributions import bin_counts
from classrep.analysis.short_names import short_names
from classrep.model.evaluation import Evaluation

COLOURS = ("#2563eb", "#ea580c")
MAX_CONFUSED = 40
# More points than this are drawn as pixels, which keeps the page small.
MAX_POINTS = 1000
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "classrep",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def percent_tick(rate: float, _position: float | None = None) -> str:
    """Label a tick with all its digits, so that 2.5% isn't shown as 2%."""
    return f"{round(100 * rate, 6) + 0.0:g}%"


P = ParamSpec("P")


def plot(draw: Callable[P, Axes]) -> Callable[P, str]:
    @wraps(draw)
    def as_uri(*arguments: P.args, **options: P.kwargs) -> str:
        stream = io.BytesIO()
        # The browser draws the text, so glyphs that matplotlib's own font lacks don't matter.
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure = draw(*arguments, **options).figure
            assert isinstance(figure, Figure)
            figure.savefig(stream, format="svg", bbox_inches="tight", metadata={"Date": None, "Creator": None})
        return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()

    return as_uri


@plot
def confusion_matrix(result: Evaluation) -> Axes:
    names = sorted(result.most_confused()[:MAX_CONFUSED])
    rows = [name for name in names if name in result.per_class]
    cells = {(c.label, c.predicted): c.images for c in result.confusions}
    missed = Counter[str]()
    for confusion in result.confusions:
        missed[confusion.label] += confusion.images
    cells |= {(name, name): each.images - missed[name] for name, each in result.per_class.items()}
    counts = np.array([[cells.get((row, column), 0) for column in names] for row in rows])
    shares = counts / np.array([[result.per_class[row].images] for row in rows])
    side = 2 + 0.2 * len(names)
    axes = Figure((side, side)).subplots()
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.35 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", size=7, color=colour)
    short = short_names(names)
    axes.set_xticks(range(len(names)), [short[name] for name in names], rotation=90)
    axes.set_yticks(range(len(rows)), [short[name] for name in rows])
    axes.set(xlabel="Answer", ylabel="True class")
    return axes


@plot
def histograms(series: Mapping[str, np.ndarray], label: str, of: str, *, percent: bool = False) -> Axes:
    """Overlay distributions, each as shares of its own total."""
    axes = new_axes()
    everything = np.concatenate(list(series.values()))
    bins = np.linspace(0, 1, 21) if percent else np.linspace(min(0, everything.min()), max(1, everything.max()), 51)
    for (name, values), colour in zip(series.items(), COLOURS, strict=False):
        axes.stairs(bin_counts(values, bins) / len(values), bins, fill=True, alpha=0.55, color=colour, label=name)
    axes.set(xlabel=label, ylabel=f"Share of {of}")
    axes.yaxis.set_major_formatter(percent_tick)
    if percent:
        axes.xaxis.set_major_formatter(percent_tick)
    if len(series) > 1:
        axes.legend()
    return axes


def similarities(series: Mapping[str, np.ndarray]) -> str:
    return histograms(series, "Similarity of two classes (1 is the same)", "pairs")


@plot
def accuracy_against_similarity(series: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Axes:
    axes = new_axes()
    for (name, (x, y)), colour in zip(series.items(), COLOURS, strict=False):
        axes.scatter(x, y, s=14, alpha=0.6, color=colour, label=name, rasterized=len(x) > MAX_POINTS)
    axes.set(xlabel="Similarity of a class to the others", ylabel="Its expected accuracy")
    axes.yaxis.set_major_formatter(percent_tick)
    axes.legend()
    return axes


@plot
def learning_curve(curve: Mapping[int, Evaluation]) -> Axes:
    axes = new_axes()
    axes.plot(
        list(curve), np.array([result.top1 for result in curve.values()], float), "o-", color=COLOURS[0], label="top-1"
    )
    axes.plot(
        list(curve), np.array([result.top5 for result in curve.values()], float), "o-", color=COLOURS[1], label="top-5"
    )
    axes.set(xlabel="Training images a class, at most", ylabel="Accuracy")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(percent_tick)
    axes.legend()
    return axes


def new_axes() -> Axes:
    return Figure((4.8, 3)).subplots()
