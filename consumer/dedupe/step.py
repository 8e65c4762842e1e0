"""Deduplication as Beam steps: rows are sharded by key, and each shard has its own state in the global window."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.coders import BytesCoder
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import BagStateSpec, TimerSpec, on_timer
from apache_beam.utils.timestamp import Timestamp

from headrace.archive.objects import Archived
from headrace.consumer.append import appender
from headrace.consumer.applied import applied
from headrace.consumer.batches import rebatch
from headrace.consumer.dedupe.copies import LAST, key_words
from headrace.consumer.dedupe.memory import RING_BAGS, Memory
from headrace.consumer.dedupe.write import write_winners
from headrace.consumer.steps import ARCHIVED_IN, GROUP_BYTES, GROUP_ROWS, REJECTED_FOR, Judged, Tally
from headrace.messages import message_ids
from headrace.plan.job import Job
from headrace.services import backoff, dead_letters
from headrace.tables.definitions import LIVE_FIELDS

_RECENT = beam.DoFn.StateParam(BagStateSpec("recent", BytesCoder()))
_RING = [beam.DoFn.StateParam(BagStateSpec(f"ring{index}", BytesCoder())) for index in range(RING_BAGS)]
_SILENCE = TimerSpec("silence", TimeDomain.WATERMARK)
_SILENCE_TIMER = beam.DoFn.TimerParam(_SILENCE)


def shard_by_key(judged: Judged, shards: int) -> Iterator[tuple[str, pa.Table]]:
    """A shard's name holds the job's fingerprint and generation, so each change of the spec starts with fresh state.

    Rows carry what they need of the spec: after a change, some of the earlier spec's are still in flight.
    """
    _, _, accepted, job = judged
    keep = LAST if job.spec.keep.last else job.spec.keep.latest or ""
    made_by = {"keep": keep, "epoch": job.epoch, "generation": str(job.generation)}
    rows = accepted.replace_schema_metadata(made_by)
    if not len(rows):
        return
    owners = key_words(rows)[:, 1] % np.uint64(shards)
    order = np.argsort(owners, kind="stable")
    for indexes in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        # A transform or a lookup can make rows far larger than their messages.
        for part in rebatch([rows if len(indexes) == len(rows) else rows.take(indexes)], GROUP_ROWS, GROUP_BYTES):
            yield f"{job.fingerprint}.{job.generation}/{owners[indexes[0]]}", part


class DedupeAndAppend(beam.DoFn):
    """These are one step because a copy may be remembered only once it is written. A retried bundle writes again."""

    def __init__(self, job: Job, max_keys: int) -> None:
        super().__init__()
        self._job, self._max_keys = job, max_keys

    def process(
        self,
        shard: tuple[str, pa.Table],
        timestamp: Any = beam.DoFn.TimestampParam,
        silence: Any = _SILENCE_TIMER,
        recent: Any = _RECENT,
        ring0: Any = _RING[0],
        ring1: Any = _RING[1],
        ring2: Any = _RING[2],
        ring3: Any = _RING[3],
        ring4: Any = _RING[4],
        ring5: Any = _RING[5],
        ring6: Any = _RING[6],
        ring7: Any = _RING[7],
    ) -> Iterator[Tally]:
        job, rows, made_by = applied(self._job), shard[1].replace_schema_metadata(), shard[1].schema.metadata
        horizon = job.spec.stream.dedupe_for // timedelta(microseconds=1)
        ring = [ring0, ring1, ring2, ring3, ring4, ring5, ring6, ring7]
        memory = Memory(recent, ring, timestamp.micros, horizon, self._max_keys)
        keep, epoch = made_by[b"keep"].decode() or None, made_by[b"epoch"].decode()
        generation = int(made_by[b"generation"])
        append = partial(append_live, self._job, epoch=epoch, generation=generation)
        written = write_winners(rows.drop_columns(ARCHIVED_IN), keep, memory, append)
        if written.refused:
            _dead_letter(job, rows, written.refused)
        silence.set(Timestamp(micros=memory.now + horizon + 1))
        yield "written", written.count
        yield "rejected", len(written.refused)
        if written.refused:
            yield f"{REJECTED_FOR}warehouse", len(written.refused)
        yield "duplicates", len(rows) - written.count - len(written.refused)

    @on_timer(_SILENCE)
    def forget(
        self,
        recent: Any = _RECENT,
        ring0: Any = _RING[0],
        ring1: Any = _RING[1],
        ring2: Any = _RING[2],
        ring3: Any = _RING[3],
        ring4: Any = _RING[4],
        ring5: Any = _RING[5],
        ring6: Any = _RING[6],
        ring7: Any = _RING[7],
    ) -> None:
        """Free the state of a shard that gets no more rows. A busy shard expires its own state as it goes."""
        for bag in (recent, ring0, ring1, ring2, ring3, ring4, ring5, ring6, ring7):
            bag.clear()


def append_live(started: Job, rows: pa.Table, epoch: str, generation: int) -> dict[int, str]:
    """Returns the rows that the warehouse refuses. The rows may have been made under an earlier plan.

    No attempt sends a column that the applied plan keeps out of the tables, however long an outage has lasted.

    Once `replay --all` has switched tables, these rows may never fit them, and the view would not show them anyway.
    They are then left out. Their messages are in the archive, and the next rebuild refiles them.
    """
    for field, value in zip(LIVE_FIELDS, (datetime.now(UTC), epoch, generation), strict=True):
        rows = rows.append_column(field, pa.repeat(pa.scalar(value, field.type), len(rows)))

    def stop_if_outdated() -> None:
        if applied(started, fresh=True) != job:
            raise _Outdated

    while (job := applied(started)).epoch == epoch:
        unstored = {name.lower() for name in job.spec.unstored}
        stored = rows.select([name for name in rows.column_names if name.lower() not in unstored])
        with suppress(_Outdated), backoff.before_each_wait(stop_if_outdated):
            if refused := appender(job.target, job.tables.live).append(stored):
                stop_if_outdated()
            return refused
    return {}


class _Outdated(Exception):
    """Another plan has been applied since the append began."""


def _dead_letter(job: Job, rows: pa.Table, refused: dict[int, str]) -> None:
    """A dead letter needs the message's bytes, which a row no longer has, so they are fetched from the archive."""
    by_day: dict[Any, dict[tuple[str, datetime], str]] = {}
    found = rows.select(["event_date", "_message_id", "_publish_time"]).take(list(refused))
    found = found.set_column(1, "_message_id", message_ids(found["_message_id"])).to_pylist()
    for row, reason in zip(found, refused.values(), strict=True):
        by_day.setdefault(row["event_date"], {})[row["_message_id"], row["_publish_time"]] = reason
    batches = pc.unique(rows[ARCHIVED_IN].take(list(refused))).to_pylist()
    written = [Archived(name, 0) for names in batches for name in names.splitlines()]
    for day, reasons in by_day.items():
        messages = job.archive.find(day, set(reasons), [item for item in written if item.day == day])
        identities = zip(messages["message_id"].to_pylist(), messages["publish_time"].to_pylist(), strict=True)
        why = pa.array([reasons[identity] for identity in identities], pa.string())
        dead_letters.send(job.target, messages, why, pa.repeat(day, len(messages)))
