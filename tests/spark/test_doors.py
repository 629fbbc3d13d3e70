"""The command line and Spark Connect, each in a process of its own."""

import json
import os
import subprocess
import sys

from pyarrow import parquet, table

from classrep import Classifier

CONNECT = """
import sys
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession
from classrep.spark import ClassrepClassifier, labelled_frame

data, folder = sys.argv[1:]
builder = SparkSession.builder.remote("local[2]").config("spark.connect.grpc.binding.address", "127.0.0.1")
spark = builder.config("spark.ui.enabled", "false").getOrCreate()
spark.conf.set("spark.sql.shuffle.partitions", 2)
frame = labelled_frame(spark, data)
Pipeline(stages=[ClassrepClassifier(backbone="fast")]).fit(frame).save(f"{folder}/pipeline")
model = PipelineModel.load(f"{folder}/pipeline")
model.stages[0].classifier.save(f"{folder}/m.crl")
print(model.transform(frame).where("prediction = label").count())
spark.stop()
"""


def test_fit_and_predict_on_the_command_line(cli, tool, awkward, local, assert_same, tmp_path):
    tool("java")
    file, master = tmp_path / "m.crl", ["--spark", "local[2]"]
    assert (
        "Skipped 1 unreadable"
        in cli("fit", "data", "-o", file, "--backbone", "fast", *master, cwd=awkward.parent).stderr
    )
    assert_same(Classifier.load(file))
    rows = [
        json.loads(line) for line in cli("predict", file, awkward, "--format", "jsonl", *master).stdout.splitlines()
    ]
    assert [(row["path"], row.get("label")) for row in rows] == [(p.path, p.label) for p in local.predict(awkward)]
    (tmp_path / "answers").mkdir()
    parquet.write_table(table({"familiarity": [0.5]}), tmp_path / "answers/part-0.parquet")
    cli("predict", file, awkward, "-o", tmp_path / "answers", "--force", *master)
    written = parquet.read_table(tmp_path / "answers").sort_by("position")
    assert written["label"].to_pylist() == [row.get("label") for row in rows]
    refused = cli("predict", file, awkward / "house", "-o", awkward / "star", "--force", *master, status=1)
    assert "won't be replaced" in refused.stderr


def test_a_missing_java_is_named(cli, shapes, tmp_path):
    result = cli(
        "fit",
        shapes / "train",
        "-o",
        tmp_path / "m.crl",
        "--spark",
        "local",
        status=1,
        env={"JAVA_HOME": str(tmp_path)},
    )
    assert "needs Java 17" in result.stderr


def test_spark_connect(tool, awkward, assert_same, tmp_path):
    tool("java")
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    command = [sys.executable, "-c", CONNECT, awkward, tmp_path]
    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split()[-1:] == ["25"], result.stderr[-3000:]
    assert_same(Classifier.load(tmp_path / "m.crl"))
