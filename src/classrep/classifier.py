"""Classifier: images in, answers out. It joins reading, features and the model."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from classrep.editing import Change, check_held, refuse_twins, warn_of_contested
from classrep.embedding import Embeddings, embed_with, ready_features
from classrep.errors import ClassrepError
from classrep.features.embedded import Embedded, Skipped, readable
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice
from classrep.features.settings import Settings
from classrep.features.space import FeatureSpace
from classrep.files import PathLike, check_output, locked
from classrep.images.item import Item
from classrep.model.answers import OwnLabel, Prediction, Question
from classrep.model.base import BaseBank, BaseModel
from classrep.model.container import FORMAT_VERSION
from classrep.model.contents import Contents, Editable
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.model.file import read_model, save_model, write_model
from classrep.predicting import Predictor
from classrep.sources.arguments import Images, items_of, listed_labels
from classrep.sources.data import Data
from classrep.sources.labels import class_name, own_labels_of
from classrep.tasks import task_named
from classrep.tasks.base import FeatureChoice, Task

B = TypeVar("B", bound=BaseBank)
M = TypeVar("M", bound=BaseModel)


class Classifier:
    """An image classifier made of one representative for each class.

    Images are paths (of images, folders, tables, annotations, archives or video), objects in memory, or any of those
    in a `Data`. A call that fails leaves the model as it was. Any number of threads may predict at once; to change a
    model meanwhile, change a `copy`.

    `task` is `classify`, `inspect` (good or defect, and where) or `multi-label` (any number of labels an image).
    `smallest_defect` is the width in pixels of the smallest that an inspection must find in a large image.
    `white_level` is the value shown as white in images of more than 8 bits; by default the first such images that the
    model learns settle it. `bands` names up to three bands of a multi-band image, counted from 1.
    """

    def __init__(
        self,
        backbone: BackboneChoice = "default",
        *,
        task: str = "classify",
        size: int | None = None,
        layer: str | Sequence[str] | None = None,
        pool: str | None = None,
        window: int | None = None,
        head: str | None = None,
        smallest_defect: float | None = None,
        white_level: float | None = None,
        bands: Sequence[int] | None = None,
        settings: Settings | None = None,
    ) -> None:
        settings, steps = settings or Settings(), task_named(task)
        head = steps.head(head, backbone)
        space = steps.space(FeatureChoice(backbone, size, layer, pool, window, settings.weights, smallest_defect))
        space = space.with_choices(white_level=white_level, bands=bands)
        self._start(Editable(space, head, {}, steps.bank_type.empty(space)), Embedder(space, settings))

    def _start(self, contents: Contents, embedder: Embedder) -> None:
        self._contents, self._embedder, self._last_change = contents, embedder, Change()
        # Without the levels that later images settle, so that `fit` can start afresh.
        self._first_space = contents.space
        # The checksum that each file had when this model last read or wrote it.
        self._checksums: dict[Path, str] = {}
        self._format_version = FORMAT_VERSION

    @classmethod
    def of(cls, contents: Contents, embedder: Embedder, change: Change | None = None) -> Classifier:
        """Wrap contents that were made elsewhere, such as on Spark, with an embedder of their feature space."""
        model = cls.__new__(cls)
        model._start(contents, embedder)
        model._last_change = change or Change()
        return model

    @classmethod
    def from_folder(
        cls,
        data: PathLike | Data,
        *,
        task: str = "classify",
        backbone: BackboneChoice = "default",
        size: int | None = None,
        layer: str | Sequence[str] | None = None,
        pool: str | None = None,
        window: int | None = None,
        head: str | None = None,
        smallest_defect: float | None = None,
        white_level: float | None = None,
        bands: Sequence[int] | None = None,
        settings: Settings | None = None,
    ) -> Classifier:
        """Fit a folder of class folders, or any other source that has labels."""
        return cls(
            backbone,
            task=task,
            size=size,
            layer=layer,
            pool=pool,
            window=window,
            head=head,
            smallest_defect=smallest_defect,
            white_level=white_level,
            bands=bands,
            settings=settings,
        ).fit(data)

    @classmethod
    def load(cls, path: PathLike, *, settings: Settings | None = None, editable: bool = True) -> Classifier:
        """Open a model file. With `editable=False` its samples stay on disk, and it can only predict."""
        opened = read_model(path, bank=editable)
        model = cls.of(opened.contents, Embedder(opened.contents.space, settings or Settings()))
        model._checksums, model._format_version = {Path(path).resolve(): opened.checksum}, opened.format_version
        return model

    @classmethod
    @contextmanager
    def edit(cls, path: PathLike, *, settings: Settings | None = None) -> Iterator[Classifier]:
        """Load a model, and save any change when the block ends well. Other editors wait, so no change is lost."""
        if not Path(path).is_file():
            cls.load(path)  # Gives the cause, before a lock file is made for nothing.
        check_output(path, force=True)
        with locked(path):
            model = cls.load(path, settings=settings)
            loaded = model.contents
            yield model
            if model.contents is not loaded:
                model.save(path)

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write the model in one step. Refuses to undo what another program has saved there meanwhile."""
        target = Path(path).resolve()
        checksum = save_model(path, self._derived(), overwrite=overwrite, replaces=self._checksums.get(target))
        self._checksums, self._format_version = self._checksums | {target: checksum}, FORMAT_VERSION

    def write(self, stream: IO[bytes]) -> str:
        """Write the model file's bytes to a stream, and give their checksum."""
        return write_model(stream, self._derived())

    def copy(self) -> Classifier:
        """Give a model that can be changed without touching this one. It costs next to nothing."""
        return copy.copy(self)

    def with_embedder(self, embedder: Embedder) -> Classifier:
        """Give a copy that computes its features with another embedder of this space, such as one already loaded."""
        self.space.require_same(embedder.space)
        model = self.copy()
        model._embedder = embedder.with_reading(self.space.reading)
        return model

    def with_bank(self, bank: BaseBank) -> Classifier:
        """Give a model of the same feature space and head, with other representatives."""
        return Classifier.of(self.contents.with_bank(bank), self.embedder)

    @property
    def contents(self) -> Contents:
        return self._contents

    @property
    def embedder(self) -> Embedder:
        return self._embedder

    @property
    def last_change(self) -> Change:
        return self._last_change

    @property
    def space(self) -> FeatureSpace:
        return self.contents.space

    @property
    def classes(self) -> dict[str, int]:
        """Each class's name and number of images."""
        return dict(sorted(self.contents.counts.items()))

    @property
    def head(self) -> str:
        """The head's name. To try the other, merge this model into `Classifier(model.space, head=...)`."""
        return self.contents.head

    @property
    def task(self) -> str:
        return self.contents.task

    @property
    def steps(self) -> Task[Any]:
        """How this model's task lists, learns and judges images."""
        return task_named(self.task)

    @property
    def bank(self) -> BaseBank:
        return self.contents.require_bank()

    @property
    def fitted(self) -> BaseModel:
        """The heads and their calibration, derived on first use after a change."""
        return self.contents.model(self.embedder.threads)

    def bank_as(self, kind: type[B]) -> B:
        """Give the bank, for work that needs one task's, or else refuse."""
        self._require_task(kind.model_type.task)
        return cast(B, self.bank)

    def fitted_as(self, kind: type[M]) -> M:
        self._require_task(kind.task)
        return cast(M, self.fitted)

    def fit(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        groups: Iterable[object] | None = None,
    ) -> Classifier:
        """Start afresh from images and their labels, or from a folder or manifest that holds both.

        Images of one group (a patient, a site) are held out together in calibration.
        `last_change` lists the images that were skipped.
        """
        blank = self.contents.with_bank(self.bank.empty(self.space)).in_space(self._first_space)
        fresh = Classifier.of(blank, self.embedder.with_reading(blank.space.reading))
        change = fresh.add(images, labels, groups=groups)
        self._contents, self._embedder, self._last_change = fresh.contents, fresh.embedder, change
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
        """Add images to new or existing classes.

        With `move` they are corrections: other classes give them up, and they get this label from now on.
        """
        labels = list(labels) if isinstance(labels, Iterator) else labels
        steps, skipped = self.steps if self.classes else self.steps.for_new_model(), list[Skipped]()
        items = steps.items(images, labels, label=label, groups=groups)
        refuse_twins(steps.names(items), self.bank.counts)
        embedder = self.embedder.settled(items)
        bank, change = steps.add(self.bank, steps.embed(self.bank, embedder, items, skipped), move=move)
        given = [label] if labels is None or isinstance(labels, str) else listed_labels(labels)
        return self._change(bank, replace(change, skipped=tuple(skipped)), own_labels_of(given), embedder.space)

    def absorb(self, results: Sequence[Embedded], space: FeatureSpace, *, move: bool = False) -> Change:
        """Add labelled images that are already embedded in `space`, which may have levels that this model lacks."""
        joined = self.space.joined(space)
        refuse_twins(self.steps.names(result.item for result in results), self.bank.counts)
        return self._change(*self.steps.add(self.bank, results, move=move), space=joined)

    def remove(self, *labels: object, images: Images | None = None) -> Change:
        """Remove whole classes by name, or single `images` from whichever classes hold them."""
        names = [name for each in labels for name in (each if isinstance(each, list | tuple | set) else [each])]
        if images is None and not names:
            raise ClassrepError("Nothing was named. Give the classes or the images to remove.")
        bank, change, skipped = self.bank.remove(set(map(class_name, names))), Change(), list[Skipped]()
        if images is not None:
            results = list(readable(self.embedder.stream(self._subjects(images)), skipped))
            change, bank = Change(unchanged=check_held(bank, results)), self.steps.remove_images(bank, results)
        return self._change(bank, replace(change, removed=self.bank.images - bank.images, skipped=tuple(skipped)))

    def rename(self, old: object, new: object, *, merge: bool = False) -> None:
        """Rename a class. With `merge`, `new` may be another class, and the two become one."""
        old_name, new_name = class_name(old), class_name(new)
        if merge and new_name in self.contents.counts:
            contents = self.contents.with_bank(self.bank.rename(old_name, new_name, merge=True))
        else:
            contents = self.contents.renamed(old_name, new_name)
        self._contents = replace(contents, own_labels={**contents.own_labels, **own_labels_of([new])})

    def merge(self, *others: Classifier) -> Classifier:
        """Take in other models of the same feature space, and give this one. Same-named classes become one."""
        bank, space, own_labels = self.bank, self.space, dict[str, OwnLabel]()
        for other in others:
            if other.task != self.task:
                raise ClassrepError(f"The models are for different tasks: {self.task} and {other.task}. Fit one again.")
            space = space.joined(other.space)
            refuse_twins(other.classes, bank.counts)
            bank, own_labels = bank.merge(other.bank), own_labels | dict(other.contents.own_labels)
        warn_of_contested(bank, self.bank)
        self._change(bank, self.last_change, own_labels, space)
        return self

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
        predictor = self.predictor(self.question(top, pass_rate, classes))
        return [prediction for _, prediction in predictor.of_items(self.embedder, self._subjects(images))]

    def predict_stream(
        self,
        images: Images,
        *,
        top: int = 5,
        pass_rate: float = DEFAULT_PASS_RATE,
        classes: Collection[object] | None = None,
    ) -> Iterator[Prediction]:
        """Do as `predict` does, lazily, in memory that doesn't grow with the number of images.

        An iterator is read on another thread, so that no answer waits for a later image, as of a camera.
        """
        predictor = self.predictor(self.question(top, pass_rate, classes))
        return (prediction for _, prediction in predictor.of_items(self.embedder, self._subjects(images), live=True))

    def predict_features(
        self,
        features: Embeddings | Mapping[str, Any] | ArrayLike,
        *,
        top: int = 5,
        pass_rate: float = DEFAULT_PASS_RATE,
    ) -> list[Prediction]:
        """Classify what `embed` gave or wrote for this model's feature space, or a bare (n, width) array of it."""
        return self.predictor(Question(top, pass_rate)).of_features(ready_features(features, self.space))

    def rank(self, images: Images, label: object, *, pass_rate: float = DEFAULT_PASS_RATE) -> list[Prediction]:
        """Give predictions in order of `likeness`, the chance of being of one class, with the unreadable last."""
        question = replace(self.question(1, pass_rate, [label]), classes=None, rank=class_name(label))
        self.fitted.check(question)
        found = (
            prediction for _, prediction in self.predictor(question).of_items(self.embedder, self._subjects(images))
        )
        return sorted(found, key=lambda each: np.inf if each.likeness is None else -each.likeness)

    def evaluate(
        self,
        images: Images,
        labels: Iterable[object] | None = None,
        *,
        pass_rate: float = DEFAULT_PASS_RATE,
        masks: PathLike | None = None,
    ) -> Any:
        """Measure the model on a folder or manifest, or on images and their labels. The figures go by the task.

        `masks` is a folder of pictures that show where an inspection's defects are.
        """
        steps = self.steps.with_masks(masks)
        return steps.evaluate(self._derived(), self.embedder, steps.items(images, labels), pass_rate)

    def embed(self, images: Images) -> Embeddings:
        """Give images' features in this model's feature space."""
        return embed_with(self.embedder, images)

    def question(self, top: int, pass_rate: float, classes: Collection[object] | None = None) -> Question:
        """Check the options of a prediction, before any image is read."""
        chosen = None if classes is None else set(map(class_name, [classes] if isinstance(classes, str) else classes))
        self.fitted.check(question := Question(top, pass_rate, chosen))
        return question

    def predictor(self, question: Question) -> Predictor:
        return Predictor(self.fitted, question, self.contents.own_labels)

    def info(self) -> dict[str, Any]:
        """Describe the model, as `classrep info --json` does."""
        return {
            "format_version": self._format_version,
            "kind": self.contents.kind,
            "task": self.task,
            "classes": self.classes,
            "images": self.contents.images,
            "head": self.head,
            "feature_space": self.space.to_dict(),
            "space_id": self.space.digest,
            "parameters": self.space.parameters + (self.fitted.parameters if self.classes else 0),
        } | (self.fitted.summary() if self.classes else {"calibrated": False})

    def __repr__(self) -> str:
        return f"<Classifier of {len(self.classes)} classes on {self.space}>"

    def _subjects(self, images: Images) -> Iterable[Item]:
        return self.steps.subjects(items_of(images))

    def _require_task(self, task: str) -> None:
        if task != self.task:
            raise ClassrepError(f"That needs a model for the task {task}, and this one is for {self.task}.")

    def _derived(self) -> Contents:
        """Give the contents with their model ready, so that it is derived on this classifier's threads."""
        if self.contents.counts:
            self.contents.model(self.embedder.threads)
        return self.contents

    def _change(
        self,
        bank: BaseBank,
        change: Change,
        own_labels: Mapping[str, OwnLabel] | None = None,
        space: FeatureSpace | None = None,
    ) -> Change:
        contents = self.contents.with_bank(bank, own_labels).in_space(space or self.space)
        self._contents, self._last_change = contents, change
        self._embedder = self.embedder.with_reading(contents.space.reading)
        return change
