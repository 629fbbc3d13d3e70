import os
import shutil
import sys

import pytest

pytest.importorskip("pyspark")

import boto3
from moto.server import ThreadedMotoServer
from pyspark.sql import SparkSession

from classrep import Classifier


@pytest.fixture(scope="session")
def s3():
    """A real S3 server on loopback. It starts before Spark, whose executors inherit these settings."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name, value in (("ACCESS_KEY_ID", "test"), ("SECRET_ACCESS_KEY", "test"), ("DEFAULT_REGION", "us-east-1")):
            patch.setenv(f"AWS_{name}", value)
        yield boto3.client("s3")
    server.stop()


@pytest.fixture(scope="module")
def spark(tool, s3, tmp_path_factory):
    """Two executor processes, which have no weights, no cache and no hub."""
    tool("java")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    empty = tmp_path_factory.mktemp("executors")
    settings = {f"spark.executorEnv.{name}": str(empty) for name in ("CLASSREP_CACHE_DIR", "CLASSREP_WEIGHTS")}
    settings |= {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2", "spark.log.level": "OFF"}
    session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def awkward(shapes, tmp_path_factory):
    """A folder with names that Spark's own reader would skip or mangle, a copy, litter and a broken file."""
    folder = shutil.copytree(shapes / "train", tmp_path_factory.mktemp("awkward") / "data")
    (folder / "target").rename(folder / "_background_")
    for number, name in enumerate(["_DSC0001.JPG", "a b.png", "100%20.png", "été.png", "12:30.png"]):
        (folder / f"star/{number}.png").rename(folder / "star" / name)
    (folder / "house/sub").mkdir()
    shutil.copy(folder / "house/0.png", folder / "house/sub/copy.png")
    for name in ("house/broken.jpg", "house/._0.png", "house/1.txt", "star/Thumbs.db"):
        (folder / name).write_bytes(b"junk")
    return folder


@pytest.fixture(scope="session")
def local(awkward):
    return Classifier.from_folder(awkward, backbone="fast")


@pytest.fixture
def assert_same(local):
    def check(model):
        assert model.classes == local.classes
        for label, expected in local.bank.classes.items():
            for name, values in vars(expected).items():
                assert (getattr(model.bank.classes[label], name) == values).all()

    return check
