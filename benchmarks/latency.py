"""From publish to visible in the view, at a steady rate."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import events
from benchmarks.rig import Rig, verify
from headrace import Publisher
from headrace.services import clients

RATE = 5_000
SECONDS = 30
TICK_EVENTS = 50


def delays(bench: Rig) -> np.ndarray:
    """In seconds, for each tick's events. The local broker keeps order, so a count says which are visible."""

    def visible() -> int:
        return clients.warehouse(bench.target).query("SELECT COUNT(*) AS n FROM events")["n"][0].as_py()

    def publish(publisher: Publisher) -> list[float]:
        began, times = time.perf_counter(), []
        for first in range(1, RATE * SECONDS + 1, TICK_EVENTS):
            time.sleep(max(0, began + first / RATE - time.perf_counter()))
            times.append(time.perf_counter())
            for number in range(first, first + TICK_EVENTS):
                publisher.publish(events.event(number, number * 7919))
        return times

    consumer = bench.start("headrace", "consume")
    try:
        with Publisher(bench.folder / "pipeline.yaml") as publisher, ThreadPoolExecutor(1) as pool:
            publisher.publish(events.event(0, 0))
            while not visible() and consumer.poll() is None:
                time.sleep(0.1)
            publishing, looks = pool.submit(publish, publisher), [(0, 0.0)]
            while looks[-1][0] < RATE * SECONDS and consumer.poll() is None:
                time.sleep(0.1)
                looks.append((visible() - 1, time.perf_counter()))
    finally:
        consumer.send_signal(signal.SIGTERM)
        consumer.wait()
    counts, seen_at = np.array(looks).T
    verify("the view", counts[-1], RATE * SECONDS)
    published_at = np.array(publishing.result())
    return seen_at[np.searchsorted(counts, np.arange(1, len(published_at) + 1) * TICK_EVENTS)] - published_at
