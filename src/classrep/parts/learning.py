"""Learn classes from parts, or add classes to a trained network with them."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
from scipy.optimize import linear_sum_assignment
from torch import nn

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.embedder import Embedder
from classrep.features.settings import Settings
from classrep.features.space import FeatureSpace
from classrep.features.timm_modules import module_backbone
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.images.settling import settle
from classrep.model.answers import OwnLabel
from classrep.model.heads.trained import TrainedHead
from classrep.model.model import Model
from classrep.parts import cores
from classrep.parts.composition import Base, Watcher, check_mode, compose
from classrep.parts.extraction import Recipe, extract_parts
from classrep.parts.finding import NEURONS, find_parts
from classrep.parts.part import Part
from classrep.parts.source import Source
from classrep.sources.arguments import Images, items_of, labelled_items, subset
from classrep.sources.labels import class_name, own_labels_of
from classrep.sources.objects import sources_in

FORMS = ("reduced", "complete")
log = logging.getLogger(__name__)


def borrow_parts(
    donors: Images,
    data: Images,
    *,
    sources: Sequence[Source] = (),
    layers: Sequence[str] = (),
    neurons: int = NEURONS,
    unlabelled: Images = (),
    recipe: Recipe | None = None,
    reading: Reading | None = None,
    settings: Settings | None = None,
) -> list[Part]:
    """Find the donors' parts that suit the images of `data` in each source, and extract them.

    All the images are read as a model of `data` will read them. Give the `reading` that it will have,
    which for `extend` is that of the base.
    """
    donor_items, items, settings = labelled_items(donors, None), labelled_items(data, None), settings or Settings()
    _require_classes(items)
    unlabelled_items = list(items_of(unlabelled))
    reading = settle(reading or Reading(), items, threads=settings.threads)
    try:
        reading = settle(reading, [*donor_items, *unlabelled_items], threads=settings.threads)
    except ClassrepError as error:
        raise ClassrepError(
            "Some donors or unlabelled images are mostly above the white level of the images to be learned, and "
            "would be read as blank. Give them on the same scale, or as 8-bit images."
        ) from error
    images, parts = [*donor_items, *items, *unlabelled_items], []
    for source in sources or [Source(weights=settings.weights)]:
        picks = find_parts(
            source, donor_items, task=items, layers=layers, neurons=neurons, reading=reading, settings=settings
        )
        if len(sources) > 1:
            picks = [replace(pick, name=f"{source.origin.name} {pick.name}") for pick in picks]
        log.info("Found %d parts in %s.", len(picks), source.origin.name)
        parts += extract_parts(source, picks, images, recipe=recipe, reading=reading, settings=settings)
    return parts


def learn(
    data: Images,
    parts: Sequence[Part],
    *,
    mode: str = "auto",
    recipe: Recipe | None = None,
    reading: Reading | None = None,
    settings: Settings | None = None,
    watch: Watcher | None = None,
) -> Classifier:
    """Learn the classes of `data` from parts.

    Parts of one source share their layers (ShaDPE), and different sources are joined in sequence
    (SeqDPE). `mode="seq"` keeps every part apart. `reading` gives the white level and the bands.
    """
    items, own_labels = _labelled(data)
    _require_classes(items)
    return _compose(items, own_labels, parts, Base(reading=reading or Reading()), mode, None, recipe, settings, watch)


def extend(
    base: Base | Classifier,
    data: Images,
    parts: Sequence[Part],
    *,
    form: str = "reduced",
    mode: str = "auto",
    recipe: Recipe | None = None,
    settings: Settings | None = None,
    watch: Watcher | None = None,
) -> Classifier:
    """Add the new classes of `data`, which also holds a few images of each old one (DPE Section 2.5).

    In the `reduced` form the old scores go straight to the final layer; in the `complete` form they pass
    through a new layer first.
    """
    base = base_of(base) if isinstance(base, Classifier) else base
    items, own_labels = _labelled(data)
    check_extension(base, items, form, settings or Settings())
    return _compose(items, own_labels, parts, base, mode, form, recipe, settings, watch)


def check_extension(base: Base, items: Sequence[Item], form: str, settings: Settings) -> None:
    if form not in FORMS:
        raise ClassrepError(f"There is no form {form!r}. Choose from: {', '.join(FORMS)}.")
    present = {item.label for item in items}
    if missing := [label for label in base.labels if label not in present]:
        raise ClassrepError(f"There are no images of the old classes {', '.join(missing[:10])}. Give a few of each.")
    if len(present) == len(base.labels):
        raise ClassrepError("The network already has all these classes. Add a folder for the new one.")
    if not base.layers:
        _check_order(base, [item for item in items if item.label in base.labels], settings)


def _check_order(base: Base, items: Sequence[Item], settings: Settings) -> None:
    """A module doesn't name its scores, and training scripts sort class folders in different ways."""
    agreement = np.zeros((len(base.labels), len(base.labels)))
    reading = settle(base.reading, items, threads=settings.threads)
    embedder = Embedder(FeatureSpace.of(*base.backbones, reading=reading), settings)
    for result in embedder.stream(subset(items, 10 * len(base.labels))):
        if result.features is not None:
            agreement[result.features.argmax(), base.labels.index(str(result.item.label))] += 1
    scores, classes = linear_sum_assignment(agreement, maximize=True)
    moved = scores != classes
    given, implied = agreement[scores[moved], scores[moved]].sum(), agreement[scores[moved], classes[moved]].sum()
    if implied >= 3 * given + 4:
        order = ", ".join(base.labels[index] for index in classes)
        raise ClassrepError(f"The network's scores seem to be in another order: {order}. Name its classes in order.")


