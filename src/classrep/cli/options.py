"""Arguments and options that several commands share."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from classrep.cli.terminal import progress_bar
from classrep.errors import ClassrepError
from classrep.extras import require_extra

if TYPE_CHECKING:
    from classrep.features.embedder import Settings

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[str, Argument(metavar="DATA", help="A folder of class folders, or a CSV of path and label.")]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Images, folders or CSV manifests.")]
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Force = Annotated[bool, Option("--force", help="Replace the output file if it exists.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write a self-contained page.")]
PassRate = Annotated[float, Option(help="The share of known classes' images that aren't called unknown.")]

Backbone = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="default, fast, best, dinov2, paper, paper-compact, a timm name or a folder of parts. Repeat it.",
    ),
]
Size = Annotated[int | None, Option(metavar="PX", help="The networks' input size. Larger is slower.")]
Layer = Annotated[list[str] | None, Option(metavar="NAME", help="The timm network's layer to tap. Repeat it.")]
Pool = Annotated[str | None, Option(metavar="NAME", help="How to pool that layer: avg, max, min or none.")]
Window = Annotated[int | None, Option(metavar="N", help="Pool N x N squares of each class's mean, as the paper does.")]
Head = Annotated[str | None, Option(metavar="NAME", help="whitened or cosine.")]

NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write the feature cache.")]
Threads = Annotated[int | None, Option(help="How many cores to use. By default, all that are allowed.")]
Device = Annotated[str, Option(metavar="NAME", help="Where the networks run: cpu, cuda or cuda:N.")]
WeightsFolder = Annotated[
    Path | None, Option("--weights", metavar="DIR", help="Take weights from this folder, not from the hub.")
]
Spark = Annotated[
    str | None, Option(metavar="MASTER", help="Run on Spark: a master such as local[*], or an sc:// address.")
]
Strict = Annotated[bool, Option("--strict", help="Make an unreadable image an error.")]


def backbones(names: list[str] | None) -> list[object]:
    """Give the backbones named, of which any path is a library of parts."""
    from classrep.features.presets import PRESETS

    found: list[object] = []
    for name in names or ["default"]:
        if name not in PRESETS and (name.endswith(".part") or any(Path(name).glob("*.part"))):
            require_extra("torch", "A backbone of parts")
            from classrep.parts import as_backbone, load_library

            found.append(as_backbone(load_library(name)))
        else:
            found.append(name)
    return found


def numbers(text: str | None, option: str) -> list[int]:
    try:
        return [int(word) for word in (text or "").replace(",", " ").split()]
    except ValueError:
        raise ClassrepError(f"{option} is {text!r}. Give whole numbers with commas between them.") from None


@contextmanager
def running(
    images: Sized | None, no_cache: bool, threads: int | None, device: str, weights: Path | None, strict: bool
) -> Iterator[Settings]:
    """Give the settings for a run over `images`, with a progress bar while it lasts."""
    from classrep.features.embedder import Settings

    with progress_bar(len(images) if images else None) as advance:
        yield Settings(threads, not no_cache, device, weights, strict, advance)
