"""Sort images into a folder for each class, as copies or links."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from classrep.errors import ImageError
from classrep.features.embedded import Skipped, skip
from classrep.files import PathLike
from classrep.images.item import Item
from classrep.images.reading import Reading
from classrep.labelling.copies import Copy
from classrep.labelling.listing import list_pile
from classrep.labelling.sorted_folder import Present, SortedFolder, check_folder
from classrep.labelling.sureness import DEFAULT_MIN_CONFIDENCE, Sureness, check_min_confidence, sureness_of
from classrep.model.answers import Prediction
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.sources.arguments import Images
from classrep.sources.names import NO_LABELS_FOLDER, UNKNOWN_FOLDER, UNSURE_FOLDER

if TYPE_CHECKING:
    from classrep.classifier import Classifier


@dataclass
class Sorted:
    """`counts` gives each folder's number of this run's images, apart from the `left` ones that the user placed.

    `written` counts the new files, and `removed` the earlier copies of images that now belong elsewhere.
    """

    counts: Counter[str] = field(default_factory=Counter)
    written: int = 0
    removed: int = 0
    left: int = 0
    skipped: list[Skipped] = field(default_factory=list)


def sort(
    model: Classifier,
    images: Images,
    output: PathLike,
    *,
    link: bool = False,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    pass_rate: float = DEFAULT_PASS_RATE,
) -> Sorted:
    """Copy or link each image into `output`/CLASS, with unknown and unsure ones in `_unknown` and `_unsure`.

    No file of the user's is moved, changed or replaced. Run again, it moves its own copies to follow the answers.
    """
    check_min_confidence(min_confidence)
    check_folder(output)
    predictor = model.predictor(model.question(1, pass_rate))
    answers = predictor.of_items(model.embedder, model.steps.subjects(list_pile(images, output)))
    pairs = ((result.item, answer) for result, answer in answers)
    return sort_into_folders(pairs, output, link=link, min_confidence=min_confidence, reading=model.space.reading)


def sort_into_folders(
    pairs: Iterable[tuple[Item, Prediction]],
    output: PathLike,
    *,
    link: bool = False,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    reading: Reading | None = None,
) -> Sorted:
    """Do as `sort` does, with answers from anywhere. `reading` says how to show a box of a deep image."""
    with SortedFolder.opened(output) as folder:
        run, inside = _Run(folder, link, min_confidence, reading), []
        for item, answer in pairs:
            if answer.error is not None:
                skip(item.path, answer.error, run.result.skipped)
            elif item.path is not None and folder.folder_of(item.path) is not None:
                inside.append((item, answer))  # They wait, since they may be copies of images still to come.
            else:
                run.place(item, answer)
        for item, answer in sorted(inside, key=lambda pair: folder.entry_at(pair[0].path or "") is not None):
            run.place(item, answer, is_inside=True)
        run.remove_stale()
        return run.result


class _Run:
    """Matches each image with the files that already stand for it, and writes those that are lacking."""

    def __init__(self, folder: SortedFolder, link: bool, min_confidence: float, reading: Reading | None) -> None:
        self.result = Sorted()
        self._folder, self._link, self._min_confidence, self._reading = folder, link, min_confidence, reading
        # By image: the files that no item has claimed yet, and the folders that it belongs in.
        self._unclaimed: dict[str, Present] = {}
        self._wanted: dict[str, set[str]] = {}
        self._seen: set[object] = set()

    def place(self, item: Item, answer: Prediction, *, is_inside: bool = False) -> None:
        try:
            copy = Copy.of(item, self._reading)
        except ImageError as error:
            return skip(item.path, str(error), self.result.skipped)
        earlier = self._folder.entry_at(item.path) if is_inside and item.path and item.box is None else None
        if earlier is not None:
            copy = replace(copy, image=earlier.image)
        # Two files of the same bytes get two copies, but one file that is named twice gets one.
        key = copy.image, copy.source, item.time
        if (copy.source and key in self._seen) or (is_inside and copy.image in self._wanted):
            return None
        self._seen.add(key)
        if is_inside and earlier is None and self._folder.is_in_a_class(item.path or ""):
            self.result.left += 1
            return None
        # A link to an earlier copy would break when that copy is removed.
        link = self._link and copy.is_whole_file and self._folder.entry_at(copy.source or "") is None
        folders = self._folders_for(answer)
        if copy.image not in self._unclaimed:
            self._unclaimed[copy.image] = self._folder.find(copy, folders, count_edits=earlier is None)
        self._wanted.setdefault(copy.image, set()).update(folders)
        return self._fill(copy, folders, link)

    def remove_stale(self) -> None:
        """Remove copies only of images that were just sorted elsewhere. Any other may be a wiped card's last copy."""
        for image, present in self._unclaimed.items():
            for entry in present.own:
                if entry.folder not in self._wanted[image]:
                    self.result.removed += self._folder.remove(entry)

    def _folders_for(self, answer: Prediction) -> list[str]:
        sureness = sureness_of(answer, self._min_confidence)
        if sureness != Sureness.SURE:
            return [UNKNOWN_FOLDER if sureness == Sureness.UNKNOWN else UNSURE_FOLDER]
        labels: Sequence[str] = [answer.label] if answer.label is not None else answer.labels or ()
        return [self._folder.folder_for(label) for label in labels] or [NO_LABELS_FOLDER]

    def _fill(self, copy: Copy, folders: list[str], link: bool) -> None:
        own, users = self._unclaimed[copy.image]
        for entry in [each for each in own if each.is_link and (not link or self._folder.is_broken(each))]:
            own.remove(entry)
            self._folder.remove(entry)
        lacking = []
        for folder in folders:
            if kept := next((each for each in own if each.folder == folder), None):
                own.remove(kept)
            elif folder in users:
                users.remove(folder)
            else:
                lacking.append(folder)
                continue
            self.result.counts[folder] += 1
        for folder in lacking:
            if users:
                users.pop()  # Where the user put it counts for more than the model's answer.
                self.result.left += 1
            else:
                self._folder.write(copy, folder, link=link)
                self.result.counts[folder] += 1
                self.result.written += 1
