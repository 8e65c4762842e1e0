"""`trace`: from a row to the raw messages behind it, and why each won, lost or was rejected."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from itertools import chain, compress
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import display, limits
from headrace.archive import filings
from headrace.archive.objects import STREAM, Archived
from headrace.archive.scratch import scratch_folder
from headrace.decode import Decoded
from headrace.decode.expressions import Expression
from headrace.errors import HeadraceError, UsageError
from headrace.plan.job import Job
from headrace.replay.holds import moves
from headrace.replay.planning import survey
from headrace.replay.rebuild import ranking, refiling
from headrace.replay.rebuild.days import ATTEMPTS
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.runs import history
from headrace.replay.stage.steps import as_parquet
from headrace.tables import view
from headrace.tables.definitions import listed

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


class _Batch(NamedTuple):
    origin: str
    #: The records of a sealed day's objects stay on their day, whatever day the spec would now give them.
    stays: bool
    messages: pa.Table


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
    published, sources = history.published(job.tables).get(day), job.archive.sources(day)
    if published and not survey.terms(job).is_current(published, sources):
        log.warning("%s is pending, so the tables may differ from this, which is what a replay would give.", day)
    if published and published.sealed:
        log.warning(
            "%s is sealed, so the copies that have expired are missing here, and one of them may have won.", day
        )
    for _ in range(ATTEMPTS):
        # An object may be merged into another between the listing and the reading.
        with refiling.previewed(job) as preview, suppress(FileNotFoundError):
            items, sealed = preview.sources(day).objects, job.archive.sealed.sources(day).objects
            return _ranked(job, day, _copies(job, day, condition, partial(_batches, job, items, sealed)))
    raise HeadraceError(f"Other commands keep changing the archive of {day}. Run this again when they have ended.")


def _batches(job: Job, items: tuple[Archived, ...], sealed: tuple[Archived, ...]) -> Iterator[_Batch]:
    for group in (*refiling.groups(items), *refiling.groups(sealed)):
        for messages in chain.from_iterable(map(job.decoder.batches, job.archive.read(group))):
            yield _Batch(group[0].origin, group[0] in sealed, messages)


def _decoded(job: Job, day: date, batch: _Batch) -> _Part:
    decoded = job.decoder.decode(batch.messages, None if batch.origin == STREAM else day)
    owned = filings.owned(batch.messages, decoded.parents)
    if not batch.stays and moves.misfiled(day, owned, decoded).any():
        raise UsageError(f"{day} cannot be traced: {moves.finding(job.target).finding}")
    return _Part(batch.origin, batch.messages, decoded, owned)


def _copies(
    job: Job, day: date, condition: Expression, batches: Callable[[], Iterator[_Batch]]
) -> list[dict[str, Any]]:
    """The records that meet the condition, and all others with one of their keys.

    The day is decoded once to find those keys. Then only the batches that may have such a record are decoded again.
    """
    keys: set[bytes] = set()
    seen, failures = [], 0
    for part in (_decoded(job, day, batch) for batch in batches()):
        met, failed = _meeting(condition, part)
        keys.update(part.decoded.values["_key"].filter(met & _keyed(job, part)).to_pylist())
        failures += int(failed.sum())
        _refuse_many(len(keys), 0)
        seen.append((met.any(), _starts(part.decoded.values["_key"].combine_chunks())))
    if failures:
        log.warning("--where fails on %s records, as a bad cast would, so they do not meet it.", f"{failures:,}")
    found: dict[tuple[datetime, int, str], dict[str, Any]] = {}
    wanted, size = pa.array(keys, pa.binary()), 0
    needed = [any_met or pc.is_in(starts, _starts(wanted)).true_count for any_met, starts in seen]
    for part in (_decoded(job, day, batch) for batch in compress(batches(), needed)):
        same_key = pc.is_in(part.decoded.values["_key"], wanted).to_numpy() & _keyed(job, part) & part.own
        places = np.flatnonzero(_meeting(condition, part)[0] | same_key)
        _refuse_many(len(places), 0)
        for copy in _described(job, part, places) if len(places) else ():
            size += len(copy["data"])
            found.setdefault((copy["publish_time"], len(copy["message_id"]), copy["message_id"]), copy)
            _refuse_many(len(found), size)
    return [found[arrival] for arrival in sorted(found)]


def _starts(keys: pa.Array) -> pa.Array:
    """Four bytes of each key, which is little enough to hold for a whole day."""
    return pc.binary_slice(keys.drop_null(), 0, 4).cast(pa.binary(4))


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


def _ranked(job: Job, day: date, copies: list[dict[str, Any]]) -> list[Traced]:
    """Say why each accepted copy wins or loses."""
    accepted, keep = [copy for copy in copies if copy["outcome"] is None], job.spec.keep
    winners = _winners(job, day, accepted) if accepted else {}
    came = "came last" if keep.last else "came first"
    for copy in accepted:
        winner = winners[copy["message_id"], copy["publish_time"]]
        best = winner[keep.latest] if keep.latest else None
        if (winner["_message_id"], winner["_publish_time"]) == (copy["message_id"], copy["publish_time"]):
            how = f"has the highest {keep.latest}, and came first among those that do" if keep.latest else came
            count = winner["_headrace_copies"]
            copy["outcome"] = "kept"
            copy["reason"] = "the only accepted copy" if count == 1 else f"of {count:,} copies, it {how}"
        else:
            higher = f"has a higher {keep.latest}: {display.cell(best)} against {display.cell(copy['latest'])}"
            where = "" if winner["event_date"] == day else f" on {winner['event_date']}"
            copy["outcome"] = "duplicate"
            copy["reason"] = (
                f"lost to {winner['_message_id']}{where}, which {came if best == copy['latest'] else higher}"
            )
    return [Traced(**{name: value for name, value in copy.items() if name not in ("key", "latest")}) for copy in copies]


def _winners(job: Job, day: date, copies: list[dict[str, Any]]) -> dict[tuple[str, datetime], dict[str, Any]]:
    """For each copy, the winner of its event among these and among what readers see on other days."""
    tables, names = replace(job.tables, is_billed=False), view.ranking_columns(job.tables)
    values = ((day, copy["key"], copy["message_id"], copy["publish_time"], copy["latest"]) for copy in copies)
    rows = [dict(zip(names, each, strict=False)) for each in values]
    table = pa.Table.from_pylist(rows, pa.schema(map(tables.row_schema.field, names)))
    with scratch_folder(job.archive.store) as scratch, WorkTables(tables) as work:
        scratch.write("copies.parquet", as_parquet(table))
        staged = work.staged("copies", table.schema, [scratch.uri("copies.parquet")])
        own = rivals = ranking.with_repeats_numbered(work, staged, names)
        if tables.spans_days:
            rivals = f"""(SELECT {listed(names)} FROM {own} AS _headrace_copy
                UNION ALL SELECT * FROM ({view.shown(tables, names)}) AS _headrace_row
                WHERE event_date != DATE '{day}' AND _key IN (SELECT _key FROM {own} AS _headrace_copy))"""
        counted = f"(SELECT *, COUNT(*) OVER (PARTITION BY _key) AS _headrace_copies FROM {rivals} AS _headrace_copy)"
        winners = view.winners(tables, counted, [*names, "_headrace_copies"], across_days=True)
        found = tables.warehouse.query(
            f"""SELECT _headrace_winner.*, _headrace_copy._message_id AS _headrace_id,
                  _headrace_copy._publish_time AS _headrace_time
                FROM {own} AS _headrace_copy JOIN ({winners}) AS _headrace_winner
                ON _headrace_winner._key = _headrace_copy._key"""
        )
    return {(row["_headrace_id"], row["_headrace_time"]): row for row in found.to_pylist()}
