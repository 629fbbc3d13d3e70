import os
import pickle
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image, ImageOps, ImageSequence
from sklearn.metrics import precision_recall_fscore_support

import classrep
from classrep import Classifier, ClassrepError, Item, Settings
from classrep.images.decode import Decoder


def test_it_classifies_and_flags_what_it_has_not_seen(model, shapes):
    assert model.classes == {"house": 8, "star": 8, "target": 8}
    assert model.evaluate(shapes / "test").top1 == 1
    assert all(p.unknown for p in model.predict(shapes / "later"))
    assert model.add(shapes / "later").added == 8
    assert [p.label for p in model.predict(shapes / "later")] == ["face"] * 8


def test_paths_bytes_images_and_arrays_get_one_answer(model, shapes):
    path = shapes / "test" / "star" / "0.png"
    forms = [path, str(path), path.read_bytes(), Image.open(path), np.asarray(Image.open(path))]
    together = model.predict(forms)
    alone = [model.predict(form)[0] for form in forms] + model.predict(np.stack([forms[-1]] * 2))
    assert [p.path for p in together] == [str(path), str(path), None, None, None]
    for prediction in together + alone:
        assert prediction.label == "star"
        assert prediction.confidence == pytest.approx(together[0].confidence, abs=1e-5)


def test_an_iterator_may_reuse_its_buffer_or_its_frame(model, shapes, tmp_path):
    names, buffer = ["house", "star", "target"], np.zeros((320, 320, 3), np.uint8)
    frames = [Image.open(shapes / "test" / name / "1.png") for name in names]
    frames[0].save(tmp_path / "pages.tif", save_all=True, append_images=frames[1:])
    for images in (
        (np.copyto(buffer, frame) or buffer for frame in frames),
        ImageSequence.Iterator(Image.open(tmp_path / "pages.tif")),
    ):
        assert [prediction.label for prediction in model.predict(images)] == names


def test_a_model_survives_pickling(model, shapes):
    assert pickle.loads(pickle.dumps(model)).predict(shapes / "test") == model.predict(shapes / "test")


def test_fitting_lists_equals_fitting_the_folder(model, shapes):
    paths = sorted((shapes / "train").glob("*/*"), reverse=True)
    other = Classifier("fast").fit([path.read_bytes() for path in paths], [path.parent.name for path in paths])
    assert other.predict(shapes / "test") == model.predict(shapes / "test")


def test_changes_can_be_undone(model, shapes):
    before = model.predict(shapes / "test")
    model.add(shapes / "later" / "face", label="face")
    model.add(shapes / "test" / "star" / "0.png", label="star")
    assert model.remove("face", images=shapes / "test" / "star" / "0.png").removed == 9
    assert model.add(shapes / "train").unchanged == 24
    assert model.predict(shapes / "test") == before


def test_move_corrects_a_label(model, fitted, shapes, caplog):
    image = shapes / "train" / "star" / "0.png"
    model.add(image, label="house")
    assert "more than one class" in caplog.text
    assert model.add(image, label="house", move=True).removed == 1
    assert model.classes == {"house": 9, "star": 7, "target": 8}
    assert model.add(shapes / "train").unchanged == 24
    assert model.merge(fitted).classes == {"house": 9, "star": 7, "target": 8}
    assert model.predict(Image.open(image).resize((300, 300)))[0].label == "house"


def test_merging_equals_fitting_together(model, shapes):
    faces = Classifier.from_folder(shapes / "later", backbone="fast")
    merged = model.copy().merge(faces)
    model.add(shapes / "later")
    assert merged.predict(shapes / "test") == model.predict(shapes / "test")
    with pytest.raises(
        ClassrepError, match=r"different feature spaces: .*dinov2-small.* and .*, then .*Classifier\(model.space\)"
    ):
        model.merge(Classifier())


def test_unreadable_images_are_named_and_never_stop_a_run(model, shapes, tmp_path):
    (tmp_path / "bad.jpg").write_text("not an image")
    images = [tmp_path / "bad.jpg", shapes / "test" / "star" / "0.png", tmp_path / "gone.jpg"]
    assert [p.label for p in model.predict(images)] == [None, "star", None]
    assert model.predict(images)[2].to_dict() == {"path": str(images[2]), "error": "no such file"}
    assert [s.path for s in model.add(images, label="star").skipped] == [str(images[0]), str(images[2])]
    with pytest.raises(ClassrepError, match=r"Can't read .*bad\.jpg"):
        Classifier("fast", settings=Settings(strict=True)).fit(images, ["a"] * 3)


