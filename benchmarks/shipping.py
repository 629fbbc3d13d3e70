"""Measure the export and the service: `python benchmarks/shipping.py FOLDER`, with `train/` and `test/`."""

from __future__ import annotations

import argparse
import http.client
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
from PIL import Image
from support import photographs, seconds

from classrep import Classifier, Settings, export_onnx
from classrep.features.runtime import open_session
from classrep.sources.find import labelled
from classrep.threads import thread_count

CLIENTS = 8


def check_export(model: Classifier, paths: Sequence[str], truth: np.ndarray, scratch: Path) -> None:
    graph, names = export_onnx(model), np.array(model.fitted.labels)
    session = open_session(graph, threads=1)
    print(f"export: {len(graph) / 1e6:.1f} MB for {len(names)} classes")

    def exported(path: str) -> np.ndarray:
        return session.run(["probabilities"], {"image": np.asarray(Image.open(path).convert("RGB"))})[0]

    step = max(1, len(paths) // 40)
    for title, files, labels in (
        ("test images", paths, truth),
        ("12 MP", photographs(paths[::step], scratch), truth[::step]),
    ):
        theirs, ours = [], []
        with ThreadPoolExecutor(thread_count()) as pool:
            spent = seconds(lambda f=files, t=theirs, p=pool: t.extend(p.map(exported, f)))
        ratio = seconds(lambda f=files, o=ours: o.extend(model.predict(f))) / spent
        answers, expected = names[np.argmax(theirs, axis=1)], np.array([p.label for p in ours])
        gaps = np.abs(np.max(theirs, axis=1) - [p.confidence for p in ours])
        print(
            f"  {len(files)} {title}: {(answers == expected).mean():.1%} the same; "
            f"top-1 {(answers == labels).mean():.1%} "
            f"against {(expected == labels).mean():.1%}; {(gaps < 1e-3).mean():.1%} within 1e-3; "
            f"{ratio:.2f}x the library's speed"
        )


def load(port: int, bodies: Sequence[httpx.Request]) -> Counter[int]:
    """Send requests from several clients. They are encoded beforehand, since the clients share the server's cores."""

    def client(own: Sequence[httpx.Request]) -> Counter[int]:
        connection, statuses = http.client.HTTPConnection("127.0.0.1", port), Counter[int]()
        for request in own:
            connection.request(
                "POST", "/v1/predict", request.content, {"Content-Type": request.headers["Content-Type"]}
            )
            (response := connection.getresponse()).read()
            statuses[response.status] += 1
        return statuses

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(client, (bodies[start::CLIENTS] for start in range(CLIENTS))), Counter())


def check_service(model: Classifier, file: Path, paths: Sequence[str], requests: int) -> None:
    def uploads(some: Sequence[str]) -> list[tuple[str, bytes]]:
        return [("images", Path(path).read_bytes()) for path in some]

    def encoded(batch: int) -> list[httpx.Request]:
        made = [httpx.Request("POST", "/", files=uploads(paths[at : at + batch])) for at in range(0, len(paths), batch)]
        return [request for request in made if request.read()]

    server = subprocess.Popen(
        [sys.executable, "-m", "classrep", "serve", file, "--port", "0"], stderr=subprocess.PIPE, text=True
    )
    try:
        port = int(re.search(r":(\d+)$", server.stderr.readline().strip())[1])
        client, singles = httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=60, trust_env=False), encoded(1)
        load(port, singles[:32])
        library = seconds(lambda: model.predict(paths))
        for batch, bodies in ((1, singles), (8, encoded(8))):
            print(f"service, {batch} a request: {library / seconds(lambda b=bodies: load(port, b)):.0%} of the library")

        def new_class() -> None:
            client.post("/classes", data={"label": "new"}, files=uploads(paths[:10])).raise_for_status()
            client.post("/predict", files=uploads(paths[:1])).raise_for_status()

        print(f"a new class of 10 images answers after {seconds(new_class):.2f} s")
        statuses, memory = Counter[int](), []
        with ThreadPoolExecutor(1) as pool:
            for _ in range(10):
                job = pool.submit(load, port, [singles[index % len(singles)] for index in range(requests // 10)])
                statuses[client.delete("/classes/new").status_code] += 1
                statuses[client.post("/classes", data={"label": "new"}, files=uploads(paths[:10])).status_code] += 1
                statuses += job.result()
                memory.append(psutil.Process(server.pid).memory_info().rss // 10**6)
        print(f"statuses {dict(statuses)}; MB after each tenth: {memory}")
    finally:
        server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--checks", nargs="+", default=["export", "service"])
    args = parser.parse_args()
    test = labelled(args.folder / "test")
    paths = [item.path for item in test]
    with tempfile.TemporaryDirectory() as scratch:
        Classifier.from_folder(args.folder / "train").save(file := Path(scratch, "m.crl"))
        model = Classifier.load(file, settings=Settings(cache=False))
        model.predict(paths[:8])
        if "export" in args.checks:
            check_export(model, paths, np.array([item.label for item in test]), Path(scratch))
        if "service" in args.checks:
            check_service(model, file, paths, args.requests)


if __name__ == "__main__":
    main()
