"""Audit labelled images: wrong labels, outliers, copies, leaks and classes that overlap. No file is changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from classrep.analysis.duplicates import MAX_COPIES, copy_sets
from classrep.analysis.label_check import check_labels, fold_units
from classrep.analysis.near_leaks import near_twins
from classrep.analysis.sketches import Sketch, sketches_of
from classrep.errors import ClassrepError, ImageError
from classrep.features.embedded import Embedded, Skipped, skip
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice, feature_space
from classrep.features.settings import Settings
from classrep.features.space import FeatureSpace
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.model.bank import group_of
from classrep.sources.arguments import Images, items_of, labelled_items
from classrep.sources.manifest import Notes, write_manifest
from classrep.threads import serial_blas


@dataclass(frozen=True)
class Suspect:
    """For a wrong label, `score` is the chance that it is wrong; for an outlier, standard deviations.

    `is_sure` says that the suggested label is safe to take without a look.
    """

    item: Item
    suggested: str
    score: float
    is_sure: bool = False

    def to_dict(self) -> dict[str, Any]:
        box = {} if self.item.box is None else {"box": list(self.item.box)}
        time = {} if self.item.time is None else {"time": self.item.time}
        labels = {"path": self.item.path, "label": self.item.label, "suggested": self.suggested}
        return labels | {"score": self.score, "sure": self.is_sure} | box | time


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

    def to_dict(self) -> dict[str, Any]:
        return {"path": self.item.path, "copies": [item.path for item in self.copies]}


@dataclass(frozen=True, eq=False)
class Audit:
    """Suspects come worst first. The labels of `less_sure` are more likely right than wrong, but worth a look.

    `unjudged` counts images whose class has no other image to judge them by, and `test_images` those that were searched
    for leaks. `near_leaks` are so like audited images that they may be crops or neighbouring frames of them. `typical`
    has an image of each class.
    """

    items: list[Item] = field(repr=False)
    mislabelled: list[Suspect]
    less_sure: list[Suspect]
    outliers: list[Suspect]
    duplicates: list[list[Item]]
    leaks: list[Leak] | None
    test_images: int | None
    overlaps: list[Overlap]
    unjudged: int
    skipped: list[Skipped]
    typical: dict[str, Item] = field(repr=False)
    reading: Reading = field(repr=False)
    near_leaks: Sequence[Leak] = ()

    @property
    def leaked(self) -> list[Item]:
        """The audited images that have a copy in the test set."""
        return list(dict.fromkeys(item for leak in self.leaks or () for item in leak.copies))

    def grouped(self) -> list[Item]:
        """Give `items`, with a shared group for copies that have none, so that they never test each other."""
        sets = (own for own in self.duplicates if len(own) <= MAX_COPIES)
        groups = {item: f"copies {number}" for number, own in enumerate(sets, 1) for item in own}
        return [replace(item, group=item.group or groups.get(item)) for item in self.items]

    def corrected(self) -> list[Item]:
        """Give the readable images without the leaked ones, and with only the sure corrections made."""
        return [new for _, new in self._corrections()]

    def save(self, file: PathLike) -> None:
        """Write `corrected()` as a manifest, with each image's old label and any suggestion beside its label."""
        if not (pairs := self._corrections()):
            raise ClassrepError(
                "Every image has a copy in the test set, so none is left for the table. Check that the two sets differ."
            )
        suggested = {each.item: each.suggested for each in self.mislabelled + self.less_sure}
        notes = notes_on([(old, suggested.get(old)) for old, _ in pairs])
        write_manifest((new for _, new in pairs), file, notes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "images": len(self.items),
            "mislabelled": [suspect.to_dict() for suspect in self.mislabelled],
            "less_sure": [suspect.to_dict() for suspect in self.less_sure],
            "outliers": [suspect.to_dict() for suspect in self.outliers],
            "duplicates": [[item.path for item in own] for own in self.duplicates],
            "leaks": None if self.leaks is None else [leak.to_dict() for leak in self.leaks],
            "near_leaks": None if self.leaks is None else [leak.to_dict() for leak in self.near_leaks],
            "test_images": self.test_images,
            "overlapping_classes": [asdict(overlap) for overlap in self.overlaps],
            "unjudged": self.unjudged,
            "skipped": len(self.skipped),
            "skipped_files": [asdict(each) for each in self.skipped],
        }

    def _corrections(self) -> list[tuple[Item, Item]]:
        labels, leaked = {each.item: each.suggested for each in self.mislabelled if each.is_sure}, set(self.leaked)
        pairs = zip(self.items, self.grouped(), strict=True)
        return [(old, replace(new, label=labels.get(old, old.label))) for old, new in pairs if old not in leaked]


