"""Inspection from 16 good images, beside AnomalyDINO and PatchCore.

python inspection.py accuracy|peer|patchcore|speed|export SET...    A SET holds train/good, test/KIND and perhaps masks.
python inspection.py tiles|size IMAGES                              IMAGES is a folder of photos of textures.
"""

from __future__ import annotations

import os
import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

from classrep import Classifier, Settings, export_onnx
from classrep.features.runtime import open_session

GOOD, DEFECTS, DRAWS, TIMED = 16, 5, 3, 24


@dataclass
class Draw:
    """`examples` are test defects that a model may learn, and that are then left out of its test."""

    good: list[str]
    tests: list[str]
    examples: list[str]

    @classmethod
    def all_of(cls, folder: Path) -> list[Draw]:
        good, tests = (sorted(map(str, folder.glob(pattern))) for pattern in ("train/good/*", "test/*/*"))
        defects, rngs = list(filter(is_defect, tests)), map(np.random.default_rng, range(DRAWS))
        return [
            cls(rng.permutation(good)[:GOOD].tolist(), tests, rng.permutation(defects)[:DEFECTS].tolist())
            for rng in rngs
        ]


def is_defect(path: str | None) -> bool:
    return Path(str(path)).parent.name != "good"


def auroc(scores: dict[str | None, float]) -> float:
    return 100 * roc_auc_score(list(map(is_defect, scores)), list(scores.values()))


def accuracy(folder: Path) -> dict[str, float]:
    rows, masks = [], folder / "masks"
    for draw in Draw.all_of(folder):
        model = Classifier(task="inspect").fit(draw.good)
        plain = model.evaluate(folder / "test", masks=masks if masks.exists() else None)
        rest = [path for path in draw.tests if path not in draw.examples]
        model.add(draw.examples, label="defect")
        taught = model.evaluate(rest, [Path(path).parent.name for path in rest])
        before = auroc({each.item.path: each.score for each in plain.inspected if each.item.path in rest})
        rows.append(
            {
                "AUROC": 100 * plain.auroc,
                "rejected": 100 * plain.false_rejects,
                "caught": 100 * plain.caught,
                "box touches": 100 * plain.maps.first_box_touches if plain.maps and plain.caught else np.nan,
                "gain from defects": 100 * taught.auroc - before,
                "then rejected": 100 * taught.false_rejects,
                "then caught": 100 * taught.caught,
            }
        )
    return {name: np.mean([row[name] for row in rows]) for name in rows[0]}


def peer(folder: Path) -> dict[str, float]:
    """Each test image meets each good one once, whichever draws hold it."""
    import torch
    from inspection_peers import AnomalyDino

    dino, draws = AnomalyDino(), Draw.all_of(folder)
    good = sorted({path for draw in draws for path in draw.good})
    # The rotated references are compared in bf16, which is several times quicker.
    turns = [dino.references(good), *([each.bfloat16() for each in dino.references(good, n)] for n in (1, 2, 3))]
    scores = {name: [{} for _ in draws] for name in ("AUROC", "with rotations")}
    for path in draws[0].tests:
        patches = dino.patches(path)
        distances = torch.stack([torch.stack([dino.distances(patches, [each]) for each in own]) for own in turns])
        for number, draw in enumerate(draws):
            own = distances[:, list(map(good.index, draw.good))]
            scores["AUROC"][number][path] = dino.score(own[0].amin(dim=0))
            scores["with rotations"][number][path] = dino.score(own.amin(dim=(0, 1)))
    return {name: np.mean(list(map(auroc, own))) for name, own in scores.items()}


def patchcore(folder: Path) -> dict[str, float]:
    from inspection_peers import PatchCore

    models = ((PatchCore(draw.good), draw.tests) for draw in Draw.all_of(folder))
    return {"AUROC": np.mean([auroc({path: model.score(path) for path in tests}) for model, tests in models])}


