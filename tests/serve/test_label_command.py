"""`classrep label` as a process: kills, restarts, and what its routes can reach."""

import csv
import io
import random
import threading
import time
import zipfile

import httpx
import numpy as np
import pytest
from PIL import Image

from classrep import Classifier, ClassrepError


def read_pile(client):
    """Wait for the pile to be read, and give its images' details by name."""
    while client.get("/v1/pile").raise_for_status().json()["waiting"] != 0:
        time.sleep(0.02)
    details = client.post("/v1/pile/details", json={"ids": client.get("/v1/pile/images").json()}).json()
    return {each["name"]: each for each in details}


def label(client, image, name):
    body = {"assignments": [{"ids": [image], "labels": [name]}], "new": [name]}
    return client.post("/v1/pile/label", json=body).raise_for_status().json()


def test_a_kill_loses_no_acknowledged_label_even_of_a_renamed_file(serve, card, tmp_path):
    acknowledged, rng, in_flight = {}, random.Random(0), None
    for edits in (1, 25, None):
        client = serve(card, "-o", tmp_path / "new.crl", "--backbone", "fast", command="label")
        found = {each["id"]: each["labels"] for each in read_pile(client).values()}
        assert all(
            found[image] == [name] or (image, *found[image]) == in_flight for image, name in acknowledged.items()
        )
        acknowledged = {image: labels[0] for image, labels in found.items() if labels}
        if edits is None:
            break
        with pytest.raises(httpx.TransportError):
            for number in range(100_000):
                if number == edits:
                    threading.Timer(rng.random() / 20, client.process.kill).start()
                in_flight = rng.choice(sorted(found)), rng.choice("abc")
                label(client, *in_flight)
                acknowledged.update([in_flight])
        client.process.wait()
        for path in list(card.glob("DCIM/*/*")):
            path.rename(path.with_name(f"x{path.name}"))

    # Asked to stop, it leaves every label in the model file itself, which names no file.
    label(client, last := min(found), "last")
    client.process.terminate()
    client.process.wait()
    names = list((acknowledged | {last: "last"}).values())
    assert Classifier.load(tmp_path / "new.crl").classes == {name: names.count(name) for name in set(names)}
    for path in (tmp_path / "new.crl", tmp_path / "new.crl.work/journal.sqlite"):
        assert b"DCIM" not in path.read_bytes()


def test_images_are_reached_only_by_id_and_only_under_the_folder(service, model_file, card, shapes):
    (card / "outside.png").symlink_to(shapes / "later/face/0.png")
    (card / "elsewhere").symlink_to(shapes / "later")
    (card / "inside.png").symlink_to(star := card / "DCIM/100DRAWN/star-test0.png")
    with httpx.Client(base_url=service(model_file, card, token="secret"), trust_env=False) as client:
        assert client.get("/v1/pile/images").status_code == 401
        client.headers["Authorization"] = "Bearer secret"
        images, status = read_pile(client), client.get("/v1/pile").json()
        assert (len(images), status["skipped"], sum(each["copies"] for each in images.values())) == (36, 9, 1)
        assert str(card) not in client.get("/v1/pile/answers.csv").text + str(status)

        route = f"/v1/pile/images/{next(each['id'] for each in images.values() if each['copies'])}"
        assert Image.open(io.BytesIO(client.get(route).content)).size == (320, 320)
        star.unlink()
        star.symlink_to(shapes / "later/face/0.png")
        assert client.get(route, params={"large": True}).status_code == 404
        archive = zipfile.ZipFile(io.BytesIO(client.get("/v1/pile/sorted.zip").content))
        assert len(archive.namelist()) == 35
        assert star.read_bytes() not in map(archive.read, archive.namelist())
        assert [client.get(f"/v1/pile/images/{each}").status_code for each in ("0" * 16, "inside.png")] == [404, 422]


def test_frames_and_deep_images_are_labelled_as_the_library_reads_them(service, shapes, tmp_path):
    av = pytest.importorskip("av")
    (card := tmp_path / "card").mkdir()
    with av.open(card / "clip.mp4", "w") as clip:
        stream = clip.add_stream("mpeg4", rate=1, width=320, height=320)
        for path in shapes.glob("test/*/0.png"):
            clip.mux(stream.encode(av.VideoFrame.from_image(Image.open(path))))
        clip.mux(stream.encode())
    grey = np.asarray(Image.open(shapes / "later/face/0.png").convert("L"), np.uint16)
    Image.fromarray(grey * 16).save(card / "deep.png")
    with httpx.Client(base_url=service(path := tmp_path / "new.crl", card), trust_env=False, timeout=60) as client:
        for name, each in read_pile(client).items():
            label(client, each["id"], name)
            assert client.get(f"/v1/pile/images/{each['id']}").status_code == 200
        rows = list(csv.DictReader(io.StringIO(client.get("/v1/pile/answers.csv").text)))
    assert [(row["path"], row["time"][:1]) for row in rows] == [*(("clip.mp4", n) for n in "012"), ("deep.png", "")]
    model = Classifier.load(path)
    assert model.space.reading.white_level == 4095
    assert model.bank.classes["deep.png"].sample == pytest.approx(model.embed(card / "deep.png").features, abs=2e-3)


def test_a_read_only_service_shows_no_earlier_upload(service, model_file, shapes):
    with httpx.Client(base_url=service(model_file), trust_env=False) as client:
        upload = {"images": ("../../up:load.png", (shapes / "later/face/0.png").read_bytes())}
        ((image,),) = (row.values() for row in client.post("/v1/pile/uploads", files=upload).json())
        # The documented routes see an edit as soon as it is acknowledged.
        label(client, image, "face")
        assert client.get("/v1/classes").json()["face"] == 1
        assert client.post("/v1/forget", files={"images": (shapes / "train/star/0.png").read_bytes()}).json()["removed"]
    assert [path.name for path in model_file.parent.rglob("*.png")] == ["up_load.png"]
    with httpx.Client(base_url=service(model_file, edits=False), trust_env=False) as client:
        assert [client.get(f"/v1/pile/{path}").status_code for path in ("images", f"images/{image}")] == [409, 409]


def test_a_bad_folder_is_refused_before_anything_is_written(command, tmp_path):
    (tmp_path / "empty").mkdir()
    for folder, cause in (("missing", "isn't a folder"), ("empty", "holds no images")):
        with pytest.raises(ClassrepError, match=cause):
            command("label", tmp_path / folder, "-o", tmp_path / "m.crl", "--backbone", "fast")
    assert [path.name for path in tmp_path.iterdir()] == ["empty"]
