"""Commands that start the service and its page."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from classrep.cli import options as o
from classrep.extras import require_extra


def serve(
    model_file: o.Model,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="The address to bind. Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="CLASSREP_TOKEN", help="The bearer token that clients must send.")
    ] = None,
    edits: Annotated[
        bool | None, Option("--allow-edits/--read-only", help="By default, edits are allowed only on loopback.")
    ] = None,
    max_body_mb: Annotated[float, Option(min=0.001, help="The largest request.")] = 64,
    max_megapixels: Annotated[float, Option(min=0.001, help="The largest image.")] = 64,
    max_queue: Annotated[int, Option(min=1, help="How many requests may be at work or waiting.")] = 32,
    backbone: o.Backbone = None,
    size: o.Size = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Uploads are never cached, with or without this.")] = False,
    threads: o.Threads = None,
    device: o.Device = "cpu",
    weights: o.WeightsFolder = None,
    *,
    pixels: o.Pixels,
) -> None:
    """Serve a model over HTTP, with a web page. A missing MODEL is started empty, on --backbone."""
    require_extra("serve", "Serving")
    from classrep.classifier import Classifier
    from classrep.features.settings import Settings
    from classrep.serve import Policy, Store, run

    policy = Policy(host, token, edits, round(max_body_mb * 1e6), round(max_megapixels * 1e6), max_queue)
    settings = Settings(threads, False, device, weights)
    blank = None
    if backbone or size or pixels != o.Pixels():
        blank = Classifier(
            o.backbones(backbone),
            size=size,
            white_level=pixels.white_level,
            bands=pixels.band_numbers,
            settings=settings,
        )
    run(Store(model_file, settings, blank), policy, port)
