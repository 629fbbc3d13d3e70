"""Images that may have any number of labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from classrep.errors import ClassrepError, multi_label_advice
from classrep.images.item import Item
from classrep.sources.label_lists import label_cell
from classrep.sources.labels import class_name


def gathered(items: Sequence[Item]) -> list[Item]:
    """Join the items of each image into one that has all their `labels`, and their boxes as `places`.

    An image counts as judged for all the labels that these items name, unless it has its own `judged`.
    """
    by_image: dict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        by_image[item.source_key, item.time].append(item)
    named = frozenset(label for item in items for label in _labels(item))
    joined = []
    for own in by_image.values():
        labels = {label for item in own for label in _labels(item)}
        scopes = {named if item.judged is None else item.judged for item in own}
        judged = scopes.pop()
        places = [place for item in own for place in item.places]
        places += [(label, item.box) for item in own if item.box for label in _labels(item)]
        joined.append(
            Item(
                own[0].source,
                group=max((item.group for item in own if item.group), default=None),
                time=own[0].time,
                labels=tuple(sorted(labels)),
                judged=judged.union(labels, *scopes) if scopes or not labels <= judged else judged,
                places=tuple((class_name(label), box) for label, box in places),
            )
        )
    return joined


def rows_of(item: Item) -> list[Item]:
    """Undo `gathered` for a manifest: a row for each box, and for each label without one; or else one empty row."""
    places = [*item.places, *((label, None) for label in item.labels or () if label not in dict(item.places))]
    rows = [Item(item.source, label_cell([label]), item.group, box, item.time) for label, box in places]
    return rows or [Item(item.source, group=item.group, time=item.time)]


def whole_images(items: Iterable[Item]) -> Iterator[Item]:
    """Give each image once and whole, where a labelled source lists it for each of its labels or boxes."""
    seen = set[Hashable]()
    for item in items:
        if item.label is None or item.path is None:
            yield item
        elif (key := (item.path, item.time)) not in seen:
            seen.add(key)
            yield replace(item, box=None)


def refuse_repeats(items: Sequence[Item], source: str) -> None:
    """Refuse, where each image has one class, a source that plainly lists images once for each of their labels."""
    labels: dict[Hashable, set[str | None]] = defaultdict(set)
    for item in items:
        labels[item.source_key, item.time, item.box].add(item.label)
    refuse_several(sum(len(own) > 1 for own in labels.values()), len(labels), source)


def refuse_several(repeated: int, images: int, source: str) -> None:
    """Refuse if too many images are in several classes for that to be a few slips."""
    if (repeated >= 3 and 10 * repeated >= images) or (repeated == 2 and images <= 8):
        raise ClassrepError(
            f"{source} puts {repeated:,} of its {images:,} images in more than one class. {multi_label_advice()} "
            "Otherwise keep each image in one class."
        )


def _labels(item: Item) -> list[str]:
    if isinstance(item.labels, str):
        raise ClassrepError(f"An item's `labels` is the text {item.labels!r}. Give a tuple of names.")
    return [class_name(label) for label in (item.label, *(item.labels or ())) if label is not None]
