"""Commands that measure a model, or compare models and data."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from classrep.cli import options as o
from classrep.cli.findings import print_assessment, print_audit, print_explanation, print_gap, print_tuning
from classrep.cli.reports import print_skipped
from classrep.cli.terminal import note, print_json, say, table
from classrep.errors import ClassrepError
from classrep.extras import require_extra
from classrep.files import check_output, replacing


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
    pass_rate: o.PassRate = 0.95,
    force: o.Force = False,
    *,
    run: o.Run,
) -> None:
    """Measure a model on labelled images."""
    from classrep.analysis.recognition import assess
    from classrep.classifier import Classifier
    from classrep.sources.find import labelled

    check_page(html, force)
    counts = o.numbers(shots, "--shots")
    items = labelled(data)
    with run.over(items) as settings:
        model = Classifier.load(model_file, settings=settings)
        source = Classifier.load(with_source) if with_source else None
        assessment = assess(model, items, source=source, shots=counts, pass_rate=pass_rate)
    print_skipped(len(assessment.evaluation.skipped))
    if html:
        from classrep.analysis.pages import evaluation_page

        write_page(html, evaluation_page(assessment, model, f"{model_file.name} on {data}"))
    if as_json:
        print_json(assessment.to_dict())
    else:
        print_assessment(assessment)


def audit(
    data: o.Data,
    against: Annotated[str | None, Option(metavar="PATH", help="A test set to search for leaked copies.")] = None,
    manifest: Annotated[
        Path | None, Option("--output", "-o", metavar="CSV", help="Write a manifest with the suggested labels.")
    ] = None,
    as_json: o.Json = False,
    html: o.Html = None,
    backbone: o.Backbone = None,
    size: o.Size = None,
    force: o.Force = False,
    *,
    run: o.Run,
) -> None:
    """Find wrong labels, outliers, copies and leaks. Your files are never changed."""
    from classrep.analysis import auditing
    from classrep.sources.find import labelled, unlabelled
    from classrep.sources.manifest import write_manifest

    check_page(html, force)
    if manifest:
        check_output(manifest, force=force)
        if manifest.exists() and Path(data).exists() and manifest.samefile(data):
            raise ClassrepError(f"{manifest} is the manifest being audited. Give the corrected one another name.")
    items, tests = labelled(data), list(unlabelled([against])) if against else None
    with run.over(items + (tests or [])) as settings:
        result = auditing.audit(items, against=tests, backbone=o.backbones(backbone), size=size, settings=settings)
    print_skipped(len(result.skipped))
    if manifest:
        write_manifest(result.corrected(), manifest)
    if html:
        from classrep.analysis.pages import audit_page

        write_page(html, audit_page(result, f"Audit of {data}"))
    if as_json:
        print_json(result.to_dict())
    else:
        print_audit(result.to_dict())


def explain(
    model_file: o.Model,
    image: Annotated[str, Argument(metavar="IMAGE", help="One image.")],
    output: o.Output,
    data: Annotated[
        str | None, Option(metavar="DIR", help="Where the model's own images are, to show the nearest.")
    ] = None,
    as_json: o.Json = False,
    force: o.Force = False,
    *,
    run: o.Run,
) -> None:
    """Draw, as a PNG, what in an image led to its answer."""
    from classrep.analysis import explanation
    from classrep.classifier import Classifier

    check_output(output, force=force)
    with run.over() as settings:
        result = explanation.explain(Classifier.load(model_file, settings=settings), image, data=data)
    with replacing(output) as stream:
        result.picture().save(stream, "PNG")
    if as_json:
        print_json(result.to_dict())
    else:
        print_explanation(result)
    note(f"Wrote {output}.")


def gap(
    source_file: Annotated[Path, Argument(metavar="SOURCE", help="A model file.")],
    target: Annotated[
        str, Argument(metavar="TARGET", help="Another model, or a folder or CSV of images to check for drift.")
    ],
    as_json: o.Json = False,
    html: o.Html = None,
    pass_rate: o.PassRate = 0.95,
    force: o.Force = False,
    *,
    run: o.Run,
) -> None:
    """Measure the gap between two domains, or drift in new images."""
    from classrep.analysis.gap import Drift, Gap, domain_gap, drift
    from classrep.classifier import Classifier
    from classrep.sources.find import unlabelled
    from classrep.sources.names import is_manifest

    check_page(html, force)
    result: Gap | Drift
    if Path(target).is_dir() or is_manifest(target):
        items = list(unlabelled([target]))
        with run.over(items) as settings:
            model = Classifier.load(source_file, settings=settings, editable=False)
            result = drift(model, items, pass_rate=pass_rate)
        print_skipped(len(result.skipped))
    else:
        result = domain_gap(Classifier.load(source_file), Classifier.load(target))
    if html:
        from classrep.analysis.pages import gap_page

        write_page(html, gap_page(result, f"From {source_file.name} to {target}"))
    if as_json:
        print_json(result.to_dict())
    else:
        print_gap(result.to_dict())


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
    run: o.Run,
) -> None:
    """Find the best network, layer and pooling for your images."""
    from classrep.analysis import tuning

    if layer and not backbone:
        raise ClassrepError("--layer names layers of one network. Name that network with --backbone.")
    with run.over() as settings:
        result = tuning.tune(
            data, backbones=backbone or (), layers=layer or (), size=size, max_images=max_images, settings=settings
        )
    if as_json:
        print_json(result.to_dict() | {"command": result.command(data)})
    else:
        print_tuning(result, data)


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


def check_page(path: Path | None, force: bool) -> None:
    if path is not None:
        require_extra("report", "--html")
        check_output(path, force=force)


def write_page(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode(errors="replace"))
    note(f"Wrote {path}.")
