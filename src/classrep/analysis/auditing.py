"""Audit labelled images: wrong labels, outliers, copies, leaks and classes that overlap. No file is changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from classrep.analysis.duplicates import copy_sets, sketch
from classrep.analysis.label_check import MAX_COPIES, check_labels, fold_units
from classrep.features.embedded import Skipped, readable
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice, feature_space
from classrep.features.settings import Settings
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.model.bank import Row
from classrep.sources.arguments import Images, items_of, labelled_items
from classrep.threads import ordered_map


@dataclass(frozen=True)
class Suspect:
    """For a wrong label, `score` is the chance that it is wrong; for an outlier, standard deviations."""

    item: Item
    suggested: str
    score: float

    def to_dict(self) -> dict[str, Any]:
        box = {} if self.item.box is None else {"box": list(self.item.box)}
        time = {} if self.item.time is None else {"time": self.item.time}
        return (
            {
                "path": self.item.path,
                "label": self.item.label,
                "suggested": self.suggested,
                "score": self.score,
            }
            | box
            | time
        )


@dataclass(frozen=True)
class Overlap:
    """`share` of the two classes' images are taken for the other class."""

    classes: tuple[str, str]
    share: float


@dataclass(frozen=True)
class Leak:
    """A test image, and its copies among the audited ones."""

    item: Item
    copies: list[Item]


@dataclass(frozen=True, eq=False)
class Audit:
    """Suspects come worst first. `unjudged` counts images whose class has no other image to judge them by."""

    items: list[Item] = field(repr=False)
    mislabelled: list[Suspect]
    outliers: list[Suspect]
    duplicates: list[list[Item]]
    leaks: list[Leak] | None
    overlaps: list[Overlap]
    unjudged: int
    skipped: list[Skipped]
    reading: Reading = field(repr=False)

    def corrected(self) -> list[Item]:
        """Give the readable images with the suggested labels. Copies that have no group get one."""
        labels = {id(suspect.item): suspect.suggested for suspect in self.mislabelled}
        sets = (own for own in self.duplicates if len(own) <= MAX_COPIES)
        groups = {id(item): f"copies {number}" for number, own in enumerate(sets, 1) for item in own}
        return [
            replace(item, label=labels.get(id(item), item.label), group=item.group or groups.get(id(item)))
            for item in self.items
        ]

    def to_dict(self) -> dict[str, Any]:
        leaks = [{"path": leak.item.path, "copies": [item.path for item in leak.copies]} for leak in self.leaks or ()]
        return {
            "images": len(self.items),
            "mislabelled": [suspect.to_dict() for suspect in self.mislabelled],
            "outliers": [suspect.to_dict() for suspect in self.outliers],
            "duplicates": [[item.path for item in own] for own in self.duplicates],
            "leaks": None if self.leaks is None else leaks,
            "overlapping_classes": [asdict(overlap) for overlap in self.overlaps],
            "unjudged": self.unjudged,
            "skipped": len(self.skipped),
            "skipped_files": [asdict(each) for each in self.skipped],
        }


def audit(
    data: Images,
    *,
    against: Images | None = None,
    backbone: BackboneChoice = "default",
    size: int | None = None,
    white_level: float | None = None,
    bands: Sequence[int] | None = None,
    settings: Settings | None = None,
) -> Audit:
    """Audit labelled images. `against` is a test set to search for copies of its images."""
    settings, skipped = settings or Settings(), list[Skipped]()
    space = feature_space(backbone, size=size, weights=settings.weights)
    space = space.with_choices(white_level=white_level, bands=bands)
    given, tests = labelled_items(data, None), [] if against is None else list(items_of(against))
    embedder = Embedder(space, settings).settled(given)
    reading = embedder.space.reading
    features = np.empty((len(given) + len(tests), embedder.space.width), np.float16)
    items, ids, groups = list[Item](), list[int](), list[int]()
    for results in (
        embedder.labelled(given, skipped),
        readable(embedder.stream(tests), skipped),
    ):
        count = len(items)
        for result in results:
            features[len(items)] = result.features
            items.append(result.item)
            ids.append(result.id)
            groups.append(Row.of(result).group)

    content = np.array(ids, np.uint64)
    sketches = ordered_map(lambda item: sketch(item, reading), items, embedder.threads)
    copies = copy_sets(content, features, np.array(list(sketches)))
    names, labels = np.unique([str(item.label) for item in items[:count]], return_inverse=True)
    units = fold_units(np.unique(copies[:count], return_inverse=True)[1], np.array(groups[:count], np.uint64))
    verdicts = check_labels(features, labels, content[:count], units, embedder.space, embedder.threads)

    def suspects(flagged: np.ndarray, scores: np.ndarray) -> list[Suspect]:
        rows = sorted(np.flatnonzero(flagged), key=lambda row: -scores[row])
        return [Suspect(items[row], str(names[verdicts.best[row]]), float(scores[row])) for row in rows]

    sets = _sets(items[:count], copies[:count])
    tested = zip(items[count:], copies[count:].tolist(), strict=True)
    return Audit(
        items=items[:count],
        mislabelled=suspects(verdicts.mislabelled, verdicts.wrong),
        outliers=suspects(verdicts.outliers, verdicts.strange),
        duplicates=sorted((own for own in sets.values() if own[1:]), key=lambda own: -len({i.label for i in own})),
        leaks=None if against is None else [Leak(item, sets[number]) for item, number in tested if number in sets],
        overlaps=[Overlap((str(names[one]), str(names[other])), share) for one, other, share in verdicts.overlaps],
        unjudged=int((verdicts.best < 0).sum()),
        skipped=skipped,
        reading=reading,
    )


def _sets(items: Sequence[Item], numbers: np.ndarray) -> dict[int, list[Item]]:
    sets = defaultdict(list)
    for item, number in zip(items, numbers.tolist(), strict=True):
        sets[number].append(item)
    return dict(sets)
