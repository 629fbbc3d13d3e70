import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

pytest.importorskip("fastapi")

import httpx
import uvicorn

from classrep import Settings
from classrep.labelling.desk import Desk
from classrep.serve import Policy, Store, create_app
from classrep.sources.data import Data


@pytest.fixture
def serve():
    """Start the real command on a free loopback port, and give a client of it."""
    running = []

    def start(*arguments, command="serve", port=0):
        words = [sys.executable, "-m", "classrep", command, "--port", str(port), *map(str, arguments)]
        running.append(process := subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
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


@pytest.fixture
def service(fitted):
    """Run the service on a thread of this process, which starts far sooner than the command, and give its address."""
    with ExitStack() as stack:

        def start(path, folder=None, blank=None, **policy):
            blank = blank or (None if path.exists() else fitted.with_bank(fitted.bank.empty(fitted.space)))
            store, desk = Store(path, Settings(), blank), None
            if folder is not None:
                (desk := Desk(store, Data(folder), cache=True)).start()
            app = create_app(store, Policy(**policy), desk, folder and path.with_name("sorted"))
            server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            while not server.started and thread.is_alive():
                time.sleep(0.01)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield start


@pytest.fixture
def card(shapes, tmp_path):
    """A camera's card of 12 houses, 12 stars and 12 targets. The tests read the truth from the files' names."""
    (folder := tmp_path / "card/DCIM/100DRAWN").mkdir(parents=True)
    for path in (*shapes.glob("train/*/*"), *shapes.glob("test/*/*")):
        shutil.copy(path, folder / f"{path.parent.name}-{path.parent.parent.name}{path.name}")
    return tmp_path / "card"


@pytest.fixture(scope="module")
def browser(tool):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    chromium = tool("chromium", "chromium-browser", "google-chrome")
    camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", *camera])


@pytest.fixture
def page(browser):
    """A tab that fails its test on an uncaught error, or on a request that leaves this machine."""
    page, problems, addresses = browser.new_page(), [], []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
    yield page
    page.context.close()
    assert not problems
    assert all(address.startswith("http://127.0.0.1:") for address in addresses)
