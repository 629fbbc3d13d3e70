"""Self-contained HTML pages: no scripts, and nothing loaded from elsewhere."""

from __future__ import annotations

import base64
import io
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from classrep.analysis import plots
from classrep.analysis.auditing import Audit
from classrep.analysis.gap import Domain, Drift, Gap
from classrep.analysis.recognition import Assessment
from classrep.classifier import Classifier
from classrep.errors import ImageError
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.model.answers import CONFIDENCE, FAMILIARITY
from classrep.model.evaluation import Evaluation
from classrep.sources.labels import readable

THUMBNAIL = 160
MAX_MISTAKES, MAX_FINDINGS = 48, 200
MEANINGS = {"confidence": CONFIDENCE, "familiarity": FAMILIARITY}
SIMILARITY = "Cosine similarity of two representatives"


def thumbnail(item: Item, reading: Reading) -> str:
    """Give a small JPEG as a data URI, or nothing for an image that is no longer to be had."""
    try:
        image = Original(item.source, reading).picture(item.box, min_side=THUMBNAIL)
    except ImageError:
        return ""
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    return data_uri(image)


def data_uri(image: Image.Image) -> str:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()


def render(template: str, **values: Any) -> str:
    loader = PackageLoader("classrep.analysis")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = lambda rate: "-" if rate is None else f"{rate:.1%}"
    environment.filters["number"] = lambda value: "-" if value is None else f"{value:.3f}"
    return readable(environment.get_template(template).render(meanings=MEANINGS, **values))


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


def audit_page(audit: Audit, title: str) -> str:
    return render(
        "audit.html", title=title, audit=audit, most=MAX_FINDINGS, thumbnail=partial(thumbnail, reading=audit.reading)
    )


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
