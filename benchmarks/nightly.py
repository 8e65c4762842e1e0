"""The nightly job on a day of many small objects, with each storage request slowed to a bucket's pace."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from itertools import chain, islice
from math import ceil
from unittest import mock

from benchmarks import events
from benchmarks.feeds import as_messages
from benchmarks.rig import rig, verify
from headrace import Pipeline
from headrace.archive import layout, objects
from headrace.archive.epoch import Archive
from headrace.replay.stage import workers
from headrace.services.storage.folder import FolderStore
from headrace.tables.startup import prepare
from headrace.timed_names import timed_name

#: Eight shards, each with an object for every ten seconds of the day.
OBJECTS = 69_120
EVENTS_EACH = 2
DELAY_SECONDS = 0.04
#: Cloud Storage gives this many names in each page of a listing.
PAGE = 1_000


def nightly() -> Iterator[str]:
    answer, day = events.Answer(), date.fromisoformat(events.DAY)
    with rig() as bench:
        archive = prepare(bench.spec, bench.target).archive
        _fill(archive, day, answer)
        pipeline, published = Pipeline(bench.folder / "pipeline.yaml"), []
        with _slowed() as requests:
            began, cpu_before = time.perf_counter(), time.process_time()
            pipeline.replay(pending=True, on_day=lambda _: published.append(time.perf_counter() - began))
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
        bench.verify("events_daily", answer)
        left = archive.sources(day).objects
        verify("the merged objects", sum(map(len, archive.read(left))), answer.messages)
        verify("what is pending afterwards", pipeline.replay(pending=True), [])
    yield (
        f"a day of {OBJECTS:,} objects, {DELAY_SECONDS * 1e3:.0f} ms a request: published after {published[0]:.0f} s, "
        f"and merged into {len(left)} after {seconds:.0f} s ({cpu:.0f} s of CPU), which is "
        f"{len(requests) * DELAY_SECONDS / seconds:.0f} times as fast as its requests would be one by one: "
        f"{json.dumps(Counter(requests))}"
    )


def _fill(archive: Archive, day: date, answer: events.Answer) -> None:
    """Make the objects that the consumer would, without waiting for the disk after each."""
    lines = chain.from_iterable(events.chunks(OBJECTS * EVENTS_EACH, answer, bad_share=0))
    folder = layout.day_folder(archive.epoch, day)
    with mock.patch("os.fsync"):
        for number in range(OBJECTS):
            batch = as_messages(list(islice(lines, EVENTS_EACH)), number * EVENTS_EACH)
            name = layout.messages(folder, objects.STREAM, timed_name(), f"{number + 1:032x}")
            archive.store.create(name, objects.encode([batch]))


@contextmanager
def _slowed() -> Iterator[list[str]]:
    """Delay every request of the store, and each page of a listing. Gives a list of the requests."""
    requests: list[str] = []

    def slow(method: str) -> Callable[..., object]:
        original = getattr(FolderStore, method)

        def call(*arguments: object) -> object:
            time.sleep(DELAY_SECONDS)
            requests.append(method)
            result = original(*arguments)
            if method == "objects" and (further := ceil(len(result) / PAGE) - 1) > 0:
                time.sleep(further * DELAY_SECONDS)
                requests.extend([method] * further)
            return result

        return call

    with ExitStack() as stack:
        # Another process would not be slowed, so this one does all the work.
        stack.enter_context(mock.patch.object(workers, "MOST_PROCESSES", 1))
        for method in ("create", "open", "read", "exists", "objects", "delete"):
            stack.enter_context(mock.patch.object(FolderStore, method, slow(method)))
        yield requests
