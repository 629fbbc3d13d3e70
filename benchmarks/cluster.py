"""Measure Spark on two executor processes: `python benchmarks/cluster.py FOLDER`.

FOLDER holds `train/` and `test/`.
The peer is `predict_batch_udf` with timm's DINOv2-S, on the first `--peer-images`. Clocks start once Spark is warm.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import peers
import pyarrow as pa
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import SparkSession
from pyspark.sql.types import ArrayType, FloatType
from support import seconds

from classrep import Classifier, Settings
from classrep.spark import add_predictions, fit, labelled_frame, unlabelled_frame


def peer_network() -> Callable[[np.ndarray], np.ndarray]:
    return peers.Peer(1).features


def vectors(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    centres = np.random.default_rng(0).standard_normal((1000, 384), np.float32)
    for batch in batches:
        ids = batch["id"].to_numpy()
        rows = centres[ids % 1000] + 2 * np.random.default_rng(ids[0]).standard_normal((len(ids), 384), np.float32)
        features = pa.ListArray.from_arrays(np.arange(len(ids) + 1, dtype=np.int32) * 384, rows.ravel())
        yield pa.record_batch({"label": ids % 1000, "features": features})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-images", type=int, default=3000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    args = parser.parse_args()
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {"spark.driver.memory": "2g", "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    spark.sparkContext.addPyFile(peers.__file__)
    train, test = args.folder / "train", args.folder / "test"
    everything = unlabelled_frame(spark, train, test)
    count, few = everything.count(), labelled_frame(spark, train).where("position < 16")
    add_predictions(few, fit(few)).collect()
    model = Classifier(settings=Settings(cache=False))
    model.embed([row.image for row in few.collect()])

    local = count / seconds(lambda: model.fit(train).predict(test))
    ours = count / seconds(
        lambda: add_predictions(unlabelled_frame(spark, test), fit(labelled_frame(spark, train))).collect()
    )
    print(f"fit and predict on {count} images: local {local:.0f}/s, Spark {ours:.0f}/s, {ours / local:.0%}", flush=True)
    if args.peer_images:
        function = predict_batch_udf(peer_network, return_type=ArrayType(FloatType()), batch_size=peers.BATCH)
        few.select(function("image")).collect()
        some = everything.where(f"position < {args.peer_images}")
        theirs = min(count, args.peer_images) / seconds(some.select(function("image")).collect)
        print(
            f"predict_batch_udf with the peer's network: {theirs:.1f}/s; classrep is {ours / theirs:.1f}x", flush=True
        )
    if args.rows:
        frame = spark.range(args.rows, numPartitions=4).mapInArrow(vectors, "label long, features array<float>")
        spent = seconds(lambda: print(f"{args.rows:,} feature rows:", fit(frame).info()["images"], "images", end=" "))
        print(f"in {spent:.0f} s")
    spark.stop()


if __name__ == "__main__":
    main()
