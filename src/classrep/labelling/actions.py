"""What a user does at a desk. Each action is one step that can be undone, and is on disk when it returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from classrep.accounts import counted
from classrep.classifier import Classifier
from classrep.editing import refuse_twins
from classrep.errors import ClassrepError
from classrep.labelling.desk import Desk, State
from classrep.labelling.edits import Relabel, Rename, Replace
from classrep.labelling.estimate import Check
from classrep.labelling.holdings import Holdings, Labels
from classrep.model.bank import group_of
from classrep.sources.labels import class_name
from classrep.store import private

# An edit's features are held in memory and in the journal, twice over. With the default backbone this is 10,593 images.
MAX_VALUES = 40_000_000
Mode = Literal["set", "add", "take", "clear"]


@dataclass(frozen=True)
class Assignment:
    """`set` gives images just these labels, and `clear` takes them out of the model.

    Where an image may have several labels, `add` and `take` change its own, and leave the others.
    """

    ids: Sequence[int]
    labels: Sequence[str] = ()
    mode: Mode = "set"


@dataclass(frozen=True)
class Done:
    """What happened, in words for the user. `step` is None if nothing changed."""

    story: str
    step: int | None = None


def label(desk: Desk, assignments: Sequence[Assignment], *, new: Collection[str] = (), is_check: bool = False) -> Done:
    """Only the classes named in `new` may be made, so that a stale page can't bring back a removed one.

    With `is_check`, the images were drawn at random, and count in the estimate.
    """
    count, limit = sum(len(each.ids) for each in assignments), MAX_VALUES // desk.state.pile.space.width
    if count > limit:
        raise ClassrepError(f"That is {count:,} images, over the limit of {limit:,} in one edit. Select fewer.")
    with desk.editing():
        state = desk.state
        named = {class_name(name) for each in assignments for name in each.labels}
        _require(state.model, named - set(map(class_name, new)))
        refuse_twins(named, state.model.classes)
        wanted, torn = _wanted(state, assignments)
        known, changed, forward, back = set(state.model.classes), {}, [], []
        for row, (labels, judged) in wanted.items():
            result, had = state.pile.pictures[row][0].result, state.labels.get(row)
            # A label that goes against the model's answer must win from now on, wherever the model is used.
            overrules = set(labels or ()) <= known and state.guesses.names(row) not in (None, labels)
            before = state.holdings.example(result.id, had, group_of(result))
            if (after := state.holdings.revised(before, labels, judged, overrules or had is not None)) != before:
                changed[row] = labels
                forward.append(after)
                back.append(before)
        story = _story(state, changed, len(wanted) - len(changed), torn)
        if not changed:
            return Done(story)
        features, reading = state.pile.features[list(changed)], state.pile.space.reading
        edit, inverse = (Relabel.of(examples, features, reading) for examples in (forward, back))
        return Done(story, desk.notebook.do(edit, story, inverse, _checks(state, changed) if is_check else ()))


def rename(desk: Desk, old: str, new: str, *, merge: bool = False) -> Done:
    """With `merge`, `new` is another class, and the two become one."""
    old, new = class_name(old), class_name(new)
    with desk.editing() as renamed:
        model = desk.state.model
        _require(model, [old, new] if merge else [old])
        if old == new:
            return Done(f"{old} already has that name.")
        if not merge and new in model.classes:
            raise ClassrepError(f"There is already a class {new}. Choose another name, or merge the two.")
        refuse_twins([new], model.classes.keys() - {old})
        story = f"Merged {old} into {new}." if merge else f"Renamed {old} to {new}."
        step = desk.notebook.do(
            Rename(old, new), story, Replace.as_in(model, [old, new]) if merge else Rename(new, old)
        )
        renamed[old] = new
        return Done(story, step)


def remove(desk: Desk, name: str) -> Done:
    """Remove a class, and keep it beside the model, from where it can be restored at any time."""
    name = class_name(name)
    with desk.editing():
        model, story = desk.state.model, f"Removed {name}."
        _require(model, [name])
        desk.store.require_writable()
        desk.store.keep_removed(model, [name])
        return Done(story, desk.notebook.do(Replace([name]), story, Replace.as_in(model, [name])))


def removed(desk: Desk) -> dict[int, dict[str, int]]:
    """Give the classes that restoring each kept file would bring back, with their numbers of images."""
    state, found = desk.current(), dict[int, dict[str, int]]()
    for number in desk.store.removed_numbers():
        try:
            kept = _restorable(state, Classifier.load(desk.store.removed_file(number))).classes
        except ClassrepError:
            continue  # It is damaged, or of an earlier model of this name.
        if kept and kept not in found.values():
            found[number] = kept
    return found


def restore(desk: Desk, number: int) -> Done:
    if number not in desk.store.removed_numbers():
        raise ClassrepError("That class is no longer kept beside the model.")
    with private("read", "The removed class"):
        kept = Classifier.load(desk.store.removed_file(number))
    with desk.editing():
        model, kept = desk.state.model, _restorable(desk.state, kept)
        if not (names := list(kept.classes)):
            return Done("All its images have labels again, so there is nothing to restore.")
        story, restored = f"Restored {', '.join(names)}.", model.copy().merge(kept)
        return Done(story, desk.notebook.do(Replace.as_in(restored, names), story, Replace.as_in(model, names)))


def undo(desk: Desk, step: int) -> Done:
    with desk.editing() as renamed:
        undone = desk.notebook.undo(step)
        if isinstance(undone.inverse, Rename):
            renamed[undone.inverse.old] = undone.inverse.new
        return Done(f"Undid: {undone.story}", step)


def _require(model: Classifier, names: Collection[str]) -> None:
    for name in sorted(set(names) - model.classes.keys()):
        raise ClassrepError(f"There is no class {name}: it may have been removed or renamed. Nothing changed.")


class _Wanted(NamedTuple):
    labels: Labels | None
    judged: Collection[str] = ()


def _wanted(state: State, assignments: Sequence[Assignment]) -> tuple[dict[int, _Wanted], int]:
    """Give each row's new labels, and count the rows that were given two classes where one is the most."""
    wanted, torn, known = dict[int, _Wanted](), set[int](), set(state.model.classes)
    for each in assignments:
        names = set(map(class_name, each.labels))
        for row in state.pile.rows_of(each.ids).tolist():
            own, judged = wanted.get(row, _Wanted(state.labels.get(row)))
            if each.mode == "clear" or not (state.takes_sets or (names and each.mode != "take")):
                wanted[row] = _Wanted(None)
            elif not state.takes_sets:
                if len(names) > 1 or (row in wanted and own != tuple(names)):
                    torn.add(row)
                wanted[row] = _Wanted(tuple(names))
            elif each.mode == "set":
                wanted[row] = _Wanted(tuple(sorted(names)), known | names)
            else:
                labels = {*(own or ()), *names} if each.mode == "add" else set(own or ()) - names
                wanted[row] = _Wanted(tuple(sorted(labels)), {*judged, *names})
    return {row: own for row, own in wanted.items() if row not in torn}, len(torn)


