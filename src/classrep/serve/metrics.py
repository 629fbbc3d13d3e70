"""Prometheus metrics."""

from __future__ import annotations

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("classrep_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram("classrep_request_seconds", "Time to answer.", ["route"], registry=registry)
        self.images = Counter("classrep_images", "Images classified, by outcome.", ["outcome"], registry=registry)
        self.classes = Gauge("classrep_classes", "Classes in the model.", registry=registry)


class Metered:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route's pattern, not the path, so that clients can't add series.
                route = getattr(scope.get("route"), "path", "other")
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(time.perf_counter() - start)
            await send(message)

        await self.app(scope, receive, send_and_count)
