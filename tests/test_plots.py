"""What the pages' plots show, as a browser draws them."""

import base64
import itertools

import numpy as np
import pytest

pytest.importorskip("matplotlib")

from classrep.analysis import plots
from classrep.analysis.class_map import Classes, class_map
from classrep.analysis.distributions import bin_counts
from classrep.model.algebra import unit_rows


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_value_on_an_edge_is_in_the_bar_that_starts_there(kind):
    values = (np.arange(21) / 20).astype(kind)
    assert bin_counts(values, np.linspace(0, 1, 21)).tolist() == [1] * 19 + [2]
    axes = plots.histograms.__wrapped__({"": values[[14, 17]]}, "", "", percent=True)
    assert np.flatnonzero(axes.patches[0].get_data().values).tolist() == [14, 17]


def test_ticks_keep_their_digits():
    assert list(map(plots.percent_tick, [0.025, 0.1 + 0.2, 0.9975, -1e-17])) == ["2.5%", "30%", "99.75%", "0%"]
    axes = plots.histograms.__wrapped__({"": np.repeat([0.0, 0.2, 0.4, 0.6, 0.8, 1.0], 2)}, "", "", percent=True)
    axes.figure.draw_without_rendering()
    assert "2.5%" in [label.get_text() for label in axes.get_yticklabels()]


@pytest.mark.parametrize("count", [2, 60])
def test_every_name_on_the_map_is_distinct_and_uncovered(page, count):
    rng = np.random.default_rng(0)
    names = [f"Lepidoptera Nymphalidae {number} (adult, upper side)" for number in range(count)]
    means = unit_rows(np.repeat(rng.normal(size=(2, 32)), count // 2, axis=0) + 0.01 * rng.normal(size=(count, 32)))
    svg = base64.b64decode(class_map({"": Classes(names, means)}).partition(",")[2]).decode()
    page.set_content(svg[svg.index("<svg") :])
    texts = page.locator("text")
    assert len(set(texts.all_text_contents())) == count
    boxes = texts.evaluate_all("texts => texts.map(text => text.getBoundingClientRect().toJSON())")
    for one, other in itertools.combinations(boxes, 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        assert across <= 0 or min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) <= 1
