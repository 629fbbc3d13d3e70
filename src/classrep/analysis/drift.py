"""Drift: whether unlabelled images differ from those that a model was built from, and which ones do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from classrep.accounts import Account, Opening, Table, counted, percent
from classrep.analysis.distributions import histogram, ks_distance
from classrep.analysis.near_copies import near_copy_sets
from classrep.analysis.new_groups import new_groups
from classrep.analysis.usual import LEVEL_PRIOR, RATE_PRIOR, Usual, deviations
from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded, Skipped, readable
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.labelling.pile_map import PileMap
from classrep.model.answers import Question
from classrep.model.familiarity import DEFAULT_PASS_RATE, check_pass_rate
from classrep.sources.arguments import Images, items_of
from classrep.threads import batches, serial_blas

# Too many are unknown at this many times the expected rate. Familiarity has fallen at this many standard deviations.
TOO_MANY, FALL = 2.0, 0.6
# Either must also be this unlikely by chance.
CHANCE = 0.005
# This many frames of a burst count as one image.
BURST = 5
# Only this many images' features are held at a time.
CHUNK = 2000
LEAST_FAMILIAR, LISTED_GROUPS = 24, 10


@dataclass(frozen=True, eq=False)
class NewGroup:
    """Images that are like each other and unlike the model's, the most central first. Most are taken for `closest`."""

    items: list[Item]
    closest: str
    unknown_rate: float

    def to_dict(self) -> dict[str, Any]:
        paths = [item.path for item in self.items]
        return {"images": len(paths), "closest": self.closest, "unknown_rate": self.unknown_rate, "paths": paths}


@dataclass(frozen=True, eq=False)
class Drift:
    """`target` holds the new images' familiarity, and `source` that of held-out images of the same mix of classes."""

    source: np.ndarray = field(repr=False)
    target: np.ndarray = field(repr=False)
    expected_unknown_rate: float
    unknown_rate: float
    has_too_many_unknown: bool
    is_less_familiar: bool
    groups: list[NewGroup] = field(repr=False)
    least_familiar: list[tuple[Item, str]] = field(repr=False)  # in no group, and with its closest class
    skipped: list[Skipped]
    reading: Reading = field(repr=False)

    @property
    def verdict(self) -> str:
        return "drift" if self.groups or self.has_too_many_unknown or self.is_less_familiar else "no drift"

    @property
    def ks(self) -> float:
        return ks_distance(self.source, self.target)

    @property
    def opening(self) -> Opening:
        images = f"the {counted(len(self.target), 'image')}"
        teach = "Label them, as a new class if they are a new kind of thing, and add them with `classrep add`."
        if self.unknown_rate > 0.5 and self.has_too_many_unknown:
            check = "Check that this is the right model, and whether the camera, light or place has changed."
            return Opening(f"Most of {images} are unlike anything that the model knows.", f"{check} {teach}", "bad")
        if self.groups:
            found = f"Some of {images} show something new to the model. They form {counted(len(self.groups), 'group')}."
            return Opening(found, f"Look at those images. {teach}", "bad")
        if self.has_too_many_unknown:
            found = f"More of {images} are unknown to the model than should be."
            return Opening(found, f"Look at the least familiar ones. {teach}", "bad")
        if self.is_less_familiar:
            found = f"As a whole, {images} look less familiar to the model than its own, so it may err more often."
            return Opening(found, "Label a few of each class, and measure it with `classrep evaluate`.", "bad")
        if self.unknown_rate > max(0.25, TOO_MANY * self.expected_unknown_rate):
            found = f"Many of {images} are unknown to the model, but with so few to go by it could be chance."
            return Opening(found, "Look at the least familiar ones, or check again with more images.")
        return Opening(f"No sign of change in {images}.", "Keep using the model as it is.", "good")

    def rates(self) -> str:
        return (
            f"{percent(self.unknown_rate)} of the images are unknown, where {percent(self.expected_unknown_rate)} "
            "would be expected for the classes that they resemble."
        )

    def grounds(self) -> Account:
        unread = [f"{counted(len(self.skipped), 'file')} couldn't be read."] if self.skipped else []
        return [self.rates(), *unread]

    def account(self) -> Account:
        account: Account = []
        if self.groups:
            rows = [[group.items[0].path, group.closest, len(group.items)] for group in self.groups[:LISTED_GROUPS]]
            account.append(Table(["group of new images, such as", "closest class", "images"], rows, left=2))
            if len(self.groups) > LISTED_GROUPS:
                account.append(f"Those are {LISTED_GROUPS} of {len(self.groups):,} groups; --json lists all.")
        elif self.verdict == "drift":
            rows = [[item.path, closest] for item, closest in self.least_familiar[:LISTED_GROUPS]]
            account.append(Table(["least familiar images", "closest class"], rows, left=2))
        return [*account, f"Verdict: {self.verdict}.", *self.grounds()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "ks": self.ks,
            "source_median": float(np.median(self.source)),
            "target_median": float(np.median(self.target)),
            "images": len(self.target),
            "unknown_rate": self.unknown_rate,
            "expected_unknown_rate": self.expected_unknown_rate,
            "verdict": self.verdict,
            "reason": f"{self.opening.conclusion} {self.rates()}",
            "groups": [group.to_dict() for group in self.groups],
            "least_familiar": [item.path for item, _ in self.least_familiar],
            "source": {"histogram": histogram(self.source)},
            "target": {"histogram": histogram(self.target)},
            "skipped": len(self.skipped),
            "skipped_files": [asdict(each) for each in self.skipped],
        }


