"""Time `evaluate`, `gap`, `audit` and `tune`, and their pages, on generated features: `python benchmarks/reports.py`.

No network runs and no file is read, so this is what each costs beyond embedding its images. Each step has a process of
its own, and its peak memory includes the features.
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from PIL import Image

from classrep import Classifier, Item, feature_space
from classrep.analysis.sketches import Sketch
from classrep.features.embedded import Embedded
from classrep.features.settings import Settings
from classrep.model.bank import Bank, Row

SPACE, PASS_RATE = feature_space(), 0.95
TRAINING_IMAGES, WRONG_LABELS = 20, 0.02
PICTURE = Image.effect_noise((160, 160), 30).convert("RGB")


@contextmanager
def timed(step: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  {step}: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU, {peak:.0f} MB")


def embedded(classes: int, count: int, seed: int) -> list[Embedded]:
    """Give images of the same classes for any seed, a few of them wrongly labelled."""
    rng, results = np.random.default_rng([1, seed]), []
    for label in range(classes):
        centre = np.random.default_rng(label).standard_normal(SPACE.width, np.float32)
        for _ in range(count // classes):
            row = (1 + centre + 2 * rng.standard_normal(SPACE.width, np.float32)) / (1.5 * SPACE.width**0.5)
            given = rng.integers(classes) if rng.random() < WRONG_LABELS else label
            results.append(Embedded(Item(PICTURE, f"class {given}"), int(rng.integers(2**63)), np.float16(row)))
    return results


def fitted(classes: int) -> Classifier:
    rows = map(Row.of, embedded(classes, classes * TRAINING_IMAGES, 0))
    model = Classifier(SPACE).with_bank(Bank(SPACE.width).add(rows))
    with timed("fit, for comparison"):
        model.contents.model()
    return model


def evaluate(classes: int, count: int) -> None:
    from classrep.analysis.recognition import Assessment
    from classrep.judging import evaluate_embedded

    model, results = fitted(classes), embedded(classes, count, 1)
    with timed("evaluate"):
        assessment = Assessment(evaluate_embedded(model.contents, results, [], PASS_RATE), None, {})
        assessment.to_dict()
    with timed("its page"):
        from classrep.analysis.evaluation_page import evaluation_page

        evaluation_page(assessment, model, "")


def gap(classes: int, count: int) -> None:
    from classrep.analysis.drift import drift_of
    from classrep.analysis.gap import domain_gap
    from classrep.analysis.gap_page import gap_page
    from classrep.analysis.usual import Usual

    model, results = fitted(classes), embedded(classes + 2, count, 1)
    with timed("gap between models, with its page"):
        gap_page(domain_gap(model, model), "")
    with timed("gap against images"):
        drift = drift_of(model, Usual.of(model, PASS_RATE), results, PASS_RATE)
    with timed("its page"):
        gap_page(drift, "")
    print(f"  {len(drift.groups)} groups found, of 2")


def sketches(count: int, variety: float) -> list[Sketch]:
    """Give smooth random pictures. With little `variety` they are the frames of a fixed camera."""
    rng = np.random.default_rng(0)
    scene, blank = rng.normal(128, 40, (6, 6)), Sketch.of(PICTURE, 0)
    coarse = (Image.fromarray(np.float32(scene + rng.normal(0, variety, (6, 6)))) for _ in range(count))
    return [replace(blank, id=n, brightness=np.float16(each.resize((32, 32)))) for n, each in enumerate(coarse)]


def audit(classes: int, count: int) -> None:
    from classrep.analysis.audit_page import audit_page
    from classrep.analysis.auditing import audit_embedded
    from classrep.analysis.duplicates import copy_sets

    frames = sketches(count, 3)
    with timed("copies among a fixed camera's frames"):
        copy_sets(frames)
    results, pictures = embedded(classes, count, 1), sketches(count, 40)
    features = np.array([each.features for each in results])
    results = [replace(each, features=None) for each in results]
    with timed("audit"):
        found = audit_embedded(results, features, pictures, None, SPACE, 2)
    with timed("its page"):
        audit_page(found, "")


def tune(classes: int, _count: int) -> None:
    from classrep.analysis.tuning import _trial

    # It judges on 1,000 images by default, and on no more classes than can have three of them.
    results = embedded(min(classes, 333), 1000, 1)
    with timed("one of tune's candidates"):
        _trial("default", None, None, "whitened", SPACE, results, 1, Settings())


STEPS = {step.__name__: step for step in (evaluate, gap, audit, tune)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=list(STEPS), help=f"any of {', '.join(STEPS)}")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--images", type=int, default=100_000)
    args = parser.parse_args()
    if len(args.steps) == 1:
        print(f"{args.steps[0]}: {args.classes:,} classes, {args.images:,} images")
        STEPS[args.steps[0]](args.classes, args.images)
        return
    for step in args.steps:
        subprocess.run([sys.executable, __file__, step, f"--classes={args.classes}", f"--images={args.images}"])


if __name__ == "__main__":
    main()
