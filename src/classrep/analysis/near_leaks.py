"""Find the test images that may be a crop, a mirror image or another frame of a training image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from classrep.features.embedded import Embedded
from classrep.features.space import FeatureSpace
from classrep.images.item import Item
from classrep.labelling.pile_map import PileMap
from classrep.model.algebra import top_classes, unit_rows
from classrep.model.related import MAX_COPY_DISTANCE, column_scales
from classrep.threads import batches

# Such an image is closer to its twin than this share of its distance to the tenth nearest. All that a fixed camera sees
# is close, but about equally so.
TWIN_SHARE, ORDINARY_RANK = 0.2, 10
CANDIDATES, BATCH = 2 * ORDINARY_RANK, 64


def near_twins(
    features: np.ndarray, labels: Sequence[str | None], tests: Iterable[Embedded], space: FeatureSpace
) -> Iterator[tuple[Item, list[int]]]:
    """Yield each test image that has any twins among the (n, width) features, with their rows, the nearest first."""
    pile, scales, sizes = PileMap.of(features, space), column_scales(space), Counter(labels)
    for batch in batches((each for each in tests if each.error is None), BATCH):
        own = np.array([each.features for each in batch])
        candidates = top_classes(pile.place(own) @ pile.vectors.T, min(CANDIDATES, len(features)))
        for test, vector, rows in zip(batch, unit_rows(own * scales), candidates, strict=True):
            distances = 1 - unit_rows(features[rows] * scales) @ vector
            order = np.argsort(distances)
            # Beyond a small class lie other classes, beside which any of its images would seem a twin.
            rank = min(ORDINARY_RANK, (sizes[labels[rows[order[0]]]] + 1) // 2)
            limit = min(MAX_COPY_DISTANCE, TWIN_SHARE * distances[order[rank - 1]])
            if twins := rows[order[distances[order] < limit]].tolist():
                yield test.item, twins
