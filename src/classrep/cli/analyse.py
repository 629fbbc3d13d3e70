"""Commands that measure a model, or compare models and data."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from classrep.cli import options as o
from classrep.cli.findings import print_assessment, print_opening, print_tuning
from classrep.cli.outputs import check_page, spare_inputs, write_page
from classrep.cli.reports import print_skipped
from classrep.cli.terminal import print_json, say, table, tell
from classrep.errors import ClassrepError
from classrep.extras import require_extra

if TYPE_CHECKING:
    from classrep.analysis.drift import Drift
    from classrep.analysis.gap import Gap


def evaluate(
    model_file: o.Model,
    data: o.Data,
    as_json: o.Json = False,
    html: o.Html = None,
    with_source: Annotated[
        Path | None, Option(metavar="MODEL", help="Let this model's classes compete as wrong answers.")
    ] = None,
    shots: Annotated[
        str | None, Option(metavar="N,N,...", help="Also measure the model cut to so many images a class.")
    ] = None,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="Judge an inspection's maps against these pictures of the defects.")
    ] = None,
    pass_rate: o.PassRate = 0.95,
    force: o.Force = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Measure a model on labelled images."""
    from classrep.analysis.recognition import assess
    from classrep.classifier import Classifier
    from classrep.tasks import task_of_file

    check_page(html, force)
    counts = o.numbers(shots, "--shots")
    items = task_of_file(model_file).listed(layout.of(data))
    spare_inputs(html, [model_file, with_source, masks, data, layout.image_folder], items)
    with run.over(items) as settings:
        model = Classifier.load(model_file, settings=settings)
        source = Classifier.load(with_source) if with_source else None
        assessment = assess(model, items, source=source, shots=counts, pass_rate=pass_rate, masks=masks)
    print_skipped(len(assessment.evaluation.skipped))
    if html:
        from classrep.analysis.task_pages import EVALUATION_PAGES

        write_page(html, EVALUATION_PAGES[model.task](assessment, model, f"{model_file.name} on {data}"))
    if as_json:
        print_json(assessment.to_dict())
    else:
        print_assessment(assessment)


def gap(
    source_file: Annotated[Path, Argument(metavar="SOURCE", help="A model file.")],
    target: Annotated[str, Argument(metavar="TARGET", help="Another model, or any images to check for drift.")],
    as_json: o.Json = False,
    html: o.Html = None,
    pass_rate: o.PassRate = 0.95,
    force: o.Force = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Check whether new images differ from a model's own, or compare two models."""
    from classrep.classifier import Classifier
    from classrep.model.container import is_model_file
    from classrep.sources.find import unlabelled

    check_page(html, force)
    is_drift = not is_model_file(target)
    items = list(unlabelled(layout.of(target))) if is_drift else []
    spare_inputs(html, [source_file, target, layout.image_folder], items)
    result: Gap | Drift
    if is_drift:
        from classrep.analysis.drift import drift

        with run.over(items) as settings:
            result = drift(Classifier.load(source_file, settings=settings), items, pass_rate=pass_rate)
        print_skipped(len(result.skipped))
    else:
        from classrep.analysis.gap import domain_gap

        result = domain_gap(Classifier.load(source_file), Classifier.load(target))
    if html:
        from classrep.analysis.gap_page import gap_page

        write_page(html, gap_page(result, f"{source_file.name} compared with {target}"))
    if as_json:
        print_json(result.to_dict())
    else:
        tell(result.account())
        print_opening(result.opening)


def tune(
    data: o.Data,
    backbone: Annotated[
        list[str] | None, Option(metavar="NAME", help="A preset or timm network to try. Repeat it.")
    ] = None,
    layer: Annotated[list[str] | None, Option(metavar="NAME", help="A layer to try. Repeat it.")] = None,
    size: o.Size = None,
    max_images: Annotated[int, Option(help="Judge on about this many images.")] = 1000,
    as_json: o.Json = False,
    *,
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Find the best network, layer and pooling for your images."""
    from classrep.analysis import tuning

    if layer and not backbone:
        raise ClassrepError("--layer names layers of one network. Name that network with --backbone.")
    with run.over() as settings:
        result = tuning.tune(
            layout.of(data),
            backbones=backbone or (),
            layers=layer or (),
            size=size,
            max_images=max_images,
            white_level=pixels.white_level,
            bands=pixels.band_numbers,
            settings=settings,
        )
    command = result.command(data, o.flags_of(layout, pixels))
    if as_json:
        print_json(result.to_dict() | {"command": command})
    else:
        print_tuning(result, command)


def layers(
    name: Annotated[str, Argument(metavar="NETWORK", help="A timm name, such as resnet18.")],
    size: o.Size = None,
    as_json: o.Json = False,
) -> None:
    """List the layers of a timm network, with their shapes."""
    require_extra("torch", "Listing layers")
    from classrep.features.timm_modules import list_layers

    size, shapes = list_layers(name, size)
    if as_json:
        print_json(shapes)
    else:
        say(f"{name} at {size} px")
        rows = ([layer, f"{c} x {h} x {w}", f"{c * h * w:,}"] for layer, (c, h, w) in shapes.items())
        table(["layer", "channels x rows x columns", "values"], rows)
