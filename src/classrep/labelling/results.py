"""What a desk ends with: a table or sorted folders, from the user's labels and the saved model's own answers."""

from __future__ import annotations

import csv
import io
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from classrep.answer_files import Columns, csv_row
from classrep.errors import ClassrepError, ImageError
from classrep.labelling.desk import ANSWER_ROWS, Desk, State
from classrep.labelling.guesses import doubted
from classrep.labelling.pile import Picture
from classrep.labelling.sorting import Sorted, sort_into_folders
from classrep.model.answers import Prediction


def table(desk: Desk) -> str:
    """Give `predict`'s CSV, with a column that tells the user's labels from guesses. Paths are within the folder."""
    state = finished(desk)
    items = [each.result.item for own in state.pile.pictures for each in own]
    boxes, times = any(item.box for item in items), any(item.time is not None for item in items)
    columns = Columns(state.model.fitted.answer_type, state.model.fitted.labels, boxes=boxes, times=times)
    writer = csv.DictWriter(text := io.StringIO(), [*columns.names, "by"], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for _, answer, author in _answers(state):
        writer.writerow(csv_row(answer) | {"by": author})
    writer.writerows(csv_row(Prediction(each.path, error=each.error)) for each in state.skipped)
    return text.getvalue()


def sorted_folders(state: State, output: Path, *, link: bool = False) -> Sorted:
    """A file that has changed since it was read is skipped, as its answer is another image's."""
    reading = state.pile.space.reading

    def checked(picture: Picture, answer: Prediction) -> Prediction:
        try:
            picture.original(reading)
        except ImageError as error:
            return Prediction(error=str(error))
        return doubted(answer)

    pairs = ((each.result.item, checked(each, answer)) for each, answer, _ in _answers(state))
    return sort_into_folders(pairs, output, link=link, reading=reading)


def sorted_archive(state: State, work_folder: Path) -> IO[bytes]:
    """Give the sorted folders as a zip, in a nameless file that the caller closes."""
    work_folder.mkdir(mode=0o700, exist_ok=True)
    stream = tempfile.TemporaryFile(dir=work_folder)  # noqa: SIM115
    archive = zipfile.ZipFile(stream, "w", strict_timestamps=False)
    with tempfile.TemporaryDirectory(dir=work_folder) as scratch, archive:
        sorted_folders(state, output := Path(scratch, "sorted"))
        for path in sorted(output.glob("*/*")):
            archive.write(path, path.relative_to(output))
    stream.seek(0)
    return stream


def finished(desk: Desk) -> State:
    """Give the state to export: the whole pile, and the model as it is saved."""
    state = desk.settle()
    if problem := desk.problems.get("reading"):
        raise ClassrepError(f"{problem} Some images would be missing. Mend that, and start the service again.")
    if state.waiting != 0:
        raise ClassrepError("The pile hasn't all been read, so some images would be missing. Wait until it has.")
    if not state.model.classes:
        raise ClassrepError("There are no classes yet. Label some images first.")
    return state


def _answers(state: State) -> Iterator[tuple[Picture, Prediction, str]]:
    """Yield every file with its answer, and who gave that: the user, the model, or both."""
    for start in range(0, len(state.pile), ANSWER_ROWS):
        rows = state.pile.by_name[start : start + ANSWER_ROWS]
        for row, answer in zip(rows.tolist(), state.answers(rows), strict=True):
            author = "model"
            if (labels := state.labels.get(row)) is not None and state.takes_sets:
                guessed = state.undecided(row, answer.labels or ())
                answer, author = replace(answer, labels=labels + guessed), "both" if guessed else "user"
            elif labels is not None:
                answer, author = Prediction(label=labels[0], unknown=False), "user"
            for each in state.pile.pictures[row]:
                result = each.result
                place = {"box": result.item.box, "time": result.item.time, "taken": result.taken}
                yield each, replace(answer, path=each.name, **place), author
