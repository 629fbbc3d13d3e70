"""The command that checks a labelled set."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from classrep.cli import options as o
from classrep.cli.findings import print_audit
from classrep.cli.outputs import check_page, refuse_one_name, spare_inputs, write_page
from classrep.cli.reports import print_skipped
from classrep.cli.terminal import print_json
from classrep.files import check_output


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
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Find wrong labels, outliers, copies and leaks. Your files are never changed."""
    from classrep.analysis import auditing
    from classrep.sources.find import labelled, unlabelled
    from classrep.sources.manifest import write_manifest

    check_page(html, force)
    if manifest:
        check_output(manifest, force=force)
    refuse_one_name(manifest, html)
    items, tests = labelled(layout.of(data)), list(unlabelled(layout.of(against))) if against else None
    for output in (manifest, html):
        spare_inputs(output, [data, against, layout.image_folder, *(backbone or ())], items + (tests or []))
    with run.over(items + (tests or [])) as settings:
        result = auditing.audit(
            items,
            against=tests,
            backbone=o.backbones(backbone),
            size=size,
            white_level=pixels.white_level,
            bands=pixels.band_numbers,
            settings=settings,
        )
    print_skipped(len(result.skipped))
    if manifest:
        write_manifest(result.corrected(), manifest)
    if html:
        from classrep.analysis.audit_page import audit_page

        write_page(html, audit_page(result, f"Audit of {data}"))
    if as_json:
        print_json(result.to_dict())
    else:
        print_audit(result.to_dict())
