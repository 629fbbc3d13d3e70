"""scikit-learn estimators whose samples are images: paths, bytes, PIL images, arrays or Items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from classrep.classifier import Classifier
from classrep.embedding import embed_with
from classrep.errors import ClassrepError
from classrep.features.embedder import Embedder
from classrep.features.presets import BackboneChoice, feature_space
from classrep.features.settings import Settings
from classrep.images.item import Item
from classrep.model.answers import UNCALIBRATED, Prediction
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.sources import data_frames
from classrep.sources.arguments import Images
from classrep.sources.find import expand
from classrep.sources.labels import class_name
from classrep.sources.objects import sources_in


class ImageFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn images into an (n, width) array of features. The parameters are those of `Classifier`.

    `fit` learns only the levels of deep images. An unreadable image is an error, since each sample must have a row.
    """

    def __init__(
        self,
        backbone: BackboneChoice = "default",
        *,
        size: int | None = None,
        layer: str | Sequence[str] | None = None,
        pool: str | None = None,
        window: int | None = None,
        white_level: float | None = None,
        bands: Sequence[int] | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.backbone, self.size, self.layer, self.pool, self.window = backbone, size, layer, pool, window
        self.white_level, self.bands, self.settings = white_level, bands, settings

    def fit(self, X: Images, y: object = None) -> ImageFeatures:
        settings = _strict(self.settings)
        space = feature_space(
            self.backbone,
            size=self.size,
            layer=self.layer,
            pool=self.pool,
            window=self.window,
            weights=settings.weights,
        ).with_choices(white_level=self.white_level, bands=self.bands)
        self.embedder_ = Embedder(space, settings).settled(_samples(X))
        self._n_features_out = space.pooled_width
        return self

    def transform(self, X: Images) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(embed_with(self.embedder_, _samples(X)).features)

    def __sklearn_tags__(self) -> Tags:
        tags = _taking_images(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = []
        return tags


class ImageClassifier(ClassifierMixin, BaseEstimator):
    """`Classifier` with scikit-learn's manners. Once fitted, `model_` is that Classifier, which can be saved.

    An unreadable image is an error, since each sample must have an answer.
    """

    def __init__(
        self,
        backbone: BackboneChoice = "default",
        *,
        size: int | None = None,
        layer: str | Sequence[str] | None = None,
        pool: str | None = None,
        window: int | None = None,
        head: str | None = None,
        white_level: float | None = None,
        bands: Sequence[int] | None = None,
        pass_rate: float = DEFAULT_PASS_RATE,
        settings: Settings | None = None,
    ) -> None:
        self.backbone, self.size, self.layer, self.pool, self.window = backbone, size, layer, pool, window
        self.head, self.white_level, self.bands = head, white_level, bands
        self.pass_rate, self.settings = pass_rate, settings

    def fit(self, X: Images, y: ArrayLike, groups: ArrayLike | None = None) -> ImageClassifier:
        """Images of one group are held out together in calibration."""
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        model = Classifier(
            self.backbone,
            size=self.size,
            layer=self.layer,
            pool=self.pool,
            window=self.window,
            head=self.head,
            white_level=self.white_level,
            bands=self.bands,
            settings=_strict(self.settings),
        )
        self.model_ = model.fit(_samples(X), labels, groups=None if groups is None else np.asarray(groups))
        self.classes_ = np.unique(labels)
        return self

    def predict(self, X: Images) -> np.ndarray:
        """Give the best class of each image, even of an unknown one."""
        answers, columns = self._answers(X), self._columns()
        return self.classes_[[columns[str(answer.label)] for answer in answers]]

    def predict_proba(self, X: Images) -> np.ndarray:
        """Give calibrated probabilities, in the order of `classes_`. Fails where the data couldn't calibrate them."""
        answers, columns = self._calibrated_answers(X), self._columns()
        probabilities = np.zeros((len(answers), len(self.classes_)))
        for row, answer in zip(probabilities, answers, strict=True):
            for candidate in answer.top:
                # A lone class has no rival, and so no confidence.
                row[columns[candidate.label]] = 1 if candidate.confidence is None else candidate.confidence
        return probabilities

    def predict_unknown(self, X: Images) -> np.ndarray:
        """Give True for each image that belongs to none of the classes."""
        return np.array([answer.unknown for answer in self._calibrated_answers(X)], bool)

    def __sklearn_tags__(self) -> Tags:
        return _taking_images(super().__sklearn_tags__())

    def _answers(self, X: Images) -> list[Prediction]:
        check_is_fitted(self)
        return self.model_.predict(_samples(X), top=len(self.classes_), pass_rate=self.pass_rate)

    def _calibrated_answers(self, X: Images) -> list[Prediction]:
        check_is_fitted(self)
        if self.model_.fitted.lack:
            raise ClassrepError(UNCALIBRATED)
        return self._answers(X)

    def _columns(self) -> dict[str, int]:
        return {class_name(label): column for column, label in enumerate(self.classes_)}


def _samples(X: Images) -> list[Item]:
    """Give one item for each element of a list, or for each row of a data frame."""
    items: list[Item] = []
    for data in sources_in(X):
        own = list(expand(data))
        if len(own) != (len(data.source) if data_frames.is_table(data.source) else 1):
            raise ClassrepError(
                f"A sample stands for {len(own)} images, as a folder or a video does, but scikit-learn needs one image "
                "for each sample. Pass a list of the images, or use `Classifier`."
            )
        items += own
    return items


def _strict(settings: Settings | None) -> Settings:
    return replace(settings or Settings(), strict=True)


def _taking_images(tags: Tags) -> Tags:
    tags.input_tags.two_d_array = False
    tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
    return tags
