"""All classes' samples as one table, with each class split into the clusters that get a mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from classrep.model.mixtures import find_clusters
from classrep.model.representative import NO_GROUP, Representative
from classrep.threads import ordered_map


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows are sampled images. Clusters are in class order, and each class has at least one."""

    classes: Sequence[Representative]
    places: np.ndarray  # (rows,) in each one's class's sample
    ids: np.ndarray  # (rows,)
    units: np.ndarray  # (rows,) the group, or the image itself: what a fold never splits
    cluster: np.ndarray  # (rows,)
    owner: np.ndarray  # (clusters,) the class of each
    sums: np.ndarray  # (clusters, width) float32, over the rows
    counts: np.ndarray  # (clusters,)

    @classmethod
    def of(cls, classes: Sequence[Representative], *, split: bool, threads: int) -> Samples:
        def cluster_sums(representative: Representative) -> tuple[np.ndarray, np.ndarray]:
            # Only an audit has samples so large that a copy in fp32 would matter.
            rows = representative.sample.astype(
                np.float32 if representative.sample.size < 2**24 else np.float16, copy=False
            )
            assignment = find_clusters(rows) if split else np.zeros(len(rows), np.intp)
            return assignment, sum_by(rows, assignment)[1] if len(rows) else np.zeros((1, rows.shape[1]), np.float32)

        clusters, sums, owner = [], [], list[int]()
        for index, (assignment, own_sums) in enumerate(ordered_map(cluster_sums, classes, threads)):
            clusters.append(assignment + len(owner))
            sums.append(own_sums)
            owner += [index] * len(own_sums)
        ids = np.concatenate([r.sample_ids for r in classes])
        groups = np.concatenate([r.sample_groups for r in classes])
        cluster = np.concatenate(clusters)
        return cls(
            classes=classes,
            places=np.concatenate([np.arange(len(r.sample)) for r in classes]),
            ids=ids,
            units=np.where(groups == NO_GROUP, ids, groups),
            cluster=cluster,
            owner=np.array(owner),
            sums=np.concatenate(sums),
            counts=np.bincount(cluster, minlength=len(owner)),
        )

    @property
    def labels(self) -> np.ndarray:
        return self.owner[self.cluster]

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Gather some rows' fp16 features. They stay in their classes, since a copy of all could be large."""
        gathered = np.empty((len(places := self.places[rows]), self.sums.shape[1]), np.float16)
        for index, (label, place) in enumerate(
            zip(self.owner[self.cluster[rows]].tolist(), places.tolist(), strict=True)
        ):
            gathered[index] = self.classes[label].sample[place]
        return gathered

    def means(self) -> np.ndarray:
        return self.sums / self.counts.clip(min=1)[:, None].astype(np.float32)

    def unsplit(self) -> Samples:
        """Give the same rows with one cluster a class."""
        owner, sums, _ = sum_by(self.sums, self.owner)
        counts = np.bincount(self.labels, minlength=len(owner))
        return replace(self, cluster=self.labels, owner=owner, sums=sums, counts=counts)

    def spread(self, sets: np.ndarray, limit: int, *, run: int = 1) -> np.ndarray:
        """Choose up to `limit` rows evenly over `sets`, in runs of `run` from each, whatever classes are named.

        A set of one row is left out: it shows no variation, and can't be held out.
        """
        order = np.lexsort((self.ids, sets))
        order = order[np.bincount(sets)[sets[order]] > 1]
        start = np.searchsorted(sets[order], sets[order])
        rank = np.arange(len(order)) - start
        return np.sort(order[np.lexsort((rank, self.ids[order][start], rank // run))[:limit]])


def sum_by(rows: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the distinct keys, and the fp32 sum and the number of the rows with each."""
    order = np.argsort(keys, kind="stable")
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    sums = np.empty((len(distinct), rows.shape[1]), np.float32)
    for index, (start, count) in enumerate(zip(starts, counts, strict=True)):
        sums[index] = rows[order[start : start + count]].sum(axis=0, dtype=np.float32)
    return distinct, sums, counts
