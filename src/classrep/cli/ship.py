"""Commands that take a model to where it is used."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from classrep.cli import options as o
from classrep.cli.outputs import spare_inputs
from classrep.cli.terminal import say
from classrep.files import check_output, replacing


def export(
    model_file: o.Model,
    output: o.Output,
    precision: Annotated[str, Option(metavar="NAME", help="int8, as `predict` runs, or fp32.")] = "int8",
    head_only: Annotated[bool, Option("--head-only", help="Take features, not pixels.")] = False,
    pass_rate: o.PassRate = 0.95,
    force: o.Force = False,
    weights: o.WeightsFolder = None,
) -> None:
    """Write a model as one ONNX file."""
    from classrep.classifier import Classifier
    from classrep.export import export_onnx
    from classrep.features.settings import Settings

    check_output(output, force=force)
    spare_inputs(output, [model_file])
    model = Classifier.load(model_file, settings=Settings(weights=weights), editable=False)
    graph = export_onnx(model, precision=precision, head_only=head_only, pass_rate=pass_rate)
    with replacing(output) as stream:
        stream.write(graph)
    say(f"Wrote {output}: {len(graph) / 1e6:.1f} MB.")
