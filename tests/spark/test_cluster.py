"""On real executor processes."""

import os
import signal

import numpy as np
import pyarrow
import pytest
import tifffile
from pyarrow import parquet
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors

from classrep import Classifier, ClassrepError, Data
from classrep.sources.find import labelled
from classrep.spark import ClassrepClassifier, add_features, add_predictions, fit, labelled_frame, unlabelled_frame
from classrep.spark.answer_folder import check_answer_folder, write_answers


@pytest.mark.parametrize("partitions", [1, 5])
def test_any_partitioning_gives_the_local_model(spark, awkward, assert_same, partitions):
    model = fit(labelled_frame(spark, awkward).repartition(partitions), backbone="fast", partitions=partitions)
    assert_same(model)
    change = model.last_change
    assert (change.added, change.unchanged, [each.path for each in change.skipped]) == (
        24,
        1,
        [f"{awkward}/house/broken.jpg"],
    )


def test_predictions_equal_local_ones_and_bad_images_are_rows(spark, awkward, shapes):
    local = Classifier.from_folder(shapes / "train")
    local.add(awkward / "house/0.png", label="star", move=True)
    rows = sorted(add_predictions(unlabelled_frame(spark, awkward), local).collect(), key=lambda row: row.position)
    for row, expected in zip(rows, local.predict(awkward), strict=True):
        assert (row.path, row.prediction, row.unknown, row.error) == (
            expected.path,
            expected.label,
            expected.unknown,
            expected.error,
        )
        assert row.confidence == pytest.approx(expected.confidence, abs=1e-5)
        assert [each.label for each in row.top or ()] == [each.label for each in expected.top]


def test_bytes_and_their_features_fit_alike_and_a_copy_in_two_partitions_counts_once(spark, awkward, assert_same):
    rows = [(open(item.path, "rb").read(), item.label) for item in labelled(awkward)] + [(None, "star")]  # noqa: PTH123, SIM115
    frame = spark.createDataFrame(rows, "content binary, label string")
    assert_same(fit(frame.union(frame), backbone="fast"))
    assert_same(fit(add_features(frame, "fast"), backbone="fast"))


def test_a_killed_executor_and_a_retried_task_change_nothing(spark, awkward, assert_same, tmp_path):
    def sabotage(batches):
        import pyspark

        yield from batches
        for marker, partition in (("killed", 0), ("failed", 1)):
            if pyspark.TaskContext.get().partitionId() == partition and not (tmp_path / marker).exists():
                (tmp_path / marker).touch()
                if marker == "killed":
                    # A worker's parent is its daemon, whose parent is this session's executor.
                    with open(f"/proc/{os.getppid()}/stat") as status:  # noqa: PTH123
                        os.kill(int(status.read().split()[3]), signal.SIGKILL)
                raise RuntimeError("sabotage")

    frame = labelled_frame(spark, awkward)
    assert_same(fit(frame.mapInArrow(sabotage, frame.schema), backbone="fast"))
    assert {path.name for path in tmp_path.iterdir()} == {"killed", "failed"}


def test_an_object_store_gives_the_files_that_a_folder_does(spark, s3, awkward, assert_same):
    s3.create_bucket(Bucket="photos")
    for path in filter(os.path.isfile, awkward.rglob("*")):
        s3.put_object(Bucket="photos", Key=f"set/{path.relative_to(awkward)}", Body=path.read_bytes())
    frame = labelled_frame(spark, "s3://photos/set")
    expected = sorted(item.path.replace(str(awkward), "s3://photos/set") for item in labelled(awkward))
    assert sorted(row.path for row in frame.collect()) == expected
    assert_same(fit(frame, backbone="fast"))
    s3.put_object(Bucket="photos", Key="lists/a.csv", Body=b"path,label\n../set/star/a b.png,x\nmissing.png,x\n")
    change = fit(labelled_frame(spark, "s3://photos/lists/a.csv"), backbone="fast").last_change
    assert (change.added, change.skipped[0].error) == (1, "no such file")
    with pytest.raises(ClassrepError, match="Can't read s3://absent"):
        labelled_frame(spark, "s3://absent/set")