def test_a_class_with_no_readable_image_is_an_error_that_changes_nothing(model, shapes):
    with pytest.raises(ClassrepError, match="No image of 'ghost' could be read"):
        model.add([shapes / "test" / "star" / "0.png", b"junk"], ["star", "ghost"])
    assert model.classes == {"house": 8, "star": 8, "target": 8}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add([b"a", b"b"], ["x"]), "2 images but 1 labels"),
        (lambda m: m.add([b"a"]), "has no label"),
        (lambda m: m.add([b"a"], [float("nan")]), "has no label"),
        (lambda m: m.add([b"a"], label="Star"), "already a class 'star', and 'Star' would be a new one"),
        (lambda m: m.rename("star", "house"), "pass `merge`"),
        (lambda m: m.add([], label="x"), "No images"),
        (lambda m: m.remove("stars"), "no class 'stars'. Its classes are: star,"),
        (lambda m: m.remove(images=np.zeros((40, 40, 3), np.uint8)), "holds none of those"),
        (lambda m: m.predict([], top=0), "Give 1 or more"),
        (lambda m: m.predict([], classes=["moon"]), "no class 'moon'"),
        (lambda m: m.evaluate([b"a"], ["moon"]), "match by name"),
        (lambda m: Classifier().predict([b"a"]), "no classes yet"),
        (lambda m: Classifier(head="knn"), "whitened, cosine"),
    ],
)
def test_bad_calls_name_their_cause(model, call, message):
    with pytest.raises(ClassrepError, match=message):
        call(model)


def test_predictions_can_be_limited_to_some_classes(model, shapes):
    (prediction,) = model.predict(shapes / "test" / "star" / "0.png", classes=["house", "target"])
    assert {candidate.label for candidate in prediction.top} == {"house", "target"}
    assert sum(candidate.confidence for candidate in prediction.top) == pytest.approx(1)
    assert prediction.unknown


def test_evaluation_matches_classes_by_name_and_agrees_with_scikit_learn(model, shapes, tmp_path):
    test = shutil.copytree(shapes / "test", tmp_path / "test")
    (test / "house").rename(test / "aardvark")
    (test / "star" / "0.png").rename(test / "target" / "9.png")
    shutil.copy(shapes / "train" / "star" / "0.png", test / "star")
    result = model.evaluate(test)
    truth, answers = ["star"] * 4 + ["target"] * 5, ["star"] * 5 + ["target"] * 4
    precision, recall, *_ = precision_recall_fscore_support(truth, answers, average="macro")
    assert (result.macro_precision, result.macro_recall, result.top1) == pytest.approx((precision, recall, 8 / 9))
    assert (result.per_class["star"].precision, result.per_class["target"].recall) == (0.8, 0.8)
    assert (result.images, result.missing_classes, result.extra_classes) == (9, ["house"], {"aardvark": 4})
    assert result.seen_in_training == 1


def test_embed_gives_a_row_for_each_readable_image(model, shapes):
    result = classrep.embed([shapes / "test" / "star", b"junk"], backbone="fast")
    assert (result.features.shape, len(result.paths), len(result.skipped)) == ((4, model.space.width), 4, 1)
    np.testing.assert_array_equal(result.features, model.embed(shapes / "test" / "star").features)


def test_embeddings_know_their_space_and_their_rows(model, shapes, cli, tmp_path):
    star, house = shapes / "test/star/0.png", shapes / "test/house/0.png"
    result = model.embed([star, b"junk", house, star.read_bytes()])
    assert (result.positions.tolist(), result.ids[0] == result.ids[2] != result.ids[1]) == ([0, 2, 3], True)
    assert [p.label for p in model.predict_features(result.aligned())] == ["star", None, "house", "star"]
    cli("embed", star, "--backbone", "fast", "--size", 70, "-o", tmp_path / "other.npz")
    other = classrep.embed(star, backbone="fast", size=70)
    assert other.features.shape[1] == result.features.shape[1]
    for features in (
        other,
        other.features,
        other.features[:1].copy(),
        other.aligned(),
        np.load(tmp_path / "other.npz"),
    ):
        with pytest.raises(ClassrepError, match="are of the feature space"):
            model.predict_features(features)


