"""The whole flow in Firefox. Playwright can't drive a stock build, so this speaks WebDriver BiDi to it."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from itertools import count

import pytest
from browsing import expect_saved, truth_of
from websockets.sync.client import connect

ENTER, RIGHT = "\ue007", "\ue014"
# With no names resolved, the browser can reach only the numeric address that it is given.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "app.normandy.enabled": False,
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
}


class Firefox:
    def __init__(self, connection):
        self._connection, self._numbers, self.errors = connection, count(), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self._connection.send(json.dumps({"id": next(self._numbers), "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(60)))["type"] == "event":
            if message["params"]["type"] == "javascript":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def visit(self, address):
        self.send("browsingContext.navigate", context=self.context, url=address, wait="complete")

    def until(self, expression):
        """Wait for some JavaScript to be true, and give its value."""
        deadline, target = time.monotonic() + 60, {"context": self.context}
        while time.monotonic() < deadline:
            found = self.send("script.evaluate", expression=f"({expression}) || null", target=target, awaitPromise=True)
            if found.get("result", {"type": "null"})["type"] != "null":
                return found["result"]
            time.sleep(0.05)
        pytest.fail(f"{expression} never held: {self.errors}")

    def find(self, selector):
        return self.until(f"[...document.querySelectorAll({json.dumps(selector)})].find(n => n.checkVisibility())")

    def expect(self, selector, text):
        self.until(f"document.querySelector({json.dumps(selector)})?.textContent.includes({json.dumps(text)})")

    def click(self, selector):
        origin = {"type": "element", "element": {"sharedId": self.find(selector)["sharedId"]}}
        press = [{"type": step, "button": 0} for step in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *press])

    def type(self, text):
        self._act("key", [{"type": step, "value": key} for key in text for step in ("keyDown", "keyUp")])

    def _act(self, kind, actions):
        self.send(
            "input.performActions", context=self.context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )


@pytest.fixture
def firefox(tool, tmp_path):
    (profile := tmp_path / "profile").mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [tool("firefox-esr", "firefox"), "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    environment = os.environ | {"HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, max_size=None) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()


def test_the_whole_flow_in_firefox(service, firefox, card, tmp_path):
    firefox.visit(service(tmp_path / "new.crl", card))
    labelled = Counter()
    while len(labelled) < 3:
        first = firefox.find(".group:first-child .tile[title]")["value"]["attributes"]
        name = truth_of(first["title"])
        firefox.click(".group:first-child .row .quiet:last-child")  # None
        for place in (1, 2):
            firefox.click(f".group:first-child .tile[title*='/{name}-'][aria-checked=false]")
            firefox.expect(".group .primary", f"Accept {place}")
        firefox.click(".group:first-child input")
        firefox.type(name + ENTER)
        firefox.until(f"!document.querySelector(\".group:first-child [data-id='{first['data-id']}']\")")
        labelled[name] += 2
    expect_saved(tmp_path / "new.crl", labelled)

    firefox.click("#tabs [href='#review']")
    firefox.find(".answers button")
    name = truth_of(firefox.until("document.querySelector('.panel > .facts').textContent")["value"])
    firefox.type(f"l{name}{ENTER}")
    expect_saved(tmp_path / "new.crl", labelled + Counter([name]))
    firefox.click("#undo")
    expect_saved(tmp_path / "new.crl", labelled)

    firefox.click("#tabs [href='#images']")
    firefox.until("document.querySelector('#grid img')?.naturalWidth")
    firefox.type(RIGHT + ENTER)
    firefox.expect("#viewer", "1 of 36")
    firefox.click("#viewer > .row button:last-child")
    firefox.click("#tabs [href='#try']")
    firefox.click("#start-camera")
    firefox.find("#live b")
    firefox.click("#tabs [href='#finish']")
    firefox.click("#sort")
    firefox.expect("#messages", "36 new files")
    assert len(list(tmp_path.glob("sorted/*/*.png"))) == 36
    assert not firefox.errors