def drift(model: Classifier, images: Images, *, pass_rate: float = DEFAULT_PASS_RATE) -> Drift:
    """Compare unlabelled images with the model's own held-out images of the same classes."""
    usual = Usual.of(model, check_pass_rate(pass_rate))
    return drift_of(model, usual, model.embedder.stream(items_of(images)), pass_rate)


def drift_of(model: Classifier, usual: Usual, results: Iterable[Embedded], pass_rate: float) -> Drift:
    """Do as `drift` does, for images that have had every look."""
    skipped, labels = list[Skipped](), model.fitted.labels
    with serial_blas():
        items, seen = _look_at(model, readable(results, skipped), pass_rate)
        if seen is None:
            cause = f" ({skipped[0].path or 'the first'}: {skipped[0].error})" if skipped else ""
            raise ClassrepError(f"No image could be read{cause}, so there is nothing to compare. Check the path.")
        shortfalls = deviations(seen.familiarity) - usual.levels[seen.answers]
        witnesses = _witnesses(seen.bursts)
        found = new_groups(seen.vectors[witnesses], shortfalls[witnesses])

    def group(central_first: np.ndarray) -> NewGroup:
        frames = np.flatnonzero(np.isin(seen.bursts, seen.bursts[central_first]))
        rows = np.concatenate([central_first, np.setdiff1d(frames, witnesses)])
        closest = labels[Counter(seen.answers[rows].tolist()).most_common(1)[0][0]]
        return NewGroup([items[row] for row in rows], closest, float(seen.unknown[rows].mean()))

    shares = np.bincount(seen.answers, minlength=len(labels)) / len(items)
    expected, rate = float(shares @ usual.unknown_rates), float(seen.unknown.mean())
    # What is usual is itself an estimate, so its own error counts in both tests.
    known_by = usual.support(shares, RATE_PRIOR)
    luck = stats.betabinom(len(witnesses), known_by * expected + 0.01, known_by * (1 - expected) + 0.01)
    error = np.sqrt(1 / len(witnesses) + 1 / usual.support(shares, LEVEL_PRIOR))
    others = np.delete(witnesses, [row for rows in found for row in rows])
    least = others[np.argsort(seen.familiarity[others], kind="stable")[:LEAST_FAMILIAR]]
    return Drift(
        source=usual.sample(shares),
        target=seen.familiarity,
        expected_unknown_rate=expected,
        unknown_rate=rate,
        has_too_many_unknown=bool(rate > TOO_MANY * expected and luck.sf(seen.unknown[witnesses].sum() - 1) < CHANCE),
        is_less_familiar=bool(shortfalls.mean() < min(-FALL, stats.norm.ppf(CHANCE) * error)),
        groups=[group(witnesses[rows]) for rows in found],
        least_familiar=[(items[row], labels[seen.answers[row]]) for row in least],
        skipped=skipped,
        reading=model.space.reading,
    )


class _Seen(NamedTuple):
    """What is kept of each image."""

    answers: np.ndarray  # classes' numbers
    familiarity: np.ndarray
    unknown: np.ndarray
    bursts: np.ndarray  # the first row of the image's burst
    vectors: np.ndarray


def _look_at(model: Classifier, results: Iterable[Embedded], pass_rate: float) -> tuple[list[Item], _Seen | None]:
    fitted, items, parts, pile = model.fitted, list[Item](), list[_Seen](), None
    numbers = {label: number for number, label in enumerate(fitted.labels)}
    for chunk in batches(results, CHUNK):
        features = np.array([result.features for result in chunk])
        pile = PileMap.of(features, model.space) if pile is None else pile
        predictions = fitted.predict(features, Question(1, pass_rate, every_look=True))
        answers = np.array([numbers[str(each.label)] for each in predictions])
        # `predict` passes an image that an early look is sure of, whatever the last look would have said.
        unknown = np.array([each.unknown for each in predictions], bool)
        unknown[unknown] = [each.unknown for each in fitted.predict(features[unknown], Question(1, pass_rate))]
        bursts = len(items) + near_copy_sets(features, answers, model.space, model.embedder.threads)
        familiarity = np.array([each.familiarity for each in predictions])
        parts.append(_Seen(answers, familiarity, unknown, bursts, pile.place(features)))
        items += [result.item for result in chunk]
    return items, _Seen(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _witnesses(bursts: np.ndarray) -> np.ndarray:
    """Give the rows that count as evidence: one for every few frames of a burst."""
    order = np.argsort(bursts, kind="stable")
    ascending = bursts[order]
    return np.sort(order[(np.arange(len(order)) - np.searchsorted(ascending, ascending)) % BURST == 0])
