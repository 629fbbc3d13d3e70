"""Reproduce the DPE paper's Table 1 and Fig. 4: `python benchmarks/dpe_paper.py FOLDER --figure FILE.png`.

FOLDER holds the class folders that dpe_data.py names. Figures are means and standard deviations over seeds, which
draw the training images and seed all training. Each seed's parts are found once, from its 25 + 25 images.
"""

from __future__ import annotations

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import dpe_baselines as rivals
import numpy as np
import torch
from dpe_data import DONORS, EIGHT, Pools, at_random, standard_error
from matplotlib.figure import Figure

from classrep import Classifier, Item, Settings, feature_space
from classrep.cli.terminal import table
from classrep.features.cpu import CpuRunner
from classrep.parts import Part, Recipe, Source, base_from_module, borrow_parts, extend, extract_parts, learn
from classrep.parts.extraction import whole_parts
from classrep.parts.pictures import Pictures
from classrep.parts.repair import correlations
from classrep.parts.sharing import share

SETTINGS = Settings(threads=1, cache=False)
# By (task, images a class) and method: for each seed, each class's accuracy by iteration.
curves: dict[tuple[str, int], dict[str, list[dict[int, dict[str, float]]]]] = defaultdict(lambda: defaultdict(list))
facts: dict[str, list[float]] = defaultdict(list)


def record(task: str, count: int, method: str, curve: rivals.Curve, test: list[Item]) -> None:
    truth = np.array([item.label for item in test])
    by_step = {
        step: {n: 100 * (found[truth == n] == n).mean() for n in np.unique(truth)} for step, found in curve.items()
    }
    curves[task, count][method].append(by_step)


def watched(build: Callable[..., Classifier], test: list[Item]) -> tuple[Classifier, rivals.Curve]:
    scorers = {}
    model = build(watch=scorers.__setitem__, settings=SETTINGS)
    features, names = model.embed(test).features, np.array(model.fitted.labels)
    return model, {step: names[score(features).argmax(axis=1)] for step, score in scorers.items()}


def speedup(model: Classifier, source: Source) -> float:
    """Compare their CPU time in ONNX Runtime, on one thread and at one input size, taking turns."""
    size = source.origin.size
    spaces, spent = (model.space, feature_space(source.origin.name, size=size)), [[], []]
    runs = [[CpuRunner(space).open(backbone, 1) for backbone in space.backbones] for space in spaces]
    images = [np.zeros((size, size, 3), np.uint8)]
    for turn in range(10):
        for _ in range(30):
            start = time.process_time()
            for run in runs[turn % 2]:
                run(images)
            spent[turn % 2].append(time.process_time() - start)
    return np.median(spent[1]) / np.median(spent[0])


def one_class(pools: Pools, source: Source, target: str, counts: list[int], seed: int) -> list[Part]:
    train, test, donors = pools.training_set(target, 25, seed), pools.test_set(target), pools.donors(target)
    recipe, start = Recipe(seed=seed), time.process_time()
    parts = borrow_parts(donors, train, sources=[source], recipe=recipe, settings=SETTINGS)
    model = learn(train, parts, recipe=recipe, settings=SETTINGS)
    facts["all: CPU seconds to find, extract and learn"].append(time.process_time() - start)
    facts["all: % of the source's parameters"].append(share_of(model, source))
    facts[f"{target}: expected accuracy"].append(100 * model.info()["expected_accuracy"])
    facts["all: times the source's speed"].append(speedup(model, source))
    pixels, wholes = (
        Pictures.load(test, source.origin.size, model.space.reading, SETTINGS).pixels,
        whole_parts(source, [p.pick for p in parts])[1],
    )
    each = [correlations(part.maps(pixels), whole.maps(pixels)) for part, whole in zip(parts, wholes, strict=True)]
    facts[f"{target}: mean correlation with the source's neurons"].append(float(torch.cat(each).mean()))
    facts[f"{target}: that of the worst part"].append(float(min(own.mean() for own in each)))

    for count in counts:
        train = pools.training_set(target, count, seed)
        split = rivals.Split.of(source, train, test)
        for method, mode in (("ShaDPE", "auto"), ("SeqDPE", "seq")):
            model, curve = watched(lambda t=train, m=mode, **more: learn(t, parts, mode=m, recipe=recipe, **more), test)
            record(target, count, method, curve, test)
            if count == 25 and target == "bus":
                facts[f"bus: parameters of {method}"].append(model.info()["parameters"])
        record(
            target,
            count,
            "whole source, linear head",
            rivals.answers_of(rivals.with_linear_head(source, split), split),
            test,
        )
        if count == 25:
            record(
                target, count, "same architecture from scratch", rivals.small_from_scratch(share(parts), split), test
            )
        if target == "bus":
            record(target, count, "fine-tuning", rivals.fine_tuned(source, split), test)
            record(target, count, "end to end", rivals.from_scratch(source, split), test)
        if count == 25:
            width = len(wholes[0].circuit.neurons(wholes[0].node))
            picks = at_random([part.pick for part in parts], width, random.Random(f"{target} {seed}"))
            others = extract_parts(source, picks, donors + train, recipe=recipe, settings=SETTINGS)
            model, curve = watched(lambda t=train, o=others, **more: learn(t, o, recipe=recipe, **more), test)
            record(target, count, "random neurons", curve, test)
            facts["all: % of the source's parameters, random neurons"].append(share_of(model, source))
    return parts


