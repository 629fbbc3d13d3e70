"""The page of a classifier's evaluation."""

from __future__ import annotations

from functools import partial

import numpy as np

from classrep.analysis import plots
from classrep.analysis.gap import Domain
from classrep.analysis.pages import render, thumbnail
from classrep.analysis.recognition import Assessment
from classrep.classifier import Classifier
from classrep.model.evaluation import Evaluation

MAX_MISTAKES = 48
SIMILARITY = "Cosine similarity of two representatives"


def evaluation_page(assessment: Assessment, model: Classifier, title: str) -> str:
    result = assessment.evaluation
    assert isinstance(result, Evaluation)
    figures, class_map = {}, None
    if result.top1 is not None:
        recalls = np.array([each.recall for each in result.per_class.values()])
        figures["Accuracy by class"] = plots.histograms({"": recalls}, "Accuracy of a class", "classes", percent=True)
    if len(model.classes) > 1 and model.contents.has_bank:
        domain = Domain.of(model)
        figures["Similarity between classes"] = plots.histograms({"": domain.similarities}, SIMILARITY, "pairs")
        class_map = plots.class_map({"": (domain.labels, domain.means)})
    if assessment.by_images_per_class:
        figures["Accuracy against images a class"] = plots.learning_curve(assessment.by_images_per_class)
    return render(
        "evaluation.html",
        title=title,
        result=result,
        target_only=assessment.target_only,
        mistakes=list(zip(result.mistakes, result.mistaken_items, strict=True))[:MAX_MISTAKES],
        thumbnail=partial(thumbnail, reading=model.space.reading),
        matrix=plots.confusion_matrix(result),
        matrix_is_cut=not result.per_class.keys() <= set(plots.confused_classes(result)),
        figures=figures,
        class_map=class_map,
    )
