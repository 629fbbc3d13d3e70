import re
import subprocess
import sys

import pytest

pytest.importorskip("fastapi")

import httpx


@pytest.fixture
def serve():
    """Start the real command on a free loopback port, and give a client of it."""
    running = []

    def start(*arguments):
        command = [sys.executable, "-m", "classrep", "serve", "--port", "0", *map(str, arguments)]
        running.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        address = re.search(r"http://\S+", line := process.stderr.readline())
        assert address, line
        client = httpx.Client(base_url=address[0], timeout=60, trust_env=False)
        client.process = process
        return client

    yield start
    for process in running:
        process.kill()
        assert "Traceback" not in process.communicate()[1]


@pytest.fixture
def client(serve, model_file):
    return serve(model_file)