def _story(state: State, changed: dict[int, Labels | None], same: int, torn: int) -> str:
    sets, moved = set(changed.values()), Counter[str]()
    for row, labels in changed.items() if not state.takes_sets else ():
        moved.update(state.labels.get(row, ()) if labels else ())
    if not changed:
        story = "Nothing changed."
    elif sets == {None}:
        story = f"Cleared the label of {counted(len(changed), 'image')}."
    elif len(sets) == 1:
        names = ", ".join(sets.pop() or ()) or "having none of the labels"
        story = f"Labelled {counted(len(changed), 'image')} as {names}."
    else:
        story = f"Labelled {counted(len(changed), 'image')}."
    if moved:
        story += f" Moved {', '.join(f'{count:,} from {name}' for name, count in moved.most_common(3))}"
        story += ", and more." if len(moved) > 3 else "."
    if same:
        story += f" {counted(same, 'image')} needed no change."
    if torn:
        story += f" Left out {counted(torn, 'image')} that came under two classes."
    return story


def _checks(state: State, changed: dict[int, Labels | None]) -> list[Check]:
    chances = np.nan_to_num(state.guesses.chances(), nan=0.5)
    return [
        Check(int(state.pile.ids[row]), float(chances[row]), state.guesses.names(row) == labels)
        for row, labels in changed.items()
        if row not in state.labels and state.guesses.names(row) is not None
    ]


def _restorable(state: State, kept: Classifier) -> Classifier:
    """Give a removed class without the images that have been labelled since."""
    state.model.space.require_same(kept.space)
    if kept.task != state.model.task:
        raise ClassrepError("That class was removed from a model for another task.")
    return kept.with_bank(Holdings.of(kept.bank).restorable_to(state.model.bank, state.pile.rows, state.pile.features))
