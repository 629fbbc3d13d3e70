"""Several labels an image, beside the peer with one logistic regression a label.

python multi_label.py accuracy|later|export|speed FOLDER    FOLDER holds train.csv and test.csv.
python multi_label.py boxes FOLDER                          FOLDER holds class folders of crops, to paste into scenes.
"""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from peers import TunedPeer, logistic_regression
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score

from classrep import Classifier, Item, Settings, export_onnx
from classrep.features.runtime import open_session
from classrep.sources.find import labelled
from classrep.threads import thread_count

LATER, EACH, DRAWS = 3, 15, 5


def blank(**options: object) -> Classifier:
    return Classifier(task="multi-label", **options)


def splits(folder: Path) -> list[list[Item]]:
    steps = blank().steps
    return [steps.items(folder / f"{name}.csv") for name in ("train", "test")]


def marks(items: list[Item], labels: list[str]) -> np.ndarray:
    return np.array([[label in item.labels for label in labels] for item in items])


def answers(model: Classifier, items: list[Item], labels: list[str]) -> tuple[np.ndarray, np.ndarray]:
    found = model.predict([item.source for item in items])
    chances = np.array([[each.probabilities[label] for label in labels] for each in found])
    return chances, np.array([[label in each.labels for label in labels] for each in found])


def figures(shown: np.ndarray, chances: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Give the mean average precision, the macro F1, and the calibration error over ten bins of all the labels."""
    gaps = np.bincount((chances.ravel() * 10).astype(int).clip(max=9), (chances - shown).ravel())
    f1 = f1_score(shown, given, average="macro", zero_division=0)
    return np.array([100 * average_precision_score(shown, chances), 100 * f1, np.abs(gaps).sum() / shown.size])


def show(name: str, values: np.ndarray) -> None:
    print("{}: mean AP {:.1f}, macro F1 {:.1f}, calibration error {:.3f}".format(name, *values), flush=True)


def accuracy(folder: Path) -> None:
    train, test = splits(folder)
    labels = sorted(train[0].judged)
    for backbone in ("default", "fast"):
        model = blank(backbone=backbone).fit(train)
        show(backbone, figures(marks(test, labels), *answers(model, test, labels)))
        print(f"  its own estimate: mean AP {100 * model.info()['expected_mean_ap']:.1f}")
    for name, int8 in (("peer", False), ("tuned peer", True)):
        peer = TunedPeer(thread_count(), int8=int8)
        known, new = (peer.features([item.path for item in items]) for items in (train, test))
        heads = (logistic_regression(known, column) for column in marks(train, labels).T)
        chances = np.column_stack([head.predict_proba(new)[:, 1] for head in heads])
        show(name, figures(marks(test, labels), chances, chances >= 0.5))


def later(folder: Path) -> None:
    """Add labels from their own images alone, which the model of the other labels has never seen."""
    train, test = splits(folder)
    labels, trials = sorted(train[0].judged), []
    enough = [label for label, count in zip(labels, marks(train, labels).sum(axis=0), strict=True) if count >= EACH]
    for rng in map(np.random.default_rng, range(DRAWS)):
        new = rng.choice(enough, LATER, replace=False).tolist()
        old = [label for label in labels if label not in new]
        paths = {x: rng.permutation([each.path for each in train if x in each.labels])[:EACH].tolist() for x in new}
        rest = [item for item in train if not any(item.path in own for own in paths.values())]
        model = blank().fit([item.path for item in rest], [set(item.labels).difference(new) for item in rest])
        old = [label for label in old if label in model.classes]
        before = figures(marks(test, old), *answers(model, test, old))
        for label, own in paths.items():
            model.add(own, label=label)
        after, added = (figures(marks(test, each), *answers(model, test, each)) for each in (old, new))
        print(f"{', '.join(new)}: the old labels' mean AP moves by {after[0] - before[0]:+.2f}", end="")
        print(f" and their F1 by {after[1] - before[1]:+.2f}")
        trials.append(added)
    show("the new labels", np.mean(trials, axis=0))


def export(folder: Path) -> None:
    train, test = splits(folder)
    model = blank().fit(train)
    session, labels = open_session(export_onnx(model), threads=1), list(model.fitted.labels)
    images = (np.asarray(Image.open(item.path).convert("RGB")) for item in test)
    present = np.array([session.run(["present"], {"image": image})[0] for image in images])
    print(f"the same labels: {(present == answers(model, test, labels)[1]).all(axis=1).mean():.1%}")


def speed(folder: Path) -> None:
    """Time files to answers on all cores. The two take turns, and each one's median counts."""
    train, test = splits(folder)
    paths, peer = [item.path for item in test], TunedPeer(thread_count())
    model, weights = blank(settings=Settings(cache=False)).fit(train), np.ones((384, len(train[0].judged)), np.float32)
    runs = {"classrep": lambda: model.predict(paths), "tuned peer": lambda: peer.features(paths) @ weights}
    times = {name: [] for name in runs}
    for _ in range(3):
        for name, run in runs.items():
            start = np.array([time.perf_counter(), time.process_time()])
            run()
            times[name].append([time.perf_counter(), time.process_time()] - start)
    for name, own in times.items():
        wall, cpu = np.median(own, axis=0) / len(paths)
        print(f"{name}: {1 / wall:.1f} images a second, {1000 * cpu:.1f} ms of CPU an image")


def boxes(folder: Path) -> None:
    """Paste up to three small crops on a crop of another class, which isn't a label. No crop is used twice."""
    rng, crops = np.random.default_rng(1), {}
    for item in labelled(folder):
        crops.setdefault(item.label, []).append(item.path)
    crops = {label: rng.permutation(paths).tolist() for label, paths in crops.items()}
    largest = sorted(crops, key=lambda label: -len(crops[label]))
    labels, grounds = sorted(largest[:8]), rng.permutation([path for label in largest[8:] for path in crops[label]])
    scenes = []
    for ground in grounds[:200]:
        image, places = Image.open(ground).convert("RGB").resize((420, 420)), []
        left_over = [label for label in labels if crops[label]]
        for label, corner in zip(rng.permutation(left_over)[: rng.integers(4)], rng.permutation(4), strict=False):
            side = int(rng.integers(60, 150))
            left, top = (int(half * 210 + rng.integers(211 - side)) for half in divmod(corner, 2))
            image.paste(Image.open(crops[label].pop()).convert("RGB").resize((side, side)), (left, top))
            places.append((str(label), (left, top, left + side, top + side)))
        scenes.append(Item(image, labels=tuple(label for label, _ in places), places=tuple(places)))
    train, test = scenes[::2], scenes[1::2]
    for name, items in (("without boxes", [Item(x.source, labels=x.labels) for x in train]), ("with boxes", train)):
        show(f"{len(train)} scenes {name}", figures(marks(test, labels), *answers(blank().fit(items), test, labels)))


if __name__ == "__main__":
    {each.__name__: each for each in (accuracy, later, export, speed, boxes)}[sys.argv[1]](Path(sys.argv[2]))
