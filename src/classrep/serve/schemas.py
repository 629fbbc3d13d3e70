"""The shapes of the service's answers, for its OpenAPI document."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field, create_model

from classrep.classifier import Classifier
from classrep.model.answers import EXTRA_FIELDS


def prediction_rows(model: Classifier) -> Any:
    """Give the shape of the answers of a model's task."""
    own = model.steps.bank_type.model_type.answer_type.answer_fields()
    fields: dict[str, Any] = {field.name: (field.kind, Field(description=field.meaning)) for field in own}
    # An upload is one whole image, so this is the only extra field that its row can have.
    fields["taken"] = EXTRA_FIELDS["taken"].kind, Field(None, description=EXTRA_FIELDS["taken"].meaning)
    row = create_model("PredictionRow", path=(str, Field(description="The upload's file name.")), **fields)
    return list[row | ErrorRow]  # type: ignore[valid-type]


class FeatureRow(BaseModel):
    path: str
    features: list[float]
    id: str = Field(description="Identifies the image by content.")
    space_id: str = Field(description="Identifies the feature space. It must equal that of the head.")


class ErrorRow(BaseModel):
    path: str
    error: str


class Changed(BaseModel):
    added: int
    removed: int
    unchanged: int
    skipped: list[ErrorRow]
    classes: dict[str, int]


class Problem(BaseModel):
    detail: str