def test_ready_vectors_make_a_model_inside_a_pipeline_that_saves(spark, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    vectors = rng.normal(size=(3, 16))[labels] + 0.3 * rng.normal(size=(900, 16))
    frame = spark.createDataFrame(
        [(Vectors.dense(v), int(y)) for v, y in zip(vectors, labels, strict=True)], ["features", "label"]
    )
    Pipeline(stages=[ClassrepClassifier(predictionCol="answer", top=2)]).save(str(tmp_path / "plan"))
    Pipeline.load(str(tmp_path / "plan")).fit(frame).save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert all((row.answer, len(row.top)) == (str(row.label), 2) for row in loaded.transform(frame).collect())
    loaded.stages[0].classifier.save(tmp_path / "m.crl")
    model = Classifier.load(tmp_path / "m.crl")
    assert (model.classes, model.predict_features(vectors[:1])[0].label) == ({"0": 300, "1": 300, "2": 300}, "0")
    with pytest.raises(ClassrepError, match="can't read images"):
        model.predict(np.zeros((30, 30, 3), np.uint8))


def test_a_class_with_no_readable_image_is_an_error(spark, shapes):
    frame = spark.createDataFrame(
        [(str(shapes / "test/star/0.png"), "star"), ("/missing.jpg", "ghost")], ["path", "label"]
    )
    with pytest.raises(ClassrepError, match="No image of 'ghost'"):
        fit(frame, backbone="fast")


def test_a_stream_gets_predictions(spark, model, shapes, tmp_path):
    schema = "path string, modificationTime timestamp, length long, content binary"
    stream = spark.readStream.format("binaryFile").schema(schema).load(str(shapes / "test/star"))
    writer = add_predictions(stream.select("path"), model).writeStream.format("memory").queryName("answers")
    writer.option("checkpointLocation", str(tmp_path)).trigger(availableNow=True).start().awaitTermination()
    assert [row.prediction for row in spark.table("answers").collect()] == ["star"] * 4


def test_frames_cells_deep_images_and_latin_1_names_give_the_local_model(spark, fitted, shapes, tmp_path):
    av = pytest.importorskip("av")

    for name, value in (("dim", 1000), ("bright", 4000)):
        (tmp_path / "d" / name).mkdir(parents=True)
        tifffile.imwrite(tmp_path / "d" / name / "0.tif", np.full((32, 32), value, np.uint16))
    (tmp_path / "d/dim" / os.fsdecode(b"gu\xeape.png")).write_bytes((shapes / "test/star/0.png").read_bytes())
    with av.open(tmp_path / "d/bright/clip.mp4", "w") as video:
        stream = video.add_stream("libx264", rate=1, width=32, height=32)
        for shade in (0, 90, 180):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), shade, np.uint8), format="rgb24")))
        video.mux(stream.encode())
    cells = {"picture": [(shapes / "test/house/0.png").read_bytes()], "kind": ["house"]}
    parquet.write_table(pyarrow.table(cells), tmp_path / "t.parquet")
    sources = [Data(tmp_path / "d", every=2), Data(tmp_path / "t.parquet", label_column="kind")]

    local = fitted.copy().fit(sources)
    model = fit(labelled_frame(spark, sources[0]).union(labelled_frame(spark, sources[1])), backbone="fast")
    assert (model.classes, model.space.reading.white_level) == ({"bright": 3, "dim": 2, "house": 1}, 4095)
    for label, expected in local.bank.classes.items():
        np.testing.assert_array_equal(model.bank.classes[label].total, expected.total)
    rows = sorted(add_predictions(unlabelled_frame(spark, *sources), model).collect(), key=lambda row: row.position)
    expected = [(answer.to_dict()["path"], answer.time, answer.label) for answer in local.predict(sources)]
    assert [(row.path, row.time, row.prediction) for row in rows] == expected


def test_a_local_folder_of_answers_is_replaced_whatever_the_default_file_system(spark, tmp_path):

    folder = tmp_path / "the answers 100%"
    answers = spark.createDataFrame([(0.5, None), (None, "bad")], "familiarity double, error string")
    spark.conf.set("fs.defaultFS", "elsewhere:///")
    try:
        assert write_answers(answers.where("error is null"), str(folder), rows=1) == 0
        check_answer_folder(str(folder), force=True)
        assert write_answers(answers, str(folder), rows=2) == 1
        # As when some executors write to disks of their own.
        with pytest.raises(ClassrepError, match="Only 1 of 2 answers reached"):
            write_answers(answers.where("error is null"), str(folder), rows=2)
    finally:
        spark.conf.unset("fs.defaultFS")
    assert (parquet.read_table(folder).num_rows, list(tmp_path.iterdir())) == (2, [folder])
    (folder / "_DSC0001.JPG").touch()
    with pytest.raises(ClassrepError, match="won't be replaced"):
        check_answer_folder(str(folder), force=True)


def test_label_sets_equal_local_ones(spark, awkward, shapes, tmp_path):
    local = Classifier(task="multi-label", size=56).fit(shapes / "train")
    star, broken = awkward / "star/7.png", awkward / "house/broken.jpg"
    (tmp_path / "t.csv").write_text(f"path,label\n{star},star\n{broken},house\n{star},house\n")
    frame = unlabelled_frame(spark, tmp_path / "t.csv", model=local)
    good, bad = sorted(add_predictions(frame, local).collect(), key=lambda row: row.position)
    expected, failed = local.predict(tmp_path / "t.csv")
    assert (good.labels, bad.labels, bad.probabilities, bad.error) == (["star"], None, None, failed.error)
    assert good.probabilities == pytest.approx(expected.probabilities, abs=1e-5)
    assert "tags" in add_predictions(frame, local, prediction_col="tags").columns


def test_an_inspection_gives_the_local_verdicts(spark, awkward, shapes):
    local = Classifier(task="inspect", size=56).fit(sorted((shapes / "train/star").iterdir())[:4])
    paths = [shapes / "train/star/0.png", awkward / "house/0.png", awkward / "house/broken.jpg"]
    frame = unlabelled_frame(spark, *paths, model=local)
    rows = sorted(add_predictions(frame, local, pass_rate=0.3).collect(), key=lambda row: row.position)
    answers = local.predict(paths, pass_rate=0.3)
    assert [answer.label for answer in answers] == ["good", "defect", None]
    for row, answer in zip(rows, answers, strict=True):
        assert (row.prediction, row.regions, row.error) == (answer.label, answer.to_dict().get("regions"), answer.error)
    assert [row.defect_score for row in rows[:2]] == pytest.approx([a.defect_score for a in answers[:2]], rel=1e-3)
    assert rows[2].defect_score is None
    with pytest.raises(ClassrepError, match="needs images"):
        add_predictions(spark.createDataFrame([([1.0],)], "features array<float>"), local)


def test_lists_of_labels_never_become_a_class(spark):
    with pytest.raises(ClassrepError, match="multi-label"):
        fit(spark.createDataFrame([("a.png", ["camel", "horse"])], "path string, label array<string>"))
