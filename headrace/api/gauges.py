"""What `health` finds, as Prometheus gauges. One that cannot be known is left out."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily

from headrace.errors import HeadraceError
from headrace.replay.status.health import Health, gather
from headrace.spec import Spec
from headrace.target import Target

log = logging.getLogger(__name__)


class Gauges:
    def __init__(self, pipeline: str, look: Callable[[], Health], every_seconds: float = 0) -> None:
        """However often it is scraped, `look` is called only once in `every_seconds`."""
        self._pipeline, self._look, self._every_seconds = pipeline, look, every_seconds
        self._found: Health | None = None
        self._next_look = 0.0

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + self._every_seconds
            try:
                self._found = self._look()
            except HeadraceError as error:
                log.debug("The backlog and the days could not be read. %s", error)
                self._found = None
        for name, meaning, value in _figures(self._found):
            if value is not None:
                family = GaugeMetricFamily(f"headrace_{name}", meaning, labels=["pipeline"])
                family.add_metric([self._pipeline], value)
                yield family


def of_consumer(spec: Spec, target: Target) -> Gauges:
    """A scrape waits out no outage. On Google Cloud each look costs requests, and the figures change once a minute."""
    impatient = replace(target, patience_seconds=0)
    return Gauges(spec.name, lambda: gather(spec, impatient, timedelta.max), 0 if target.is_local else 60)


def as_text(health: Health) -> str:
    registry = CollectorRegistry()
    registry.register(Gauges(health.name, lambda: health))
    return generate_latest(registry).decode()


def _figures(health: Health | None) -> Iterator[tuple[str, str, float | None]]:
    yield "services_up", "1 if the broker, the archive and the warehouse answered, else 0.", int(health is not None)
    if health:
        yield "backlog_messages", "Messages that wait for the consumer.", health.backlog.messages
        yield "backlog_oldest_seconds", "How long the oldest of them has waited.", health.backlog.oldest_seconds
        yield "dead_letters_waiting", "Dead letters that are neither redriven nor purged.", health.dead_letters
        yield "held_days", "Days that failed their checks.", len(health.held)
        yield "pending_days", "Days that wait for a replay, as today always does.", len(health.pending)
        yield "overdue_days", "Finished days that have been pending for over a day.", len(health.overdue)
        last = health.last_round_at
        yield "last_round_timestamp_seconds", "When a consumer last worked.", last.timestamp() if last else None
