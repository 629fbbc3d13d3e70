"""Measure `audit` and the reading of formats: `python benchmarks/auditing.py FOLDER...`.

Each FOLDER holds `train/` and `test/`. cleanlab gets 5-fold logistic regression on the same features.
"""

from __future__ import annotations

import argparse
import io
import itertools
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
from peers import unit
from PIL import Image, ImageCms
from support import Features, features_of, flip, generated, report, whole_process

import classrep
from classrep import Item
from classrep.analysis.duplicates import copy_sets
from classrep.analysis.label_check import check_labels, fold_units
from classrep.sources.find import labelled

SPACE = classrep.feature_space()


def rates(flagged: np.ndarray, wrong: np.ndarray) -> dict[str, float]:
    hits = (flagged & wrong).sum()
    return {
        "precision": hits / max(flagged.sum(), 1),
        "recall": hits / wrong.sum(),
        "F1": 2 * hits / (flagged.sum() + wrong.sum()),
    }


def wrong_labels(data: Features, classes: int, share: float, seed: int) -> dict[str, float]:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    rng = np.random.default_rng(seed)
    rows = np.isin(data.labels, rng.permutation(np.unique(data.labels))[:classes])
    truth, features, ids = np.unique(data.labels[rows], return_inverse=True)[1], data.train[rows], data.ids[rows]
    labels = flip(truth, share, rng)
    ours = check_labels(features, labels, ids, ids, SPACE, 2)
    if not share:
        return {"flagged": ours.mislabelled.mean(), "outliers": ours.outliers.mean()}
    chances = cross_val_predict(
        LogisticRegression(C=90, max_iter=1000), unit(np.float32(features)), labels, method="predict_proba"
    )
    theirs = find_label_issues(labels, chances, n_jobs=1)
    return rates(ours.mislabelled, labels != truth) | {"cleanlab F1": rates(theirs, labels != truth)["F1"]}


def copies(folder: Path, seed: int) -> dict[str, float]:
    """Plant copies at 40 to 150% of the size, as JPEG or WebP of quality 50 to 95, and count pairs."""
    rng, items = np.random.default_rng(seed), labelled(folder / "train")
    planted = set()
    with tempfile.TemporaryDirectory() as scratch:
        for number, index in enumerate(rng.permutation(len(items))[: len(items) // 10]):
            image, scale = Image.open(items[index].path).convert("RGB"), rng.uniform(0.4, 1.5)
            size = [max(24, round(side * scale)) for side in image.size]
            path = f"{scratch}/{number}.{rng.choice(['jpg', 'webp'])}"
            image.resize(size, rng.choice([1, 2, 3])).save(path, quality=int(rng.integers(50, 96)))
            planted.add(frozenset([items[index].path, path]))
            items.append(Item(path, items[index].label))
        sets = classrep.audit(items).duplicates
    found = {frozenset(pair) for own in sets for pair in itertools.combinations([item.path for item in own], 2)}
    # Copies that the data set already had count against precision.
    return {"precision": len(found & planted) / len(found), "recall": len(found & planted) / len(planted)}


def saved_forms(image: Image.Image) -> dict[str, tuple[Image.Image, bytes]]:
    """Give, for each way of saving, the picture that it should look like and the file."""

    def saved(picture: Image.Image, kind: str, **options: object) -> bytes:
        picture.save(stream := io.BytesIO(), kind, **options)
        return stream.getvalue()

    def tiff(values: np.ndarray) -> bytes:
        tifffile.imwrite(stream := io.BytesIO(), values, photometric="rgb" if values.ndim == 3 else "minisblack")
        return stream.getvalue()

    pillow_heif.register_heif_opener()
    exif, pixels, grey = Image.Exif(), np.asarray(image), image.convert("L")
    exif[0x0112] = 6
    profile, other = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), [image.rotate(90)]
    colour = {
        "EXIF rotation": saved(image.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95),
        "palette": saved(image.quantize(), "PNG"),
        "CMYK": saved(image.convert("CMYK"), "JPEG", quality=95),
        "Lab": saved(image.convert("LAB"), "TIFF"),
        "ICC profile": saved(image, "PNG", icc_profile=profile),
        "alpha": saved(image.convert("RGBA"), "PNG"),
        **{f"{bits} bits in 16": tiff(np.uint16(pixels / 255 * (2**bits - 1))) for bits in (10, 12, 16)},
        "float": tiff(np.float32(pixels / 255)),
        "progressive JPEG": saved(image, "JPEG", progressive=True, quality=90),
        "MPO": saved(image, "MPO", save_all=True, append_images=other, quality=90),
        "animated WebP": saved(image, "WEBP", save_all=True, append_images=other, quality=90),
        **{kind: saved(image, kind, quality=90) for kind in ("WEBP", "AVIF", "HEIF", "BMP")},
    }
    greys = {"grey": saved(grey, "PNG"), "grey, 12 bits in 16": tiff(np.asarray(grey, np.uint16) * 16)}
    return {name: (image, file) for name, file in colour.items()} | {
        n: (grey.convert("RGB"), f) for n, f in greys.items()
    }


def formats(folder: Path) -> None:
    items, model, cosines = labelled(folder / "test"), classrep.Classifier(), {}
    for item in items[:: max(1, len(items) // 15)]:
        forms = saved_forms(Image.open(item.path).convert("RGB"))
        features = unit(model.embed([each for pair in forms.values() for each in pair]).features)
        for name, cosine in zip(forms, (features[::2] * features[1::2]).sum(axis=1), strict=True):
            cosines.setdefault(name, []).append(cosine)
    print(
        "  lowest and mean cosine:", "; ".join(f"{n} {min(own):.3f} {np.mean(own):.3f}" for n, own in cosines.items())
    )


def at_scale(classes: int, count: int = 100_000) -> None:
    features, ids = np.empty((count, SPACE.width), np.float16), np.arange(count, dtype=np.uint64)
    for index, row in enumerate(generated(classes, count // classes, SPACE.width)):
        features[index] = row.features
    units = fold_units(copy_sets(ids, features), np.zeros(count, np.uint64))
    check_labels(features, np.arange(count) // (count // classes), ids, units, SPACE, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--checks", nargs="+", default=["labels", "copies", "formats", "scale"])
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        at_scale(args.child)
        return
    warnings.simplefilter("ignore")
    for folder in args.folders:
        print(folder.name)
        if "labels" in args.checks:
            data = features_of(folder)
            report("10% flipped", 3, lambda seed, d=data: wrong_labels(d, len(d.labels), 0.1, seed))
            report("10% flipped in 5 classes", 20, lambda seed, d=data: wrong_labels(d, 5, 0.1, seed))
            report("none flipped", 1, lambda seed, d=data: wrong_labels(d, len(d.labels), 0, seed))
        if "copies" in args.checks:
            report("copies", 1, lambda seed, f=folder: copies(f, seed))
        if "formats" in args.checks:
            formats(folder)
    for classes in (1000, 4) if "scale" in args.checks else ():
        time, memory = whole_process([sys.executable, __file__, "--child", classes])
        print(f"100,000 vectors in {classes} classes: {time:.0f} s, {memory:.0f} MB")


if __name__ == "__main__":
    main()
