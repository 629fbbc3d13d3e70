"""Commands that make or change a model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from classrep.cli import options as o
from classrep.cli.outputs import is_same_file, spare_inputs
from classrep.cli.reports import print_change, print_outlook
from classrep.cli.terminal import say
from classrep.errors import ClassrepError
from classrep.files import back_up, check_output, locked

if TYPE_CHECKING:
    from classrep.classifier import Classifier

MAX_TABLED = 30


def fit(
    data: o.Data,
    output: o.Output,
    task: o.Task = "classify",
    backbone: o.Backbone = None,
    size: o.Size = None,
    layer: o.Layer = None,
    pool: o.Pool = None,
    window: o.Window = None,
    head: o.Head = None,
    smallest_defect: Annotated[
        float | None, Option(metavar="PX", help="To inspect large images in tiles: the smallest defect's width.")
    ] = None,
    force: o.Force = False,
    spark: o.Spark = None,
    *,
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Build a model from labelled images."""
    from classrep.classifier import Classifier
    from classrep.tasks import task_named

    check_output(output, force=force)
    if spark and task != "classify":
        raise ClassrepError("Spark fits only the task classify. Leave out --spark; the model can still predict there.")
    items = [] if spark else task_named(task).for_new_model().listed(layout.of(data))
    spare_inputs(output, [data, layout.image_folder, *(backbone or ())], items)
    with run.over(items) as settings:
        model = Classifier(
            o.backbones(backbone),
            task=task,
            size=size,
            layer=layer,
            pool=pool,
            window=window,
            head=head,
            smallest_defect=smallest_defect,
            white_level=pixels.white_level,
            bands=pixels.band_numbers,
            settings=settings,
        )
        if items:
            model.fit(items)
    if spark:
        from classrep.cli.cluster import fit_on

        model = fit_on(spark, layout.of(data), model)
    model.save(output, overwrite=force)
    print_change(model.last_change)
    print_outlook(output, model, by_class=1 < len(model.classes) <= MAX_TABLED)


def add(
    model_file: o.Model,
    data: Annotated[
        list[str],
        Argument(metavar="DATA...", help="Class folders' parent, a table or annotations; with --label, any images."),
    ],
    label: Annotated[str | None, Option(metavar="NAME", help="Put all the images in this class.")] = None,
    move: Annotated[
        bool, Option("--move", help="Correct these images: take them out of other classes. Keeps a backup.")
    ] = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Add classes or images to a model."""
    from classrep.classifier import Classifier
    from classrep.tasks import task_of_file

    task = task_of_file(model_file)
    items = [item for source in data for item in task.listed(layout.of(source), label=label)]
    with (
        run.over(items) as settings,
        Classifier.edit(model_file, settings=settings) as model,
    ):
        change = model.add(items, move=move)
        _require_usable(model)
        backup = back_up(model_file) if change.removed else None
    print_change(change, moving=move)
    print_outlook(model_file, model)
    if backup:
        say(f"The model as it was is in {backup}.")


def remove(
    model_file: o.Model,
    names: Annotated[list[str], Argument(metavar="CLASS... | --images PATH...", help="What to remove.")],
    images: Annotated[bool, Option("--images", help="Remove these images, rather than whole classes.")] = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Remove classes or images from a model, keeping a backup of it."""
    from classrep.classifier import Classifier

    with (
        run.over() as settings,
        Classifier.edit(model_file, settings=settings) as model,
    ):
        change = model.remove(images=layout.of(names)) if images else model.remove(*names)
        _require_usable(model)
        backup = back_up(model_file)
    print_change(change)
    print_outlook(model_file, model)
    say(f"The model as it was is in {backup}.")


def rename(
    model_file: o.Model,
    old: Annotated[str, Argument(metavar="OLD", help="The class's name.")],
    new: Annotated[str, Argument(metavar="NEW", help="Its new name.")],
    merge: Annotated[bool, Option("--merge", help="Join it to NEW, if that is a class. Keeps a backup.")] = False,
) -> None:
    """Rename a class."""
    from classrep.classifier import Classifier

    with Classifier.edit(model_file) as model:
        model.rename(old, new, merge=merge)
        backup = back_up(model_file) if merge else None
    say(f"Renamed {old} to {new}." + (f" The model as it was is in {backup}." if backup else ""))


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more models of one feature space.")],
    output: o.Output,
    head: o.Head = None,
    force: o.Force = False,
) -> None:
    """Join models. Classes of the same name become one."""
    from classrep.classifier import Classifier

    if len(models) < 2:
        raise ClassrepError("Only one model was given. Name two or more.")
    check_output(output, force=force)
    # The output may be one of the inputs, so it is locked before any is read.
    with locked(output):
        first = Classifier.load(models[0])
        merged = first if head is None else Classifier(first.space, task=first.task, head=head).merge(first)
        for path in models[1:]:
            other = Classifier.load(path)
            try:
                merged.merge(other)
            except ClassrepError as error:
                raise ClassrepError(f"Can't merge {path} with {models[0]}. {error}") from None
            if head is None and other.head != merged.head:
                raise ClassrepError(f"{models[0]} has the {first.head} head and {path} has not. Choose with --head.")
        # Classes that have become one can't be parted again.
        backup = back_up(output) if any(is_same_file(output, path) for path in models) else None
        merged.save(output, overwrite=force)
    print_outlook(output, merged)
    if backup:
        say(f"The model as it was is in {backup}.")


def _require_usable(model: Classifier) -> None:
    """Refuse an edit whose result can't answer, before a backup is made for nothing."""
    if not model.classes:
        raise ClassrepError("That would leave the model with no class. Delete the file instead.")
    model.fitted.check_fits()
