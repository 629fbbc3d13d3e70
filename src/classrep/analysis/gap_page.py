"""The pages that compare a model with new images, or with another model."""

from __future__ import annotations

import numpy as np

from classrep.analysis import plots
from classrep.analysis.class_map import MAX_MAPPED, Classes, class_map
from classrep.analysis.drift import Drift
from classrep.analysis.gap import Gap
from classrep.analysis.pages import render, thumbnails
from classrep.model.answers import FAMILIARITY

MAX_GROUPS, MAX_IN_A_GROUP, MAX_CLASSES = 20, 18, 30


def gap_page(gap: Gap | Drift, title: str) -> str:
    return _drift_page(gap, title) if isinstance(gap, Drift) else _models_page(gap, title)


def _drift_page(drift: Drift, title: str) -> str:
    shown = [item for group in drift.groups[:MAX_GROUPS] for item in group.items[:MAX_IN_A_GROUP]]
    series = {"the model's own images": drift.source, "new images": drift.target}
    return render(
        "drift.html",
        title=title,
        drift=drift,
        most={"groups": MAX_GROUPS, "in_a_group": MAX_IN_A_GROUP},
        pictures=thumbnails(shown + [item for item, _ in drift.least_familiar], drift.reading),
        meaning=FAMILIARITY,
        familiarity=plots.histograms(series, "Familiarity", "images", percent=True),
    )


def _models_page(gap: Gap, title: str) -> str:
    domains = {"first model": gap.source, "second model": gap.target}
    figures = {"Similarity between classes": plots.similarities({n: each.similarities for n, each in domains.items()})}
    accuracies = {name: np.array(domain.class_accuracy, float) for name, domain in domains.items()}
    if known := {name: values[~np.isnan(values)] for name, values in accuracies.items() if not np.isnan(values).all()}:
        figures["Expected accuracy"] = plots.histograms(known, "Expected accuracy of a class", "classes", percent=True)
        figures["Accuracy against similarity"] = plots.accuracy_against_similarity(
            {name: (domains[name].group_similarity, accuracies[name]) for name in known}
        )
    mapped = {}
    for name, domain in domains.items():
        rows = domain.least_distinct(MAX_MAPPED // 2)
        mapped[name] = Classes([domain.labels[row] for row in rows], domain.means[rows])
    return render(
        "gap.html",
        title=title,
        gap=gap,
        domains=domains,
        figures=figures,
        most=MAX_CLASSES,
        class_map=class_map(mapped),
        mapped=sum(len(each.labels) for each in mapped.values()),
    )
