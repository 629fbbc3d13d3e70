"""The plots of the HTML pages, each as a data URI. Names stay text: nothing is read as mathematics."""

from __future__ import annotations

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from classrep.model.evaluation import Evaluation

COLOURS = ("#2563eb", "#ea580c")
MAX_CONFUSED = 40
MAX_POINTS, MAX_NAMED = 1000, 40
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "classrep",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def percent_tick(rate: float, _position: int | None = None) -> str:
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


def confused_classes(result: Evaluation) -> list[str]:
    """Give all the classes met, or those of the commonest confusions if they are too many to read."""
    ranked = list(dict.fromkeys([n for c in result.confusions for n in (c.label, c.predicted)] + [*result.per_class]))
    return sorted(ranked[:MAX_CONFUSED])


@plot
def confusion_matrix(result: Evaluation) -> Axes:
    names = confused_classes(result)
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
    axes.set_xticks(range(len(names)), map(_short, names), rotation=90)
    axes.set_yticks(range(len(rows)), map(_short, rows))
    axes.set(xlabel="Answer", ylabel="True class")
    return axes


@plot
def histograms(
    series: Mapping[str, np.ndarray], label: str, of: str, *, percent: bool = False, line: float | None = None
) -> Axes:
    """Overlay distributions, each as shares of its own total."""
    axes = new_axes()
    everything = np.concatenate(list(series.values()))
    bins = np.linspace(0, 1, 21) if percent else np.linspace(min(0, everything.min()), max(1, everything.max()), 51)
    for (name, values), colour in zip(series.items(), COLOURS, strict=False):
        axes.stairs(np.histogram(values, bins)[0] / len(values), bins, fill=True, alpha=0.55, color=colour, label=name)
    if line is not None and np.isfinite(line):
        axes.axvline(line, color="black", linestyle="--", linewidth=1, label="unknown below")
    axes.set(xlabel=label, ylabel=f"Share of {of}")
    axes.yaxis.set_major_formatter(percent_tick)
    if percent:
        axes.xaxis.set_major_formatter(percent_tick)
    if len(series) > 1:
        axes.legend()
    return axes


@plot
def accuracy_against_similarity(series: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Axes:
    axes = new_axes()
    for (name, (x, y)), colour in zip(series.items(), COLOURS, strict=False):
        axes.scatter(x[:MAX_POINTS], y[:MAX_POINTS], s=14, alpha=0.6, color=colour, label=name)
    axes.set(xlabel="Group cosine similarity of a class", ylabel="Its expected accuracy")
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
    axes.set(xlabel="Images a class", ylabel="Accuracy")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(percent_tick)
    axes.legend()
    return axes


@plot
def class_map(series: Mapping[str, tuple[Sequence[str], np.ndarray]]) -> Axes:
    """Lay out class means by t-SNE (CRL Fig. 3). Each series is its classes' names and unit means."""
    from sklearn.manifold import TSNE

    means = np.vstack([own[:MAX_POINTS] for _, own in series.values()])
    distances = (1 - means @ means.T).clip(min=0)
    perplexity = min(30.0, max(1.0, (len(means) - 1) / 3))
    points = TSNE(perplexity=perplexity, metric="precomputed", init="random", random_state=0).fit_transform(distances)
    axes, start = Figure((9, 6)).subplots(), 0
    for (name, (labels, _)), colour in zip(series.items(), COLOURS, strict=False):
        own = points[start : start + min(len(labels), MAX_POINTS)]
        axes.scatter(own[:, 0], own[:, 1], s=18, alpha=0.75, color=colour, label=name)
        for index in range(0, len(own), -(-len(means) // MAX_NAMED)):
            axes.annotate(_short(labels[index]), own[index], (4, 3), textcoords="offset points", size=7)
        start += len(own)
    axes.set_axis_off()
    if len(series) > 1:
        axes.legend()
    return axes


def new_axes() -> Axes:
    return Figure((4.8, 3)).subplots()


def _short(name: str) -> str:
    """XML can't hold control characters."""
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    return name if len(name) <= 24 else name[:23] + "…"
