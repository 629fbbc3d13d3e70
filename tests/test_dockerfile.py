"""What can be checked of the Dockerfile with no container engine: the commands that it runs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

httpx = pytest.importorskip("httpx")

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def command_of(instruction):
    return json.loads(re.search(rf"(?m)^{instruction} [^[\n]*(\[\".*\])$", DOCKERFILE)[1])


def test_the_build_sees_only_what_it_copies():
    copied = {name for line in re.findall(r"(?m)^COPY (.*) \S+$", DOCKERFILE) for name in line.split()}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules and {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((ROOT / name).exists() for name in copied)


def test_its_commands_start_a_service_that_needs_a_token(model, tmp_path):
    subprocess.run([sys.executable, *command_of("RUN")[1:]], check=True)
    model.save(tmp_path / "model.crl")
    serve = [sys.executable, "-m", *command_of("ENTRYPOINT"), *command_of("CMD")]
    environment = {name: value for name, value in os.environ.items() if name != "CLASSREP_TOKEN"}
    refused = subprocess.run(serve, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert refused.returncode and "Set CLASSREP_TOKEN" in refused.stderr

    # The last --host counts, which keeps this test on loopback.
    serve += ["--host", "127.0.0.1", "--port", "0"]
    environment |= {"CLASSREP_TOKEN": "secret", "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(serve, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as service:
        try:
            address, port = re.search(r"(http://127.0.0.1:(\d+))", service.stderr.readline()).groups()
            subprocess.run([sys.executable, "-c", command_of("HEALTHCHECK")[2].replace("8000", port)], check=True)
            with httpx.Client(base_url=address, trust_env=False) as client:
                assert client.get("/v1/info").status_code == 401
                assert client.get("/v1/info", headers={"Authorization": "Bearer secret"}).status_code == 200
        finally:
            service.kill()
