"""`trace`: from a row to the raw messages behind it, and why each won, lost or was rejected."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import display, limits
from headrace.archive import filings
from headrace.archive.objects import STREAM, Archived
from headrace.decode import Decoded
from headrace.decode.expressions import Expression
from headrace.errors import HeadraceError, UsageError
from headrace.job import Job
from headrace.replay import refiling, runs
from headrace.replay.rebuild.days import ATTEMPTS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Traced:
    """One archived copy of an event."""

    #: For a record of a split message, it ends in the record's index, as in the tables.
    message_id: str
    publish_time: datetime
    attributes: dict[str, str]
    #: The whole message, byte for byte.
    data: bytes
    outcome: Literal["kept", "duplicate", "rejected", "filtered"]
    reason: str
    #: `stream`, or the file that it was loaded from.
    source: str
    #: The record's JSON, if the spec opens messages and this one could be opened. It is what the columns read, or
    #: what the transform was given if that failed or filtered it.
    record: str | None


@dataclass(frozen=True)
class _Part:
    """Some messages of the stream or of one load, and which of their records belong to the day."""

    origin: str
    messages: pa.Table
    decoded: Decoded
    own: np.ndarray


def trace(job: Job, day: date, where: str) -> list[Traced]:
    """The archive is judged by the spec as it is now, just as a replay would."""
    condition = Expression("--where", where, job.decoder.values_schema)
    published, listed = runs.published(job.tables).get(day), job.archive.sources(day)
    if published and not runs.is_current(published, listed, job):
        log.warning("%s is pending, so the tables may differ from this, which is what a replay would give.", day)
    if published and published.sealed:
        log.warning(
            "%s is sealed, so the copies that have expired are missing here, and one of them may have won.", day
        )
    for _ in range(ATTEMPTS):
        # An object may be merged into another between the listing and the reading.
        with refiling.previewed(job) as preview, suppress(FileNotFoundError):
            items, sealed = preview.sources(day).objects, job.archive.sealed.sources(day).objects
            return _ranked(job, _copies(job, condition, partial(_parts, job, day, items, sealed)))
    raise HeadraceError(f"Other commands keep changing the archive of {day}. Run this again when they have ended.")


def _parts(job: Job, day: date, items: tuple[Archived, ...], sealed: tuple[Archived, ...]) -> Iterator[_Part]:
    """The records of the `sealed` objects stay on their day, whatever day the spec would now give them."""
    for group in (*refiling.groups(items), *refiling.groups(sealed)):
        origin, stays = group[0].origin, group[0] in sealed
        for messages in chain.from_iterable(map(job.decoder.batches, job.archive.read(group))):
            decoded = job.decoder.decode(messages, None if origin == STREAM else day)
            elsewhere = decoded.settled & pc.not_equal(decoded.days, day).to_numpy(zero_copy_only=False)
            yield _Part(origin, messages, decoded, filings.owned(messages, decoded.parents) & (stays | ~elsewhere))


def _copies(job: Job, condition: Expression, parts: Callable[[], Iterator[_Part]]) -> list[dict[str, Any]]:
    """The records that meet the condition, and all others with one of their keys. The day is read once for each."""
    keys: set[bytes] = set()
    failures = 0
    for part in parts():
        met, failed = _meeting(condition, part)
        keys.update(part.decoded.values["_key"].filter(met & _keyed(job, part)).to_pylist())
        failures += int(failed.sum())
        _refuse_many(len(keys), 0)
    if failures:
        log.warning("--where fails on %s records, as a bad cast would, so they do not meet it.", f"{failures:,}")
    found: dict[tuple[datetime, int, str], dict[str, Any]] = {}
    wanted, size = pa.array(keys, pa.binary()), 0
    for part in parts():
        same_key = pc.is_in(part.decoded.values["_key"], wanted).to_numpy() & _keyed(job, part) & part.own
        places = np.flatnonzero(_meeting(condition, part)[0] | same_key)
        _refuse_many(len(places), 0)
        for copy in _described(job, part, places) if len(places) else ():
            size += len(copy["data"])
            found.setdefault((copy["publish_time"], len(copy["message_id"]), copy["message_id"]), copy)
            _refuse_many(len(found), size)
    return [found[arrival] for arrival in sorted(found)]


def _meeting(condition: Expression, part: _Part) -> tuple[np.ndarray, np.ndarray]:
    """Which of the day's records meet the condition, and on which it fails."""
    values = part.decoded.values
    met, failed = condition.evaluate({name: values[name].combine_chunks() for name in values.column_names})
    return met.fill_null(False).to_numpy(zero_copy_only=False) & part.own, failed & part.own


