"""Running the streaming job in this process."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from headrace.consumer.append import appender
from headrace.consumer.local_runner.background import in_background
from headrace.consumer.local_runner.counts import Counts
from headrace.consumer.local_runner.idle import Idleness
from headrace.consumer.local_runner.intake import Intake
from headrace.consumer.local_runner.rounds import Rounds
from headrace.consumer.pipeline import Layout, carry_archived, patient
from headrace.consumer.steps import Judged
from headrace.services import backoff, clients
from headrace.services.beam_internals.direct_runner import run_in_rounds
from headrace.services.pubsub import Leases
from headrace.spec import Spec
from headrace.tables import startup
from headrace.target import Target

START_PATIENCE_SECONDS = 3.0
REPORT_EVERY_SECONDS = 2.0
SLOW_DRAIN_SECONDS = 4.0
#: Pub/Sub's latency calls for several pulls at once. The local broker gets one at a time, which keeps their order.
CLOUD_PULLERS = 4

log = logging.getLogger(__name__)


def run(spec: Spec, target: Target, counts: Counts, stop: threading.Event, idleness: Idleness | None) -> None:
    """Stream until `stop` is set or the subscription is idle, then drain. Once started, it outlasts any outage."""
    impatient = replace(target, patience_seconds=START_PATIENCE_SECONDS)
    job = patient(startup.prepare(spec, impatient))
    layout = Layout.in_process(job)
    with _reporting(counts, stop), Leases(clients.pubsub(job.target), target.subscription) as leases:
        intake = Intake(leases, job.decoder, layout.window, stop, idleness)
        intake.pull(clients.pubsub(impatient), target.subscription)
        log.info("Consuming %s. Ctrl-C drains and stops.", target.subscription)
        intake.start(clients.pubsub(job.target), target.subscription, 1 if target.is_local else CLOUD_PULLERS)
        rounds = Rounds(job, intake, counts)
        running = in_background(lambda: run_in_rounds(rounds, Judged, lambda each: carry_archived(each, job, layout)))
        try:
            running.result()
        except KeyboardInterrupt:
            # A program that handles no signals itself still drains before the interruption reaches it.
            stop.set()
            running.result()
            raise
        finally:
            stop.set()
            rounds.close()
            intake.close()
            appender(job.target, job.tables.live).hang_up()
    counts.report(final=True)


@contextmanager
def _reporting(counts: Counts, stop: threading.Event) -> Iterator[None]:
    done = threading.Event()

    def report() -> None:
        running_at, warned = time.monotonic(), False
        while not done.wait(REPORT_EVERY_SECONDS):
            counts.report()
            if not stop.is_set():
                running_at = time.monotonic()
            elif not warned and time.monotonic() - running_at > SLOW_DRAIN_SECONDS:
                warned = True
                log.warning(
                    "Still draining: a service is slow or down. Signal again to exit at once. "
                    "That loses nothing: what is not acknowledged is delivered again."
                )

    def count_retry(_: str) -> None:
        counts.add({"retries": 1})

    backoff.listeners.append(count_retry)
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        backoff.listeners.remove(count_retry)
        done.set()
        reporter.join()
