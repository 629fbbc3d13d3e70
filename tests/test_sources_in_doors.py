"""Sources and their options through the commands, and the fields that they add to answers."""

import csv
import io
import json
import os
import shutil

import pytest
import typer
from PIL import ExifTags, Image

from classrep import Classifier, ClassrepError, Data, Item
from classrep.cli import app
from classrep.sources import video

LAYOUT = {"--path-column", "--label-column", "--group-column", "--image-folder", "--every"}


@pytest.fixture
def clip(shapes, tmp_path):
    """Two seconds of a star and then two of a house, at five frames a second."""
    av = pytest.importorskip("av")
    with av.open(tmp_path / "clip.mp4", "w") as file:
        file.metadata["creation_time"] = "2024-05-31T18:04:09Z"
        stream = file.add_stream("libx264", rate=5, width=160, height=160)
        for name in ["star"] * 10 + ["house"] * 10:
            picture = Image.open(shapes / "test" / name / "0.png").resize((160, 160))
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())
    return tmp_path / "clip.mp4"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_every_command_that_takes_images_has_the_options_of_sources():
    commands = dict(typer.main.get_command(app).commands)
    commands |= {f"parts {name}": each for name, each in commands.pop("parts").commands.items()}
    flags = {name: {flag for option in each.params for flag in option.opts} for name, each in commands.items()}
    without = {name for name, own in flags.items() if not own >= LAYOUT}
    assert without == {"rename", "merge", "info", "layers", "export", "serve", "label", "demo"}
    making = {name for name, own in flags.items() if "--backbone" in own or name.startswith("parts ")}
    assert {name for name, own in flags.items() if own >= {"--white-level", "--bands"}} == making


def test_the_options_reach_a_table(command, shapes, tmp_path):
    rows = [f"{name}/{number}.png;{name};{number}" for name in ("house", "star") for number in range(3)]
    (table := tmp_path / "t.csv").write_text("\n".join(["Bild;Art;Ort", *rows]))
    options = ["--path-column", "Bild", "--label-column", "Art", "--group-column", "Ort"]
    options += ["--image-folder", shapes / "train"]
    command("fit", table, "-o", file := tmp_path / "m.crl", "--backbone", "fast", *options)
    assert Classifier.load(file).classes == {"house": 3, "star": 3}
    assert json.loads(command("evaluate", file, table, "--json", *options))["seen_in_training"] == 6
    assert len(rows_of(command("predict", file, table, "--format", "csv", *options))) == 6
    tuned = json.loads(command("tune", table, "--backbone", "fast", "--json", *options))
    assert "--label-column=Art" in tuned["command"]


def test_frames_have_their_times_in_every_format(command, model_file, clip):
    command("predict", model_file, clip, "-o", answers := clip.with_suffix(".jsonl"))
    rows = list(map(json.loads, answers.read_text().splitlines()))
    assert [(row["time"], row["label"]) for row in rows] == [(0, "star"), (1, "star"), (2, "house"), (3, "house")]
    assert rows[0]["taken"] == "2024-05-31T18:04:09+00:00"
    command("predict", model_file, clip, "--every", 2, "-o", table := clip.with_suffix(".csv"))
    assert [(float(row["time"]), row["label"]) for row in rows_of(table.read_text())] == [(0, "star"), (2, "house")]
    assert "clip.mp4 at 2.000 s" in command("predict", model_file, clip, "--every", 2)
    with pytest.raises(ClassrepError, match=r"neither \.csv nor \.jsonl"):
        command("predict", model_file, clip, "-o", clip.with_suffix(".txt"))


def test_a_long_video_is_listed_only_a_little_ahead_of_its_answers(command, model_file, clip, monkeypatch):
    listed = []

    def endless(_):
        for number in range(100_000):
            listed.append(number)
            yield number / 5

    monkeypatch.setattr(video, "frame_times", endless)
    with pytest.raises(ClassrepError, match="no frame at 4 s"):
        command("predict", model_file, clip, "--every", 0, "--strict", "--threads", 1, "--format", "jsonl")
    # A few handfuls of frames are on their way at any time.
    assert 20 < len(listed) < 120


def test_a_photo_has_its_capture_time_even_from_the_cache(command, model_file, shapes, tmp_path):
    exif, plain = Image.Exif(), shapes / "test/star/0.png"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:05:31 18:04:09"
    Image.open(plain).save(photo := tmp_path / "photo.jpg", exif=exif)
    rows = list(map(json.loads, command("predict", model_file, photo, plain, "--format", "jsonl").splitlines()))
    assert (rows[0]["taken"], rows[1].keys() & {"taken", "time"}) == ("2024-05-31T18:04:09", set())
    rows = rows_of(command("predict", model_file, photo, plain, "--format", "csv"))
    assert [row["taken"] for row in rows] == ["2024-05-31T18:04:09", ""]
    assert command("predict", model_file, photo).split()[3::4] == ["taken", "2024-05-31T18:04:09"]
    assert "taken" not in command("predict", model_file, plain)


def test_gap_takes_any_images_and_a_model_under_any_name(command, model_file, shapes, clip, tmp_path):
    archive = shutil.make_archive(tmp_path / "new", "zip", shapes / "later")
    (listing := tmp_path / "new.json").write_text(json.dumps([{"path": str(shapes / "later/face/0.png")}]))
    counts = [json.loads(command("gap", model_file, each, "--json"))["images"] for each in (archive, clip, listing)]
    assert counts == [8, 4, 1]
    assert "homogeneous" in command("gap", model_file, shutil.copy(model_file, tmp_path / "m.bak"))


def test_the_evaluation_page_shows_frames_and_images_in_memory(model, shapes, clip):
    pytest.importorskip("jinja2")
    from classrep.analysis.evaluation_page import evaluation_page
    from classrep.analysis.recognition import assess

    items = [Item(clip, "target"), Item((shapes / "test/star/0.png").read_bytes(), "target")]
    page = evaluation_page(assess(model, Data(items, every=2)), model, "Mistakes")
    # Each mistake is shown with its pair of classes, and again among the worst.
    assert (page.count("data:image/jpeg"), page.count("clip.mp4 at 2 s")) == (6, 1)


def test_latin_1_names_go_through_every_command(command, shapes, tmp_path):
    pytest.importorskip("jinja2")
    root = tmp_path / os.fsdecode(b"\xe9t\xe9")
    data, file = shutil.copytree(shapes / "test", root / "data"), root / "m.crl"
    image = (data / "star").rename(data / os.fsdecode(b"\xe9toile")) / os.fsdecode(b"gu\xeape.png")
    shutil.copy(shapes / "test/house/0.png", image)
    found = command("audit", data, "-o", root / "a.csv", "--html", root / "a.html", "--backbone", "fast", "--json")
    assert "étoile/guêpe.png" in str(json.loads(found)["duplicates"])
    assert "étoile/guêpe.png" in (root / "a.html").read_text()
    command("fit", root / "a.csv", "-o", file, "--backbone", "fast")
    assert "étoile" in Classifier.load(file).classes
    assert "guêpe.png" in command("predict", file, image)
    assert json.loads(command("predict", file, image, "--format", "jsonl"))["path"].endswith("étoile/guêpe.png")
    command("predict", file, image, "-o", tmp_path / "answers.csv")
    assert [answer.path for answer in Classifier.load(file).predict(tmp_path / "answers.csv")] == [str(image)]
