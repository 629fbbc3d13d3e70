"""Arguments and options that several commands share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from typer import Argument, Option

from classrep.cli.terminal import progress_bar
from classrep.errors import ClassrepError
from classrep.extras import require_extra

if TYPE_CHECKING:
    from classrep.features.settings import Settings
    from classrep.sources import data

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[str, Argument(metavar="DATA", help="Class folders, a table, annotations, or a zip of those.")]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Images, videos, folders, tables or zip archives.")]
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Force = Annotated[bool, Option("--force", help="Replace the output file if it exists.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write a self-contained page.")]
PassRate = Annotated[float, Option(help="The share of known classes' images that aren't called unknown.")]

Task = Annotated[
    str, Option(metavar="NAME", help="classify; inspect, to find defects; or multi-label, for several labels an image.")
]
Backbone = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="default, fast, best, dinov2, paper, paper-compact, a timm name, parts or a model. Repeat it.",
    ),
]
Size = Annotated[int | None, Option(metavar="PX", help="The input size of the last look. Larger is slower.")]
Layer = Annotated[list[str] | None, Option(metavar="NAME", help="The timm network's layer to tap. Repeat it.")]
Pool = Annotated[str | None, Option(metavar="NAME", help="How to pool that layer: avg, max, min, std or none.")]
Window = Annotated[int | None, Option(metavar="N", help="Pool N x N squares of each class's mean.")]
Head = Annotated[str | None, Option(metavar="NAME", help="whitened or cosine.")]

Threads = Annotated[int | None, Option(help="How many cores to use. By default, all that are allowed.")]
Device = Annotated[str, Option(metavar="NAME", help="Where the backbones run: cpu, cuda or cuda:N.")]
WeightsFolder = Annotated[
    Path | None, Option("--weights", metavar="DIR", help="Take weights from this folder, not from the hub.")
]
Spark = Annotated[
    str | None, Option(metavar="MASTER", help="Run on Spark: a master such as local[*], or an sc:// address.")
]


@dataclass(frozen=True)
class Run:
    """The options of every command that reads images."""

    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write the feature cache.")] = False
    threads: Threads = None
    device: Device = "cpu"
    weights: WeightsFolder = None
    strict: Annotated[bool, Option("--strict", help="Make an unreadable image an error.")] = False

    @contextmanager
    def over(self, images: Sized = ()) -> Iterator[Settings]:
        """Give the settings for a run, with a progress bar while it lasts."""
        from classrep.features.settings import Settings

        with progress_bar(len(images) or None) as advance:
            yield Settings(self.threads, not self.no_cache, self.device, self.weights, self.strict, advance)


@dataclass(frozen=True)
class Layout:
    """The options of every command that takes DATA or PATH, which say how to find the images in it."""

    path_column: Annotated[str | None, Option(metavar="NAME", help="The table's column of images.")] = None
    label_column: Annotated[str | None, Option(metavar="NAME", help="The table's column of labels.")] = None
    group_column: Annotated[str | None, Option(metavar="NAME", help="The table's column of groups.")] = None
    image_folder: Annotated[
        str | None, Option(metavar="DIR", help="Where the images of a table or of annotations are.")
    ] = None
    every: Annotated[float, Option(metavar="SECONDS", help="The time between a video's frames; 0 takes all.")] = 1.0

    def of(self, source: str | Sequence[str]) -> data.Data:
        from classrep.sources import data

        return data.Data(source, **asdict(self))


@dataclass(frozen=True)
class Pixels:
    """The options of every command that makes a feature space, which say how it reads images."""

    white_level: Annotated[
        float | None, Option(metavar="VALUE", help="The value shown as white in images of more than 8 bits.")
    ] = None
    bands: Annotated[
        str | None, Option(metavar="N,N,N", help="The bands to show as red, green and blue, counted from 1.")
    ] = None

    @property
    def band_numbers(self) -> list[int] | None:
        return None if self.bands is None else numbers(self.bands, "--bands")


def flags_of(*groups: Layout | Pixels) -> list[str]:
    """Give the words that repeat these options on another command line."""
    given = ((field, getattr(group, field.name)) for group in groups for field in fields(group))
    return [f"--{field.name.replace('_', '-')}={value}" for field, value in given if value != field.default]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each dataclass among a command's parameters into options, one for each field."""
    groups, parameters = {}, []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if is_dataclass(parameter.annotation) and isinstance(parameter.annotation, type):
            groups[name] = parameter.annotation
            hints = get_type_hints(parameter.annotation, include_extras=True)
            parameters += [
                inspect.Parameter(field.name, parameter.kind, default=field.default, annotation=hints[field.name])
                for field in fields(parameter.annotation)
            ]
        else:
            parameters.append(parameter)

    def expanded(**values: Any) -> None:
        made = {name: group(*(values.pop(field.name) for field in fields(group))) for name, group in groups.items()}
        command(**values, **made)

    expanded.__name__, expanded.__doc__ = command.__name__, command.__doc__
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def backbones(names: list[str] | None) -> list[object]:
    """Give the backbones named, of which any path is a library of parts, or a model whose features to use."""
    from classrep.features.presets import PRESETS

    found: list[object] = []
    for name in names or ["default"]:
        if name.endswith(".crl"):
            from classrep.model.file import read_model

            found.append(read_model(name, bank=False).contents.space)
        elif name not in PRESETS and (name.endswith(".part") or any(Path(name).glob("*.part"))):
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
