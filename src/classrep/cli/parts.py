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
    from classrep.images.reading import Reading
    from classrep.parts import Part


Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write in.")]
ImagesOption = Annotated[
    list[str] | None, Option("--images", metavar="PATH", help="More images like your own. They need no labels.")
]
Size = Annotated[int | None, Option(metavar="PX", help="The side of the images that the network sees; by default, 96.")]
Layers = Annotated[list[str] | None, Option(metavar="NAME", help="A layer to take neurons from. Repeat it.")]
Count = Annotated[int, Option(help="How many neurons (channels of that layer) to keep for each donor class.")]
Budget = Annotated[float, Option(help="The share of the network's parameters that all the parts may keep.")]
Steps = Annotated[int, Option(help="How many steps to train the small copies to match the network.")]
Seed = Annotated[int, Option(help="Seeds all training.")]
Donors = Annotated[
    str,
    Argument(metavar="DONORS", help="Class folders of things that have the parts, such as car and train for a bus."),
]
Method = Annotated[
    str,
    Option(help="budget keeps what fits --budget, and retrains it; threshold keeps the strongest inputs as they are."),
]


def reading_of(pixels: o.Pixels) -> Reading:
    from classrep.images.reading import Reading

    return Reading.chosen(white_level=pixels.white_level, bands=pixels.band_numbers)


def find(
    donors: Donors,
    output: o.Output,
    source: Annotated[
        str | None, Option(metavar="NETWORK", help="The timm network to look in; by default, ResNet-18.")
    ] = None,
    size: Size = None,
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
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Find the neurons of a network that fire on parts of the DONORS, and list them in a JSON file."""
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
                reading=reading_of(pixels),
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
    if not neurons:
        say(
            "From 0 to 1: selectivity is how surely a part fires more on its donor; localisation, in how small a place."
        )
    say(f"Wrote {output}. Edit it to rename or drop parts; `parts show` and `parts extract` take it.")


def show(
    parts: Annotated[Path, Argument(metavar="PARTS", help="A file from `parts find`, or extracted parts.")],
    output: Folder,
    images: ImagesOption = None,
    force: o.Force = False,
    *,
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Write a page for each part: what it fires on, where, and which earlier neurons feed it."""
    from classrep.parts import Source, load_library, part_pages
    from classrep.parts.extraction import whole_parts
    from classrep.parts.pages import INDEX, page_names
    from classrep.parts.picks import Picks

    if parts.is_dir() or parts.suffix == ".part":
        if not images:
            raise ClassrepError("Extracted parts hold no images. Give some to show them on, with --images.")
        shown = load_library(parts)
    else:
        picks = Picks.load(parts)
        shown = whole_parts(Source(picks.source, size=picks.size, weights=run.weights), picks.parts)[1]
        images = [picks.images, *(images or ())]
    output.mkdir(parents=True, exist_ok=True)
    for name in (INDEX, *page_names(shown)):
        check_output(output / name, force=force)
        spare_inputs(output / name, [parts])
    with run.over() as settings:
        pages = part_pages(shown, layout.of(images), reading=reading_of(pixels), settings=settings)
    for name, page in pages.items():
        with replacing(output / name) as stream:
            stream.write(page.encode(errors="replace"))
    say(f"Wrote pages for {counted(len(shown), 'part')}. Open {output / INDEX}.")


def extract(
    picks_file: Annotated[Path, Argument(metavar="PICKS", help="A file from `parts find`.")],
    output: Folder,
    images: ImagesOption = None,
    method: Method = "budget",
    budget: Budget = 0.045,
    complex: Annotated[bool, Option("--complex", help="Also drop weak connections between the kept neurons.")] = False,
    steps: Steps = 800,
    seed: Seed = 0,
    force: o.Force = False,
    *,
    layout: o.Layout,
    pixels: o.Pixels,
    run: o.Run,
) -> None:
    """Copy each part into a small network of its own, as a .part file in a folder."""
    from classrep.parts import Recipe, Source, extract_parts, save_library
    from classrep.parts.part import library_paths
    from classrep.parts.picks import Picks

    picks, recipe = Picks.load(picks_file), Recipe(method, budget, complex, steps, seed)
    library_paths((pick.name for pick in picks.parts), output, force=force)
    source = Source(picks.source, size=picks.size, weights=run.weights)
    donors_and_more, reading = layout.of([picks.images, *(images or ())]), reading_of(pixels)
    with run.over() as settings:
        parts = extract_parts(source, picks.parts, donors_and_more, recipe=recipe, reading=reading, settings=settings)
    save_library(parts, output, force=force)
    print_parts(parts)
    say(f"Wrote {counted(len(parts), 'part')} to {output}.")


def print_parts(parts: Sequence[Part]) -> None:
    rows = (
        [p.name, len(p.pick.neurons), f"{p.circuit.parameters:,}", "-" if p.fidelity is None else f"{p.fidelity:.2f}"]
        for p in parts
    )
    table(["part", "neurons", "parameters alone", "correlation with the original"], rows)