def share_of(model: Classifier, source: Source) -> float:
    return 100 * model.info()["parameters"] / source.origin.parameters


def ninth_class(pools: Pools, source: Source, parts: list[Part], seed: int) -> None:
    rng, test = random.Random(seed), [item for name in (*EIGHT, "bus") for item in pools.test[name]]
    old = rivals.Split.of(source, [item for name in EIGHT for item in pools.train[name]], test)
    network, origin = rivals.with_linear_head(source, old), source.origin
    base = base_from_module(network, old.names, size=origin.size, mean=origin.mean, std=origin.std)
    train = [item for name in EIGHT for item in rng.sample(pools.train[name], 25)]
    train += pools.training_set("bus", 25, seed)[:25]
    split = rivals.Split.of(source, train, test)
    record("8 + bus", 25, "the 8-class network", rivals.answers_of(network, old), test)
    for method, form in (("Reduced-FC", "reduced"), ("Complete-FC", "complete")):
        _, curve = watched(
            lambda f=form, **more: extend(base, train, parts, form=f, recipe=Recipe(seed=seed), **more), test
        )
        record("8 + bus", 25, method, curve, test)
        means = {step: np.mean(list(each.values())) for step, each in curves["8 + bus", 25][method][-1].items()}
        unsettled = [step for step, mean in means.items() if abs(mean - means[max(means)]) > 1]
        facts[f"{method}: iterations to stay within a point of its end"].append(max(unsettled, default=0) + 1)
    record(
        "8 + bus",
        25,
        "whole source, linear head",
        rivals.answers_of(rivals.with_linear_head(source, split), split),
        test,
    )
    record("8 + bus", 25, "fine-tuning", rivals.fine_tuned(source, split), test)
    record("8 + bus", 25, "end to end", rivals.from_scratch(source, split), test)


def spread(values: list[float], digits: int = 1) -> str:
    return f"{np.mean(values):,.{digits}f} ± {np.std(values, ddof=len(values) > 1):.{digits}f}"


def accuracies(method: str) -> np.ndarray:
    """Give a method's final accuracy for each target and seed."""
    return np.array([np.mean([*run[max(run)].values()]) for name in DONORS for run in curves[name, 25][method]])


def report() -> None:
    for (task, count), methods in curves.items():
        print(f"\n{task}, {count} images a class")
        ends = {method: [run[max(run)] for run in runs] for method, runs in methods.items()}
        if task == "8 + bus":
            rows = [
                [method, *(f"{np.mean([run[name] for run in runs]):.1f}" for name in EIGHT)]
                + [spread([np.mean([run[name] for name in names]) for run in runs]) for names in (EIGHT, ["bus"])]
                for method, runs in ends.items()
            ]
            table(["", *EIGHT, "old classes", "bus"], rows)
        else:
            table(
                ["", "accuracy"],
                [[m, spread([np.mean(list(run.values())) for run in runs])] for m, runs in ends.items()],
            )
    print("\nAll targets, 25 images a class: means and standard errors")
    runs = {method: accuracies(method) for method in curves["horse", 25]}
    rows = [[method, standard_error(own), standard_error(runs["ShaDPE"] - own)] for method, own in runs.items()]
    table(["", "accuracy", "ShaDPE's lead"], rows)
    print()
    table(["", ""], [[name, spread(values, 3 if max(values) < 1 else 1)] for name, values in facts.items()])


def draw(path: Path) -> None:
    panels = [key for key in curves if "bus" in key[0]]
    figure, colours = Figure((3.4 * len(panels), 3.8), layout="constrained"), {}
    for axes, (task, count) in zip(figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True):
        for method, runs in curves[task, count].items():
            if len(runs[0]) > 1:
                means = [np.mean([list(run[step].values()) for run in runs]) for step in runs[0]]
                label = None if method in colours else method
                axes.plot(list(runs[0]), means, colours.setdefault(method, f"C{len(colours)}"), label=label)
        axes.set(title=f"{task}, {count} a class", xlabel="Iteration", ylim=(60, 100))
    figure.axes[0].set_ylabel("Mean test accuracy of a class, %")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--figure", type=Path, help="draw Fig. 4 here")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--counts", nargs="*", type=int, default=[75], help="images a class for bus, besides 25")
    args = parser.parse_args()
    torch.set_num_threads(1)
    pools, source = Pools.of(args.folder), Source()
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        ninth_class(pools, source, one_class(pools, source, "bus", [25, *args.counts], seed), seed)
        for target in DONORS:
            if target != "bus":
                one_class(pools, source, target, [25], seed)
        print(f"\nAfter {seed + 1} of {args.seeds} seeds")
        report()
        if args.figure:
            draw(args.figure)


if __name__ == "__main__":
    main()
