"""Which page shows each task's evaluation."""

from __future__ import annotations

from collections.abc import Callable

from classrep.analysis import multi_label_pages
from classrep.analysis.evaluation_page import evaluation_page
from classrep.analysis.inspection_page import inspection_page
from classrep.analysis.recognition import Assessment
from classrep.classifier import Classifier

EVALUATION_PAGES: dict[str, Callable[[Assessment, Classifier, str], str]] = {
    "classify": evaluation_page,
    "inspect": inspection_page,
    "multi-label": multi_label_pages.evaluation_page,
}