def notes_on(suggestions: Sequence[tuple[Item, str | None]]) -> Notes:
    """Give a corrected table's further columns, from each row's image as it was given and its suggested label."""
    return {
        "old_label": [item.label or "" for item, _ in suggestions],
        "suggested": [label or "" for _, label in suggestions],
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
    given = labelled_items(data, None)
    embedder = Embedder(space, settings).settled(given)
    reading, threads = embedder.space.reading, embedder.threads
    tests = None if against is None else readable_sketches(list(items_of(against)), reading, threads, skipped)
    # One array, rather than one for each image and then a copy of them all.
    features, results = np.empty((len(given), embedder.space.width), np.float16), list[Embedded]()
    for row, result in enumerate(embedder.labelled(given, skipped)):
        features[row] = result.features
        results.append(replace(result, features=None))
    sketches = list[Sketch]()
    for result, sketch in zip(results, sketches_of((each.item for each in results), reading, threads), strict=True):
        if isinstance(sketch, ImageError):
            raise ClassrepError(f"{result.item.path} changed during the audit: {sketch}. Run it again.")
        sketches.append(sketch)
    features = features[: len(results)]
    found = audit_embedded(results, features, sketches, tests, embedder.space, threads)
    if tests is None:
        return replace(found, skipped=skipped)
    known = {leak.item for leak in found.leaks or ()}
    with serial_blas():
        labels, embedded = [item.label for item in found.items], embedder.stream(item for item, _ in tests)
        twins = near_twins(features, labels, embedded, embedder.space)
        near = [Leak(item, [found.items[row] for row in rows]) for item, rows in twins if item not in known]
    return replace(found, skipped=skipped, near_leaks=near)


def audit_embedded(
    results: Sequence[Embedded],
    features: np.ndarray,
    sketches: list[Sketch],
    against: Sequence[tuple[Item, Sketch]] | None,
    space: FeatureSpace,
    threads: int,
) -> Audit:
    """Do as `audit` does, for readable images with their (n, width) features and their sketches."""
    items, groups, tests = [each.item for each in results], list(map(group_of, results)), against or ()
    copies, test_copies = np.split(copy_sets(sketches + [sketch for _, sketch in tests]), [len(items)])
    names, labels = np.unique([str(item.label) for item in items], return_inverse=True)
    units = fold_units(np.unique(copies, return_inverse=True)[1], np.array(groups, np.uint64))
    ids = np.array([result.id for result in results], np.uint64)
    verdicts = check_labels(features, labels, ids, units, space, threads)
    sure = verdicts.sure

    def suspects(flagged: np.ndarray, scores: np.ndarray) -> list[Suspect]:
        rows = sorted(np.flatnonzero(flagged), key=lambda row: (not sure[row], -scores[row]))
        return [Suspect(items[n], str(names[verdicts.best[n]]), float(scores[n]), bool(sure[n])) for n in rows]

    sets = sets_of(items, copies)
    least_typical_first = np.lexsort((-verdicts.strange, verdicts.best == labels))
    return Audit(
        items=items,
        mislabelled=suspects(verdicts.mislabelled, verdicts.wrong),
        less_sure=suspects(verdicts.doubtful, verdicts.wrong),
        outliers=suspects(verdicts.outliers, verdicts.strange),
        duplicates=sorted((own for own in sets.values() if own[1:]), key=lambda own: -len({i.label for i in own})),
        leaks=None if against is None else leaks_of(sets, [item for item, _ in tests], test_copies),
        test_images=None if against is None else len(tests),
        overlaps=[Overlap((str(names[one]), str(names[other])), share) for one, other, share in verdicts.overlaps],
        unjudged=int((verdicts.best < 0).sum()),
        skipped=[],
        typical={str(items[row].label): items[row] for row in least_typical_first},
        reading=space.reading,
    )


def readable_sketches(
    items: Sequence[Item], reading: Reading, threads: int, skipped: list[Skipped]
) -> list[tuple[Item, Sketch]]:
    """A test set of which nothing can be read is refused, since finding no leak in it would mean nothing."""
    pairs = list(zip(items, sketches_of(items, reading, threads), strict=True))
    readable = [(item, sketch) for item, sketch in pairs if isinstance(sketch, Sketch)]
    if not readable:
        cause = f" ({pairs[0][0].path or 'the first'}: {pairs[0][1]})" if pairs else ""
        raise ClassrepError(f"No test image could be read{cause}, so leaks can't be looked for. Check the path.")
    for item, sketch in pairs:
        if isinstance(sketch, ImageError):
            skip(item.path, str(sketch), skipped)
    return readable


def leaks_of(sets: dict[int, list[Item]], tests: Sequence[Item], numbers: np.ndarray) -> list[Leak]:
    """Pair each test image with the audited ones whose set of copies has its number."""
    return [Leak(item, sets[number]) for item, number in zip(tests, numbers.tolist(), strict=True) if number in sets]


def sets_of(items: Sequence[Item], numbers: np.ndarray) -> dict[int, list[Item]]:
    sets = defaultdict(list)
    for item, number in zip(items, numbers.tolist(), strict=True):
        sets[number].append(item)
    return dict(sets)
