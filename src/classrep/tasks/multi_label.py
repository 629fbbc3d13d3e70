"""The task multi-label: which of these things does an image show?"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from classrep.editing import Change
from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded, Skipped, readable
from classrep.features.embedder import Embedder
from classrep.features.presets import REGION_PRESETS, BackboneChoice
from classrep.features.space import FeatureSpace, check_size
from classrep.images.item import Item
from classrep.judging import seen_in_training
from classrep.model.answers import Question
from classrep.model.contents import Contents
from classrep.model.multi_label.bank import LabelBank, Row
from classrep.model.multi_label.evaluation import Judged, LabelEvaluation, summarise
from classrep.model.multi_label.records import STEPS, Place, Record
from classrep.model.multi_label.regions import Grid
from classrep.model.representative import group_id
from classrep.predicting import Predictor
from classrep.sources.annotations.boxes import size_of
from classrep.sources.arguments import Images
from classrep.sources.data import Data
from classrep.sources.find import labelled
from classrep.sources.label_set_arguments import label_set_items
from classrep.sources.label_sets import whole_images
from classrep.tasks.base import FeatureChoice, Task

HEAD = "regions"
log = logging.getLogger(__name__)


class MultiLabel(Task[LabelBank]):
    bank_type = LabelBank

    def space(self, choice: FeatureChoice) -> FeatureSpace:
        backbone = choice.backbone
        if isinstance(backbone, list | tuple) and len(backbone) == 1:
            backbone = backbone[0]
        if isinstance(backbone, str) and backbone in REGION_PRESETS:
            if choice.layer or choice.pool or choice.window is not None:
                raise ClassrepError("The task multi-label has its own layers and pooling. Leave those out.")
            if choice.size is not None:
                check_size(choice.size)
            preset = REGION_PRESETS[backbone](choice.size) if choice.size else REGION_PRESETS[backbone]()
            return replace(choice, backbone=FeatureSpace.of(preset), size=None).space()
        if not (isinstance(backbone, FeatureSpace) and Grid.suits(backbone)):
            raise ClassrepError(
                f"The task multi-label takes one of the backbones {', '.join(REGION_PRESETS)}, or that of another "
                "multi-label model, since it needs features of each region of an image."
            )
        return choice.space()

    def head(self, name: str | None, backbone: BackboneChoice) -> str:
        if name not in (None, HEAD):
            raise ClassrepError(f"The task multi-label has one head, {HEAD}. Leave out {name!r}.")
        return HEAD

    def listed(self, data: Data, *, label: object = None) -> list[Item]:
        if label is None:
            return labelled(replace(data, several_labels=True))
        # Listing under a stand-in label checks that the source is there.
        return self.items([replace(item, box=None) for item in labelled(data, label="any")], label=label)

    def items(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        label: object = None,
        groups: Iterable[object] | None = None,
    ) -> list[Item]:
        return label_set_items(images, labels, label=label, groups=groups)

    def subjects(self, items: Iterable[Item]) -> Iterable[Item]:
        return list(whole_images(items)) if isinstance(items, Sequence) else whole_images(items)

    def names(self, items: Iterable[Item]) -> set[str]:
        return {label for item in items for label in item.labels or ()}

    def embed(
        self, bank: LabelBank, embedder: Embedder, items: Sequence[Item], skipped: list[Skipped]
    ) -> Iterator[Embedded]:
        if not self.names(items) and not bank.counts:
            raise ClassrepError("None of the images has a label. Give some of them one.")
        return embedder.labelled(items, skipped)

    def add(self, bank: LabelBank, results: Iterable[Embedded], *, move: bool) -> tuple[LabelBank, Change]:
        """An image counts as added if the model learnt anything of it, and as removed if it lost a label."""
        ids = set[int]()

        def rows() -> Iterator[Row]:
            for result in results:
                assert result.features is not None
                ids.add(result.id)
                yield Row(result.id, result.features, record_of(result.item))

        grown = bank.add(rows(), corrected=move)
        for label in sorted(bank.counts.keys() - grown.counts.keys()):
            log.warning("The label %s is gone, as no image has it any more.", label)
        pairs = [(bank.records.get(key, Record()), grown.records.get(key, Record())) for key in ids]
        changed = sum(before != after for before, after in pairs)
        return grown, Change(
            changed, sum(not before.shown <= after.shown for before, after in pairs), len(ids) - changed
        )

    def remove_images(self, bank: LabelBank, results: Sequence[Embedded]) -> LabelBank:
        left = bank.forget(result.id for result in results)
        if emptied := bank.counts.keys() - left.counts.keys():
            label = min(emptied)
            raise ClassrepError(f"That would leave the label {label!r} with no image. Remove the label by its name.")
        return left

    def evaluate(
        self, contents: Contents, embedder: Embedder, items: Sequence[Item], pass_rate: float
    ) -> LabelEvaluation:
        model, named = contents.model(), sorted(self.names(items))
        if named and set(named).isdisjoint(model.labels):
            raise ClassrepError(
                f"No label of the test images (such as {named[0]!r}) is in the model (which has "
                f"{model.labels[0]!r}). Labels match by name: rename those of the images or of the model."
            )
        skipped, images = list[Skipped](), dict[int, Judged]()
        for result, answer in Predictor(model, Question(pass_rate=pass_rate), {}).of_items(embedder, items):
            for item in (each.item for each in readable([result], skipped)):
                # Copies of one file, as in several class folders, are one image.
                record = Record(frozenset(item.labels or ()), item.judged or frozenset(model.labels))
                first = images.setdefault(result.id, Judged(item, record, answer))
                images[result.id] = first._replace(record=first.record.joined(record))
        if not images:
            raise ClassrepError("None of the test images could be read. Check their paths.")
        evaluation = summarise(list(images.values()), model.counts)
        return replace(evaluation, seen_in_training=seen_in_training(contents, list(images)), skipped=skipped)


def record_of(item: Item) -> Record:
    """Give what an item says of its image. Without `judged`, it speaks only of its own labels."""
    shown, judged = frozenset(item.labels or ([item.label] if item.label else ())), item.judged or frozenset()
    places = frozenset(place for place in _places(item) if place.label in shown)
    return Record(shown, judged if shown <= judged else judged | shown, group=group_id(item.group), places=places)


def _places(item: Item) -> Iterator[Place]:
    """A box that lies outside the image says nothing of where its label is."""
    scale = STEPS / np.array(size_of(item.source)) if item.places else None
    for label, box in item.places:
        corners = (np.reshape(box, (2, 2)) * scale).clip(0, STEPS)
        if (corners[0] < corners[1]).all():
            yield Place(label, *map(int, np.floor(corners[0])), *map(int, np.ceil(corners[1])))
