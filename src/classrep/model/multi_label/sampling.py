"""Which images keep their features. Each list takes the lowest content ids, which is a fair draw in any order.

There is a list of all images, one of corrections, and for each label one of the images that show it and one of those
that were judged for it. So a rare label keeps all its images, however many others there are.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from classrep.model.multi_label.records import Names, Record

DRAW = MAX_CORRECTIONS = 1024
# The labels share this many places evenly, but each gets at least the first and at most the second of the limits.
SHARED_PLACES, FEWEST, MOST = 4096, 16, 256


def quota(labels: int) -> int:
    """Give the length of each label's lists. It never grows with more labels, so no dropped image is wanted back."""
    return min(MOST, max(FEWEST, SHARED_PLACES // max(labels, 1)))


def kept(ids: Iterable[int], records: Mapping[int, Record], labels: int) -> list[int]:
    """Choose among the images whose features are at hand, for a bank that knows this many labels."""
    length, chosen, corrections = quota(labels), [], 0
    showing, judged, full = Counter[str](), Counter[str](), set[Names]()
    for place, key in enumerate(sorted(ids)):
        record = records[key]
        showing.update(record.shown)
        corrections += bool(record.settled)
        if record.judged not in full:
            judged.update(record.judged)
            if all(judged[label] > length for label in record.judged):
                full.add(record.judged)
        if (
            place < DRAW
            or record.judged not in full
            or any(showing[label] <= length for label in record.shown)
            or (record.settled and corrections <= MAX_CORRECTIONS)
        ):
            chosen.append(key)
    return chosen


def stands_for(ids: Sequence[int], records: Mapping[int, Record], labels: int) -> np.ndarray:
    """Give how many of all the images each kept one stands for: the inverse of its chance of being kept."""
    showing = Counter(label for record in records.values() for label in record.shown)
    scopes, judged = Counter(record.judged for record in records.values()), Counter[str]()
    for scope, count in scopes.items():
        judged.update(dict.fromkeys(scope, count))
    shortest = {scope: min(judged[label] for label in scope) for scope in scopes}
    corrections = sum(bool(record.settled) for record in records.values())

    def weight(record: Record) -> float:
        own = min([shortest[record.judged], *(showing[label] for label in record.shown)]) / quota(labels)
        return max(1.0, min(own, len(records) / DRAW, corrections / MAX_CORRECTIONS if record.settled else np.inf))

    return np.array([weight(records[key]) for key in ids])
