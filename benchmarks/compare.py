"""Run classrep beside the peer and the tuned peer: `python benchmarks/compare.py FOLDER...`.

Each FOLDER holds `train/` and `test/`. The clock covers fit plus predict, files to labels, with the networks
loaded and the feature cache off. Each contender gets a process of its own, so no thread pools overlap.
"""

from __future__ import annotations

import argparse
import json
import logging
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from peers import Peer, TunedPeer, logistic_regression
from support import Features, draw, fit_rows, recording

from classrep import Classifier, Settings
from classrep.cli.terminal import table
from classrep.sources.find import labelled
from classrep.threads import thread_count

PEERS = {"peer": Peer, "tuned-peer": TunedPeer}
DRAWS = 10


def measure(name: str, folders: list[Path], shots: list[int], keep: Path | None) -> dict[str, dict[str, float]]:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    peer = PEERS[name](thread_count()) if name in PEERS else None
    model = None if peer else Classifier(name, settings=Settings(cache=False))
    results = {}
    for folder in folders:
        train, test = labelled(folder / "train"), labelled(folder / "test")
        labels, truth = (np.array([item.label for item in items]) for items in (train, test))
        paths = [str(item.path) for item in train + test]
        if peer:
            peer.features(paths[:8])
            logistic_regression(np.eye(2), ["a", "b"])
            start = time.perf_counter()
            features = peer.features(paths)
            answers = logistic_regression(features[: len(train)], labels).predict(features[len(train) :])
        else:
            model.fit(train[:8]).predict(test[:8])
            start = time.perf_counter()
            with recording(model) as seen:
                answers = np.array([p.label for p in model.fit(folder / "train").predict(paths[len(train) :])])
        seconds = time.perf_counter() - start
        result = {"images": len(paths), "seconds": seconds, "all": float((answers == truth).mean())}
        if not peer:
            data = Features.of(seen, labels, truth)
            if keep:
                data.save(keep / f"{name}-{folder.name}.npz")
        for count in shots:
            scores = []
            for seed in range(DRAWS if count < np.unique(labels, return_counts=True)[1].max() else 1):
                rows = draw(labels, count, seed)
                if peer:
                    answers = logistic_regression(features[rows], labels[rows]).predict(features[len(train) :])
                else:
                    answers = np.array([p.label for p in fit_rows(model.space, data, rows)(data.test)])
                scores.append((answers == truth).mean())
            result[str(count)] = float(np.mean(scores))
        results[folder.name] = result
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--run", nargs="+", default=[*PEERS, "default", "fast"], help="peers and backbones")
    parser.add_argument("--shots", nargs="*", type=int, default=[5, 20], help="also fit this many images a class")
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument("--keep", type=Path, help="keep classrep's features in this folder, for honesty.py")
    args = parser.parse_args()

    results = {}
    for name in args.run:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[name] = pool.submit(measure, name, args.folders, args.shots, args.keep).result()
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))

    sets = [folder.name for folder in args.folders]
    speed = {
        name: sum(r["images"] for r in own.values()) / sum(r["seconds"] for r in own.values())
        for name, own in results.items()
    }
    peers = [name for name in PEERS if name in results]
    print("images/s")
    rows = [
        [name, *(f"{own[s]['images'] / own[s]['seconds']:.0f}" for s in sets), f"{speed[name]:.1f}"]
        + [f"{speed[name] / speed[peer]:.2f}x" for peer in peers]
        for name, own in results.items()
    ]
    table(["", *sets, "overall", *peers], rows)
    for count in ["all", *map(str, args.shots)]:
        print(f"\ntop-1, {count} images a class")
        top1 = {name: [100 * own[s][count] for s in sets] for name, own in results.items()}
        table(["", *sets, "mean"], [[name, *(f"{v:.1f}" for v in [*own, np.mean(own)])] for name, own in top1.items()])


if __name__ == "__main__":
    main()
