"""The `parts` commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from classrep.cli import options as o
from classrep.cli.reports import print_outlook
from classrep.cli.terminal import counted, print_json, say, table
from classrep.errors import ClassrepError
from classrep.files import check_output, replacing

if TYPE_CHECKING:
    from classrep.classifier import Classifier
    from classrep.features.embedder import Settings
    from classrep.images.item import Item
    from classrep.parts import Part, Recipe

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Find parts in a network, and learn classes from them.")

Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write in.")]
ImagesOption = Annotated[list[str] | None, Option("--images", metavar="PATH", help="Unlabelled images to use too.")]
Donors = Annotated[str | None, Option(metavar="DIR", help="Class folders to find and extract parts from.")]
Library = Annotated[list[Path] | None, Option("--parts", metavar="PATH", help="Extracted parts: a folder or a file.")]
Sources = Annotated[list[str] | None, Option(metavar="NETWORK", help="A timm network to take parts from. Repeat it.")]
Layers = Annotated[list[str] | None, Option(metavar="NAME", help="A layer to look in. Repeat it.")]
Count = Annotated[int, Option(help="How many neurons to keep for each donor class.")]
Budget = Annotated[float, Option(help="The share of the source's parameters that the parts may keep.")]
Steps = Annotated[int, Option(help="How long to repair the parts against their source.")]
Seed = Annotated[int, Option(help="Seeds the repair and the training.")]
Mode = Annotated[str, Option(help="auto shares layers between parts of one source; seq keeps every part apart.")]
Keep = Annotated[Path | None, Option(metavar="DIR", help="Also save the parts from --donors in this folder.")]


@app.command()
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
    threads: o.Threads = None,
    weights: o.WeightsFolder = None,
    strict: o.Strict = False,
) -> None:
    """Rank the neurons that act as parts of donor classes, and write them to a JSON file."""
    check_output(output, force=force)
    from classrep.parts import Pick, Source, find_parts
    from classrep.parts.extraction import whole_parts
    from classrep.parts.picks import Picks

    network = Source(source, size=size, weights=weights)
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
        with o.running(None, True, threads, "cpu", weights, strict) as settings:
            picks = find_parts(
                network, donors, others=others or (), layers=layer or (), neurons=count, settings=settings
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


@app.command()
def show(
    parts: Annotated[Path, Argument(metavar="PARTS", help="A file from `parts find`, or extracted parts.")],
    output: Folder,
    images: ImagesOption = None,
    force: o.Force = False,
    threads: o.Threads = None,
    weights: o.WeightsFolder = None,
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
        shown = whole_parts(Source(picks.source, size=picks.size, weights=weights), picks.parts)[1]
        images = [picks.images, *(images or ())]
    with o.running(None, True, threads, "cpu", weights, strict=False) as settings:
        pages = part_pages(shown, images, settings=settings)
    output.mkdir(parents=True, exist_ok=True)
    for name in pages:
        check_output(output / name, force=force)
    for name, page in pages.items():
        with replacing(output / name) as stream:
            stream.write(page.encode(errors="replace"))
    say(f"Wrote pages for {counted(len(shown), 'part')}. Open {output / 'index.html'}.")


@app.command()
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
    threads: o.Threads = None,
    weights: o.WeightsFolder = None,
    strict: o.Strict = False,
) -> None:
    """Cut parts out as small networks, into a library folder."""
    from classrep.parts import Recipe, Source, extract_parts, save_library
    from classrep.parts.part import library_paths
    from classrep.parts.picks import Picks

    picks, recipe = Picks.load(picks_file), Recipe(method, budget, complex, steps, seed)
    library_paths((pick.name for pick in picks.parts), output, force=force)
    source = Source(picks.source, size=picks.size, weights=weights)
    with o.running(None, True, threads, "cpu", weights, strict) as settings:
        parts = extract_parts(source, picks.parts, [picks.images, *(images or ())], recipe=recipe, settings=settings)
    save_library(parts, output, force=force)
    _print_parts(parts)
    say(f"Wrote {counted(len(parts), 'part')} to {output}.")


@app.command()
def learn(
    data: o.Data,
    output: o.Output,
    donors: Donors = None,
    library: Library = None,
    source: Sources = None,
    size: o.Size = None,
    layer: Layers = None,
    count: Count = 40,
    images: ImagesOption = None,
    budget: Budget = 0.045,
    steps: Steps = 800,
    keep: Keep = None,
    mode: Mode = "auto",
    seed: Seed = 0,
    force: o.Force = False,
    no_cache: o.NoCache = False,
    threads: o.Threads = None,
    device: o.Device = "cpu",
    weights: o.WeightsFolder = None,
    strict: o.Strict = False,
) -> None:
    """Learn the classes of DATA as a small network made of parts."""
    check_output(output, force=force)
    from classrep import parts as dpe
    from classrep.images.find import labelled
    from classrep.parts.composition import check_mode

    check_mode(mode)
    items, recipe = labelled(data), dpe.Recipe(budget=budget, steps=steps, seed=seed)
    with o.running(None, no_cache, threads, device, weights, strict) as settings:
        parts = _gather(items, donors, library, source, size, layer, count, images, keep, force, recipe, settings)
        model = dpe.learn(items, parts, mode=mode, recipe=recipe, settings=settings)
    _finish(model, parts, output, force)


@app.command()
def extend(
    network: Annotated[Path, Argument(metavar="NETWORK", help="A model from `parts learn`, or a timm checkpoint.")],
    data: Annotated[str, Argument(metavar="DATA", help="Class folders: the new class, and a few of each old one.")],
    output: o.Output,
    arch: Annotated[str | None, Option(metavar="NAME", help="The checkpoint's timm architecture.")] = None,
    arch_size: Annotated[int | None, Option(metavar="PX", help="The checkpoint's input size, if not timm's.")] = None,
    old: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="The checkpoint's classes, in order. Repeat it.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="The new class, if the checkpoint's are the others in sorted order.")
    ] = None,
    form: Annotated[str, Option(help="reduced or complete: whether the old scores get a new layer.")] = "reduced",
    donors: Donors = None,
    library: Library = None,
    source: Sources = None,
    size: o.Size = None,
    layer: Layers = None,
    count: Count = 40,
    images: ImagesOption = None,
    budget: Budget = 0.045,
    steps: Steps = 800,
    keep: Keep = None,
    mode: Mode = "auto",
    seed: Seed = 0,
    force: o.Force = False,
    no_cache: o.NoCache = False,
    threads: o.Threads = None,
    device: o.Device = "cpu",
    weights: o.WeightsFolder = None,
    strict: o.Strict = False,
) -> None:
    """Add a class to a trained network, using parts."""
    check_output(output, force=force)
    from classrep import parts as dpe
    from classrep.classifier import Classifier
    from classrep.images.find import labelled
    from classrep.images.item import class_name
    from classrep.parts.composition import check_mode
    from classrep.parts.learning import base_of, check_extension

    check_mode(mode)
    items, recipe = labelled(data), dpe.Recipe(budget=budget, steps=steps, seed=seed)
    if arch is None and network.suffix != ".crl":
        raise ClassrepError(f"{network} isn't a .crl model. If it is a timm checkpoint, name its network with --arch.")
    if arch is None:
        base = base_of(Classifier.load(network))
    elif old or label:
        names = old or sorted({str(item.label) for item in items} - {class_name(label)})
        base = dpe.base_from_module(dpe.load_checkpoint(network, arch), names, size=arch_size)
    else:
        raise ClassrepError("A checkpoint doesn't name its classes. Give the new one as --label, or each old --class.")
    check_extension(base, items, form)
    with o.running(None, no_cache, threads, device, weights, strict) as settings:
        parts = _gather(items, donors, library, source, size, layer, count, images, keep, force, recipe, settings)
        model = dpe.extend(base, items, parts, form=form, mode=mode, recipe=recipe, settings=settings)
    _finish(model, parts, output, force)


def _gather(
    items: Sequence[Item],
    donors: str | None,
    library: list[Path] | None,
    sources: list[str] | None,
    size: int | None,
    layers: list[str] | None,
    count: int,
    images: list[str] | None,
    keep: Path | None,
    force: bool,
    recipe: Recipe,
    settings: Settings,
) -> list[Part]:
    from classrep.parts import Source, borrow_parts, load_library, save_library
    from classrep.parts.source import DEFAULT_SOURCE

    if settings.device != "cpu":
        raise ClassrepError("Parts are small, and are learned on the CPU. Leave out --device.")
    if not donors and not library:
        raise ClassrepError("There are no parts to learn from. Give --donors, or extracted --parts.")
    parts = load_library(*library or ())
    if donors:
        if keep and not force and any(keep.glob("*.part")):
            raise ClassrepError(f"{keep} already holds parts. Choose another folder, or pass --force to replace them.")
        networks = [Source(name, size=size, weights=settings.weights) for name in sources or [DEFAULT_SOURCE]]
        borrowed = borrow_parts(
            donors,
            items,
            sources=networks,
            layers=layers or (),
            neurons=count,
            unlabelled=images or (),
            recipe=recipe,
            settings=settings,
        )
        if keep:
            save_library(borrowed, keep, force=force)
        parts += borrowed
    return parts


def _print_parts(parts: Sequence[Part]) -> None:
    rows = (
        [p.name, len(p.pick.neurons), f"{p.graph.parameters:,}", "-" if p.fidelity is None else f"{p.fidelity:.2f}"]
        for p in parts
    )
    table(["part", "neurons", "parameters alone", "correlation with the source"], rows)


def _finish(model: Classifier, parts: Sequence[Part], output: Path, force: bool) -> None:
    model.save(output, overwrite=force)
    info, sources = model.info(), sum(origin.parameters for origin in {part.origin for part in parts})
    _print_parts(parts)
    say()
    say(f"{info['head']}: {info['parameters']:,} parameters. The parts' sources have {sources:,}.")
    print_outlook(output, info)
