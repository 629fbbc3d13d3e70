"""Turn a map of oddness into boxes."""

from __future__ import annotations

import numpy as np

MAX_REGIONS = 10
# A region is left out if it is over the limit by less than this share of what the worst is, in all.
LEAST_SHARE = 0.05
Edges = tuple[float, float, float, float]


def regions_of(values: np.ndarray, limit: float, extent: Edges) -> tuple[Edges, ...]:
    """Box each patch of the map that is over the limit, with its neighbours that are too. The worst comes first."""
    from scipy import ndimage

    numbers, count = ndimage.label(values > limit, np.ones((3, 3)))
    excess = ndimage.sum_labels(values - limit, numbers, np.arange(1, count + 1))
    (left, top, right, bottom), spans = extent, ndimage.find_objects(numbers)
    across = np.linspace(left, right, values.shape[1] + 1).round().tolist()
    down = np.linspace(top, bottom, values.shape[0] + 1).round().tolist()
    worst = (
        spans[place]
        for place in np.argsort(-excess, kind="stable")[:MAX_REGIONS]
        if excess[place] >= LEAST_SHARE * excess.max()
    )
    return tuple((across[x.start], down[y.start], across[x.stop], down[y.stop]) for y, x in worst)
