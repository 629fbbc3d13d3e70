"""The shapes of the service's answers, for its OpenAPI document."""

from __future__ import annotations

from pydantic import BaseModel, Field


class Candidate(BaseModel):
    label: str
    confidence: float | None
    score: float


class PredictionRow(BaseModel):
    path: str = Field(description="The upload's file name.")
    label: str = Field(description="The best class, even for an unknown image.")
    confidence: float | None
    unknown: bool | None
    familiarity: float | None
    top: list[Candidate]


class FeatureRow(BaseModel):
    path: str
    features: list[float]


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
