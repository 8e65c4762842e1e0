"""Pulling the next round of messages in the background, while the pipeline works on the current one."""

import threading
import time
from collections import deque
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import islice

import pyarrow as pa

from headrace.consumer.local_runner.background import in_background
from headrace.consumer.local_runner.idle import Idleness
from headrace.decode.decoder import Decoder
from headrace.services.pubsub import Leases, PubSub

#: A round that reaches any bound closes early. One more is being decoded and one written, so memory holds three.
ROUND_MESSAGES = 50_000
ROUND_BYTES = 16_000_000
ROUND_DECODED_BYTES = 64_000_000
#: When there is nothing to pull, an empty round is sent this often, so that the pipeline's time moves on.
EMPTY_ROUND_SECONDS = 5.0
#: A request to stop is noticed within this time. It is also the least time between two pulls that find nothing.
TICK_SECONDS = 0.2
#: A pull that has not returned this long after a stop is waiting out an outage, so it holds no messages.
LAST_PULL_SECONDS = 2.0
REPLIES_AT_ONCE = 10


class PullTime:
    """The pipeline's time, in microseconds. It follows the clock, but jumps ahead when a round closes early."""

    def __init__(self, window: timedelta) -> None:
        self.window = window // timedelta(microseconds=1)
        self._offset = (time.time_ns() - time.monotonic_ns()) // 1_000

    def now(self) -> int:
        return time.monotonic_ns() // 1_000 + self._offset

    def window_start(self) -> int:
        return self.now() // self.window * self.window

    def move_to(self, moment: int) -> None:
        self._offset += max(0, moment - self.now())


@dataclass
class Taken:
    """The messages of one round, with their leases."""

    start: int = 0
    end: int = 0
    batches: list[pa.Table] = field(default_factory=list)
    leases: list[int] = field(default_factory=list)
    messages: int = 0
    size: int = 0
    decoded_size: int = 0

    @property
    def full(self) -> bool:
        return self.messages >= ROUND_MESSAGES or self.size >= ROUND_BYTES or self.decoded_size >= ROUND_DECODED_BYTES


class Intake:
    """`stop` ends the pulling; what has been pulled by then is still handed out."""

    def __init__(
        self, leases: Leases, decoder: Decoder, window: timedelta, stop: threading.Event, idleness: Idleness | None
    ) -> None:
        self._leases, self._stop, self._idleness = leases, stop, idleness
        #: It only estimates sizes. Rounds replaces it when the plan changes.
        self.decoder = decoder
        self._time = PullTime(window)
        self._changed = threading.Condition()
        self._open = Taken()
        #: One pull can fill many rounds. These batches wait for room, each with its lease and decoded size.
        self._waiting: deque[tuple[pa.Table, int, int]] = deque()
        self._dry = False
        self._pullers: list[Future[None]] = []
        self._acknowledging = in_background(lambda: None)

    def start(self, pubsub: PubSub, subscription: str, threads: int) -> None:
        self._pullers = [in_background(lambda: self._keep_pulling(pubsub, subscription)) for _ in range(threads)]

    def _keep_pulling(self, pubsub: PubSub, subscription: str) -> None:
        while not self._stop.is_set():
            with self._changed:
                if not self._changed.wait_for(lambda: not self._open.full, TICK_SECONDS):
                    continue
            began = time.monotonic()
            if not self.pull(pubsub, subscription):
                self._stop.wait(began + TICK_SECONDS - time.monotonic())

    def pull(self, pubsub: PubSub, subscription: str) -> bool:
        """Add one pull to the open round. False if it found nothing."""
        pulled = pubsub.pull(subscription, TICK_SECONDS if self._idleness else 1.0, REPLIES_AT_ONCE)
        held, ack_ids = [], iter(pulled.ack_ids)
        for batch in self.decoder.batches(pulled.messages):
            held.append(self._sized(batch, self._leases.hold(list(islice(ack_ids, len(batch))))))
        with self._changed:
            self._waiting += held
            self._fill()
            if self._idleness:
                # Whoever waits for the end of a backlog need not also wait for the end of the window.
                self._dry = not pulled.ack_ids
                if self._idleness.reached(pulled):
                    self._stop.set()
            self._changed.notify_all()
        return bool(pulled.ack_ids)

    def put_back(self, taken: Taken) -> None:
        """Have these messages taken again. Their leases are still held."""
        with self._changed:
            self._waiting += map(self._sized, taken.batches, taken.leases)
            self._fill()

    def _sized(self, batch: pa.Table, lease: int) -> tuple[pa.Table, int, int]:
        return batch, lease, int(self.decoder.sizes(batch).sum())

    def _fill(self) -> None:
        while self._waiting and not self._open.full:
            self._add(*self._waiting.popleft())

    def _add(self, batch: pa.Table, lease: int, decoded_size: int) -> None:
        taken = self._open
        if not taken.batches:
            taken.start = self._time.window_start()
            taken.end = taken.start + self._time.window
        taken.batches.append(batch)
        taken.leases.append(lease)
        taken.messages += len(batch)
        taken.size += batch.nbytes
        taken.decoded_size += decoded_size

    def take(self) -> Taken | None:
        """Wait for the open round to close. None once stopped and empty."""
        with self._changed:
            empty_until = time.monotonic() + EMPTY_ROUND_SECONDS
            while not self._stop.is_set() and (left := self._seconds_left(empty_until)) > 0:
                self._changed.wait(min(left, TICK_SECONDS))
        if stopping := self._stop.is_set():
            wait(self._pullers, LAST_PULL_SECONDS)
        for puller in self._pullers:
            if puller.done():
                puller.result()
        with self._changed:
            taken, self._open = self._open, Taken()
            self._changed.notify_all()
            if not taken.batches:
                return None if stopping else Taken(self._time.window_start(), self._time.window_start())
            self._time.move_to(taken.end)
            self._fill()
            return taken

    def _seconds_left(self, empty_until: float) -> float:
        if not self._open.batches:
            return empty_until - time.monotonic()
        return 0 if self._open.full or self._dry else (self._open.end - self._time.now()) / 1e6

    def acknowledge(self, taken: Taken) -> None:
        """Acknowledge in the background, once the previous round's acknowledgement is through."""
        self._acknowledging.result()
        self._acknowledging = in_background(partial(self._leases.acknowledge, *taken.leases))

    def close(self) -> None:
        self._stop.set()
        self._acknowledging.result()
        wait(self._pullers, LAST_PULL_SECONDS)
