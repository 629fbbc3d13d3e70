"""The paper's recognition tasks (Table XII), and accuracy against images per class (Tables IX and XIII)."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from classrep.accounts import Account, Table, counted, percent
from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.embedded import Skipped
from classrep.files import PathLike
from classrep.judging import evaluate_embedded, require_shared_class
from classrep.model.bank import Bank, Row
from classrep.model.base import BaseEvaluation
from classrep.model.evaluation import Evaluation
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.sources.arguments import Images, labelled_items

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessment:
    """`evaluation` is for T=>S+T if there was a source, and then `target_only` is for T=>T."""

    evaluation: BaseEvaluation
    target_only: Evaluation | None
    by_images_per_class: dict[int, Evaluation]

    def comparisons(self) -> Account:
        """Give a table of the model's other forms that were measured, if there were any."""
        results = {f"up to {counted(n, 'image')} a class": result for n, result in self.by_images_per_class.items()}
        if self.target_only and isinstance(self.evaluation, Evaluation):
            results |= {"its own classes alone": self.target_only, "the other model's classes too": self.evaluation}
        rows = [[name, *map(percent, (each.top1, each.top2, each.top5))] for name, each in results.items()]
        return [Table(["the model with", "top-1", "top-2", "top-5"], rows)] if rows else []

    def to_dict(self) -> dict[str, Any]:
        summary = self.evaluation.to_dict()
        if isinstance(self.evaluation, Evaluation):
            summary["task"] = "T=>S+T" if self.target_only else "T=>T"
        if self.target_only:
            summary["target_only"] = _accuracies(self.target_only)
        if self.by_images_per_class:
            curve = self.by_images_per_class.items()
            summary["by_images_per_class"] = [{"images_per_class": n} | _accuracies(result) for n, result in curve]
        return summary


def assess(
    model: Classifier,
    data: Images,
    *,
    source: Classifier | None = None,
    shots: Sequence[int] = (),
    pass_rate: float = DEFAULT_PASS_RATE,
    masks: PathLike | None = None,
) -> Assessment:
    """Evaluate a model; also with a `source` model's classes as rivals, and cut to `shots` images a class.

    The images are embedded once for all of these.
    """
    if masks is not None and (source is not None or shots):
        raise ClassrepError("Masks go with neither a source model nor shots. Leave one out.")
    if source is None and not shots:
        return Assessment(model.evaluate(data, pass_rate=pass_rate, masks=masks), None, {})
    joined = None if source is None else with_source(model, source)
    largest = max(model.classes.values(), default=0)
    if max(shots, default=0) > largest:
        log.info("No class has more than %s, so that is the most that is measured.", counted(largest, "image"))
    smaller = {count: cut_to(model, count) for count in sorted({min(count, largest) for count in shots})}
    items, skipped = labelled_items(data, None), list[Skipped]()
    require_shared_class(model.contents, items)
    results = list(model.embedder.labelled(items, skipped))
    own = evaluate_embedded(model.contents, results, skipped, pass_rate)
    # Each smaller model is dropped once judged, since it has derived a head by then.
    curve = {
        count: evaluate_embedded(smaller.pop(count).contents, results, skipped, pass_rate) for count in list(smaller)
    }
    if joined is None:
        return Assessment(own, None, curve)
    results = [result for result in results if result.item.label in model.classes]
    both = replace(
        evaluate_embedded(joined.contents, results, skipped, pass_rate),
        missing_classes=own.missing_classes,
        extra_classes=own.extra_classes,
        extra_flagged=own.extra_flagged,
    )
    return Assessment(both, own, curve)


def with_source(target: Classifier, source: Classifier) -> Classifier:
    """Give a model of both sets of classes. The source's are named `source:NAME`, so that all stay distinct."""
    target.space.require_same(source.space)
    prefix = "source:"
    while any(label.startswith(prefix) for label in target.classes):
        prefix += ":"
    theirs = {prefix + label: representative for label, representative in source.bank_as(Bank).classes.items()}
    return target.with_bank(target.bank.merge(Bank(target.space.width, theirs)))


def cut_to(model: Classifier, count: int) -> Classifier:
    """Give the model that `count` images of each class would make. Content ids are hashes, so it is a fair draw."""
    classes = model.bank_as(Bank).classes
    if count >= (largest := max(each.count for each in classes.values())):
        return model
    kept = min((len(each.sample) for each in classes.values() if len(each.sample) < each.count), default=largest)
    if not 1 <= count <= kept:
        raise ClassrepError(
            f"Can't cut classes to {count} images. Give 1 or more, up to the {kept} that the model keeps."
        )
    rows = (
        Row(label, *values)
        for label, each in classes.items()
        for values in zip(each.sample_ids[:count], each.sample, each.sample_groups, strict=False)
    )
    return model.with_bank(Bank(model.space.width).add(rows))


def _accuracies(result: Evaluation) -> dict[str, float | None]:
    return {"top1": result.top1, "top2": result.top2, "top5": result.top5}
