"""Measure `audit` and the reading of formats: `python benchmarks/auditing.py FOLDER...`.

Each FOLDER holds `train/` and `test/`. cleanlab gets 5-fold logistic regression on the same features.
"""

from __future__ import annotations

import argparse
import io
import warnings
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
from peers import unit
from PIL import Image, ImageCms
from support import Features, features_of, flip, report

import classrep
from classrep import Item
from classrep.analysis.duplicates import copy_sets
from classrep.analysis.label_check import check_labels
from classrep.analysis.sketches import sketches_of
from classrep.images.reading import Reading
from classrep.sources.find import labelled

SPACE = classrep.feature_space()


def rates(flagged: np.ndarray, wrong: np.ndarray) -> dict[str, float]:
    hits = (flagged & wrong).sum()
    return {
        "precision": hits / max(flagged.sum(), 1),
        "recall": hits / wrong.sum(),
        "F1": 2 * hits / (flagged.sum() + wrong.sum()),
    }


def wrong_labels(data: Features, classes: int, share: float, seed: int, *, peer: bool) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    rows = np.isin(data.labels, rng.permutation(np.unique(data.labels))[:classes])
    truth, features, ids = np.unique(data.labels[rows], return_inverse=True)[1], data.train[rows], data.ids[rows]
    labels = flip(truth, share, rng)
    ours, wrong = check_labels(features, labels, ids, ids, SPACE, 2), labels != truth
    spoiled = {"spoiled": ours.sure[~wrong].mean()}
    if not share:
        return {"flagged": ours.mislabelled.mean(), "outliers": ours.outliers.mean()} | spoiled
    listed, corrected = ours.mislabelled | ours.doubtful | ours.outliers, ours.sure & (ours.best == truth)
    result = rates(ours.mislabelled, wrong) | {"listed": listed[wrong].mean(), "corrected": corrected[wrong].mean()}
    return result | spoiled | ({"cleanlab F1": rates(cleanlab_flags(features, labels), wrong)["F1"]} if peer else {})


def cleanlab_flags(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    model = LogisticRegression(C=90, max_iter=1000)
    chances = cross_val_predict(model, unit(np.float32(features)), labels, method="predict_proba")
    return find_label_issues(labels, chances, n_jobs=1)


def copies(folder: Path, seed: int) -> dict[str, float]:
    """Plant 100 copies at 40 to 150% of the size, as JPEG or WebP of quality 50 to 95, among all of a set's images."""
    rng, items = np.random.default_rng(seed), labelled(folder / "train") + labelled(folder / "test")
    originals, count = rng.permutation(len(items))[:100], len(items)
    for index in originals:
        image, scale = Image.open(items[index].path).convert("RGB"), rng.uniform(0.4, 1.5)
        image = image.resize([max(24, round(side * scale)) for side in image.size], rng.choice([1, 2, 3]))
        image.save(stream := io.BytesIO(), rng.choice(["JPEG", "WEBP"]), quality=int(rng.integers(50, 96)))
        items.append(Item(stream.getvalue()))
    sketches = list(sketches_of(items, Reading(), 1))
    sets, ids = copy_sets(sketches), {each.id for each in sketches[:count]}
    # Some of the set's own files that are joined are true copies too.
    joined = len(ids) - len(set(sets[:count]))
    return {"found": np.mean(sets[count:] == sets[originals]), "own images joined": joined / count}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--checks", nargs="+", default=["labels", "few-classes", "cleanlab", "copies", "formats"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    peer = "cleanlab" in args.checks
    for folder in args.folders:
        print(folder.name)
        if "labels" in args.checks:
            data = features_of(folder)
            report("10% flipped", 3, lambda seed, d=data: wrong_labels(d, len(d.labels), 0.1, seed, peer=peer))
            report("none flipped", 1, lambda seed, d=data: wrong_labels(d, len(d.labels), 0, seed, peer=False))
        if "few-classes" in args.checks:
            data = features_of(folder)
            report("10% flipped in 5 classes", 20, lambda seed, d=data: wrong_labels(d, 5, 0.1, seed, peer=peer))
        if "copies" in args.checks:
            report("copies", 1, lambda seed, f=folder: copies(f, seed + 1))
        if "formats" in args.checks:
            formats(folder)


if __name__ == "__main__":
    main()
