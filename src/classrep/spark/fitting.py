"""Fit on executors: embed, reduce to partial representatives, and merge those (CRL Section III-C)."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import ArrayType, IntegralType

from classrep.classifier import Classifier
from classrep.editing import Change
from classrep.embedding import require_space_id
from classrep.errors import ClassrepError
from classrep.features.embedded import Skipped, require_images, skip
from classrep.features.presets import BackboneChoice
from classrep.features.settings import Settings
from classrep.features.space import FeatureSpace
from classrep.images.settling import Measure, settled_by
from classrep.model.bank import Bank, Row
from classrep.model.representative import Representative
from classrep.sources.label_lists import refuse_lists_as_text
from classrep.sources.labels import class_name
from classrep.spark.delivery import Delivery, deliver
from classrep.spark.rows import Input, column, embed_values, settle_or_embed_values
from classrep.spark.session import parallelism

# Between the stages, a row is an image or a part of a class, or it has an `error` and passes through.
# So does a deep image that has a say in the model's levels, with its `measure`.
_IMAGES = "label string, id long, group long, features binary, path string, error string, measure string"
_ARRAYS = {
    "total": np.float64,
    "ids": np.uint64,
    "sample": np.float16,
    "sample_ids": np.uint64,
    "sample_groups": np.uint64,
    "sample_corrected": np.uint8,
}
_CLASSES = "label string, rows long, path string, error string, measure string, " + ", ".join(
    f"{name} binary" for name in _ARRAYS
)


def fit(
    frame: DataFrame,
    *,
    input_col: str | None = None,
    label_col: str = "label",
    group_col: str | None = None,
    box_col: str | None = None,
    backbone: BackboneChoice = None,
    size: int | None = None,
    head: str | None = None,
    white_level: float | None = None,
    bands: Sequence[int] | None = None,
    partitions: int | None = None,
    settings: Settings | None = None,
) -> Classifier:
    """Build an ordinary model from a frame of image bytes, paths or feature vectors, with labels.

    Columns named `group` and `box` are used if they exist. Features with no `backbone` are taken to be
    your own, and give a model that classifies only such vectors. `last_change` lists the rows skipped.
    `partitions` sets the number of tasks in each stage; by default images are embedded as the frame divides them.
    """
    source, spark = Input.of(frame, input_col, box_col), frame.sparkSession
    if label_col in frame.columns and isinstance(frame.schema[label_col].dataType, ArrayType):
        raise ClassrepError(
            f"The column {label_col} holds lists, and Spark fits only one class an image. "
            'Fit `Classifier(task="multi-label")` on one machine; that model can still predict on Spark.'
        )
    if backbone is None and source.is_features:
        first = frame.where(source.value.isNotNull()).select(functions.size(source.value)).head()
        if first is None or not first[0]:
            raise ClassrepError(f"The column {source.name} holds no features. Give some.")
        backbone = FeatureSpace.of_vectors(first[0])
    model = Classifier(
        backbone or "default", size=size, head=head, white_level=white_level, bands=bands, settings=settings
    )
    if source.is_features and model.space.pooled_width != model.space.width:
        raise ClassrepError(
            "This backbone pools each class's mean, which features that are pooled already can't give. Fit the images."
        )
    if not model.space.is_of_vectors:
        require_space_id(source.space_id, model.space)

    def optional(name: str | None, usual: str, kind: str) -> Any:
        name = name or (usual if usual in frame.columns else None)
        return (column(frame, name) if name else functions.lit(None)).cast(kind).alias(usual)

    chosen = frame.select(
        source.value.alias("value"),
        source.box.alias("box"),
        column(frame, label_col).cast("string").alias("label"),
        optional(group_col, "group", "string"),
        optional(None, "path", "string"),
        optional(None, "classrep_id", "long"),
    )
    if partitions and not source.is_features:
        chosen = chosen.repartition(partitions)
    tasks = partitions or parallelism(spark)
    delivery = deliver(spark, model, backbones=not source.is_features, heads=False)

    def run(delivery: Delivery, *, settling: bool) -> _Gathered:
        images = chosen.mapInArrow(partial(_embed, delivery, source.is_features, settling), _IMAGES)
        # Copies of an image meet in one task, and a class of any size is spread over them all.
        parts = images.repartition(tasks, "id").sortWithinPartitions("label").mapInArrow(_reduce, _CLASSES)
        return _gather(parts.repartition(tasks, "label").sortWithinPartitions("label").mapInArrow(_merge, _CLASSES))

    # Images of 8 bits are read once. Deep ones are only measured at first, since their levels depend on them all.
    gathered = run(delivery, settling=not source.is_features)
    if gathered.measures:
        embedder = model.embedder.with_reading(settled_by(model.space.reading, gathered.measures))
        model = Classifier.of(model.contents.in_space(embedder.space), embedder)
        gathered = run(replace(delivery, reading=embedder.space.reading), settling=False)
    return _finish(gathered, model, has_integer_labels=isinstance(frame.schema[label_col].dataType, IntegralType))


@dataclass
class _Gathered:
    """What the executors gave: whole classes and their number of rows, the rows that failed, and any measures."""

    classes: dict[str, Representative] = field(default_factory=dict)
    rows: int = 0
    failures: list[Any] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)


def _gather(frame: DataFrame) -> _Gathered:
    gathered = _Gathered()
    for row in frame.toLocalIterator(prefetchPartitions=True):
        if row.measure is not None:
            fields = json.loads(row.measure)
            gathered.measures.append(Measure(**fields | {"path": row.path, "levels": tuple(fields["levels"])}))
        elif row.error is not None:
            gathered.failures.append(row)
        else:
            gathered.classes[row.label] = _unpack(row)
            gathered.rows += row.rows
    return gathered


def _finish(gathered: _Gathered, model: Classifier, *, has_integer_labels: bool) -> Classifier:
    classes, skipped = gathered.classes, list[Skipped]()
    for row in gathered.failures:
        model.embedder.settings.check_unreadable(row.path, row.error)
        skip(row.path, row.error, skipped)
    require_images({row.label for row in gathered.failures} - {None} - classes.keys())
    if not classes:
        raise ClassrepError("The DataFrame has no labelled rows. Give at least one.")
    refuse_lists_as_text(classes, "the DataFrame")
    bank = Bank(model.space.width, classes)
    contents = model.contents.with_bank(bank, {name: int(name) for name in classes} if has_integer_labels else {})
    change = Change(added=bank.images, unchanged=gathered.rows - bank.images, skipped=tuple(skipped))
    return Classifier.of(contents, model.embedder, change)


def _embed(
    delivery: Delivery, is_features: bool, settling: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    embedder, reported = delivery.embedder(), set[str]()
    embed = settle_or_embed_values if settling else partial(embed_values, is_features=is_features)
    for batch in batches:
        values = batch["value"].to_numpy(zero_copy_only=False)
        results = embed(embedder, values, batch["box"].to_pylist())
        rows, others = (
            list[dict[str, Any]](),
            (batch[name].to_pylist() for name in ("label", "group", "path", "classrep_id")),
        )
        for result, value, label, group, path, known_id in zip(results, values, *others, strict=True):
            path = path or (value if isinstance(value, str) else None)
            row = {"label": class_name(label) if label and label.strip() else None}
            failed = row | {"id": len(rows), "path": path}
            if row["label"] is None:
                rows.append(failed | {"error": "it has no label"})
            elif isinstance(result, Measure):
                # Most images of a set call for the same levels, and the driver needs each only once.
                if (measure := json.dumps(asdict(replace(result, path=None)))) not in reported:
                    reported.add(measure)
                    rows.append(failed | {"error": "its levels aren't settled", "measure": measure})
            elif result.features is None:
                rows.append(failed | {"error": result.error})
            else:
                image_id = known_id if is_features and known_id is not None else signed(result.id)
                unit = signed(Row.of(replace(result, item=replace(result.item, group=group))).group)
                rows.append(row | {"id": image_id, "group": unit, "features": result.features.tobytes()})
        yield _batch(rows, _IMAGES)


def _reduce(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Turn images, sorted by label, into one part for each class. Adding drops the copies."""

    def runs() -> Iterator[tuple[str | None, pa.RecordBatch]]:
        for batch in batches:
            failed = batch["error"].is_valid()
            errors.extend(batch.filter(failed).select(["label", "path", "error", "measure"]).to_pylist())
            start, batch = 0, batch.filter(compute.invert(failed))
            for label, run in groupby(batch["label"].to_pylist()):
                yield label, batch.slice(start, length := len(list(run)))
                start += length

    errors: list[dict[str, Any]] = []
    for label, own in groupby(runs(), itemgetter(0)):
        part, rows = None, 0
        for _, run in own:
            features = np.frombuffer(b"".join(run["features"].to_pylist()), np.float16).reshape(len(run), -1)
            ids, groups = (run[name].to_numpy().view(np.uint64) for name in ("id", "group"))
            part, rows = (part or Representative.empty(features.shape[1])).add(ids, features, groups), rows + len(run)
        assert part is not None
        yield _batch([_pack(label, rows, part)], _CLASSES)
    if errors:
        yield _batch(errors, _CLASSES)


