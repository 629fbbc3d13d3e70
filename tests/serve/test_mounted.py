"""The app inside another one, under a prefix, in this process."""

import io
import tempfile

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from PIL import ExifTags, Image

from classrep import Classifier, Settings
from classrep.serve import Policy, Store, create_app


@pytest.fixture
def mounted(model_file):
    def mount(**policy):
        outer, app = FastAPI(), create_app(Store(model_file, Settings()), Policy(**policy))
        app.post("/v1/later")(lambda: "changed")
        outer.mount("/birds", app)
        return TestClient(outer, base_url="http://localhost/birds")

    return mount


def upload(picture, format="PNG", **options):
    picture.save(file := io.BytesIO(), format, **options)
    return [("images", ("picture", file.getvalue()))]


def test_read_only_refuses_all_that_is_not_known_to_be_harmless(mounted, model_file, shapes):
    client, before = mounted(edits=False), model_file.read_bytes()
    star = upload(Image.open(shapes / "test/star/0.png"))
    assert client.post("/v1/predict", files=star).json()[0]["label"] == "star"
    assert client.post("/v1/features", files=star).status_code == 200
    assert client.post("/v1/classes", data={"label": "new"}, files=star).status_code == 403
    assert (client.delete("/v1/classes/star").status_code, client.post("/v1/later").status_code) == (403, 403)
    assert model_file.read_bytes() == before


def test_the_page_is_public_and_a_proxy_may_drop_the_port(mounted):
    client = mounted(token="secret")
    assert [client.get(path).status_code for path in ("/", "/health", "/v1/classes")] == [200, 200, 401]
    client.headers.update({"Authorization": "Bearer secret", "Host": "birds.example"})
    origins = ("https://birds.example:8443", "https://other.example:8443")
    assert [client.get("/v1/classes", headers={"Origin": each}).status_code for each in origins] == [200, 403]
    # Without a token, a page on another port of this machine is another site.
    assert mounted().get("/v1/classes", headers={"Origin": "http://localhost:3000"}).status_code == 403


def test_a_class_that_a_move_empties_is_kept(mounted, model_file, shapes):
    model_file.chmod(0o640)
    stars = [("images", (path.name, path.read_bytes())) for path in (shapes / "train/star").iterdir()]
    answer = mounted().post("/v1/classes", data={"label": "house", "move": "true"}, files=stars).json()
    assert answer["classes"] == {"house": 16, "target": 8}
    backup = model_file.with_name("m.removed-1.crl")
    assert (Classifier.load(backup).classes, backup.stat().st_mode) == ({"star": 8}, model_file.stat().st_mode)


def test_a_read_only_file_is_served_and_never_changed(mounted, model_file):
    model_file.chmod(0o444)
    client = mounted()
    assert client.get("/v1/info").json()["editable"] is False
    assert client.delete("/v1/classes/star").status_code == 409
    assert (list(model_file.parent.iterdir()), len(Classifier.load(model_file).classes)) == ([model_file], 3)


def test_a_large_upload_never_touches_the_disk_and_its_row_has_its_capture_time(mounted, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("it was spooled"))
    exif, noise = Image.Exif(), np.random.default_rng(0).integers(0, 256, (800, 800, 3), np.uint8)
    exif[ExifTags.Base.Make] = "A camera"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:05:31 18:04:09"
    answer = mounted().post("/v1/predict", files=upload(Image.fromarray(noise), exif=exif))
    assert answer.json()[0]["taken"] == "2024-05-31T18:04:09"


def test_a_latin_1_name_is_answered(mounted, shapes):
    head = b'--x\r\nContent-Disposition: form-data; name="images"; filename="gu\xeape.png"\r\n\r\n'
    body = head + (shapes / "test/star/0.png").read_bytes() + b"\r\n--x--\r\n"
    answer = mounted().post("/v1/predict", content=body, headers={"Content-Type": "multipart/form-data; boundary=x"})
    assert (answer.json()[0]["path"], answer.json()[0]["label"]) == ("guêpe.png", "star")


def test_the_first_deep_upload_settles_the_levels(mounted, model_file):
    client = mounted()
    dim, bright = (upload(Image.fromarray(np.full((32, 32), value, np.uint16))) for value in (4000, 60000))
    assert client.post("/v1/classes", data={"label": "scan"}, files=dim).json()["added"] == 1
    assert Classifier.load(model_file).space.reading.white_level == 4095
    assert "learned as blank" in client.post("/v1/classes", data={"label": "scan"}, files=bright).json()["detail"]
