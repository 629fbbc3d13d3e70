"""A map on which like classes lie close together (CRL Fig. 3), with names that don't cover each other."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from classrep.analysis.plots import COLOURS, plot
from classrep.analysis.short_names import short_names
from classrep.threads import serial_blas

# More classes than this can't all be named, and a dot with no name tells nothing.
MAX_MAPPED = 100
# All in points. The margins leave room for names, and for the legend.
SIZE, MARGINS, FONT, DOT = np.array([760, 480]), np.array([70, 34]), 8, 3
# Names are tried this far from their dots, in each of these directions. A line leads to those that aren't beside them.
REACHES = (DOT + 2, *range(14, 300, 11))
DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])


class Classes(NamedTuple):
    labels: Sequence[str]
    means: np.ndarray  # (classes, d), of length 1


@plot
def class_map(series: Mapping[str, Classes]) -> Axes:
    labels = [label for own in series.values() for label in own.labels]
    points = _laid_out(np.vstack([own.means for own in series.values()]))
    colours = [colour for own, colour in zip(series.values(), COLOURS, strict=False) for _ in own.labels]
    axes = Figure(tuple(SIZE / 72)).add_axes((0, 0, 1, 1), xlim=(0, SIZE[0]), ylim=(0, SIZE[1]))
    axes.set_axis_off()
    for name, colour in zip(series, COLOURS, strict=False):
        across, down = points[np.equal(colours, colour)].T
        axes.scatter(across, down, s=(2 * DOT) ** 2, color=colour, label=name, linewidths=0)
    short = short_names(labels)
    names = [short[label] for label in labels]
    for name, point, box, colour in zip(names, points, _name_boxes(names, points), colours, strict=True):
        if box is not None:
            x, y = box.mean(axis=0)
            axes.text(x, y, name, ha="center", va="center", size=FONT, color=colour)
            if np.abs((nearest := point.clip(*box)) - point).max() > REACHES[0] + 1:
                axes.plot(*np.transpose([point, nearest]), color="#9ca3af", linewidth=0.5, zorder=0)
    if len(series) > 1:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(series))
    return axes


def _laid_out(means: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    distances, perplexity = (1 - means @ means.T).clip(min=0), min(30.0, max(1.0, (len(means) - 1) / 3))
    layout = TSNE(perplexity=perplexity, metric="precomputed", method="exact", init="random", random_state=0)
    with serial_blas():
        points = layout.fit_transform(distances)
    return np.asarray(
        MARGINS + (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-9) * (SIZE - 2 * MARGINS)
    )


def _name_boxes(names: Sequence[str], points: np.ndarray) -> list[np.ndarray | None]:
    """Give each name the (low, high) corners of the nearest free place, or None if there is none."""
    taken, boxes = np.stack([points - DOT, points + DOT], axis=1), list[np.ndarray | None]()
    for name, point in zip(names, points, strict=True):
        half = np.array([_width(name), 1.3 * FONT]) / 2
        middles = np.concatenate([point + DIRECTIONS * (reach + half) for reach in REACHES])
        low, high = middles - half, middles + half
        covers = ((low[:, None] < taken[:, 1]) & (high[:, None] > taken[:, 0])).all(axis=2).any(axis=1)
        free = np.flatnonzero(~covers & (low >= 0).all(axis=1) & (high <= SIZE).all(axis=1))
        boxes.append(np.array([low[free[0]], high[free[0]]]) if len(free) else None)
        if (box := boxes[-1]) is not None:
            taken = np.concatenate([taken, [box]])
    return boxes


def _width(name: str) -> float:
    """The browser draws the text, and its font for Chinese, Japanese and Korean is wider than matplotlib's box."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in name)
    return float(
        text_to_path.get_text_width_height_descent(name, FontProperties(size=FONT), False)[0] + wide * FONT / 2 + 4
    )
