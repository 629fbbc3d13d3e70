"""The command line. Commands import the library only when they run, so that `--help` is instant."""

from __future__ import annotations

import io
import sys
from typing import Annotated

import typer

from classrep import __version__
from classrep.cli import analyse, build, parts, use
from classrep.cli.terminal import note, show_logs
from classrep.errors import ClassrepError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    build.fit,
    use.predict,
    analyse.evaluate,
    build.add,
    build.remove,
    build.rename,
    build.merge,
    use.info,
    use.embed,
    analyse.explain,
    analyse.gap,
    analyse.tune,
    analyse.layers,
    use.demo,
):
    app.command()(command)
app.add_typer(parts.app, name="parts")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"classrep {__version__}")
        raise typer.Exit


@app.callback()
def _classrep(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """An image classifier in seconds, with no training."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    show_logs()
    try:
        app(prog_name="classrep")
    except (ClassrepError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
