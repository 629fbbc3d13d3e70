"""Downloads, against a mock hub on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from classrep import ClassrepError
from classrep.features.weights import download

WEIGHTS = b"not really weights"
# timm comes first, as it does on every timm path, so the hub's client has already read its environment.
TIMM_PATH = """
from classrep.features import timm_modules
name, config = timm_modules._config("resnet18")
print(timm_modules.find_weights(name, config.hf_hub_id)[0].sha256)
"""


@pytest.fixture
def hub():
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append((self.path, self.headers["User-Agent"]))
            self.send_response(server.status)
            for header in {"X-Repo-Commit": "a" * 40, "ETag": '"1"', "Content-Length": len(WEIGHTS)}.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(WEIGHTS)

        def log_message(self, *_):
            """Stay quiet."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.address = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pointed_at_hub(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", hub.address)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.address + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return hub


def test_a_timm_download_sends_no_telemetry(hub, tmp_path):
    pytest.importorskip("timm")
    unwanted = ("HF_", "HUGGING", "CLASSREP_WEIGHTS", "DISABLE_TELEMETRY", "DO_NOT_TRACK")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    environment |= {"HF_ENDPOINT": hub.address, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
    output = subprocess.check_output([sys.executable, "-c", TIMM_PATH], env=environment, text=True)
    assert output.strip() == hashlib.sha256(WEIGHTS).hexdigest()
    assert {path for path, _ in hub.requests} == {"/timm/resnet18.a1_in1k/resolve/main/model.safetensors"}
    assert not [agent for _, agent in hub.requests if "torch/" in agent or "agent/" in agent]


def test_a_refusal_is_not_blamed_on_the_connection(pointed_at_hub):
    pointed_at_hub.status = 403
    with pytest.raises(ClassrepError, match=r"the hub answered 403.*Check HF_TOKEN"):
        download("some/network", None)


def test_nor_is_a_cache_that_cannot_be_written(pointed_at_hub, tmp_path):
    (tmp_path / "hub").touch()
    with pytest.raises(ClassrepError, match=r"Not a directory.*Point HF_HOME"):
        download("some/network", None)


def test_nor_is_offline_mode(pointed_at_hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ClassrepError, match="Unset HF_HUB_OFFLINE"):
        download("some/network", None)
