"""A `pyspark.ml` Estimator and Model, which save and load inside a Pipeline."""

from __future__ import annotations

import io
import tempfile
from pathlib import Path
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasLabelCol, HasPredictionCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, DefaultParamsWritable, DefaultParamsWriter
from pyspark.sql import DataFrame

from classrep.classifier import Classifier
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.spark.columns import add_predictions
from classrep.spark.fitting import fit

CHUNK_BYTES = 4 * 2**20


def _param(name: str, doc: str, convert: Any = TypeConverters.toString) -> Param[Any]:
    return Param(Params._dummy(), name, doc, convert)


class _Params(HasInputCol, HasPredictionCol):
    passRate = _param("passRate", "the share of known classes' images that aren't unknown", TypeConverters.toFloat)
    top = _param("top", "how many classes to list", TypeConverters.toInt)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(passRate=DEFAULT_PASS_RATE, top=5)

    def _optional(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None


class ClassrepClassifier(
    Estimator["ClassrepModel"], _Params, HasLabelCol, DefaultParamsReadable, DefaultParamsWritable
):
    """Params: `inputCol`, `labelCol`, `groupCol`, `predictionCol`, `backbone`, `head`, `passRate` and `top`.

    `whiteLevel` and `bands` say how deep and multi-band images are read.
    """

    groupCol = _param("groupCol", "the column of groups, which are held out together")
    backbone = _param("backbone", "a preset or a timm name")
    head = _param("head", "whitened or cosine")
    whiteLevel = _param("whiteLevel", "the value shown as white in deep images", TypeConverters.toFloat)
    bands = _param("bands", "up to three bands, counted from 1", TypeConverters.toListInt)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._set(**params)

    def _fit(self, dataset: DataFrame) -> ClassrepModel:
        classifier = fit(
            dataset,
            input_col=self._optional("inputCol"),
            label_col=self.getLabelCol(),
            group_col=self._optional("groupCol"),
            backbone=self._optional("backbone"),
            head=self._optional("head"),
            white_level=self._optional("whiteLevel"),
            bands=self._optional("bands"),
        )
        return self._copyValues(ClassrepModel(classifier))


class ClassrepModel(Model, _Params, DefaultParamsReadable, DefaultParamsWritable):
    """Adds the columns of `add_predictions`. `classifier` is an ordinary Classifier."""

    classifier: Classifier

    def __init__(self, classifier: Classifier | None = None, **params: Any) -> None:
        super().__init__()
        self._set(**params)
        if classifier is not None:
            self.classifier = classifier

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return add_predictions(
            dataset,
            self.classifier,
            input_col=self._optional("inputCol"),
            prediction_col=self.getPredictionCol(),
            top=self.getOrDefault("top"),
            pass_rate=self.getOrDefault("passRate"),
        )

    def write(self) -> _Writer:
        return _Writer(self)

    @classmethod
    def read(cls) -> _Reader:
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    """The model file goes in as Parquet rows, so that it lands on whatever file system the params do."""

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        assert isinstance(self.instance, ClassrepModel)
        self.instance.classifier.write(stream := io.BytesIO())
        data = stream.getvalue()
        chunks = [(start, data[start : start + CHUNK_BYTES]) for start in range(0, len(data), CHUNK_BYTES)]
        self.sparkSession.createDataFrame(chunks, "start long, bytes binary").write.parquet(f"{path}/crl")


class _Reader(DefaultParamsReader[ClassrepModel]):
    def load(self, path: str) -> ClassrepModel:
        model = super().load(path)
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "model.crl").open("wb") as file:
                for start, data in self.sparkSession.read.parquet(f"{path}/crl").toLocalIterator():
                    file.seek(start)
                    file.write(data)
            model.classifier = Classifier.load(file.name)
        return model
