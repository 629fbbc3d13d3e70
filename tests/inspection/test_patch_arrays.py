"""The arithmetic of inspection, on generated patches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from classrep.features.presets import patch_space
from classrep.features.sketch import Sketch
from classrep.features.space import Tiling
from classrep.features.tiles import Layout
from classrep.model.inspection.bank import FULL, Example, InspectionBank
from classrep.model.inspection.derive import MAX_REFERENCES
from classrep.model.inspection.limit import Limits
from classrep.model.inspection.regions import regions_of


@given(st.integers(1, 900), st.integers(1, 900), st.sampled_from([None, 14.0]))
def test_tiles_join_into_the_map_that_they_were_cut_from(width, height, smallest):
    layout = Layout.of(width, height, patch_space("default", 112, Tiling(smallest)))
    places = np.arange(np.prod(layout.size) // 196).reshape(layout.rows.length, layout.columns.length)
    tiles = [tile[::14, ::14].ravel() for tile in layout.cut(np.kron(places, np.ones((14, 14), int)))]
    assert np.array_equal(layout.joined(tiles), places)


def test_an_image_keeps_its_shape():
    assert Layout.of(4500, 500, patch_space("default", None, Tiling())).size == (1260, 140)


def test_a_sketch_keeps_the_odd_patch_of_any_tile_to_a_fifteenth_of_the_range():
    tiles = np.random.default_rng(0).normal(size=(5, 200, 32)).astype(np.float32)
    tiles[1, 77] += 4
    kept = Sketch.of(tiles, 40).first(8).patches()
    assert np.abs(kept - tiles[1, 77]).max(axis=1).min() < 0.4


@pytest.mark.parametrize(("count", "rate"), [(19, 0.95), (60, 0.9), (16, 0.95), (16, 0.99), (5, 0.95)])
def test_limits_pass_the_rate_asked(count, rate):
    """Exactly where it is promised, and within a few points beyond that."""
    rng = np.random.default_rng(0)
    limits = [Limits.of(rng.gumbel(1, 0.1, count)).at(rate) for _ in range(2000)]
    passed = np.exp(-np.exp(-(np.array(limits) - 1) / 0.1)).mean()
    assert passed == pytest.approx(rate, abs=0.005 if count / (count + 1) >= rate else 0.035)


def test_one_odd_good_image_does_not_set_the_limit():
    usual = np.linspace(0.72, 0.8, 19)
    plain, spoilt = Limits.of(usual), Limits.of(np.append(usual[1:], 3))
    assert (plain.promised_rate, plain.images_needed(0.99), plain.at(0.95)) == pytest.approx((0.95, 99, 0.8))
    assert (spoilt.promised_rate, spoilt.at(0.95)) == pytest.approx((0.9, 0.84))


def test_familiarity_is_one_less_the_rate_at_which_a_part_would_just_pass():
    limits = Limits(np.array([1.0, 1.1, 1.3, 1.4]))
    assert [limits.familiarity(limits.at(rate)) for rate in (0.5, 0.8, 0.99)] == pytest.approx([0.5, 0.2, 0.01])


def test_regions_join_neighbours_and_put_the_worst_first_and_drop_the_faint():
    values = np.zeros((4, 6))
    values[0, 0], values[2, 3], values[3, 4] = 1.6, 1.5, 1.5
    values[0, 5] = 1.01
    assert regions_of(values, 1, (100, 0, 160, 40)) == ((130, 20, 150, 40), (100, 0, 110, 10))


def test_a_thousand_good_images_take_under_20_megabytes_in_any_order():
    """The head's share is counted at its limit, which spares deriving one. A benchmark measures a real file."""
    rng, half = np.random.default_rng(0), np.full(384, 0.01, np.float16)

    def example(key):
        sizes = [FULL.upright, *[FULL.turned] * 7] if key < 400 else [FULL.upright]
        return Example(key, 0, tuple(Sketch(rng.integers(256, size=(n, 192), dtype="u1"), half, half) for n in sizes))

    examples = list(map(example, range(1000)))
    forward = InspectionBank().add("good", examples)
    backward = InspectionBank().add("good", examples[300:]).add("good", examples[5:400]).add("good", examples[:5])
    for name, pieces in forward.to_arrays(["good"]).items():
        assert all(map(np.array_equal, pieces, backward.to_arrays(["good"])[name]))
    stored = sum(
        np.concatenate(pieces, axis=None).nbytes if isinstance(pieces, list) else pieces.nbytes
        for pieces in forward.to_arrays(["good"]).values()
    )
    head = MAX_REFERENCES * 192 + MAX_REFERENCES // FULL.turned * 384 * 4 + 384**2 * 4
    assert 15e6 < stored + head < 19.9e6
