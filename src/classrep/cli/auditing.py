"""The command that checks a labelled set."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from classrep.cli import options as o
from classrep.cli.findings import print_opening
from classrep.cli.outputs import check_page, refuse_one_name, spare_inputs, write_page
from classrep.cli.reports import print_skipped
from classrep.cli.terminal import note, print_json, tell
from classrep.files import check_output


def audit(
    data: o.Data,
    task: Annotated[
        str, Option(metavar="NAME", help="classify; or multi-label, to find missing and wrong labels among several.")
    ] = "classify",
    against: Annotated[str | None, Option(metavar="PATH", help="A test set to search for leaked copies.")] = None,
    manifest: Annotated[
        Path | None,
        Option("--output", "-o", metavar="CSV", help="Write a table with the sure corrections, less leaked images."),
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
    from classrep.analysis.task_audits import auditor_for
    from classrep.sources.find import unlabelled
    from classrep.sources.manifest import require_files
    from classrep.tasks import task_named

    auditor = auditor_for(task)
    check_page(html, force)
    if manifest:
        check_output(manifest, force=force)
    refuse_one_name(manifest, html)
    items = task_named(task).listed(layout.of(data))
    tests = list(unlabelled(layout.of(against))) if against is not None else None
    if manifest:
        require_files(items)
    for output in (manifest, html):
        spare_inputs(output, [data, against, layout.image_folder, *(backbone or ())], items + (tests or []))
    with run.over(items + (tests or [])) as settings:
        result = auditor.audit(
            items,
            against=tests,
            backbone=o.backbones(backbone),
            size=size,
            white_level=pixels.white_level,
            bands=pixels.band_numbers,
            settings=settings,
        )
    print_skipped(len(result.skipped))
    if html:
        write_page(html, auditor.page(result, f"Audit of {data}"))
    if manifest:
        result.save(manifest)
        note(f"Wrote {manifest}. {auditor.saved_changes(result)}")
    if as_json:
        print_json(result.to_dict())
    else:
        tell(auditor.account(result))
        way = f"Open {html}" if html else "Run this with --html FILE, and open that page"
        how_to_review = f"{way} to accept or reject each suggestion and save the corrected table."
        print_opening(auditor.opening(result, how_to_review))
