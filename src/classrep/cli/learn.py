"""The commands that learn classes from parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from classrep.cli import options as o
from classrep.cli.outputs import is_same_file, spare_inputs
from classrep.cli.parts import Budget, Count, ImagesOption, Layers, Seed, Size, Steps, print_parts, reading_of
from classrep.cli.reports import print_outlook
from classrep.cli.terminal import say
from classrep.errors import ClassrepError
from classrep.files import PathLike, check_output

if TYPE_CHECKING:
    from classrep.classifier import Classifier
    from classrep.features.settings import Settings
    from classrep.images.item import Item
    from classrep.images.reading import Reading
    from classrep.parts import Part, Recipe

Library = Annotated[list[Path] | None, Option("--parts", metavar="PATH", help="A folder or file from `parts extract`.")]
Sources = Annotated[
    list[str] | None,
    Option(metavar="NETWORK", help="A timm network to take parts from; by default, ResNet-18. Repeat it."),
]


@dataclass(frozen=True)
class Borrowing:
    """The options that say where parts come from, and how they are joined."""

    donors: Annotated[str | None, Option(metavar="DIR", help="Class folders of things that have the parts.")] = None
    library: Library = None
    source: Sources = None
    size: Size = None
    layer: Layers = None
    count: Count = 40
    images: ImagesOption = None
    budget: Budget = 0.045
    steps: Steps = 800
    keep: Annotated[Path | None, Option(metavar="DIR", help="Also save the parts from --donors here.")] = None
    mode: Annotated[str, Option(help="auto shares layers between parts of one network; seq shares none.")] = "auto"
    seed: Seed = 0

    @property
    def inputs(self) -> list[PathLike | None]:
        return [self.donors, *(self.library or ()), *(self.images or ())]

    def check(self, *, force: bool) -> None:
        """Refuse, before any work, what would be ignored or would fail at the end."""
        if not self.donors:
            for name in ("source", "size", "layer", "count", "images", "budget", "keep"):
                if getattr(self, name) != getattr(Borrowing, name):
                    raise ClassrepError(
                        f"--{name} applies only to parts found in --donors. Give those, or leave it out."
                    )
        if self.keep is None:
            return
        if self.keep.is_file():
            raise ClassrepError(f"{self.keep} is a file. Give --keep a folder.")
        if not force and any(self.keep.glob("*.part")):
            raise ClassrepError(f"{self.keep} already holds parts. Choose another folder, or pass --force.")
        if any(is_same_file(self.keep, path if path.is_dir() else path.parent) for path in self.library or ()):
            raise ClassrepError(f"{self.keep} holds parts that are being read, and could lose them. Choose another.")

    def recipe(self) -> Recipe:
        from classrep.parts import Recipe
        from classrep.parts.composition import check_mode

        check_mode(self.mode)
        return Recipe(budget=self.budget, steps=self.steps, seed=self.seed)

    def parts(
        self, items: Sequence[Item], layout: o.Layout, reading: Reading, settings: Settings, *, force: bool
    ) -> list[Part]:
        from classrep.parts import Source, borrow_parts, load_library, save_library
        from classrep.parts.source import DEFAULT_SOURCE

        parts = load_library(*self.library or ())
        if not self.donors:
            return parts
        borrowed = borrow_parts(
            layout.of(self.donors),
            items,
            sources=[
                Source(name, size=self.size, weights=settings.weights) for name in self.source or [DEFAULT_SOURCE]
            ],
            layers=self.layer or (),
            neurons=self.count,
            unlabelled=layout.of(self.images or ()),
            recipe=self.recipe(),
            reading=reading,
            settings=settings,
        )
        if self.keep:
            save_library(borrowed, self.keep, force=force)
        return parts + borrowed


def learn(
    data: o.Data,
    output: o.Output,
    force: o.Force = False,
    *,
    borrowing: Borrowing,
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Learn the classes of DATA as a small network, made of parts borrowed from a larger one."""
    check_output(output, force=force)
    borrowing.check(force=force)
    from classrep import parts as dpe
    from classrep.sources.find import labelled

    items, recipe, reading = labelled(layout.of(data)), borrowing.recipe(), reading_of(pixels)
    spare_inputs(output, [data, *borrowing.inputs], items)
    with run.over() as settings:
        parts = borrowing.parts(items, layout, reading, settings, force=force)
        model = dpe.learn(items, parts, mode=borrowing.mode, recipe=recipe, reading=reading, settings=settings)
    _finish(model, parts, output, force)


def extend(
    network: Annotated[Path, Argument(metavar="NETWORK", help="A model from `parts learn`, or a timm checkpoint.")],
    data: Annotated[str, Argument(metavar="DATA", help="Class folders: the new class, and a few of each old one.")],
    output: o.Output,
    arch: Annotated[str | None, Option(metavar="NAME", help="The checkpoint's timm architecture.")] = None,
    arch_size: Annotated[int | None, Option(metavar="PX", help="The checkpoint's input size, if not timm's.")] = None,
    old: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="The checkpoint's classes, in order. Repeat it.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="The new class, if the checkpoint's are the others in sorted order.")
    ] = None,
    form: Annotated[
        str, Option(help="reduced keeps the old classes' scores; complete learns them again through a new layer.")
    ] = "reduced",
    force: o.Force = False,
    *,
    borrowing: Borrowing,
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Add a class to a trained network, using parts."""
    check_output(output, force=force)
    borrowing.check(force=force)
    from classrep import parts as dpe
    from classrep.classifier import Classifier
    from classrep.parts.learning import base_of, check_extension
    from classrep.sources.find import labelled
    from classrep.sources.labels import class_name

    items, recipe, reading = labelled(layout.of(data)), borrowing.recipe(), reading_of(pixels)
    spare_inputs(output, [network, data, *borrowing.inputs], items)
    if arch is None and network.suffix != ".crl":
        raise ClassrepError(f"{network} isn't a .crl model. If it is a timm checkpoint, name its network with --arch.")
    if arch is None:
        base = base_of(Classifier.load(network))
        kept = base.reading
        if reading.white_level not in (None, kept.white_level) or reading.bands not in (None, kept.bands):
            raise ClassrepError(f"{network} keeps its own way to read images. Leave out --white-level and --bands.")
    elif old or label:
        names = old or sorted({str(item.label) for item in items} - {class_name(label)})
        base = dpe.base_from_module(dpe.load_checkpoint(network, arch), names, size=arch_size, reading=reading)
    else:
        raise ClassrepError("A checkpoint doesn't name its classes. Give the new one as --label, or each old --class.")
    with run.over() as settings:
        check_extension(base, items, form, settings)
        parts = borrowing.parts(items, layout, base.reading, settings, force=force)
        model = dpe.extend(base, items, parts, form=form, mode=borrowing.mode, recipe=recipe, settings=settings)
    _finish(model, parts, output, force)


def _finish(model: Classifier, parts: Sequence[Part], output: Path, force: bool) -> None:
    model.save(output, overwrite=force)
    info, sources = model.info(), sum(origin.parameters for origin in {part.origin for part in parts})
    print_parts(parts)
    say()
    say(f"The model has {info['parameters']:,} parameters. What the parts were taken from has {sources:,}.")
    print_outlook(output, model)
