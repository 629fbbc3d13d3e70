"""Reproduce the CRL paper's tables: `python benchmarks/crl_paper.py --source FOLDER TARGET...`.

Each TARGET holds `train/` and `test/`. The source is a folder of class folders that stands for ImageNet.
`--tables` picks some. Table XIV needs the paper's own data as a TARGET to be comparable.
"""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from classrep import Classifier, Settings, feature_space
from classrep.analysis.gap import Domain, domain_gap
from classrep.analysis.recognition import with_source
from classrep.cli.terminal import table
from classrep.features.embedded import Embedded
from classrep.features.embedder import Embedder
from classrep.features.presets import PAPER_LAYER
from classrep.features.space import FeatureSpace
from classrep.judging import evaluate_embedded
from classrep.model.algebra import lengths
from classrep.model.bank import Row
from classrep.model.storing import flatten
from classrep.sources.find import labelled

# Table VII's Keras names, in timm.
LAYERS = {
    "conv2d_10": "Mixed_5b.branch3x3dbl_2.conv",
    "conv2d_20": "Mixed_5d.branch1x1.conv",
    "conv2d_30": "Mixed_6a.branch3x3dbl_3.conv",
    "conv2d_40": "Mixed_6b.branch_pool.conv",
    "conv2d_50": "Mixed_6c.branch_pool.conv",
    "conv2d_60": "Mixed_6d.branch_pool.conv",
    "conv2d_70": "Mixed_6e.branch_pool.conv",
    "conv2d_80": "Mixed_7b.branch3x3_2b.conv",
    "conv2d_90": "Mixed_7c.branch3x3dbl_1.conv",
    "conv2d_94": PAPER_LAYER,
    "mixed10": "Mixed_7c",
    "avg-pool": "output",
}
TABLES = ("IV", "VI", "VII", "VIII", "IX", "X", "XI", "XII", "XIV")
PAPER = feature_space("paper")


def raw(name: str, **options: object) -> FeatureSpace:
    """Give a network's own activations, unscaled, as the paper uses them."""
    (network,) = feature_space(name, weights=args.weights, **options).backbones
    return FeatureSpace.of(replace(network, taps=tuple(replace(tap, length=None) for tap in network.taps)))


def settings(*, cached: bool = True) -> Settings:
    return Settings(cache=cached and args.cache, device=args.device, weights=args.weights)


@cache
def embedded(space: FeatureSpace, folder: Path) -> list[Embedded]:
    return [r for r in Embedder(space, settings()).stream(labelled(folder)) if r.error is None]


def model_of(
    space: FeatureSpace, results: list[Embedded], *, shots: int | None = None, head: str = "cosine"
) -> Classifier:
    by_class: dict[str, list[Embedded]] = {}
    for result in sorted(results, key=lambda result: result.id):
        by_class.setdefault(result.item.label, []).append(result)
    model = Classifier(space, head=head)
    return model.with_bank(model.bank.add(Row.of(result) for own in by_class.values() for result in own[:shots]))


def tops(model: Classifier, results: list[Embedded]) -> str:
    found = evaluate_embedded(model.contents, results, [], 0.95)
    return " / ".join(f"{100 * rate:.1f}" for rate in (found.top1, found.top2, found.top5))


def score(space: FeatureSpace, folder: Path, **options: object) -> str:
    return tops(model_of(space, embedded(space, folder / "train"), **options), embedded(space, folder / "test"))


def show(title: str, rows: dict[str, object]) -> None:
    """Print a row for each function of a target folder."""
    print(f"\n{title}", flush=True)
    table(["", *(t.name for t in args.targets)], [[name, *map(cell, args.targets)] for name, cell in rows.items()])


def table_iv() -> None:
    for name in ("paper", "default"):
        space, head = feature_space(name), Classifier(name).head
        source = model_of(space, embedded(space, args.source), head=head)
        gaps = {t: domain_gap(source, model_of(space, embedded(space, t / "train"), head=head)) for t in args.targets}
        own = Domain.of(source)
        show(
            f"Tables IV and V, {name}: source median {own.median:.3f}, accuracy {own.expected_accuracy:.1%}",
            {
                "median similarity": lambda t, g=gaps: f"{g[t].target.median:.3f}",
                "KS to the source": lambda t, g=gaps: f"{g[t].ks:.3f}",
                "mean group similarity": lambda t, g=gaps: f"{g[t].target.group_similarity.mean():.3f}",
                "expected accuracy": lambda t, g=gaps: f"{g[t].target.expected_accuracy:.1%}",
                "correlation of the two": lambda t, g=gaps: f"{g[t].target.correlation or np.nan:.2f}",
                "verdict": lambda t, g=gaps: g[t].verdict,
                f"KS to {args.targets[0].name}": lambda t, s=space: "{:.3f}".format(
                    domain_gap(*(model_of(s, embedded(s, each / "train")) for each in (args.targets[0], t))).ks
                ),
            },
        )


def table_vi() -> None:
    wide = raw(args.resnet, layer="layer4.2.conv3", pool="none")
    show("Table VI: top-1 / 2 / 5", {"Inception-V3": lambda t: score(PAPER, t), args.resnet: lambda t: score(wide, t)})
    embedded.cache_clear()


