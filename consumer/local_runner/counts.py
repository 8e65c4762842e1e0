"""What a consumer off Dataflow has done so far: for the terminal, the logs and Prometheus."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily

from headrace.errors import UsageError

MEANINGS = {
    "received": "Messages, or records of split ones, that are archived. Each is also in one of the next four counts.",
    "written": "Rows appended to the live table.",
    "duplicates": "Copies left out, since one at least as good was written.",
    "rejected": "Messages sent to the dead-letter topic.",
    "filtered": "Messages left out by the spec's `where`.",
    "retries": "Remote calls that failed and were tried again.",
    "erased": "Messages, or records, of erased subjects. They are dropped before the archive, and not received.",
}

log = logging.getLogger(__name__)


class Counts:
    def __init__(self, pipeline: str, has_subject: bool = False) -> None:
        self._pipeline = pipeline
        self._lock = threading.Lock()
        self._values = {name: 0 for name in MEANINGS if has_subject or name != "erased"}
        self._reported = self.now()

    def add(self, counts: Mapping[str, int]) -> None:
        with self._lock:
            for name, count in counts.items():
                self._values[name] = self._values.get(name, 0) + count

    def now(self) -> dict[str, int]:
        with self._lock:
            return dict(self._values)

    def report(self, final: bool = False) -> None:
        """Log the counts if they have changed, and at the end in any case."""
        values = self.now()
        if final or values != self._reported:
            self._reported = values
            text = ", ".join(f"{name} {count:,}" for name, count in values.items())
            fields = {"event": "counts", "pipeline": self._pipeline, **values}
            log.info("%s%s", "Done: " if final else "", text, extra={"fields": fields})

    def collect(self) -> Iterator[CounterMetricFamily]:
        for name, count in self.now().items():
            family = CounterMetricFamily(f"headrace_{name}", MEANINGS[name], labels=["pipeline"])
            family.add_metric([self._pipeline], count)
            yield family

    @contextmanager
    def serving(self, address: str, port: int) -> Iterator[None]:
        """Serve the counts to Prometheus for as long as the block lasts."""
        registry = CollectorRegistry()
        registry.register(self)
        try:
            server, _ = start_http_server(port, address, registry)
        except OSError as error:
            raise UsageError(
                f"Cannot serve metrics on {address}:{port}: {error.strerror}. "
                "Choose another --metrics-port or --metrics-address."
            ) from error
        log.info("Metrics are at http://%s:%d/metrics", address, server.server_port)
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()
