"""Derive a model from a bank."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit

from classrep.errors import ClassrepError
from classrep.features.space import FeatureSpace
from classrep.model.multi_label.calibration import Evidence, fit_curves
from classrep.model.multi_label.held_out import score
from classrep.model.multi_label.metrics import LabelResult
from classrep.model.multi_label.model import LabelModel
from classrep.model.multi_label.outlook import LabelOutlook
from classrep.model.multi_label.table import LabelTable
from classrep.threads import serial_blas, thread_count

if TYPE_CHECKING:
    from classrep.model.multi_label.bank import LabelBank


class Derived(NamedTuple):
    model: LabelModel
    table: LabelTable
    # (rows, labels): each sampled image's probabilities from fits that never saw it, or NaN if there was no such fit.
    held_out: np.ndarray


def derive(bank: LabelBank, space: FeatureSpace, threads: int | None) -> Derived:
    if not bank.samples:
        raise ClassrepError("All the images whose features the model kept have been removed. Add some images again.")
    with serial_blas():
        table = LabelTable.of(bank, thread_count(threads))
        scored = score(table, bank.grid, thread_count(threads))
        evidence = [Evidence.of(table, scored, column) for column in range(len(table.labels))]
        curves = fit_curves(evidence)
    thresholds = np.array([each.threshold(curve) for each, curve in zip(evidence, curves, strict=True)], np.float32)
    # With nothing to tell a label apart from, all that is known is that every image so far has had it.
    everywhere = (table.shown | ~(table.judged | scored.leans_on_unlabelled)).all(axis=0) & table.shown.any(axis=0)
    curves[everywhere, 2] = np.log(1 + table.weights @ table.shown)[everywhere]
    outlook = LabelOutlook(
        tuple(map(_expected, evidence, curves, thresholds)),
        tuple(bool(each) for each in scored.leans_on_unlabelled),
        len(table.ids),
        round(table.weights.sum()),
    )
    model = LabelModel(
        space,
        bank.counts,
        image_count=bank.images,
        mean=scored.mean,
        whitening=scored.whitening,
        directions=scored.directions,
        region_weights=curves[:, 0].astype(np.float32),
        overview_weights=(curves[:, 1:2] * scored.overview_weights).astype(np.float32),
        intercepts=(curves[:, 2] - (curves[:, :2] * scored.levels).sum(axis=1)).astype(np.float32),
        thresholds=thresholds,
        outlook=outlook,
    )
    chances = expit((scored.scores * curves[:, :2]).sum(axis=2) + curves[:, 2])
    return Derived(model, table, np.where(scored.is_tested, chances, np.nan))


def _expected(evidence: Evidence, curve: np.ndarray, threshold: float) -> LabelResult | None:
    if not evidence.has_both:
        return None
    chances = expit(evidence.inputs @ curve)
    return LabelResult.of(chances, chances >= threshold, evidence.shown, evidence.weights)
