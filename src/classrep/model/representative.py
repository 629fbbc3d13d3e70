"""Representative: all that a model knows of one class, independent of every other (CRL Eq. 4)."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from classrep.errors import ClassrepError

NO_GROUP = 0


def sample_size(width: int) -> int:
    """Give how many images' features a class keeps: 256, or about 1 MB's worth, but at least 20."""
    return int(np.clip(2**19 // width, 20, 256))


def group_id(group: object) -> int:
    """Hash a group's name, so that a model never holds a patient's or a site's name."""
    if group is None or group == "":
        return NO_GROUP
    return _hash(str(group).encode(errors="surrogateescape"))


def features_id(features: np.ndarray) -> int:
    """Give a content id to a feature vector that came with no image."""
    return _hash(features.astype(np.float32).tobytes())


def _hash(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big")


@dataclass(frozen=True, eq=False)
class Representative:
    """The sum and content ids of a class's images, and the features of those with the lowest ids.

    Features are fp16 and their sum is float64, which adds such values without rounding. So the order
    of images doesn't matter, and subtracting one is exact.
    """

    total: np.ndarray  # (width,) float64
    ids: np.ndarray  # (count,) uint64, ascending
    sample: np.ndarray  # (kept, width) float16
    sample_ids: np.ndarray  # (kept,) uint64, ascending
    sample_groups: np.ndarray  # (kept,) uint64

    @classmethod
    def empty(cls, width: int) -> Representative:
        nothing = np.zeros(0, np.uint64)
        return cls(np.zeros(width), nothing, np.zeros((0, width), np.float16), nothing, nothing)

    @property
    def count(self) -> int:
        return len(self.ids)

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.count

    def holds(self, ids: np.ndarray) -> np.ndarray:
        if not self.count:
            return np.zeros(len(ids), bool)
        return self.ids[np.searchsorted(self.ids, ids).clip(max=self.count - 1)] == ids

    def add(self, ids: np.ndarray, features: np.ndarray, groups: np.ndarray) -> Representative:
        """Add images, counting each content id once."""
        features = features.astype(np.float16, copy=False)
        distinct, first = np.unique(ids, return_index=True)
        new = first[~self.holds(distinct)]
        total = self.total + features[new].sum(axis=0, dtype=np.float64)
        return self._joined(total, ids[new], features, ids, groups)

    def remove(self, ids: np.ndarray, features: np.ndarray) -> Representative:
        """Subtract those of the images that this class holds. The sample doesn't refill."""
        distinct, first = np.unique(ids, return_index=True)
        sampled = np.isin(self.sample_ids, distinct)
        unsampled = first[self.holds(distinct) & ~np.isin(distinct, self.sample_ids)]
        gone = np.concatenate([self.sample[sampled], features[unsampled].astype(np.float16)])
        return Representative(
            self.total - gone.sum(axis=0, dtype=np.float64),
            self.ids[~np.isin(self.ids, distinct)],
            self.sample[~sampled],
            self.sample_ids[~sampled],
            self.sample_groups[~sampled],
        )

    def merge(self, other: Representative) -> Representative:
        """Join two sets of images. Fails if they share some whose features neither side has kept."""
        shared = self.holds(other.ids)
        if shared.all():
            total = self.total
        elif shared.sum() == self.count:
            total = other.total
        else:
            theirs = self.holds(other.sample_ids)
            ours = other.holds(self.sample_ids) & ~np.isin(self.sample_ids, other.sample_ids)
            twice = np.concatenate([other.sample[theirs], self.sample[ours]])
            if len(twice) < shared.sum():
                raise ClassrepError(
                    f"both hold {shared.sum()} of the same images, and the features of "
                    f"{shared.sum() - len(twice)} of those weren't kept, so they would count twice"
                )
            total = self.total + other.total - twice.sum(axis=0, dtype=np.float64)
        return self._joined(total, other.ids[~shared], other.sample, other.sample_ids, other.sample_groups)

    def _joined(
        self,
        total: np.ndarray,
        new_ids: np.ndarray,
        features: np.ndarray,
        ids: np.ndarray,
        groups: np.ndarray,
    ) -> Representative:
        candidates = np.concatenate([self.sample_ids, ids])
        distinct, first, position = np.unique(candidates, return_index=True, return_inverse=True)
        # An image that came with two groups keeps the same one whichever came first.
        distinct_groups = np.zeros(len(distinct), np.uint64)
        np.maximum.at(distinct_groups, position, np.concatenate([self.sample_groups, groups]))
        kept = slice(sample_size(len(total)))
        return Representative(
            total,
            np.sort(np.concatenate([self.ids, new_ids]), kind="stable"),
            np.concatenate([self.sample, features])[first[kept]],
            distinct[kept].copy(),
            distinct_groups[kept].copy(),
        )
