"""The task `inspect`: is this part good, and if not, where?"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from classrep.accounts import some
from classrep.editing import Change, warn_of_contested
from classrep.errors import ClassrepError, ImageError, option
from classrep.features.embedded import Embedded, Skipped, readable_of_every_class
from classrep.features.embedder import Embedder
from classrep.features.looks import Looks
from classrep.features.presets import PATCH_PRESETS, BackboneChoice, patch_space
from classrep.features.sketch import Sketch
from classrep.features.space import MIN_SIZE, FeatureSpace, Tiling
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.judging import answers_for, seen_in_training
from classrep.model.answers import Question
from classrep.model.bank import group_of
from classrep.model.contents import Contents
from classrep.model.inspection.bank import FULL, Depth, Example, InspectionBank, means_good
from classrep.model.inspection.evaluation import Inspected, InspectionEvaluation, summarise
from classrep.model.inspection.model import GOOD
from classrep.sources import tree
from classrep.sources.arguments import Images, labelled_items
from classrep.sources.data import Data
from classrep.sources.find import has_labels, labelled
from classrep.sources.objects import sources_in
from classrep.tasks.base import FeatureChoice, Task
from classrep.tasks.masks import Masks
from classrep.threads import batches, ordered_map

HEAD = "patches"
# Images join the bank this many at a time, and what it doesn't keep of them is then freed.
BATCH = 64


@dataclass(frozen=True)
class Inspect(Task[InspectionBank]):
    """With `is_new`, images that have no label are good. Later on, a folder of defects could be taken for those."""

    is_new: bool = False
    masks: PathLike | None = None

    bank_type = InspectionBank

    def for_new_model(self) -> Inspect:
        return replace(self, is_new=True)

    def with_masks(self, folder: PathLike | None) -> Inspect:
        return replace(self, masks=folder)

    def space(self, choice: FeatureChoice) -> FeatureSpace:
        backbone, *more = choice.backbone if isinstance(choice.backbone, list | tuple) else [choice.backbone]
        if choice.layer or choice.pool is not None or choice.window is not None:
            raise ClassrepError("An inspection has its own layers, and pools nothing. Leave those options out.")
        if isinstance(backbone, FeatureSpace) and backbone.tiling is not None and not more:
            if choice.size is not None or choice.smallest_defect is not None:
                raise ClassrepError("A model's features have their own size and smallest defect. Leave those out.")
            return backbone
        if more or not isinstance(backbone, str) or backbone not in PATCH_PRESETS:
            raise ClassrepError(
                f"That backbone can't inspect. Choose one of {', '.join(PATCH_PRESETS)}, or an inspection model."
            )
        return patch_space(backbone, choice.size, Tiling(choice.smallest_defect and float(choice.smallest_defect)))

    def head(self, name: str | None, backbone: BackboneChoice) -> str:
        if name not in (None, HEAD):
            raise ClassrepError(f"An inspection has only one head. Leave out {option('head')}.")
        return HEAD

    def listed(self, data: Data, *, label: object = None) -> list[Item]:
        return self._checked(labelled(data, label=self._label_of([data]) if label is None else label))

    def items(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        label: object = None,
        groups: Iterable[object] | None = None,
    ) -> list[Item]:
        sources = list(sources_in(images))
        if labels is None and label is None:
            label = self._label_of(sources)
        return self._checked(labelled_items(sources, labels, label=label, groups=groups))

    def embed(
        self, bank: InspectionBank, embedder: Embedder, items: Sequence[Item], skipped: list[Skipped]
    ) -> Iterator[Embedded]:
        """Only the images that the bank will keep go through the network."""
        depths = _depths(bank, embedder, items)

        def sketches(looks: Looks) -> list[tuple[Sketch, ...]]:
            return [
                (image.sketch(FULL.upright), *(image.turned_sketches(FULL.turned) if depths[key].turned else ()))
                if key in depths
                else ()
                for key, image in looks.tiled()
            ]

        results = (replace(result, sketches=own or ()) for result, own in embedder.map(items, sketches))
        return readable_of_every_class(items, results, skipped)

    def add(self, bank: InspectionBank, results: Iterable[Embedded], *, move: bool) -> tuple[InspectionBank, Change]:
        before, seen, added = bank, 0, 0
        for batch in batches(results, BATCH):
            by_label = defaultdict(list)
            for result in batch:
                by_label[str(result.item.label)].append(Example(result.id, group_of(result), result.sketches))
            for label, examples in by_label.items():
                grown = bank.add(label, examples)
                seen, added = seen + len(examples), added + grown.images - bank.images
                bank = grown.without(np.array([e.id for e in examples], np.uint64), spare=label) if move else grown
        warn_of_contested(bank, before)
        return bank, Change(added, before.images + added - bank.images, seen - added)

    def remove_images(self, bank: InspectionBank, results: Sequence[Embedded]) -> InspectionBank:
        return bank.without(np.array([result.id for result in results], np.uint64))

    def evaluate(
        self, contents: Contents, embedder: Embedder, items: Sequence[Item], pass_rate: float
    ) -> InspectionEvaluation:
        contents.model().check(question := Question(pass_rate=pass_rate))
        masks = None if self.masks is None else Masks.of(self.masks, [item for item in items if item.label != GOOD])
        pairs, skipped = answers_for(contents, embedder, items, question)
        inspected = [
            Inspected(
                result.item, verdict, masks.compared(result.item, verdict, embedder.space.reading) if masks else None
            )
            for result, verdict in pairs
        ]
        return summarise(inspected, pass_rate, seen_in_training(contents, [result.id for result, _ in pairs]), skipped)

    def _label_of(self, sources: Sequence[Data]) -> str | None:
        """Give `good` if the images have no labels and may be taken for good, and None if they have their own."""
        has_own = (
            has_labels(each, zipped_folder_counts=not self.is_new) for each in sources if not _is_good_folder(each)
        )
        if any(has_own):
            return None
        if self.is_new or all(map(_is_in_good_folder, sources)):
            return GOOD
        raise ClassrepError(
            f"The images have no labels, so they may be good or not. Give a folder that holds `{GOOD}` or kinds of "
            f"defect as subfolders; or, to add them, give a {option('label')}."
        )

    def _checked(self, items: list[Item]) -> list[Item]:
        items = [replace(item, label=GOOD) if means_good(str(item.label)) else item for item in items]
        if self.is_new and GOOD not in (names := self.names(items)):
            raise ClassrepError(
                f"None of the classes ({some(sorted(names))}) is named `{GOOD}`, so it isn't known which parts are. "
                "Give the good images that name. If all of them are good, put their folders inside one of that name."
            )
        return items


def _is_good_folder(data: Data) -> bool:
    """Whether a source is a folder named good. Its subfolders then aren't classes, unless one is named so too."""
    if not isinstance(data.source, str | os.PathLike) or not tree.is_folder(path := os.fspath(data.source)):
        return False
    return _is_in_good_folder(data) and not any(map(means_good, tree.listing_or_refuse(path).folders))


def _is_in_good_folder(data: Data) -> bool:
    """Whether a source is a folder named good, or a file in one."""
    if not isinstance(data.source, str | os.PathLike):
        return False
    path = PurePath(os.path.abspath(data.source))  # noqa: PTH100  A link keeps its own name.
    return means_good((path if tree.is_folder(str(path)) else path.parent).name)


def _depths(bank: InspectionBank, embedder: Embedder, items: Sequence[Item]) -> dict[int, Depth]:
    """Say, by content id, how much the bank will keep of each image."""

    def identify(item: Item) -> int | None:
        original = Original(item.source, embedder.space.reading)
        try:
            original.picture(item.box, min_side=MIN_SIZE)  # A damaged file mustn't take another's place.
            return original.content_id(item.box)
        except ImageError:
            return None

    ids, depths = defaultdict(list), dict[int, Depth]()
    for item, key in zip(items, ordered_map(identify, items, embedder.threads), strict=True):
        if key is not None:
            ids[str(item.label)].append(key)
    for label, own in ids.items():
        depths |= {key: max(depth, depths.get(key, depth)) for key, depth in bank.depths(label, own).items()}
    return depths
