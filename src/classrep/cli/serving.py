"""Commands that start the service and its page."""

from __future__ import annotations

import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from classrep.cli import options as o
from classrep.errors import ClassrepError
from classrep.extras import require_extra

if TYPE_CHECKING:
    from classrep.serve import Policy
    from classrep.store import Store

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]


@dataclass(frozen=True)
class Access:
    """Who may reach the service, and how much they may send."""

    host: Annotated[str, Option(help="The address to bind. Any but loopback needs a token.")] = "127.0.0.1"
    token: Annotated[str | None, Option(envvar="CLASSREP_TOKEN", help="The bearer token that clients must send.")] = (
        None
    )
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="Take requests from pages at this address, as of a proxy. Repeat it."),
    ] = None
    max_body_mb: Annotated[float, Option(min=0.001, help="The largest request.")] = 64
    max_megapixels: Annotated[float, Option(min=0.001, help="The largest upload.")] = 64
    max_queue: Annotated[int, Option(min=1, help="How many requests may be at work or waiting.")] = 32

    def policy(self, edits: bool | None) -> Policy:
        from classrep.serve import Policy

        limits = round(self.max_body_mb * 1e6), round(self.max_megapixels * 1e6), self.max_queue
        return Policy(self.host, self.token, edits, *limits, self.allow_origin or ())


@dataclass(frozen=True)
class Opening:
    """How to run the model, and what to start it on if its file is missing."""

    task: Annotated[
        str | None, Option(metavar="NAME", help="A new model's task: classify, multi-label or inspect.")
    ] = None
    backbone: o.Backbone = None
    size: o.Size = None
    threads: o.Threads = None
    device: o.Device = "cpu"
    weights: o.WeightsFolder = None

    def store(self, path: Path, pixels: o.Pixels) -> Store:
        from classrep.classifier import Classifier
        from classrep.features.settings import Settings
        from classrep.model.file import stored_task
        from classrep.store import Store

        settings, blank = Settings(self.threads, False, self.device, self.weights), None
        task = stored_task(path) if path.is_file() else self.task or "classify"
        if self.task not in (None, task):
            raise ClassrepError(f"{path} exists, and is for the task {task}. Leave out --task, or name a new file.")
        if self.backbone or self.size or pixels != o.Pixels() or not path.exists():
            blank = Classifier(
                o.backbones(self.backbone),
                task=task,
                size=self.size,
                white_level=pixels.white_level,
                bands=pixels.band_numbers,
                settings=settings,
            )
        return Store(path, settings, blank)


def serve(
    model_file: o.Model,
    port: Port = 8000,
    edits: Annotated[
        bool | None, Option("--allow-edits/--read-only", help="By default, edits are allowed only on loopback.")
    ] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Uploads are never cached, with or without this.")] = False,
    *,
    access: Access,
    opening: Opening,
    pixels: o.Pixels,
) -> None:
    """Serve a model over HTTP, with a web page. A missing MODEL is started empty, on --backbone."""
    require_extra("serve", "Serving")
    from classrep.serve import run

    policy = access.policy(edits)
    run(opening.store(model_file, pixels), policy, port)


def label(
    folder: Annotated[str, Argument(metavar="FOLDER", help="The pile of images. It is only read.")],
    output: Annotated[Path, Option("--output", "-o", help="The model to make, or to go on with.")],
    port: Port = 8000,
    sorted_folder: Annotated[
        Path | None, Option("--sorted", metavar="DIR", help="Where the page sorts to. By default, beside the model.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser, if this runs in a terminal.")] = True,
    every: Annotated[float, Option(metavar="SECONDS", help="The time between a video's frames; 0 takes all.")] = 1.0,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write the feature cache.")] = False,
    *,
    access: Access,
    opening: Opening,
    pixels: o.Pixels,
) -> None:
    """Label a pile of images on a web page, and end with a model, a table or sorted folders."""
    require_extra("serve", "Labelling")
    from classrep.files import check_output
    from classrep.labelling.desk import Desk
    from classrep.labelling.sorted_folder import check_folder
    from classrep.serve import run
    from classrep.sources.data import Data

    policy = access.policy(edits=True)
    check_output(output, force=True)
    if sorted_folder is not None:
        check_folder(sorted_folder)
    store = opening.store(output, pixels)
    desk = Desk(store, Data(folder, every=every), cache=not no_cache)
    listed = desk.intake.listed(store.latest.steps)

    def start(address: str) -> None:
        desk.start(listed)
        if browser and sys.stderr.isatty():
            _open_in_browser(address)

    run(
        store,
        policy,
        port,
        desk=desk,
        sorted_folder=sorted_folder or Path(f"{output.with_suffix('')}-sorted"),
        on_ready=start,
    )


def _open_in_browser(address: str) -> None:
    """With no display, Python would start a text browser in this terminal."""
    import webbrowser

    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