def _keyed(job: Job, part: _Part) -> np.ndarray:
    """Which records have a key. The others are no copies of one another."""
    values = part.decoded.values
    if not job.spec.key:
        return ~part.decoded.rejected
    return np.logical_and.reduce([values[name].is_valid().to_numpy() for name in job.spec.key])


def _refuse_many(copies: int, size: int) -> None:
    if copies > limits.TRACED_COPIES or size > limits.TRACED_BYTES:
        raise UsageError(
            f"--where matches over {limits.TRACED_COPIES:,} messages or {limits.TRACED_BYTES:,} bytes. Narrow it down."
        )


def _described(job: Job, part: _Part, places: np.ndarray) -> Iterator[dict[str, Any]]:
    decoded, latest = part.decoded, job.spec.keep.latest
    source = STREAM if part.origin == STREAM else job.archive.loads.record(part.origin).file
    opened: dict[tuple[str, datetime], str] = {}
    for records in job.decoder.records(part.messages.take(np.unique(decoded.parents[places]))):
        if job.spec.opens_messages:
            records = records.filter(pc.or_(records["verdict"].is_null(), pc.not_equal(records["data"], b"{}")))
            texts = (text.decode(errors="replace") for text in records["data"].to_pylist())
            identities = zip(records["message_id"].to_pylist(), records["publish_time"].to_pylist(), strict=True)
            opened |= dict(zip(identities, texts, strict=True))
    for place in places.tolist():
        [message] = part.messages.slice(decoded.parents[place], 1).to_pylist()
        message_id = decoded.records["message_id"][place].as_py()
        yield {
            "message_id": message_id,
            "publish_time": message["publish_time"],
            "attributes": json.loads(message["attributes"] or "{}"),
            "data": message["data"],
            "outcome": "rejected" if decoded.rejected[place] else "filtered" if decoded.filtered[place] else None,
            "reason": decoded.reasons[place].as_py(),
            "source": source,
            "record": opened.get((message_id, message["publish_time"])),
            "key": decoded.values["_key"][place].as_py(),
            "latest": decoded.values[latest][place].as_py() if latest else None,
        }


def _ranked(job: Job, copies: list[dict[str, Any]]) -> list[Traced]:
    """Choose the winners as `Tables.winners` does. The copies are in order of arrival, which breaks ties."""
    rivals, column = defaultdict(list), job.spec.keep.latest
    for copy in copies:
        if copy["outcome"] is None:
            rivals[copy["key"]].append(copy)
    for group in rivals.values():
        winner = max(group, key=lambda copy: (copy["latest"] is not None, copy["latest"]) if column else ())
        for copy in group:
            why = "came first"
            if copy["latest"] != winner["latest"]:
                why = f"has a higher {column}: {display.cell(winner['latest'])} against {display.cell(copy['latest'])}"
            copy["outcome"], copy["reason"] = "duplicate", f"lost to {winner['message_id']}, which {why}"
        winner["outcome"] = "kept"
        best = f"has the highest {column}, and came first among those that do" if column else "came first"
        winner["reason"] = "the only accepted copy" if len(group) == 1 else f"of {len(group):,} copies, it {best}"
    return [Traced(**{name: value for name, value in copy.items() if name not in ("key", "latest")}) for copy in copies]