def _merge(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for label, own in groupby((row for batch in batches for row in batch.to_pylist()), itemgetter("label")):
        whole, rows, errors = None, 0, []
        for row in own:
            if row["error"] is None:
                whole, rows = whole.merge(_unpack(row)) if whole else _unpack(row), rows + row["rows"]
            else:
                errors.append(row)
        yield _batch(errors + ([_pack(label, rows, whole)] if whole else []), _CLASSES)


def signed(value: int) -> int:
    """Give the 64 bits of an id as Spark's `long`."""
    return value - (value >> 63 << 64)


def _pack(label: str | None, rows: int, representative: Representative) -> dict[str, Any]:
    return {"label": label, "rows": rows} | {name: getattr(representative, name).tobytes() for name in _ARRAYS}


def _unpack(row: Any) -> Representative:
    arrays: dict[str, np.ndarray] = {name: np.frombuffer(row[name], kind) for name, kind in _ARRAYS.items()}
    return Representative(**arrays | {"sample": arrays["sample"].reshape(-1, len(arrays["total"]))})


def _batch(rows: list[dict[str, Any]], columns: str) -> pa.RecordBatch:
    kinds = {"string": pa.string(), "long": pa.int64(), "binary": pa.binary()}
    pairs = (each.split() for each in columns.split(", "))
    return pa.RecordBatch.from_pylist(rows, pa.schema({name: kinds[kind] for name, kind in pairs}))
