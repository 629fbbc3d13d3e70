"""Other origins, and a real nginx on loopback with a prefix and a port of its own."""

import socket
import subprocess
import time

import httpx
import pytest
from browsing import accept_group, button, choose_files, expect_saved, told
from playwright.sync_api import expect

from classrep import ClassrepError
from classrep.serve import Policy

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        location /birds/ {{ proxy_pass {upstream}; }}
    }}
}}
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def nginx(tool, tmp_path, port):
    running = []

    def start(upstream):
        (tmp_path / "nginx.conf").write_text(CONFIGURATION.format(port=port, upstream=upstream))
        command = [tool("nginx", "/usr/sbin/nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "nginx.log"]
        running.append(process := subprocess.Popen(command))
        while not (tmp_path / "nginx.pid").exists():
            assert process.poll() is None, (tmp_path / "nginx.log").read_text()
            time.sleep(0.01)
        return f"http://127.0.0.1:{port}/birds"

    yield start
    for process in running:
        process.terminate()
        process.wait()


def test_the_page_works_behind_nginx(serve, nginx, port, page, card, tmp_path):
    options = "--backbone", "fast", "--token", "secret", "--allow-origin", f"http://127.0.0.1:{port}/"
    client = serve(card, "-o", tmp_path / "new.crl", *options, command="label")
    page.goto(nginx(f"{client.base_url}/"))
    page.fill("#token", "secret")
    page.keyboard.press("Enter")
    expect(page.locator(".group img").first).to_have_js_property("naturalWidth", 320)
    expect_saved(tmp_path / "new.crl", dict([accept_group(page)]))
    (tmp_path / "large.png").write_bytes(bytes(2_000_000))
    choose_files(page, button(page, "Add images"), [tmp_path / "large.png"])
    told(page, "client_max_body_size")


def test_a_refusal_behind_nginx_names_the_cause_and_the_way_out(service, nginx, port, page, model_file, shapes):
    page.goto(nginx(service(model_file)))
    choose_files(page, page.locator("#try-files"), [shapes / "test/star/0.png"])
    told(page, "A proxy causes that")
    told(page, f"http://127.0.0.1:{port}")


def test_only_the_allowed_origins_may_call_and_they_still_need_the_token(service, model_file):
    address = service(model_file, token="secret", origins=["HTTPS://App.example:443/"])
    with httpx.Client(base_url=address, trust_env=False, headers={"Sec-Fetch-Site": "cross-site"}) as client:

        def ask(origin, method="GET", **headers):
            response = client.request(method, "/v1/classes", headers={"Origin": origin, **headers})
            return response.status_code, response.headers.get("access-control-allow-origin")

        own, asking = "https://app.example", {"Access-Control-Request-Method": "POST"}
        assert ask(own, "OPTIONS", **asking) == ask(own, Authorization="Bearer secret") == (200, own)
        assert ask(own) == (401, own)
        for other in ("https://app.example:8443", "http://app.example", "null"):
            assert ask(other, Authorization="Bearer secret") == (403, None)


@pytest.mark.parametrize(
    ("origin", "cause"),
    [("*", "isn't an origin"), ("http://localhost/birds", "no path"), ("https://app.example", "needs a token")],
)
def test_a_bad_origin_is_refused(origin, cause):
    with pytest.raises(ClassrepError, match=cause):
        Policy(origins=[origin])
