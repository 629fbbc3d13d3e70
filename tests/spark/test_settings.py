"""Settings of other people's clusters. None of this starts Spark or opens a connection."""

from types import SimpleNamespace

import pytest

from classrep.errors import ImageError
from classrep.spark import storage
from classrep.spark.references import source_of
from classrep.spark.session import parallelism


@pytest.mark.parametrize(("setting", "tasks"), [("auto", 200), ("48", 48)])
def test_shuffle_partitions_need_not_be_a_number(setting, tasks):
    session = SimpleNamespace(
        sparkContext=SimpleNamespace(master="yarn"), conf={"spark.sql.shuffle.partitions": setting}
    )
    assert parallelism(session) == tasks


def test_a_bucket_is_read_in_its_own_region(monkeypatch):
    def resolve(bucket):
        if bucket == "private":
            raise OSError("no route")
        return "eu-north-1"

    monkeypatch.setenv("AWS_REGION", "us-west-2")
    monkeypatch.setattr(storage.fs, "resolve_s3_region", resolve)
    assert storage._region("photos", is_on_aws=True) == "eu-north-1"
    assert storage._region("private", is_on_aws=True) == "us-west-2"
    assert storage._region("photos", is_on_aws=False) == "us-west-2"


@pytest.mark.parametrize("text", ["classrep:{", 'classrep:{"frame": {}}', "classrep:[]"])
def test_a_damaged_reference_is_one_bad_image(text):
    with pytest.raises(ImageError, match="list the images again"):
        source_of(text)
