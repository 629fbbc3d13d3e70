import io
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from classrep import Classifier, ClassrepError
from classrep.serve import Policy


def files(*paths):
    return [("images", (path.name, path.read_bytes())) for path in paths]


def test_predictions_equal_the_librarys_and_a_bad_image_is_a_row(client, model, shapes):
    images = [shapes / "test/star/0.png", shapes / "later/face/0.png"]
    rows = client.post("/v1/predict", files=[("images", ("bad.jpg", b"junk")), *files(*images)]).json()
    assert set(rows[0]) == {"path", "error"}
    for row, expected in zip(rows[1:], model.predict(images), strict=True):
        assert (row["path"], row["label"], row["unknown"]) == ("0.png", expected.label, expected.unknown)
        assert row["confidence"] == pytest.approx(expected.confidence, abs=1e-5)
    assert 'classrep_images_total{outcome="error"} 1.0' in client.get("/metrics").text
    assert client.post("/v1/predict", data={"images": str(images[0])}).status_code == 422


def test_requests_at_once_each_get_their_own_answers_whatever_another_does(client, model, shapes):
    paths = sorted((shapes / "test").glob("*/*"))

    def ask(number):
        uploads = files(*paths[number % 12 :: 5]) if number % 7 else [("images", ("bad.jpg", b"junk"))]
        return client.post("/v1/predict", params={"top": 1 + number % 3}, files=uploads).json()

    expected = [p.top[0].score for p in model.predict(paths)]
    assert np.diff(np.sort(expected)).min() > 1e-5
    with ThreadPoolExecutor(12) as pool:
        for number, rows in enumerate(pool.map(ask, range(48))):
            if number % 7:
                assert [row["top"][0]["score"] for row in rows] == pytest.approx(expected[number % 12 :: 5], abs=5e-6)
            else:
                assert [set(row) for row in rows] == [{"path", "error"}]


def test_features_and_the_head_give_the_same_answers(client, model, shapes, tmp_path):
    image = shapes / "test/house/0.png"
    (row,) = client.post("/v1/features", files=files(image)).json()
    head = onnxruntime.InferenceSession(client.get("/v1/model.onnx", params={"head_only": True}).content)
    probabilities, *_ = head.run(None, {"features": np.float32(row["features"])})
    assert probabilities[0] == pytest.approx(model.predict(image)[0].confidence, abs=1e-4)
    (tmp_path / "copy.crl").write_bytes(client.get("/v1/model").content)
    assert Classifier.load(tmp_path / "copy.crl").classes == model.classes


def test_a_model_is_built_from_nothing_and_a_removed_class_can_be_restored(serve, shapes, tmp_path):
    client = serve(tmp_path / "new.crl", "--backbone", "fast")
    assert client.post("/v1/predict", files=files(shapes / "test/star/0.png")).status_code == 409
    client.post("/v1/classes", data={"label": "a/b é"}, files=files(*(shapes / "train/star").iterdir()))
    assert client.post("/v1/predict", files=files(shapes / "test/star/0.png")).json()[0]["label"] == "a/b é"
    assert client.delete("/v1/classes/a%2Fb%20%C3%A9").json()["classes"] == {}
    assert client.delete("/v1/classes/gone").status_code == 404
    assert Classifier.load(tmp_path / "new.crl").merge(Classifier.load(tmp_path / "new.removed-1.crl")).classes == {
        "a/b é": 8
    }


def test_a_change_by_the_command_line_is_seen_and_kept(cli, client, model_file, shapes):
    cli("add", model_file, shapes / "later")
    assert "face" in client.get("/v1/classes").json()
    cli("rename", model_file, "star", "sun")
    client.post("/v1/classes", data={"label": "sun", "move": "true"}, files=files(shapes / "train/house/0.png"))
    assert Classifier.load(model_file).classes == {"face": 8, "house": 7, "sun": 9, "target": 8}


