"""Run classrep beside the peer and the tuned peer: `python benchmarks/compare.py FOLDER...`.

Each FOLDER holds `train/` and `test/`. Fit and predict are timed apart, from files, with the networks loaded and
the feature cache off. The contenders take turns on each folder, so that a slow spell of the machine falls on all.
"""

from __future__ import annotations

import argparse
import json
import logging
import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from peers import Peer, TunedPeer, logistic_regression
from support import draw, features_of

from classrep import Classifier, Item, Settings
from classrep.cli.terminal import table
from classrep.model.answers import Question
from classrep.sources.find import labelled
from classrep.threads import thread_count

PEERS = {"peer": Peer, "peer-in-onnx": partial(TunedPeer, int8=False), "tuned-peer": TunedPeer}
DRAWS = 10


@cache
def loaded(name: str) -> Peer | TunedPeer | Classifier:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    return PEERS[name](thread_count()) if name in PEERS else Classifier(name, settings=Settings(cache=False))


def run_peer(name: str, train: list[Item], test: list[Item]) -> tuple[list[float], np.ndarray, Callable]:
    """Give the clock at the start, after fitting and after predicting; the answers; and a way to fit fewer rows."""
    peer, labels = loaded(name), np.array([item.label for item in train])
    peer.features([item.path for item in train[:8]])
    logistic_regression(np.eye(2), ["a", "b"])
    clock = [time.perf_counter()]
    head = logistic_regression(features := peer.features([item.path for item in train]), labels)
    clock.append(time.perf_counter())
    answers = head.predict(queries := peer.features([item.path for item in test]))
    clock.append(time.perf_counter())
    return clock, answers, lambda rows: logistic_regression(features[rows], labels[rows]).predict(queries)


def run_classrep(
    name: str, folder: Path, train: list[Item], test: list[Item]
) -> tuple[list[float], np.ndarray, Callable]:
    model = loaded(name)
    model.fit(train[:8]).predict(test[:8])
    clock = [time.perf_counter()]
    model.fit(folder / "train").info()
    clock.append(time.perf_counter())
    answers = np.array([each.label for each in model.predict([item.path for item in test])])
    clock.append(time.perf_counter())
    data = cache(partial(features_of, folder, name))

    def refit(rows: np.ndarray, *, every_look: bool = False) -> np.ndarray:
        question = Question(1, every_look=every_look)
        return np.array([each.label for each in data().fit(rows).predict(data().test, question)])

    return clock, answers, refit


def measure(name: str, folder: Path, shots: list[int]) -> dict[str, float]:
    train, test = labelled(folder / "train"), labelled(folder / "test")
    labels, truth = (np.array([item.label for item in items]) for items in (train, test))
    clock, answers, refit = run_peer(name, train, test) if name in PEERS else run_classrep(name, folder, train, test)
    fit, predict = 1000 * np.diff(clock) / [len(train), len(test)]
    result = {"fit": fit, "predict": predict, "all": (answers == truth).mean()}
    if shots and name not in PEERS:
        result["every look"] = (refit(np.arange(len(train)), every_look=True) == truth).mean()
    for count in shots:
        result[str(count)] = np.mean([refit(draw(labels, count, seed)) == truth for seed in range(DRAWS)])
    return result


def print_results(results: dict[str, dict[str, dict[str, float]]], shots: list[int]) -> None:
    sets = list(next(iter(results.values())))
    for step in ("fit", "predict"):
        print(f"\n{step}, milliseconds an image")
        times = {name: np.array([own[s][step] for s in sets]) for name, own in results.items()}
        peers = [name for name in PEERS if name in results]
        rows = [
            [name, *(f"{v:.2f}" for v in [*own, own.mean()]), *(f"{times[p].mean() / own.mean():.2f}x" for p in peers)]
            for name, own in times.items()
        ]
        table(["", *sets, "mean", *peers], rows)
    for key in ["all", "every look", *map(str, shots)]:
        print(f"\ntop-1: {key}")
        top1 = {name: [100 * own[s][key] for s in sets] for name, own in results.items() if key in own[sets[0]]}
        table(["", *sets, "mean"], [[name, *(f"{v:.1f}" for v in [*own, np.mean(own)])] for name, own in top1.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--run", nargs="+", default=["peer", "tuned-peer", "default", "fast"], help="peers and presets")
    parser.add_argument("--shots", nargs="*", type=int, default=[5], help="also fit this many images a class")
    parser.add_argument("--json", type=Path, help="write the results here")
    args = parser.parse_args()

    # Each contender has a process of its own, so that no thread pools overlap.
    processes = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in args.run}
    results = {name: {} for name in args.run}
    for folder in args.folders:
        for name, process in processes.items():
            results[name][folder.name] = process.submit(measure, name, folder, args.shots).result()
            print(
                folder.name,
                name,
                {k: round(float(v), 3) for k, v in results[name][folder.name].items()},
                file=sys.stderr,
            )
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    print_results(results, args.shots)


if __name__ == "__main__":
    main()
