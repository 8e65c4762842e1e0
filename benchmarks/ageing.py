"""What a window costs a consumer at its start, and after thousands of them."""

import signal
import time

import psutil

from benchmarks import events
from benchmarks.rig import Rig
from headrace import Publisher
from headrace.services import clients

WINDOWS = 5_000
MEASURED = 500
WARM_UP = 50
WINDOW_EVENTS = 20


def costs(bench: Rig) -> list[tuple[float, int]]:
    """The consumer's CPU seconds for a window, and its memory, over the first windows and over the last.

    Each window's events are published once the last one's are written, so that no two share a window.
    """
    spec_path = bench.folder / "pipeline.yaml"
    spec_path.write_text(events.SPEC + "stream: {window: 5ms}\n")

    def written() -> int:
        return clients.warehouse(bench.target).query("SELECT COUNT(*) AS n FROM events_live")["n"][0].as_py()

    consumer = bench.start("headrace", "consume")
    process, marks = psutil.Process(consumer.pid), []
    try:
        with Publisher(spec_path) as publisher:
            for sent in range(0, (WARM_UP + WINDOWS) * WINDOW_EVENTS, WINDOW_EVENTS):
                for number in range(sent, sent + WINDOW_EVENTS):
                    publisher.publish(events.event(number, number * 7919))
                publisher.flush()
                while written() < sent + WINDOW_EVENTS and consumer.poll() is None:
                    time.sleep(0.02)
                marks.append((sum(process.cpu_times()[:2]), process.memory_info().rss))
    finally:
        consumer.send_signal(signal.SIGTERM)
        consumer.wait()
    total = len(marks) * WINDOW_EVENTS
    bench.verify("events", events.Answer(total, total, sum(range(total))))
    spans = (marks[WARM_UP], marks[WARM_UP + MEASURED]), (marks[-1 - MEASURED], marks[-1])
    return [((last[0] - first[0]) / MEASURED, last[1]) for first, last in spans]
