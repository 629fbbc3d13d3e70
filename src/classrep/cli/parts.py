"""The commands that find, show and extract parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from classrep.cli import options as o
from classrep.cli.outputs import spare_inputs
from classrep.cli.terminal import counted, print_json, say, table
from classrep.errors import ClassrepError
from classrep.files import check_output, replacing

if TYPE_CHECKING:
    from classrep.parts import Part


Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write in.")]
ImagesOption = Annotated[list[str] | None, Option("--images", metavar="PATH", help="Unlabelled images to use too.")]
Layers = Annotated[list[str] | None, Option(metavar="NAME", help="A layer to look in. Repeat it.")]
Count = Annotated[int, Option(help="How many neurons to keep for each donor class.")]
Budget = Annotated[float, Option(help="The share of the source's parameters that the parts may keep.")]
Steps = Annotated[int, Option(help="How long to repair the parts against their source.")]
Seed = Annotated[int, Option(help="Seeds the repair and the training.")]


def find(
    donors: Annotated[str, Argument(metavar="DONORS", help="A folder of class folders, such as car and train.")],
    output: o.Output,
    source: Annotated[str | None, Option(metavar="NETWORK", help="The timm network to look in.")] = None,
    size: o.Size = None,
    layer: Layers = None,
    count: Count = 40,
    others: Annotated[str | None, Option(metavar="PATH", help="Images that the parts shouldn't fire on.")] = None,
    neurons: Annotated[
        list[str] | None, Option(metavar="NAME=N,N,...", help="Pick a part yourself, by number. Repeat it.")
    ] = None,
    as_json: o.Json = False,
    force: o.Force = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Rank the neurons that act as parts of donor classes, and write them to a JSON file."""
    check_output(output, force=force)
    spare_inputs(output, [donors, others, layout.image_folder], reads_labels=False)
    from classrep.parts import Pick, Source, find_parts
    from classrep.parts.extraction import whole_parts
    from classrep.parts.picks import Picks

    network = Source(source, size=size, weights=run.weights)
    if neurons:
        layers = layer or [network.part_layer]
        if len(layers) not in (1, len(neurons)):
            raise ClassrepError("Give one --layer for all the picked parts, or one for each.")
        picks = []
        for index, text in enumerate(neurons):
            name, _, numbers = text.rpartition("=")
            picks.append(
                Pick(name or f"part-{index + 1}", layers[index % len(layers)], tuple(o.numbers(numbers, "--neurons")))
            )
        whole_parts(network, picks)
    else:
        with run.over() as settings:
            picks = find_parts(
                network,
                layout.of(donors),
                others=layout.of(others or ()),
                layers=layer or (),
                neurons=count,
                settings=settings,
            )
    Picks(network.origin.name, network.origin.size, donors, picks).save(output)
    if as_json:
        print_json([asdict(pick) for pick in picks])
        return
    rows = (
        [p.name, p.layer, ",".join(map(str, p.neurons)), p.selectivity or "-", p.localisation or "-"] for p in picks
    )
    table(["part", "layer", "neurons", "selectivity", "localisation"], rows, left=3)
    say(f"Wrote {output}. Edit it to rename or drop parts; `parts show` and `parts extract` take it.")


def show(
    parts: Annotated[Path, Argument(metavar="PARTS", help="A file from `parts find`, or extracted parts.")],
    output: Folder,
    images: ImagesOption = None,
    force: o.Force = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Write a page for each part: its top patches, heat maps and tree of contributing neurons."""
    from classrep.parts import Source, load_library, part_pages
    from classrep.parts.extraction import whole_parts
    from classrep.parts.picks import Picks

    if parts.is_dir() or parts.suffix == ".part":
        if not images:
            raise ClassrepError("Extracted parts hold no images. Give some to show them on, with --images.")
        shown = load_library(parts)
    else:
        picks = Picks.load(parts)
        shown = whole_parts(Source(picks.source, size=picks.size, weights=run.weights), picks.parts)[1]
        images = [picks.images, *(images or ())]
    with run.over() as settings:
        pages = part_pages(shown, layout.of(images), settings=settings)
    output.mkdir(parents=True, exist_ok=True)
    for name in pages:
        check_output(output / name, force=force)
        spare_inputs(output / name, [parts])
    for name, page in pages.items():
        with replacing(output / name) as stream:
            stream.write(page.encode(errors="replace"))
    say(f"Wrote pages for {counted(len(shown), 'part')}. Open {output / 'index.html'}.")


def extract(
    picks_file: Annotated[Path, Argument(metavar="PICKS", help="A file from `parts find`.")],
    output: Folder,
    images: ImagesOption = None,
    method: Annotated[str, Option(help="budget, which repairs; or threshold, the paper's rule.")] = "budget",
    budget: Budget = 0.045,
    complex: Annotated[bool, Option("--complex", help="Also prune connections between the kept neurons.")] = False,
    steps: Steps = 800,
    seed: Seed = 0,
    force: o.Force = False,
    *,
    layout: o.Layout,
    run: o.Run,
) -> None:
    """Cut parts out as small networks, into a library folder."""
    from classrep.parts import Recipe, Source, extract_parts, save_library
    from classrep.parts.part import library_paths
    from classrep.parts.picks import Picks

    picks, recipe = Picks.load(picks_file), Recipe(method, budget, complex, steps, seed)
    library_paths((pick.name for pick in picks.parts), output, force=force)
    source = Source(picks.source, size=picks.size, weights=run.weights)
    with run.over() as settings:
        parts = extract_parts(
            source, picks.parts, layout.of([picks.images, *(images or ())]), recipe=recipe, settings=settings
        )
    save_library(parts, output, force=force)
    print_parts(parts)
    say(f"Wrote {counted(len(parts), 'part')} to {output}.")


def print_parts(parts: Sequence[Part]) -> None:
    rows = (
        [p.name, len(p.pick.neurons), f"{p.circuit.parameters:,}", "-" if p.fidelity is None else f"{p.fidelity:.2f}"]
        for p in parts
    )
    table(["part", "neurons", "parameters alone", "correlation with the source"], rows)
