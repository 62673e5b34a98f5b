"""What the service tells Prometheus. No label holds anything that a client sent."""

import time

import prometheus_client as prometheus
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veinray.gallery.api import Gallery


class Metrics:
    def __init__(self, gallery: Gallery) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.seconds = prometheus.Histogram(
            "veinray_request_seconds", "Time to answer.", ["path", "status"], registry=registry
        )
        self.decisions = prometheus.Counter("veinray_decisions", "Decisions given.", ["decision"], registry=registry)
        self.batches = prometheus.Histogram(
            "veinray_batch_size", "Searches run together.", buckets=(1, 2, 4, 8, 16, 32), registry=registry
        )
        prometheus.Gauge("veinray_subjects", "Subjects enrolled.", registry=registry).set_function(
            lambda: gallery.info().subjects
        )
        prometheus.Gauge("veinray_templates", "Templates enrolled.", registry=registry).set_function(
            lambda: gallery.info().templates
        )

    def timing(self, app: ASGIApp, paths: set[str]) -> ASGIApp:
        """Middleware. Paths other than these share one label."""

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            start = time.perf_counter()

            async def observe(message: Message) -> None:
                if message["type"] == "http.response.start":
                    path = getattr(scope.get("route"), "path_format", scope["path"])  # without a subject's ID
                    self.seconds.labels(path if path in paths else "other", message["status"]).observe(
                        time.perf_counter() - start
                    )
                await send(message)

            await app(scope, receive, observe)

        return timed
