"""What a consumer off Dataflow has done so far: for the terminal, the logs and Prometheus."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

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
#: The upper ends of the buckets of the delay from publish to written, in seconds.
DELAYS = (0.5, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 21_600.0, 86_400.0)

log = logging.getLogger(__name__)


class Counts:
    def __init__(self, pipeline: str, has_subject: bool = False) -> None:
        self._pipeline = pipeline
        self._lock = threading.Lock()
        self._values = {name: 0 for name in MEANINGS if has_subject or name != "erased"}
        self._reported = self.now()
        self._rejections: Counter[str] = Counter()
        self._delays, self._delay_seconds = np.zeros(len(DELAYS) + 1, np.int64), 0.0

    def add(self, counts: Mapping[str, int]) -> None:
        with self._lock:
            for name, count in counts.items():
                self._values[name] = self._values.get(name, 0) + count

    def add_round(self, batches: Iterable[pa.Table], rejections: Mapping[str, int]) -> None:
        """These messages have just been stored. `rejections` counts their rejected records by the kind of reason."""
        micros = [batch["publish_time"].cast(pa.int64()).to_numpy() for batch in batches]
        delays = np.maximum(time.time() - np.concatenate([[], *micros]) / 1e6, 0)
        with self._lock:
            self._rejections.update(rejections)
            self._delays += np.bincount(np.searchsorted(DELAYS, delays), minlength=len(self._delays))
            self._delay_seconds += delays.sum()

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

    def collect(self) -> Iterator[Metric]:
        for name, count in self.now().items():
            family = CounterMetricFamily(f"headrace_{name}", MEANINGS[name], labels=["pipeline"])
            family.add_metric([self._pipeline], count)
            yield family
        rejections = CounterMetricFamily(
            "headrace_rejections", "Rejected records, by the kind of reason.", labels=["pipeline", "reason"]
        )
        delay = HistogramMetricFamily(
            "headrace_delay_seconds", "From a message's publish time until it was stored.", labels=["pipeline"]
        )
        with self._lock:
            for reason, count in self._rejections.items():
                rejections.add_metric([self._pipeline, reason], count)
            buckets = zip([*map(str, DELAYS), "+Inf"], self._delays.cumsum().tolist(), strict=True)
            delay.add_metric([self._pipeline], list(buckets), self._delay_seconds)
        yield from (rejections, delay)

    @contextmanager
    def serving(self, address: str, port: int, gauges: Collector) -> Iterator[None]:
        """Serve the counts and these gauges to Prometheus for as long as the block lasts."""
        registry = CollectorRegistry()
        registry.register(self)
        registry.register(gauges)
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
