"""Do each of the three jobs once, on drawn pictures."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from classrep.classifier import Classifier
from classrep.errors import ClassrepError
from classrep.features.settings import Settings
from classrep.files import PathLike
from classrep.labelling.sorting import sort
from classrep.labelling.suggesting import suggest
from classrep.model.answers import Prediction
from classrep.tour import pictures

LABELS_ASKED = 16
# Washers are plain enough to inspect at less than the usual size, which is several times quicker.
INSPECTION_SIZE = 224


@dataclass(frozen=True)
class Step:
    story: str
    predictions: list[Prediction]


@dataclass(frozen=True)
class SortedPile:
    """`counts` gives each folder's number of pictures."""

    story: str
    counts: Counter[str]


def demo(folder: PathLike | None = None, *, settings: Settings | None = None) -> list[Step]:
    """Fit, predict, meet an unknown, and add its class. The pictures and model stay in `folder`, if given."""
    with workplace(folder) as root:
        return classify_shapes(root, settings)


@contextmanager
def workplace(folder: PathLike | None) -> Iterator[Path]:
    """Give the folder, which must be new or empty, or else a temporary one."""
    if folder is not None and Path(folder).exists() and (Path(folder).is_file() or any(Path(folder).iterdir())):
        raise ClassrepError(f"{folder} isn't an empty folder. Name a new one.")
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(folder or scratch)


def sort_pile(root: Path, settings: Settings | None) -> SortedPile:
    """Label the suggested few, as a person would, and sort the whole pile into `sorted`."""
    shown = pictures.write_pile(root)
    asked = [Path(str(each.path)) for each in suggest(root / "pile", LABELS_ASKED, settings=settings)]
    model = Classifier(settings=settings).fit(asked, [shown[path.name] for path in asked])
    story = f"Of {len(shown)} unlabelled drawings, labelled the {len(asked)} that it suggested. It sorted them all:"
    return SortedPile(story, sort(model, root / "pile", root / "sorted").counts)


def classify_shapes(root: Path, settings: Settings | None) -> list[Step]:
    pictures.write_shapes(root)
    model = Classifier.from_folder(root / "train", settings=settings)
    story = f"Fitted {', '.join(model.classes)} from {pictures.EXAMPLES} drawings each. It has seen no face or flower:"
    before = Step(story, model.predict(root / "new"))
    model.add(root / "later")
    model.save(root / "shapes.crl")
    story = f"Added the class face from {pictures.EXAMPLES} drawings, without reading the others again:"
    return [before, Step(story, model.predict(root / "new"))]


def inspect_parts(root: Path, settings: Settings | None) -> Step:
    pictures.write_parts(root)
    model = Classifier.from_folder(root / "parts/train", task="inspect", size=INSPECTION_SIZE, settings=settings)
    model.save(root / "parts.crl")
    story = f"Learnt a washer from {pictures.GOOD_PARTS} good ones alone. A score above 1 is a defect:"
    return Step(story, model.predict(root / "parts/test"))