def base_of(model: Classifier) -> Base:
    head = TrainedHead.among(model.fitted_as(Model).heads)
    if head is None:
        raise ClassrepError("This model is made of representatives, so it needs no parts. Use `add`.")
    space = model.space
    return Base(model.fitted.labels, space.backbones, head.layers, head.parts, space.reading, model.contents.own_labels)


def base_from_module(
    module: nn.Module,
    labels: Sequence[object],
    *,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    reading: Reading | None = None,
) -> Base:
    """Freeze a module that gives one score (a logit) for each of `labels`, in order."""
    names = [class_name(label) for label in labels]
    backbone = module_backbone(module, size=size, mean=mean, std=std)
    if backbone.taps[0].shape != (len(set(names)), 1, 1) or len(set(names)) < len(names):
        raise ClassrepError(
            f"The network gives {backbone.taps[0].width} scores, but there are {len(set(names))} distinct old classes. "
            "Name one class for each score, in order."
        )
    unscaled = replace(backbone, taps=(replace(backbone.taps[0], length=None),))
    return Base(names, (unscaled,), reading=reading or Reading(), own_labels=own_labels_of(labels))


def load_checkpoint(path: PathLike, architecture: str) -> nn.Module:
    """Load a timm network's saved weights, with however many classes they have. No pickled code is run."""
    if not Path(path).is_file():
        raise ClassrepError(f"There is no checkpoint {path}. Check the path.")
    try:
        state = timm.models.load_state_dict(str(path), weights_only=True)
        config = timm.get_pretrained_cfg(architecture, allow_unregistered=False)
        assert config is not None
        module = timm.create_model(architecture, num_classes=len(state[f"{config.classifier}.weight"]))
        module.load_state_dict(state)
    except Exception as error:  # Each of the loaders has errors of its own.
        cause = " ".join(str(error).split())[:200]
        raise ClassrepError(
            f"Can't load {path} as the timm network {architecture} ({cause}). Check the name."
        ) from error
    return module.eval()


def _labelled(data: Images) -> tuple[list[Item], dict[str, OwnLabel]]:
    """Give the items, whose labels are now class names, and the labels that weren't given as text."""
    sources = list(sources_in(data))
    items = labelled_items(sources, None)
    return items, own_labels_of(each.source.label for each in sources if isinstance(each.source, Item))


def _compose(
    items: Sequence[Item],
    own_labels: Mapping[str, OwnLabel],
    parts: Sequence[Part],
    base: Base,
    mode: str,
    form: str | None,
    recipe: Recipe | None,
    settings: Settings | None,
    watch: Watcher | None,
) -> Classifier:
    check_mode(mode)
    if not parts:
        raise ClassrepError("There are no parts to learn from. Give donors, or parts that were extracted.")
    recipe, settings = recipe or Recipe(), settings or Settings()
    with cores.using(settings.threads):
        return compose(
            items,
            parts,
            base=base,
            own_labels=own_labels,
            mode=mode,
            form=form,
            recipe=recipe,
            settings=settings,
            watch=watch,
        )


def _require_classes(items: Sequence[Item]) -> None:
    if len({item.label for item in items}) < 2:
        raise ClassrepError("There is only one class. Add a folder of other images to tell it from.")
