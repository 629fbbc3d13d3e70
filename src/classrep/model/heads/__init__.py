"""The heads: one module each, behind the interface in `base`, and the recipes that choose among them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from classrep.errors import ClassrepError
from classrep.features.space import FeatureSpace, spans
from classrep.model.heads.anchors import AnchorHead
from classrep.model.heads.base import Draft
from classrep.model.heads.kernel import KernelDraft, KernelHead
from classrep.model.heads.means import MeansHead
from classrep.model.heads.means_draft import MeansDraft
from classrep.model.heads.trained import Dense, PartMap, TrainedHead
from classrep.model.table import SampleTable

# The names under which model files store them.
STORED_TYPES: dict[str, type] = {
    "means": MeansHead,
    "kernel": KernelHead,
    "anchors": AnchorHead,
    "trained": TrainedHead,
    "dense": Dense,
    "part": PartMap,
}
# Lists the work that derives one look's heads, so that it can be spread over threads.
Recipe: TypeAlias = Callable[[SampleTable, FeatureSpace, int], list[Callable[[], Draft]]]


def block_means(table: SampleTable, space: FeatureSpace, look: int) -> list[Callable[[], Draft]]:
    """Score each block alone, in its own whitened space."""
    taps = space.taps_of(look)
    stored, pooled = spans((tap.width for tap in taps), space.columns[look].start), spans(t.pooled_width for t in taps)
    return [
        partial(MeansDraft, table, [tap], columns, own.start, whitened=True)
        for tap, columns, own in zip(taps, stored, pooled, strict=True)
    ]


def _whitened(table: SampleTable, space: FeatureSpace, look: int) -> list[Callable[[], Draft]]:
    work, taps = block_means(table, space, look), space.taps_of(look)
    if (examples := KernelDraft.rows_for(table, taps)) is not None:
        work.insert(0, partial(KernelDraft, table, taps, space.columns[look], examples))
    return work


def _cosine(table: SampleTable, space: FeatureSpace, look: int) -> list[Callable[[], Draft]]:
    """CRL Eq. 7."""
    return [partial(MeansDraft, table, space.taps_of(look), space.columns[look], 0, whitened=False)]


RECIPES: dict[str, Recipe] = {"whitened": _whitened, "cosine": _cosine}


def recipe_of(head: str) -> Recipe:
    if head not in RECIPES:
        raise ClassrepError(f"There is no head {head!r}. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[head]