def table_vii() -> None:
    """Twelve layers are too much to keep, so sums are made, and tests scored, as the features stream by."""
    space = raw("inception_v3.tv_in1k", layer=list(LAYERS.values()), pool="none")
    embedder, folder = Embedder(space, settings(cached=False)), args.targets[0]
    train, edges = labelled(folder / "train"), np.cumsum([tap.width for tap in space.taps])[:-1]
    names = sorted({item.label for item in train})
    sums = np.zeros((len(names), space.width), np.float32)
    for result in embedder.stream(train):
        sums[names.index(result.item.label)] += result.features
    means = [block / lengths(block)[:, None] for block in np.split(sums, edges, axis=1)]
    right = [
        [
            names[(m @ q).argmax()] == r.item.label
            for m, q in zip(means, np.split(np.float32(r.features), edges), strict=True)
        ]
        for r in embedder.stream(labelled(folder / "test"))
    ]
    print(f"\nTable VII, on {folder.name}")
    rows = zip(LAYERS, space.taps, np.mean(right, axis=0), strict=True)
    table(["layer", "features", "top-1"], [[name, tap.width, f"{100 * rate:.1f}"] for name, tap, rate in rows])


def table_viii() -> None:
    def pooled(pool: str, folder: Path) -> str:
        (network,) = PAPER.backbones
        space = FeatureSpace.of(replace(network, taps=(replace(network.taps[0], pool=pool, window=2),)))
        train, test = (embedded(PAPER, folder / split) for split in ("train", "test"))
        if pool == "avg":
            train, test = (
                [
                    replace(r, features=np.float32(r.features).reshape(192, 4, 2, 4, 2).mean(axis=(2, 4)).ravel())
                    for r in rs
                ]
                for rs in (train, test)
            )
        return tops(model_of(space, train), test)

    rows = {pool: lambda t, p=pool: pooled(p, t) for pool in ("avg", "min", "max")}
    show("Table VIII: top-1 / 2 / 5", {"none": lambda t: score(PAPER, t)} | rows)


def table_ix() -> None:
    rows = {str(n or "all"): lambda t, n=n: score(PAPER, t, shots=n) for n in args.shots or (1, 2, 3, 5, 10, 20, None)}
    show("Tables IX and XIII: top-1 / 2 / 5 by images a class", rows)


def table_x() -> None:
    train, test = (labelled(args.targets[0] / split) for split in ("train", "test"))
    names = sorted(np.random.default_rng(0).permutation(sorted({item.label for item in train}))[: args.tuned_classes])
    train, test = ([item for item in items if item.label in names] for items in (train, test))
    start = time.perf_counter()
    top1 = Classifier("paper", settings=settings(cached=False)).fit(train).evaluate(test).top1
    rows = [["representatives", f"{time.perf_counter() - start:.0f}", f"{100 * top1:.1f}"]]

    def tensors(items: list) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = np.stack(
            [Image.open(i.path).convert("RGB").resize((299, 299), Image.Resampling.BICUBIC) for i in items]
        )
        return torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1, torch.tensor([names.index(i.label) for i in items])

    torch.manual_seed(0)
    network = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=len(names))
    start, optimiser = time.perf_counter(), torch.optim.AdamW(network.parameters(), 2e-4)
    (images, labels), (queries, truth) = tensors(train), tensors(test)
    for _ in range(args.epochs):
        for batch in torch.randperm(len(labels)).tensor_split(max(1, len(labels) // 16)):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimiser.step()
    with torch.inference_mode():
        answers = torch.cat([network.eval()(batch).argmax(dim=1) for batch in queries.split(16)])
    top1 = (answers == truth).float().mean()
    rows.append([f"fine-tuning, {args.epochs} epochs", f"{time.perf_counter() - start:.0f}", f"{100 * top1:.1f}"])
    print(f"\nTable X, on {len(names)} classes of {args.targets[0].name}")
    table(["", "seconds", "top-1"], rows)


def table_xi() -> None:
    from peers import logistic_regression, unit

    def linear(folder: Path) -> str:
        space = feature_space("mobilenetv2_100.ra_in1k", weights=args.weights)
        train, test = (
            (unit(np.float32([r.features for r in results])), [r.item.label for r in results])
            for results in (embedded(space, folder / "train"), embedded(space, folder / "test"))
        )
        return f"{100 * logistic_regression(*train).score(*test):.1f}"

    def megabytes(folder: Path) -> str:
        model, arrays = model_of(PAPER, embedded(PAPER, folder / "train")).fitted, {}
        flatten(model.heads, "heads", arrays)
        return f"{sum(array.nbytes for array in arrays.values()) / len(model.labels) / 1e6:.3f}"

    rows = {"paper": lambda t: score(PAPER, t).split()[0], "MobileNetV2, logistic regression": linear}
    show("Table XI: top-1", rows | {"paper: MB a class": megabytes})


def table_xii() -> None:
    source = model_of(PAPER, embedded(PAPER, args.source))

    def both(folder: Path) -> str:
        target = model_of(PAPER, embedded(PAPER, folder / "train"))
        return tops(with_source(target, source), embedded(PAPER, folder / "test"))

    show("Table XII: top-1 / 2 / 5", {"T=>T": lambda t: score(PAPER, t), "T=>S+T": both})


def table_xiv() -> None:
    space = raw("vgg19.tv_in1k", layer="features.34", pool="none") if args.vgg else PAPER
    rows = {f"up to {n} a class": lambda t, n=n: score(space, t, shots=n) for n in (3, 50)}
    show(f"Table XIV's protocol, with {space.backbones[0].name}: top-1 / 2 / 5", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", type=Path)
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--resnet", default="resnet101.tv_in1k", help="for Table VI")
    parser.add_argument("--vgg", action=argparse.BooleanOptionalAction, default=True, help="VGG-19 for Table XIV")
    parser.add_argument("--shots", nargs="+", type=int, help="images a class, for Tables IX and XIII")
    parser.add_argument("--tuned-classes", type=int, default=10, help="for Table X")
    parser.add_argument("--epochs", type=int, default=3, help="for Table X")
    parser.add_argument("--cache", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", type=Path)
    args = parser.parse_args()
    for number in args.tables:
        globals()[f"table_{number.lower()}"]()
