"""The page of a classifier's evaluation."""

from __future__ import annotations

import numpy as np

from classrep.analysis import plots
from classrep.analysis.class_map import MAX_MAPPED, Classes, class_map
from classrep.analysis.gap import Domain
from classrep.analysis.pages import render, thumbnails
from classrep.analysis.recognition import Assessment
from classrep.classifier import Classifier
from classrep.model.evaluation import Evaluation

MAX_MISTAKES, WEAKEST = 24, 20
PAIR_THUMBNAIL = 112


def evaluation_page(assessment: Assessment, model: Classifier, title: str) -> str:
    result = assessment.evaluation
    assert isinstance(result, Evaluation)
    figures, mapped = {}, None
    if result.top1 is not None:
        recalls = np.array([each.recall for each in result.per_class.values()])
        figures["Accuracy by class"] = plots.histograms({"": recalls}, "Accuracy of a class", "classes", percent=True)
    if assessment.by_images_per_class:
        figures["Accuracy against images a class"] = plots.learning_curve(assessment.by_images_per_class)
    if len(model.classes) > 1 and model.contents.has_bank:
        domain = Domain.of(model)
        figures["Similarity between classes"] = plots.similarities({"": domain.similarities})
        rows = {label: row for row, label in enumerate(domain.labels)}
        names = [name for name in dict.fromkeys([*result.most_confused(), *rows]) if name in rows][:MAX_MAPPED]
        mapped = class_map({"": Classes(names, domain.means[[rows[name] for name in names]])})
    mistakes = list(zip(result.mistakes, result.mistaken_items, strict=True))[:MAX_MISTAKES]
    in_pairs = [item for pair in result.pictured for item in (*pair.mistaken, *pair.rightly_answered)]
    return render(
        "evaluation.html",
        title=title,
        result=result,
        comparisons=assessment.comparisons(),
        wrong=sum(each.images for each in result.confusions),
        mistakes=mistakes,
        pictures=thumbnails((item for _, item in mistakes), model.space.reading),
        small_pictures=thumbnails(in_pairs, model.space.reading, PAIR_THUMBNAIL),
        matrix=plots.confusion_matrix(result) if result.confusions else None,
        classes=sorted(result.per_class.items(), key=lambda pair: pair[1].recall or 0),
        most={"matrix": plots.MAX_CONFUSED, "map": MAX_MAPPED, "weakest": WEAKEST},
        figures=figures,
        class_map=mapped,
        model_classes=len(model.classes),
    )
