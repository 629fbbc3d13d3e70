"""The default task: which class is it, or none?"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from classrep.editing import Change, add_images
from classrep.features.embedded import Embedded
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice, default_head
from classrep.features.space import FeatureSpace
from classrep.images.item import Item
from classrep.judging import evaluate
from classrep.model.bank import Bank, Row
from classrep.model.contents import Contents
from classrep.model.evaluation import Evaluation
from classrep.model.heads import recipe_of
from classrep.sources.arguments import Images, labelled_items
from classrep.sources.data import Data
from classrep.sources.find import labelled
from classrep.sources.label_sets import refuse_several
from classrep.tasks.base import FeatureChoice, Task


class Classify(Task[Bank]):
    bank_type = Bank

    def space(self, choice: FeatureChoice) -> FeatureSpace:
        return choice.space()

    def head(self, name: str | None, backbone: BackboneChoice) -> str:
        recipe_of(head := name or default_head(backbone))
        return head

    def listed(self, data: Data, *, label: object = None) -> list[Item]:
        return labelled(data, label=label)

    def items(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        label: object = None,
        groups: Iterable[object] | None = None,
    ) -> list[Item]:
        return labelled_items(images, labels, label=label, groups=groups)

    def add(self, bank: Bank, results: Iterable[Embedded], *, move: bool) -> tuple[Bank, Change]:
        grown, change = add_images(bank, results, move=move)
        if not bank.counts:
            # Copies of a file in several class folders are known only by their content.
            images = len({key for each in grown.classes.values() for key in each.ids.tolist()})
            refuse_several(len(grown.contested()), images, "The data")
        return grown, change

    def remove_images(self, bank: Bank, results: Sequence[Embedded]) -> Bank:
        return bank.remove_images(list(map(Row.of, results)))

    def evaluate(self, contents: Contents, embedder: Embedder, items: Sequence[Item], pass_rate: float) -> Evaluation:
        return evaluate(contents, embedder, items, pass_rate)
