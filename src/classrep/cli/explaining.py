"""The command that shows what led to an answer."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

from classrep.cli import options as o
from classrep.cli.findings import print_explanation
from classrep.cli.outputs import spare_inputs
from classrep.cli.terminal import note, print_json
from classrep.files import check_output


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
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Draw what in an image led to its answer, as a PNG, JPEG or WebP picture."""
    from classrep.analysis import drawing, explanation
    from classrep.classifier import Classifier
    from classrep.sources.data import Data
    from classrep.sources.find import unopened

    check_output(output, force=force)
    drawing.picture_format(output)
    items, examples = unopened(layout.of(image)), unopened(layout.of(data)) if data else []
    spare_inputs(output, [model_file, image, data], items + examples, reads_labels=False)
    with run.over() as settings:
        model = Classifier.load(model_file, settings=settings)
        result = explanation.explain(model, layout.of(image), data=Data(examples, every=layout.every) if data else None)
    drawing.save_picture(result.picture(), output)
    if as_json:
        print_json(result.to_dict())
    else:
        print_explanation(result)
    note(f"Wrote {output}.")
