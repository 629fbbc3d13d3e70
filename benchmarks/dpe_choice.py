"""Measure what the choice of neurons is worth: `python benchmarks/dpe_choice.py FOLDER`.

FOLDER holds the class folders that dpe_data.py names. Each target is learned from 25 + 25 images, on the source's own
neurons with nothing pruned, so that only the choice differs. Figures are means and standard errors over all runs.
"""

from __future__ import annotations

import argparse
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from dpe_data import DONORS, Pools, standard_error
from torch.nn import functional

from classrep import Item, Settings
from classrep.cli.terminal import table
from classrep.images.reading import Reading
from classrep.model.heads.trained import scores_of
from classrep.parts import Source, cores, find_parts
from classrep.parts.networks import BANDS
from classrep.parts.pictures import Pictures
from classrep.parts.training import Branch, train_layers

SETTINGS = Settings(threads=1, cache=False)
DEEPER_LAYER = "layer4.0"
RANDOM_DRAWS = 3


def measured(source: Source, items: Sequence[Item]) -> dict[str, np.ndarray]:
    """Give each layer's (images, neurons, 1 + BANDS) peaks and bands, as a model of parts measures them."""
    circuit, nodes = source.circuit([source.part_layer, DEEPER_LAYER])
    pixels = Pictures.load(items, source.origin.size, Reading(), SETTINGS).pixels
    runs = cores.each(lambda batch: circuit.run(source.origin.normalise(batch), nodes.values()), pixels.split(32))
    found = {}
    for layer, node in nodes.items():
        maps = torch.cat([values[node] for values in runs])
        pooled = [functional.adaptive_max_pool2d(maps, 1), functional.adaptive_avg_pool2d(maps, (BANDS, 1))]
        found[layer] = torch.cat(pooled, dim=2)[..., 0].numpy()
    return found


def accuracy(train: np.ndarray, labels: np.ndarray, test: np.ndarray, truth: np.ndarray) -> float:
    """Train the final layer, and give the mean of the two classes' accuracies."""
    train, test = train.reshape(len(train), -1), test.reshape(len(test), -1)
    layers = train_layers(train, labels, [Branch(range(train.shape[1]))], 2, seed=0)
    answers = scores_of(layers, test).argmax(axis=1)
    return 100 * np.mean([(answers[truth == label] == label).mean() for label in (0, 1)])


def one_target(pools: Pools, source: Source, target: str, counts: Sequence[int], seeds: int) -> dict[object, list]:
    test, layer, found = pools.test_set(target), source.part_layer, defaultdict(list)
    on_test, truth = measured(source, test), np.array([item.label == target for item in test], np.int64)
    for seed in range(seeds):
        train, rng = pools.training_set(target, 25, seed), random.Random(f"{target} {seed}")
        on_train, labels = measured(source, train), np.array([item.label == target for item in train], np.int64)
        for name, values in on_train.items():
            found[name].append(accuracy(values, labels, on_test[name], truth))
        for count in counts:
            picks = find_parts(source, pools.donors(target), task=train, neurons=count, settings=SETTINGS)
            chosen = [neuron for pick in picks for neuron in pick.neurons]
            drawn = [rng.sample(range(on_train[layer].shape[1]), len(chosen)) for _ in range(RANDOM_DRAWS)]
            own, *others = (
                accuracy(on_train[layer][:, neurons], labels, on_test[layer][:, neurons], truth)
                for neurons in (chosen, *drawn)
            )
            found[count].append((own, np.mean(others)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--counts", nargs="+", type=int, default=[8, 40], help="neurons a donor")
    args = parser.parse_args()
    pools, source, rows = Pools.of(args.folder), Source(), []
    with cores.using(1):
        runs = [one_target(pools, source, target, args.counts, args.seeds) for target in DONORS]
    for count in args.counts:
        chosen, drawn = np.concatenate([run[count] for run in runs]).T
        rows.append([f"--count {count}", *map(standard_error, (chosen, drawn, chosen - drawn))])
    for layer in (source.part_layer, DEEPER_LAYER):
        rows.append([f"all of {layer}", standard_error(np.concatenate([run[layer] for run in runs])), "", ""])
    table(["", "chosen", "random", "lead"], rows)


if __name__ == "__main__":
    main()