def speed(folder: Path) -> dict[str, float]:
    from inspection_peers import AnomalyDino

    draw, dino = Draw.all_of(folder)[0], AnomalyDino()
    tests, references = draw.tests[:: len(draw.tests) // TIMED][:TIMED], dino.references(draw.good)
    started = time.perf_counter()
    model = Classifier(task="inspect", settings=Settings(cache=False)).fit(draw.good)
    model.predict(tests[:2])
    fitted = time.perf_counter()
    model.predict(tests)
    ours = time.perf_counter()
    for path in tests:
        dino.score(dino.distances(dino.patches(path), references))
    theirs = time.perf_counter()
    rates = {"images/s": TIMED / (ours - fitted), "peer's": TIMED / (theirs - ours)}
    return rates | {"ratio": (theirs - ours) / (ours - fitted), "fit, s": fitted - started}


def export(folder: Path) -> dict[str, float]:
    draw = Draw.all_of(folder)[0]
    model = Classifier(task="inspect").fit(draw.good)
    session = open_session(graph := export_onnx(model), threads=model.embedder.threads)
    answers = model.predict(draw.tests)
    outputs = [session.run(None, {"image": np.asarray(Image.open(path).convert("RGB"))}) for path in draw.tests]
    same = [
        bool(defect[0]) == (answer.label == "defect") for answer, (defect, *_) in zip(answers, outputs, strict=True)
    ]
    gaps = [abs(answer.defect_score - score[0]) for answer, (_, score, *_) in zip(answers, outputs, strict=True)]
    return {"same verdict": 100 * np.mean(same), "largest gap, %": 100 * max(gaps), "MB": len(graph) / 1e6}


def surface(texture: Image.Image, size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """Mirror a photo into a seamless surface, from a random place, with a little noise."""
    pixels, (left, top) = np.asarray(texture.convert("RGB")), rng.integers(texture.size)
    wide = np.pad(pixels, ((0, size[1] + top), (0, size[0] + left), (0, 0)), "symmetric")
    cut = wide[top : top + size[1], left : left + size[0]]
    return Image.fromarray((cut + rng.integers(-4, 5, cut.shape, np.int16)).clip(0, 255).astype(np.uint8))


def tiles(folder: Path) -> dict[str, float]:
    """Paint a 20 px mark on 12 MP images of a folder's first texture."""
    texture, rng, size = Image.open(sorted(folder.iterdir())[0]), np.random.default_rng(0), (4000, 3000)
    with tempfile.TemporaryDirectory() as work:
        paths, places = [f"{work}/{number}.jpg" for number in range(10)], rng.integers((20, 20), (3960, 2960), (3, 2))
        for number, path in enumerate(paths):
            image = surface(texture, size, rng)
            if number < len(places):
                ImageDraw.Draw(image).ellipse([*places[number], *places[number] + 20], (20, 20, 20))
            image.save(path, quality=92)
        model = Classifier(task="inspect", smallest_defect=20).fit(paths[6:])
        started, answers = time.perf_counter(), model.predict(paths[:6])
    print([round(answer.defect_score, 2) for answer in answers], file=sys.stderr)
    boxes = [np.reshape(answer.regions[:1] or [0] * 4, (2, 2)) for answer in answers]
    found = [(box[0] < place + 20).all() and (box[1] > place).all() for box, place in zip(boxes, places, strict=False)]
    return {
        "found": 100 * np.mean(found),
        "good rejected": 100 * np.mean([answer.label == "defect" for answer in answers[3:]]),
        "s an image": (time.perf_counter() - started) / len(answers),
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }


def size(folder: Path) -> dict[str, float]:
    """Fit 1,000 good images of a folder's first texture, and test 200 more."""
    texture, rng = Image.open(sorted(folder.iterdir())[0]), np.random.default_rng(0)
    images = [surface(texture, (256, 256), rng) for _ in range(1200)]
    model = Classifier(task="inspect").fit(images[:1000])
    with tempfile.TemporaryDirectory() as work:
        model.save(file := Path(work, "model.crl"))
        rejected = np.mean([answer.label == "defect" for answer in model.predict(images[1000:])])
        return {"MB": file.stat().st_size / 1e6, "rejected": 100 * rejected}


if __name__ == "__main__":
    measures = {each.__name__: each for each in (accuracy, peer, patchcore, speed, export, tiles, size)}
    results = []
    for folder in map(Path, sys.argv[2:]):
        results.append(measures[sys.argv[1]](folder))
        print(folder.name, *(f"{name} {value:.2f}" for name, value in results[-1].items()), sep="; ", flush=True)
    print("mean", *(f"{name} {np.mean([each[name] for each in results]):.2f}" for name in results[0]), sep="; ")
