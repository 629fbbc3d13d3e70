"""The pages that compare a model with new images, or with another model."""

from __future__ import annotations

import numpy as np

from classrep.analysis import plots
from classrep.analysis.gap import Drift, Gap
from classrep.analysis.pages import render

SIMILARITY = "Cosine similarity of two representatives"


def gap_page(gap: Gap | Drift, title: str) -> str:
    if isinstance(gap, Drift):
        series = {"held-out images": gap.source, "new images": gap.target}
        figure = plots.histograms(series, "Familiarity", "images", percent=True, line=gap.threshold)
        return render("drift.html", title=title, drift=gap, summary=gap.to_dict(), figures={"Familiarity": figure})
    domains = {"source": gap.source, "target": gap.target}
    similarities = {name: domain.similarities for name, domain in domains.items()}
    figures = {"Similarity between classes": plots.histograms(similarities, SIMILARITY, "pairs")}
    accuracies = {name: np.array(domain.class_accuracy, float) for name, domain in domains.items()}
    if known := {name: values[~np.isnan(values)] for name, values in accuracies.items() if not np.isnan(values).all()}:
        figures["Expected accuracy"] = plots.histograms(known, "Expected accuracy of a class", "classes", percent=True)
        figures["Accuracy against similarity"] = plots.accuracy_against_similarity(
            {name: (domains[name].group_similarity, accuracies[name]) for name in known}
        )
    class_map = plots.class_map({name: (domain.labels, domain.means) for name, domain in domains.items()})
    return render("gap.html", title=title, gap=gap, domains=domains, figures=figures, class_map=class_map)
