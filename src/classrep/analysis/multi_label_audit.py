"""Audit images that have several labels: which labels are likely to be missing, and which wrong. No file is changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from classrep.analysis.auditing import Leak, leaks_of, readable_sketches, sets_of
from classrep.analysis.duplicates import copy_sets
from classrep.analysis.sketches import Sketch
from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded, Skipped
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice
from classrep.features.settings import Settings
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.model.answers import Question
from classrep.model.multi_label.bank import LabelBank
from classrep.model.multi_label.derive import derive
from classrep.model.multi_label.records import membership
from classrep.predicting import Predictor
from classrep.sources.arguments import Images, items_of
from classrep.sources.label_sets import rows_of
from classrep.sources.manifest import write_manifest

# A label is missing if it has this probability, and surely so at the second.
MISSING, SURELY_MISSING = 0.5, 0.99
# A label is wrong if its odds are under this share of those in any image. So a label that is merely hard to see isn't.
WRONG, SURELY_WRONG = 0.3, 0.01


@dataclass(frozen=True)
class Finding:
    """`probability` is that of the image's showing the label, by a model that never saw the image.

    `is_sure` says that the correction is safe to make without a look.
    """

    item: Item
    label: str
    probability: float
    is_sure: bool

    def to_dict(self) -> dict[str, Any]:
        time = {} if self.item.time is None else {"time": self.item.time}
        return {
            "path": self.item.path,
            "label": self.label,
            "probability": self.probability,
            "sure": self.is_sure,
        } | time


@dataclass(frozen=True, eq=False)
class LabelAudit:
    """Findings come surest first. `unjudged` are the labels with too few unrelated images to be checked."""

    items: list[Item] = field(repr=False)
    missing: list[Finding]
    wrong: list[Finding]
    leaks: list[Leak] | None
    unjudged: list[str]
    skipped: list[Skipped]
    reading: Reading = field(repr=False)

    @property
    def leaked(self) -> set[Item]:
        """The audited images that have a copy in the test set."""
        return {item for leak in self.leaks or () for item in leak.copies}

    def corrected(self) -> list[Item]:
        """Give the readable images without the leaked ones, and with only the sure corrections made."""
        flips, leaked = _by_item([each for each in self.missing + self.wrong if each.is_sure]), self.leaked
        return [_flipped(item, flips[item]) for item in self.items if item not in leaked]

    def save(self, file: PathLike) -> None:
        """Write `corrected()` as a manifest, with all that is suggested for an image beside its first label."""
        if not (corrected := self.corrected()):
            raise ClassrepError("Every image has a copy in the test set, so none is left. Check that the sets differ.")
        leaked, suggestions = self.leaked, {"missing": _by_item(self.missing), "wrong": _by_item(self.wrong)}
        rows, notes = list[Item](), dict[str, list[str]]({name: [] for name in suggestions})
        for old, new in zip((item for item in self.items if item not in leaked), corrected, strict=True):
            rows += (own := rows_of(new))
            for name, found in suggestions.items():
                notes[name] += [";".join(sorted(found[old])), *[""] * (len(own) - 1)]
        write_manifest(rows, file, notes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "images": len(self.items),
            "missing": [each.to_dict() for each in self.missing],
            "wrong": [each.to_dict() for each in self.wrong],
            "leaks": None if self.leaks is None else [leak.to_dict() for leak in self.leaks],
            "unjudged_labels": self.unjudged,
            "skipped": len(self.skipped),
            "skipped_files": [asdict(each) for each in self.skipped],
        }


def audit_labels(
    data: Images,
    *,
    against: Images | None = None,
    backbone: BackboneChoice = "default",
    size: int | None = None,
    white_level: float | None = None,
    bands: Sequence[int] | None = None,
    settings: Settings | None = None,
) -> LabelAudit:
    """Audit images with any number of labels. `against` is a test set to search for copies of its images."""
    blank = Classifier(backbone, task="multi-label", size=size, white_level=white_level, bands=bands, settings=settings)
    steps, skipped, by_id = blank.steps, list[Skipped](), dict[int, Item]()
    given = steps.items(data)
    embedder = blank.embedder.settled(given)
    sketched = partial(readable_sketches, reading=embedder.space.reading, threads=embedder.threads, skipped=skipped)
    tests = None if against is None else sketched(list(steps.subjects(items_of(against))))

    def noted(results: Iterator[Embedded]) -> Iterator[Embedded]:
        for result in results:
            # Copies of one file, as in several class folders, are one image.
            first = by_id.setdefault(result.id, result.item)
            if first is not result.item:
                by_id[result.id] = replace(first, places=first.places + result.item.places)
            yield result

    bank: LabelBank = steps.add(blank.bank, noted(steps.embed(blank.bank, embedder, given, skipped)), move=False)[0]
    labels, records = list(bank.counts), [bank.records[key] for key in by_id]
    items = [
        replace(item, labels=tuple(sorted(record.shown)), judged=record.judged)
        for item, record in zip(by_id.values(), records, strict=True)
    ]
    chances = _held_out(bank, by_id, embedder)
    shown = membership([record.shown for record in records], labels)
    judged = membership([record.judged for record in records], labels)
    usual = (shown.sum(axis=0) + 0.5) / (judged.sum(axis=0) + 1)
    relative_odds = chances / (1 - chances + 1e-12) * (1 - usual) / usual

    def findings(doubts: np.ndarray, is_found: np.ndarray, is_sure: np.ndarray) -> list[Finding]:
        places = np.argwhere(is_found)[np.argsort(-doubts[is_found], kind="stable")]
        return [Finding(items[r], labels[c], float(chances[r, c]), bool(is_sure[r, c])) for r, c in places]

    return LabelAudit(
        items=items,
        missing=findings(chances, ~shown & (chances >= MISSING), chances >= SURELY_MISSING),
        wrong=findings(-relative_odds, shown & (relative_odds <= WRONG), relative_odds <= SURELY_WRONG),
        leaks=None if tests is None else _leaks(sketched(items), tests),
        unjudged=[label for label, column in zip(labels, chances.T, strict=True) if np.isnan(column).all()],
        skipped=skipped,
        reading=embedder.space.reading,
    )


def _held_out(bank: LabelBank, items: dict[int, Item], embedder: Embedder) -> np.ndarray:
    """Give (images, labels) probabilities from fits that never saw each image, with NaN for a label that has none."""
    model, table, held_out = derive(bank, embedder.space, embedder.threads)
    rows = dict(zip(table.ids, held_out, strict=True))
    # The model itself never saw the images that are outside its sample. Memory is saved by reading them again.
    others = [item for key, item in items.items() if key not in rows]
    quiet = embedder.with_settings(replace(embedder.settings, progress=None))
    for result, answer in Predictor(model, Question(), {}).of_items(quiet, others):
        rows[result.id] = np.array([(answer.probabilities or {}).get(label, np.nan) for label in table.labels])
    chances = np.array([rows.get(key, np.full(len(table.labels), np.nan)) for key in items])
    return np.where([result is not None for result in model.outlook.results], chances, np.nan)


def _leaks(own: list[tuple[Item, Sketch]], tests: list[tuple[Item, Sketch]]) -> list[Leak]:
    numbers, test_numbers = np.split(copy_sets([sketch for _, sketch in own + tests]), [len(own)])
    return leaks_of(sets_of([item for item, _ in own], numbers), [item for item, _ in tests], test_numbers)


def _by_item(findings: Sequence[Finding]) -> dict[Item, set[str]]:
    labels = defaultdict(set)
    for each in findings:
        labels[each.item].add(each.label)
    return labels


def _flipped(item: Item, labels: set[str]) -> Item:
    """Give an image those of the labels that it lacks, and take away those that it has."""
    shown = labels.symmetric_difference(item.labels or ())
    return replace(item, labels=tuple(sorted(shown)), places=tuple(each for each in item.places if each[0] in shown))