def test_labels_come_back_as_they_were_given(shapes, tmp_path):
    paths = sorted((shapes / "train").glob("*/*"))
    labels = np.repeat([10, 2, 1], 8)
    Classifier("fast").fit(paths, labels).save(tmp_path / "m.crl")
    model = Classifier.load(tmp_path / "m.crl")
    assert model.add(paths[-1], label=1.0).unchanged == 1
    found = model.predict(paths)
    assert ([p.own_label for p in found] == labels).all()
    assert found[0].label == "10"
    model.rename(10, "ten")
    assert model.predict(paths[0])[0].own_label == "ten"


def test_a_rename_and_a_repeated_add_recompute_nothing(model_file, shapes, monkeypatch):
    monkeypatch.setattr("classrep.model.derive.derive", lambda *_: pytest.fail("derived again"))
    before = Classifier.load(model_file).predict(shapes / "test")
    with Classifier.edit(model_file) as model:
        model.add(shapes / "train")
        model.rename("house", "zoo")
    after = Classifier.load(model_file)
    assert list(after.classes) == ["star", "target", "zoo"]
    expected = [(p.label.replace("house", "zoo"), p.confidence) for p in before]
    assert [(p.label, p.confidence) for p in after.predict(shapes / "test")] == expected
    assert after.bank.classes["zoo"].holds(after.embed(shapes / "train/house").ids).all()


def test_a_stream_answers_without_waiting_for_later_images(model, shapes):
    answered = threading.Event()

    def camera():
        yield shapes / "test/star/0.png"
        assert answered.wait(60)
        yield shapes / "test/house/0.png"

    stream = model.predict_stream(camera())
    assert next(stream).label == "star"
    answered.set()
    assert [p.label for p in stream] == ["house"]


def test_a_file_is_decoded_once_for_all_its_boxes_which_share_a_group(shapes, monkeypatch):
    files, made = sorted((shapes / "train/star").iterdir())[:3], []
    items = [Item(file, "star", box=(5 * n, 0, 200 + 30 * n, 320)) for n in range(4) for file in files]
    monkeypatch.setattr("classrep.images.original.Decoder", lambda *args: made.append(1) or Decoder(*args))
    model = Classifier("fast", settings=Settings(cache=False)).fit(items)
    assert len(made) == len(set(model.bank.classes["star"].sample_groups)) == 3


def test_one_class_reports_no_accuracy(shapes):
    result = Classifier("fast").fit(shapes / "train/star", "star").evaluate(shapes / "test")
    assert (result.top1, result.calibration_error, result.per_class["star"].recall) == (None, None, None)
    assert (result.per_class["star"].pass_rate >= 0.75, result.extra_flagged) == (True, 1)


def test_top_k_counts_the_true_class_down_to_that_rank(shapes):
    paths = sorted((shapes / "train").glob("*/*"))
    model = Classifier("fast").fit(paths, np.arange(24) // 3)
    image = shapes / "test/star/0.png"
    result = model.evaluate([image] * 8, [candidate.label for candidate in model.predict(image, top=8)[0].top])
    assert (result.top1, result.top2, result.top5) == (1 / 8, 2 / 8, 5 / 8)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_cpu_affinity():
    script = "import os, classrep; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    script += "print(classrep.Classifier().embedder.threads)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"


def test_real_photographs(data):
    model = Classifier.from_folder(data / "butterflies" / "train")
    result = model.evaluate(data / "butterflies" / "test")
    assert result.top1 > 0.95
    assert result.unknown_rate < 0.12
    assert all(p.unknown for p in model.predict(data / "caltech101" / "test" / "chair"))


def test_augmented_photographs_count_once(data):
    rng, items = np.random.default_rng(0), []
    for folder in sorted((data / "eurosat" / "train").iterdir()):
        for path in sorted(folder.iterdir())[:10] * 3:
            image = ImageOps.mirror(Image.open(path)) if rng.random() < 0.5 else Image.open(path)
            box = (*rng.uniform(0, 6, 2), *rng.uniform(58, 64, 2))
            items.append(Item(image.resize(image.size, box=box), folder.name))
    model = Classifier().fit(items)
    assert 90 <= model.info()["independent_images"] <= 105
    assert model.evaluate(data / "eurosat" / "test").unknown_rate < 0.12
