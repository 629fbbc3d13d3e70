"""Representative: all that a model knows of one class, independent of every other (CRL Eq. 4)."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from classrep.errors import ClassrepError

NO_GROUP = 0
# The groups that classrep makes are numbers under this, and those that a user names are hashed to all 64 bits.
FIRST_NAMED_GROUP = 2**56
SAMPLE_SIZE, MAX_USUAL_WIDTH = 512, 6144
MAX_CORRECTIONS = 2048


def sample_size(width: int) -> int:
    """Give how many images' features a class keeps. Very wide features keep about 1 MB's worth, but at least 20."""
    return SAMPLE_SIZE if width <= MAX_USUAL_WIDTH else max(20, 2**19 // width)


def group_id(group: object) -> int:
    """Hash a group's name, so that a model never holds a patient's or a site's name."""
    if group is None or group == "":
        return NO_GROUP
    return _hash(str(group).encode(errors="surrogateescape"))


def parent_group(parent_id: int) -> int:
    """Give the group of the boxes of one image."""
    return parent_id % FIRST_NAMED_GROUP


def features_id(features: np.ndarray) -> int:
    """Give a content id to a feature vector that came with no image."""
    return _hash(features.astype(np.float32).tobytes())


def _hash(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big")


@dataclass(frozen=True, eq=False)
class Representative:
    """The sum and content ids of a class's images, and a sample of their features.

    The sample holds the images with the lowest ids, which is a fair draw, and after them any other corrections.
    Features are fp16 and their sum is float64, which adds such values without rounding. So the order
    of images doesn't matter, and subtracting one is exact.
    """

    total: np.ndarray  # (width,) float64
    ids: np.ndarray  # (count,) uint64, ascending
    sample: np.ndarray  # (kept, width) float16
    sample_ids: np.ndarray  # (kept,) uint64, ascending
    sample_groups: np.ndarray  # (kept,) uint64
    sample_corrected: np.ndarray  # (kept,) uint8: 1 for a correction

    @classmethod
    def empty(cls, width: int) -> Representative:
        nothing = np.zeros(0, np.uint64)
        return cls(np.zeros(width), nothing, np.zeros((0, width), np.float16), nothing, nothing, np.zeros(0, np.uint8))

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

    def add(
        self, ids: np.ndarray, features: np.ndarray, groups: np.ndarray, *, corrected: bool = False
    ) -> Representative:
        """Add images, counting each content id once. Gives this very object if they tell it nothing new."""
        features = features.astype(np.float16, copy=False)
        distinct, first = np.unique(ids, return_index=True)
        new = first[~self.holds(distinct)]
        total = self.total + features[new].sum(axis=0, dtype=np.float64)
        return self._joined(total, ids[new], features, ids, groups, np.full(len(ids), corrected, np.uint8))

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
            self.sample_corrected[~sampled],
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
        return self._joined(
            total, other.ids[~shared], other.sample, other.sample_ids, other.sample_groups, other.sample_corrected
        )

    def _joined(
        self,
        total: np.ndarray,
        new_ids: np.ndarray,
        features: np.ndarray,
        ids: np.ndarray,
        groups: np.ndarray,
        corrected: np.ndarray,
    ) -> Representative:
        candidates = np.concatenate([self.sample_ids, ids])
        distinct, first, position = np.unique(candidates, return_index=True, return_inverse=True)

        def highest(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            """An image that came twice keeps the same value, whichever came first."""
            values = np.zeros(len(distinct), ours.dtype)
            np.maximum.at(values, position, np.concatenate([ours, theirs]))
            return values

        groups, corrected = highest(self.sample_groups, groups), highest(self.sample_corrected, corrected)
        corrected[np.flatnonzero(corrected)[MAX_CORRECTIONS:]] = 0
        kept = (np.arange(len(distinct)) < sample_size(len(total))) | (corrected == 1)
        described = distinct[kept], groups[kept], corrected[kept]
        before = self.sample_ids, self.sample_groups, self.sample_corrected
        if not len(new_ids) and all(map(np.array_equal, described, before)):
            return self
        every_id = np.sort(np.concatenate([self.ids, new_ids]), kind="stable")
        return Representative(total, every_id, np.concatenate([self.sample, features])[first[kept]], *described)
