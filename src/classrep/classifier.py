"""Classifier: images in, answers out. It joins reading, features and the model."""

from __future__ import annotations

import copy
import itertools
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from classrep.embedding import (
    Backbone,
    Embeddings,
    answer,
    blocks_of,
    embed_labelled,
    embed_with,
    readable,
    ready_features,
    row_of,
)
from classrep.errors import ClassrepError, ModelFileError
from classrep.features.embedder import Embedded, Embedder, Settings
from classrep.features.presets import default_head, feature_space
from classrep.features.space import FeatureSpace
from classrep.files import PathLike, check_output, locked, replacing
from classrep.images.item import Item
from classrep.model import container
from classrep.model.bank import Bank, Row, check_renaming
from classrep.model.calibration import DEFAULT_PASS_RATE
from classrep.model.evaluation import Evaluation, Judged, Skipped, summarise
from classrep.model.file import Stored, read_model, write_model
from classrep.model.head import check_head
from classrep.model.network import NetworkHead
from classrep.model.predictor import Prediction, Predictor, Question
from classrep.sources.arguments import Images, items_of, labelled_items
from classrep.sources.labels import class_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    """What a call did. `unchanged` counts images that were already held, or that weren't there to remove."""

    added: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: tuple[Skipped, ...] = ()


class Classifier:
    """An image classifier made of one representative for each class.

    Images are paths (of images, folders or manifests), bytes, PIL images or arrays. A call that fails
    leaves the model as it was. Any number of threads may predict at once; to change a model
    meanwhile, change a `copy`.
    """

    def __init__(
        self,
        backbone: Backbone = "default",
        *,
        size: int | None = None,
        layer: str | Sequence[str] | None = None,
        pool: str | None = None,
        window: int | None = None,
        head: str | None = None,
        settings: Settings | None = None,
    ) -> None:
        settings = settings or Settings()
        self._head = check_head(head or default_head(backbone))
        self.space = feature_space(backbone, size=size, layer=layer, pool=pool, window=window, weights=settings.weights)
        self.embedder = Embedder(self.space, settings)
        self.last_change = Change()
        self._bank: Bank | None = Bank(self.space.width)
        self._counts: dict[str, int] = {}
        self._predictor: Predictor | None = None
        self._checksums: dict[Path, str] = {}

    @classmethod
    def from_folder(
        cls,
        data: PathLike,
        *,
        backbone: Backbone = "default",
        size: int | None = None,
        layer: str | Sequence[str] | None = None,
        pool: str | None = None,
        window: int | None = None,
        head: str | None = None,
        settings: Settings | None = None,
    ) -> Classifier:
        """Fit a folder of class folders, or a CSV manifest."""
        return cls(backbone, size=size, layer=layer, pool=pool, window=window, head=head, settings=settings).fit(data)

    @classmethod
    def load(cls, path: PathLike, *, settings: Settings | None = None, editable: bool = True) -> Classifier:
        """Open a model file. With `editable=False` its samples stay on disk, and it can only predict."""
        stored = read_model(path, bank=editable)
        try:
            space = FeatureSpace.from_dict(stored.feature_space, stored.graphs)
        except (KeyError, TypeError, ValueError) as error:
            raise container.damaged(path, f"its feature space isn't valid ({error})") from error
        model = cls.from_predictor(space, stored.predictor, stored.counts, settings=settings)
        model._head, model._bank, model._checksums = stored.head, stored.bank, {Path(path).resolve(): stored.checksum}
        return model

    @classmethod
    def from_predictor(
        cls,
        space: FeatureSpace,
        predictor: Predictor | None,
        counts: Mapping[str, int],
        *,
        settings: Settings | None = None,
    ) -> Classifier:
        """Wrap a finished head, such as a trained network's."""
        model = cls(space, settings=settings)
        model._bank, model._counts, model._predictor = None, dict(counts), predictor
        if model.network is not None:
            model._head = model.network.form
        return model

    @classmethod
    @contextmanager
    def edit(cls, path: PathLike, *, settings: Settings | None = None) -> Iterator[Classifier]:
        """Load a model, and save it when the block ends well. Other editors wait, so no change is lost."""
        if not Path(path).is_file():
            cls.load(path)  # Gives the cause, before a lock file is made for nothing.
        with locked(path):
            model = cls.load(path, settings=settings)
            before = model._counts  # Every change replaces it.
            yield model
            if model._counts is not before:
                model.save(path)

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write the model in one step. Refuses to undo what another program has saved there meanwhile."""
        target = Path(path).resolve()
        check_output(path, force=True)
        with locked(path):
            check_output(path, force=overwrite)
            if target in self._checksums and container.stored_checksum(path) not in (
                None,
                self._checksums[target],
            ):
                raise ModelFileError(
                    f"{path} was changed after this model was read from it, and saving would lose that change. "
                    "Save under another name, or make changes inside `with Classifier.edit(path)`."
                )
            with replacing(path) as stream:
                checksum = self.write(stream)
        self._checksums = self._checksums | {target: checksum}

    def write(self, stream: IO[bytes]) -> str:
        """Write the model file's bytes to a stream, and give their checksum."""
        predictor, bank = self.predictor if self._counts else None, None if self.network else self.bank
        space = self.space
        return write_model(
            stream, Stored(space.to_dict(), space.graphs, self.head, self._counts, predictor, bank, self.kind)
        )

    def copy(self) -> Classifier:
        """Give a model that can be changed without touching this one. It costs next to nothing."""
        return copy.copy(self)

    @property
    def classes(self) -> dict[str, int]:
        """Each class's name and number of images."""
        return dict(self._counts)

    @property
    def network(self) -> NetworkHead | None:
        """The trained layers of a model that `parts` made; None for a model of representatives."""
        head = self._predictor and self._predictor.head
        return head if isinstance(head, NetworkHead) else None

    @property
    def head(self) -> str:
        """The head's name. To try the other, merge this model into `Classifier(model.space, head=...)`."""
        return self._head

    @property
    def kind(self) -> str:
        return "network" if self.network else "representatives"

    @property
    def bank(self) -> Bank:
        if self.network:
            raise ClassrepError(
                "This model is a trained network, with no representatives. Add classes with `classrep parts extend`; "
                "for anything else, run `classrep parts learn` again."
            )
        if self._bank is None:
            raise ClassrepError("This model was loaded with editable=False. Load it again without that.")
        return self._bank

    @bank.setter
    def bank(self, bank: Bank) -> None:
        self._bank, self._counts, self._predictor = bank, bank.counts, None

    @property
    def predictor(self) -> Predictor:
        """The head and its calibration, derived on first use after a change."""
        if self._predictor is None:
            self._predictor = Predictor.derive(self.bank, blocks_of(self.space), self.head, self.embedder.threads)
        return self._predictor

    def fit(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        groups: Iterable[object] | None = None,
    ) -> Classifier:
        """Start afresh from images and their labels, or from a folder or manifest that holds both.

        Images of one group (a burst, a patient, a site) are held out together in calibration.
        `last_change` lists the images that were skipped.
        """
        fresh = self.copy()
        fresh.bank = Bank(self.bank.width)
        self.last_change = fresh.add(images, labels, groups=groups)
        self.bank = fresh.bank
        return self

    def add(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        label: object = None,
        groups: Iterable[object] | None = None,
        move: bool = False,
    ) -> Change:
        """Add images to new or existing classes. With `move`, other classes that hold them give them up."""
        items, skipped = labelled_items(images, labels, label=label, groups=groups), list[Skipped]()
        change = self.absorb(embed_labelled(self.embedder, items, skipped), move=move)
        self.last_change = replace(change, skipped=tuple(skipped))
        return self.last_change

    def absorb(self, results: Iterable[Embedded], *, move: bool = False) -> Change:
        """Add labelled images that are already embedded."""
        before, seen = self.bank, itertools.count()
        rows: Iterable[Row] = (row_of(result) for result, _ in zip(results, seen, strict=False))
        if move:
            rows = list(rows)
        bank = before.add(rows)
        added = bank.images - before.images
        if isinstance(rows, list):
            bank = bank.move(rows)
            for label in sorted(before.classes.keys() - bank.classes.keys()):
                log.warning("The class %s is gone, as all its images have moved.", label)
        _warn_of_contested(bank, before)
        return self._change(bank, Change(added, before.images + added - bank.images, next(seen) - added))

    def remove(self, *labels: object, images: Images | None = None) -> Change:
        """Remove whole classes by name, or single `images` from whichever classes hold them."""
        names = [name for each in labels for name in (each if isinstance(each, list | tuple | set) else [each])]
        bank, skipped, absent = self.bank.remove({class_name(name) for name in names}), list[Skipped](), 0
        if images is not None:
            results = list(readable(self.embedder.stream(items_of(images)), skipped))
            held = self.bank.holds(np.array([result.id for result in results], np.uint64))
            if not held.any():
                raise ClassrepError(
                    "The model holds none of those images. They are matched by content: pass the very files "
                    "that were added."
                )
            for index in np.flatnonzero(~held):
                log.warning("The model doesn't hold %s.", results[index].item.path or "one of the images")
            bank, absent = bank.remove_images(list(map(row_of, results))), int((~held).sum())
        elif not names:
            raise ClassrepError("Nothing was named. Give the classes or the images to remove.")
        return self._change(bank, Change(0, self.bank.images - bank.images, absent, tuple(skipped)))

    def rename(self, old: object, new: object, *, merge: bool = False) -> None:
        """Rename a class. With `merge`, `new` may be another class, and the two become one."""
        old, new = class_name(old), class_name(new)
        if self.network is None or merge:
            self.bank = self.bank.rename(old, new, merge=merge)
            return
        check_renaming(old, new, self._counts)
        self._counts = {new if label == old else label: count for label, count in self._counts.items()}
        self._predictor = replace(self.predictor, labels=tuple(self._counts))

    def merge(self, *others: Classifier) -> Classifier:
        """Take in other models of the same feature space, and give this one. Same-named classes become one."""
        bank = self.bank
        for other in others:
            self.require_space(other)
            bank = bank.merge(other.bank)
        _warn_of_contested(bank, self.bank)
        self.bank = bank
        return self

    def require_space(self, other: Classifier) -> None:
        if other.space != self.space:
            raise ClassrepError(
                f"The models have different feature spaces: {self.space} and {other.space}. "
                "Fit them with the same backbone and size."
            )

    def predict(
        self,
        images: Images,
        *,
        top: int = 5,
        pass_rate: float = DEFAULT_PASS_RATE,
        classes: Collection[object] | None = None,
    ) -> list[Prediction]:
        """Give one Prediction an image, in order; for an unreadable image, it holds only the `error`.

        `pass_rate` is the share of known classes' images that shouldn't be called unknown.
        `classes` limits the answers to those classes.
        """
        return list(self.predict_stream(images, top=top, pass_rate=pass_rate, classes=classes))

    def predict_stream(
        self,
        images: Images,
        *,
        top: int = 5,
        pass_rate: float = DEFAULT_PASS_RATE,
        classes: Collection[object] | None = None,
    ) -> Iterator[Prediction]:
        """Do as `predict` does, lazily, in memory that doesn't grow with the number of images."""
        results = self.answers(self.embedder.stream(items_of(images)), self.question(top, pass_rate, classes))
        return (prediction for _, prediction in results)

    def predict_features(
        self, features: ArrayLike, *, top: int = 5, pass_rate: float = DEFAULT_PASS_RATE
    ) -> list[Prediction]:
        """Classify (n, width) feature vectors of this model's feature space."""
        results = (Embedded(Item(row), features=row) for row in ready_features(np.asarray(features), self.space))
        return [prediction for _, prediction in self.answers(results, self.question(top, pass_rate))]

    def question(self, top: int, pass_rate: float, classes: Collection[object] | None = None) -> Question:
        """Check the options of a prediction, before any image is read."""
        chosen = None if classes is None else set(map(class_name, [classes] if isinstance(classes, str) else classes))
        self.predictor.columns(chosen)
        return Question(top, pass_rate, chosen)

    def rank(self, images: Images, label: object, *, pass_rate: float = DEFAULT_PASS_RATE) -> list[Prediction]:
        """Give predictions in order of `likeness` to one class, the most alike first and the unreadable last."""
        question = replace(self.question(1, pass_rate, [label]), classes=None, rank=class_name(label))
        found = (prediction for _, prediction in self.answers(self.embedder.stream(items_of(images)), question))
        return sorted(found, key=lambda each: np.inf if each.likeness is None else -each.likeness)

    def answers(self, results: Iterable[Embedded], question: Question) -> Iterator[tuple[Embedded, Prediction]]:
        """Pair embedded images with their predictions."""
        return answer(self.predictor, results, question)

    def evaluate(
        self, images: Images, labels: Iterable[object] | None = None, *, pass_rate: float = DEFAULT_PASS_RATE
    ) -> Evaluation:
        """Measure the model on a folder or manifest, or on images and their labels."""
        return self.judge(*self.test_images(images, labels), pass_rate)

    def test_images(
        self, images: Images, labels: Iterable[object] | None = None
    ) -> tuple[Iterator[Embedded], list[Skipped]]:
        """Embed labelled images lazily. The list fills with the unreadable ones meanwhile."""
        items, skipped = labelled_items(images, labels), list[Skipped]()
        if {item.label for item in items}.isdisjoint(self.predictor.labels):
            raise ClassrepError(
                f"No class of the test images (such as {items[0].label!r}) is in the model (which has "
                f"{self.predictor.labels[0]!r}). Classes match by name: rename the folders or the classes."
            )
        return embed_labelled(self.embedder, items, skipped), skipped

    def judge(self, results: Iterable[Embedded], skipped: list[Skipped], pass_rate: float) -> Evaluation:
        judged, ids = [], []
        for result, prediction in self.answers(results, Question(5, pass_rate)):
            judged.append(Judged(str(result.item.label), prediction))
            ids.append(result.id)
        seen = None if self._bank is None else int(self._bank.holds(np.array(ids, np.uint64)).sum())
        return replace(summarise(judged, self._counts), seen_in_training=seen, skipped=skipped)

    def embed(self, images: Images) -> Embeddings:
        """Give images' features in this model's feature space."""
        return embed_with(self.embedder, images)

    def info(self) -> dict[str, Any]:
        """Describe the model, as `classrep info --json` does."""
        summary = {
            "format_version": container.FORMAT_VERSION,
            "kind": self.kind,
            "classes": self.classes,
            "images": sum(self._counts.values()),
            "head": self.head,
            "feature_space": self.space.to_dict(),
            "parameters": self.space.parameters + (self.network.parameters if self.network else 0),
        }
        if self.network:
            summary["parts"] = [part.name for part in self.network.parts]
        return summary | (self.predictor.summary() if self._counts else {"calibrated": False})

    def __repr__(self) -> str:
        return f"<Classifier of {len(self._counts)} classes on {self.space}>"

    def _change(self, bank: Bank, change: Change) -> Change:
        self.bank, self.last_change = bank, change
        return change


def _warn_of_contested(bank: Bank, before: Bank) -> None:
    if count := len(np.setdiff1d(bank.contested(), before.contested())):
        log.warning("Images that now count in more than one class: %d. `add --move` keeps each in one.", count)