def test_predictions_see_whole_models_and_a_kill_loses_nothing_acknowledged(client, model_file, shapes):
    acknowledged, statuses = [], []

    def add():
        for number in range(1000):
            client.post(
                "/v1/classes", data={"label": f"n{number}"}, files=files(shapes / "later/face/0.png")
            ).raise_for_status()
            acknowledged.append(f"n{number}")

    def predict():
        for _ in range(5000):
            response = client.post("/v1/predict", params={"top": 2000}, files=files(shapes / "test/star/0.png"))
            statuses.append(
                (response.status_code, round(sum(each["confidence"] for each in response.json()[0]["top"]), 6))
            )

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(job) for job in (add, predict, predict)]
        while len(acknowledged) < 8 and not jobs[0].done():
            time.sleep(0.01)
        client.process.kill()
    assert all(isinstance(job.exception(), httpx.TransportError) for job in jobs)
    assert set(statuses) == {(200, 1)}
    assert set(acknowledged) <= set(Classifier.load(model_file).classes)


def test_other_sites_are_refused(client):
    own = str(client.base_url).rstrip("/")
    assert client.get("/v1/classes", headers={"Origin": own}).status_code == 200
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get("/v1/model", headers=headers).status_code == 403
        assert client.delete("/v1/classes/star", headers=headers).status_code == 403


def test_other_addresses_need_a_token_and_are_read_only(serve, model_file):
    with pytest.raises(ClassrepError, match="needs a token"):
        Policy("0.0.0.0")
    assert [Policy("0.0.0.0", "secret", edits).may_edit for edits in (None, True)] == [False, True]
    client = serve(model_file, "--token", "secret", "--read-only")
    assert [client.get(path).status_code for path in ("/", "/health", "/v1/model", "/metrics")] == [200, 200, 401, 401]
    assert client.get("/v1/classes", headers={"Authorization": "Bearer wrong"}).status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    assert (client.get("/v1/classes").status_code, client.delete("/v1/classes/star").status_code) == (200, 403)


def test_limits_answer_at_once(serve, model_file):
    client = serve(model_file, "--max-body-mb", 0.1, "--max-megapixels", 1, "--max-queue", 1)
    Image.new("1", (2000, 2000)).save(large := io.BytesIO(), "PNG")
    assert "4,000,000 pixels" in client.post("/v1/predict", files={"images": large.getvalue()}).json()["detail"]
    assert client.post("/v1/predict", files={"images": bytes(200_000)}).status_code == 413
    opening = b'--x\r\nContent-Disposition: form-data; name="images"; filename="a"\r\n\r\n'
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert client.post("/v1/predict", content=iter([opening, bytes(200_000)]), headers=form).status_code == 413
    with socket.create_connection((client.base_url.host, client.base_url.port)) as slow:
        head = "POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\nExpect: 100-continue\r\n"
        slow.sendall(f"{head}Content-Type: {form['Content-Type']}\r\n\r\n".encode())
        assert b"100" in slow.recv(100)
        assert (client.get("/v1/classes").status_code, client.get("/health").status_code) == (429, 200)


def test_no_local_path_leaks_and_no_upload_is_cached(serve, model_file, shapes, cache_dir):
    cached = (cache_dir / "features/features.sqlite").read_bytes()
    client = serve(model_file)
    client.post("/v1/predict", files=[("images", ("new.png", (shapes / "test/star/0.png").read_bytes() + b"new"))])
    assert (cache_dir / "features/features.sqlite").read_bytes() == cached
    texts = [client.get(path).text for path in ("/v1/info", "/openapi.json", "/metrics")]
    model_file.write_bytes(b"damaged")
    assert (broken := client.get("/v1/classes")).status_code == 503
    assert not any(model_file.parent.name in text for text in [*texts, broken.text])


def test_schemathesis_finds_no_server_error(client, tmp_path):
    options = ["--checks", "not_a_server_error", "--max-examples", "15", "--seed", "0", "--phases", "coverage,fuzzing"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert f"Tested: {sum(map(len, json.loads(client.get('/openapi.json').text)['paths'].values()))}" in result.stdout
