"""Find the kinds within a class that is a mixture, such as "other" or "defect"."""

from __future__ import annotations

import numpy as np

MIN_CLASS, MIN_PARENT, MIN_CLUSTER = 30, 16, 4
MAX_CLUSTERS = 16
# Clusters are found among this many images; any others join the nearest.
MAX_SEEDS = 256
CHUNK = 1024
# How far the two signs in `_halve` must stand from a Gaussian's.
SKEW = 0.6
MARGIN = 1.1


def find_clusters(rows: np.ndarray) -> np.ndarray:
    """Number each of a class's (n, d) rows by its cluster: all 0 for a uniform class.

    Splitting a uniform class only makes its means noisier, so a set is halved only while it doesn't look
    Gaussian. k-means then tidies the result. Nothing here is random.
    """
    if len(rows) < MIN_CLASS:
        return np.zeros(len(rows), np.intp)
    seeds = rows[:MAX_SEEDS].astype(np.float32)
    products = np.concatenate([rows[at : at + CHUNK].astype(np.float32) @ seeds.T for at in range(0, len(rows), CHUNK)])
    gram = products[:MAX_SEEDS].astype(np.float64)
    waiting, finished = [np.arange(len(gram))], list[np.ndarray]()
    while waiting:
        members = waiting.pop(int(np.argmax([len(each) for each in waiting])))
        has_room = len(waiting) + len(finished) + 1 < MAX_CLUSTERS and len(members) >= MIN_PARENT
        side = _halve(gram[np.ix_(members, members)]) if has_room else None
        if side is None:
            finished.append(members)
        else:
            waiting += [members[side], members[~side]]
    assignment = np.zeros(len(rows), np.intp)
    for number, members in enumerate(finished):
        assignment[members] = number
    for _ in range(3):
        known = assignment[: len(gram)]
        shares = np.unique(known) == known[:, None]
        shares = shares / shares.sum(axis=0)
        affinity = products @ shares
        assignment = (2 * affinity - (affinity[: len(gram)] * shares).sum(axis=0)).argmax(axis=1)
    return np.unique(assignment, return_inverse=True)[1]


def _halve(gram: np.ndarray) -> np.ndarray | None:
    """Give the best cut along the first principal axis, or None if the set looks like one Gaussian.

    Two kinds show as a cut that explains far more than a Gaussian's 2 / pi of the variance on that axis.
    Many kinds show as a few pairs much closer than the rest, which skews the cosines between pairs.
    """
    from scipy.linalg import eigh

    count = len(gram)
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean()
    spans = np.sqrt(np.diag(centred).clip(min=1e-12))
    cosines = (centred / spans / spans[:, None])[np.triu_indices(count, 1)]
    deviations = cosines - cosines.mean()
    skew = (deviations * deviations) @ deviations / len(cosines) / max(cosines.std() ** 3, 1e-12)

    axis = eigh(centred, subset_by_index=[count - 1, count - 1])[1][:, 0]
    order, sizes = np.argsort(axis), np.arange(MIN_CLUSTER, count - MIN_CLUSTER + 1)
    explained = np.cumsum(axis[order])[sizes - 1] ** 2 * count / (sizes * (count - sizes))
    if skew < SKEW and explained.max() < 2 / np.pi + MARGIN / np.sqrt(count):
        return None
    return np.isin(np.arange(count), order[: sizes[explained.argmax()]])
