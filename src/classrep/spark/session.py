"""Start Spark, and ask a session what classic Spark and Spark Connect tell differently."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from classrep.errors import ClassrepError

MIN_JAVA = 17
USUAL_PARTITIONS = 200
BATCH_ROWS, BATCH_BYTES = 1000, 32 * 2**20


@contextmanager
def spark_session(master: str) -> Iterator[SparkSession]:
    """Give a session on a master, or on a Spark Connect server (`sc://...`), and stop it afterwards."""
    builder = SparkSession.builder.appName("classrep")
    if master.startswith("sc://"):
        builder = builder.remote(master)
    else:
        require_java()
        builder = builder.master(master).config("spark.log.level", "ERROR")
        builder = builder.config("spark.ui.showConsoleProgress", sys.stderr.isatty())
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        # Spark would otherwise listen on this machine's public address, with a web page.
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config("spark.ui.enabled", False)
    try:
        spark = builder.getOrCreate()
    except Exception as error:  # Py4J and gRPC each have errors of their own.
        raise ClassrepError(f"Can't start Spark on {master!r}: {_cause(error)}") from error
    try:
        spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", BATCH_ROWS)
        spark.conf.set("spark.sql.execution.arrow.maxBytesPerBatch", BATCH_BYTES)
        yield spark
    except (PySparkException, Py4JError) as error:
        raise ClassrepError(f"The Spark job failed: {_cause(error)}") from error
    finally:
        spark.stop()


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    report = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', report)
    if version is None or int(version[1]) < MIN_JAVA:
        found = f"this is Java {version[1]}" if version else "there is none"
        raise ClassrepError(f"Spark needs Java {MIN_JAVA} or later, and {found}. Install it, or point JAVA_HOME at it.")


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def parallelism(spark: SparkSession) -> int:
    """Give the number of tasks to spread work over. A cluster's cores aren't known until its executors arrive."""
    if is_connect(spark) or not str(spark.sparkContext.master).startswith("local"):
        # Databricks sets this to `auto`.
        setting = spark.conf.get("spark.sql.shuffle.partitions") or ""
        return int(setting) if setting.isdecimal() else USUAL_PARTITIONS
    return 2 * spark.sparkContext.defaultParallelism


def _cause(error: Exception) -> str:
    """Give the innermost message of a stack trace, which is the one that names the cause.

    An executor's exception reaches the driver only as the text of its trace, so there is no type to go by.
    """
    causes = re.findall(r"^(?:Caused by|)[: ]*[\w.]*(?:Error|Exception): (.+)$", str(error), re.MULTILINE)
    return (causes[-1] if causes else str(error).strip().partition("\n")[0])[:500]
