"""The command line. Commands import the library only when they run, so that `--help` is instant."""

from __future__ import annotations

import gc
import io
import os
import sys
from typing import Annotated

import typer

from classrep import __version__
from classrep.cli import analyse, auditing, build, explaining, learn, parts, pile, serving, ship, use
from classrep.cli.options import with_groups
from classrep.cli.terminal import note, show_logs
from classrep.errors import ClassrepError, address_command_line

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    build.fit,
    use.predict,
    pile.suggest,
    pile.sort,
    analyse.evaluate,
    build.add,
    build.remove,
    build.rename,
    build.merge,
    use.info,
    use.embed,
    auditing.audit,
    explaining.explain,
    analyse.gap,
    analyse.tune,
    analyse.layers,
    ship.export,
    serving.label,
    serving.serve,
    use.demo,
):
    app.command()(with_groups(command))
parts_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
for parts_command in (parts.find, parts.show, parts.extract, learn.learn, learn.extend):
    parts_app.command()(with_groups(parts_command))
app.add_typer(parts_app, name="parts", help="Find parts in a network, and learn classes from them.")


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
    # classrep's own threads keep the cores busy, and OpenBLAS's spin from the moment that it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    show_logs()
    address_command_line()
    try:
        try:
            app(prog_name="classrep")
        finally:
            sys.stdout.flush()
            # Spares the interpreter a last sweep of every imported module.
            gc.freeze()
    except BrokenPipeError:
        # The reader has all that it wants, as with `| head`. This stops a second error at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (ClassrepError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
