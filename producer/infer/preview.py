"""What a spec would make of a file, worked out with no services."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from headrace import display, files, messages, sql
from headrace.codecs import Codec, codec_for
from headrace.decode import Decoded, reason_group
from headrace.decode.decoder import Decoder
from headrace.decode.screening import screen
from headrace.decode.unnamed import count as count_unnamed
from headrace.decode.unnamed import worth_listing
from headrace.errors import QueryError, UsageError
from headrace.files import repeats
from headrace.files.inspection.epochs import OtherUnits
from headrace.files.inspection.first_batch import refuse_ambiguous
from headrace.plan import queries
from headrace.plan.lookups import read_lookups
from headrace.progress import unwatched
from headrace.spec import Column, Spec
from headrace.spec.files import read_files

UNREPEATABLE = (
    "The transform gave different answers when it was run twice on the same events, so a replay would not agree with "
    "the stream. It must not read the clock, random numbers, or anything that it kept from an earlier event."
)
UNNAMED_FIELDS = 200


@dataclass
class Checked:
    """The counts cover the whole file or folder, if one was given. `rows` and `rejections` hold the first few."""

    name: str
    columns: list[str]
    #: What could not be checked without the services, warnings about SQL, and times that seem to be in another unit.
    notes: list[str]
    raw: int = 0
    kept: int = 0
    duplicates: int = 0
    rejected: int = 0
    filtered: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)
    rejections: list[dict[str, Any]] = field(default_factory=list)
    reasons: dict[str, int] = field(default_factory=dict)
    unnamed_fields: list[str] = field(default_factory=list)
    #: The `date`, `name` and `finding` of each check that would hold a day, and of each report or view that fails.
    failed_checks: list[dict[str, Any]] = field(default_factory=list)

    @property
    def passes(self) -> bool:
        """False if `check --strict` would exit 3."""
        return not (self.rejected or self.failed_checks)


def offline(spec: Spec) -> tuple[Spec, list[str]]:
    """The spec without what needs a warehouse, and a note on each thing left out."""
    tables = {name: lookup for name, lookup in spec.lookups.items() if lookup.table}
    missing = {column.lower() for lookup in tables.values() for column in lookup.take}
    columns = dict(spec.columns)
    for name, column in spec.columns.items():
        if column.expr and _reads(f"columns.{name}.expr", column.expr) & missing:
            columns[name] = Column(type=column.type, expr=f"CAST(NULL AS {column.type})", store=column.store)
            # A lookup that matches on this column cannot be applied either.
            tables |= {other: lookup for other, lookup in spec.lookups.items() if name in lookup.match}
            missing |= {name.lower(), *(taken.lower() for lookup in tables.values() for taken in lookup.take)}
    conditions = {f"rules.{name}": rule for name, rule in spec.rules.items()} | {"where": spec.where}
    skipped = [key for key, condition in conditions.items() if condition and _reads(key, condition) & missing]
    skipped += [f"columns.{name}.expr" for name in columns if columns[name] is not spec.columns[name]]
    changes = {
        "columns": columns,
        "lookups": {name: lookup for name, lookup in spec.lookups.items() if name not in tables},
        "rules": {name: rule for name, rule in spec.rules.items() if f"rules.{name}" not in skipped},
        "where": None if "where" in skipped else spec.where,
    }
    notes = [f"lookups.{name} is not applied: a table cannot be read without the services." for name in tables]
    notes += [f"{key} is not applied: it reads a column of such a lookup." for key in skipped]
    return spec.model_copy(update=changes), notes


def _reads(key: str, condition: str) -> set[str]:
    try:
        return sql.column_names(condition)
    except QueryError as error:
        raise QueryError(f"{key}: {error}") from error


def checked_decoder(spec: Spec) -> Decoder:
    """Raises UsageError for a mistake in the spec's SQL or lookups."""
    queries.refuse_malformed(spec)
    return Decoder(spec, read_lookups(spec, None))


def preview(
    spec: Spec,
    decoder: Decoder,
    sources: Iterable[files.Source],
    named: str,
    shown: int,
    attributes: Mapping[str, str] | None = None,
    on_decoded: Callable[[Decoded], object] = unwatched,
) -> Checked:
    """`named` is the file or folder that the user gave. Copies are not told here, and count as kept."""
    result, now = Checked(spec.name, decoder.columns.names, []), datetime.now(UTC)
    reasons: Counter[str] = Counter()
    unnamed: dict[str, None] = {}
    other_units, codec, repeatable = OtherUnits(spec), codec_for(spec, read_files(spec)), True
    for path, rows_before, batch in _decodable(spec, decoder, sources):
        sent = _as_messages(batch, result.raw, now, codec, attributes or {})
        decoded = decoder.decode(sent)
        on_decoded(decoded)
        repeatable = repeatable and (not spec.transform or _same(decoded, decoder.decode(sent)))
        # With no `time`, the day depends on when or how the file is loaded.
        columns = [*decoder.columns.names, *(["event_date"] if spec.time else [])]
        result.rows += display.records(decoded.rows.select(columns).slice(0, shown - len(result.rows)))
        _add_rejections(result, reasons, decoded, path, rows_before, shown)
        objects = screen(next(decoder.records(sent)))[0]
        other_units.look(objects, rows_before, "" if path == named else f" of {path}")
        if len(unnamed) < UNNAMED_FIELDS:
            unnamed |= dict.fromkeys(worth_listing(count_unnamed(decoded.objects, spec.columns), spec))
        result.kept += len(decoded.rows)
        result.raw += len(decoded.parents)
        result.filtered += int(decoded.filtered.sum())
    result.rejected = reasons.total()
    result.reasons, result.unnamed_fields = dict(reasons.most_common()), list(unnamed)[:UNNAMED_FIELDS]
    result.notes = other_units.notes() + ([] if repeatable else [UNREPEATABLE])
    return result


def _decodable(spec: Spec, decoder: Decoder, sources: Iterable[files.Source]) -> Iterator[tuple[str, int, pa.Table]]:
    """Each batch of a size that the decoder takes, with its file's path and the number of rows before it there."""
    for file, batches in sources:
        rows_before = 0
        for batch in repeats.marked(spec, batches):
            if not rows_before and "message_id" not in batch.column_names:
                refuse_ambiguous(spec, batch, file.path)
            for part in decoder.batches(batch):
                yield file.path, rows_before, part
                rows_before += len(part)


def _as_messages(
    batch: pa.Table, first_id: int, now: datetime, codec: Codec | None, attributes: Mapping[str, str]
) -> pa.Table:
    """The messages that `publish` would send for these rows. A row that it would refuse is marked as a problem."""
    if "message_id" in batch.column_names:
        return batch  # These are stored messages already.
    data, texts = batch["data"], batch["attributes"]
    if codec or attributes:
        pairs = [
            _encoded(row, json.loads(text or "{}"), attributes, codec)
            for row, text in zip(data.to_pylist(), texts.to_pylist(), strict=True)
        ]
        data = [body for body, _ in pairs]
        texts = [messages.attributes_text(own) for _, own in pairs]
    ids = pa.array(np.arange(len(batch)) + first_id + 1).cast(pa.string())
    return pa.table(
        [data, texts, ids, pa.repeat(pa.scalar(now, messages.TIMESTAMP), len(batch))], schema=messages.SCHEMA
    )


def _encoded(
    row: bytes, marks: dict[str, str], attributes: Mapping[str, str], codec: Codec | None
) -> tuple[bytes, dict[str, str]]:
    if messages.PROBLEM_ATTRIBUTE in marks:
        return row, marks
    attributes = {**attributes, **marks}
    try:
        return codec.from_json(row, attributes) if codec else (row, dict(attributes))
    except UsageError as error:
        return row, {messages.PROBLEM_ATTRIBUTE: str(error)}


def _same(first: Decoded, second: Decoded) -> bool:
    return bool(first.rows.equals(second.rows) and first.reasons.equals(second.reasons))


def _add_rejections(
    result: Checked, reasons: Counter[str], decoded: Decoded, path: str, rows_before: int, shown: int
) -> None:
    """Every reason gets an example, however late it first appears."""
    rejected = np.flatnonzero(decoded.rejected)
    for index, reason in zip(rejected.tolist(), decoded.reasons.take(rejected).to_pylist(), strict=True):
        group = reason_group(reason)
        if len(result.rejections) < shown or group not in reasons:
            data = (decoded.records["preview"][index].as_py() or b"").decode(errors="backslashreplace")
            result.rejections.append(
                {"file": path, "row": rows_before + int(decoded.parents[index]) + 1, "reason": reason, "data": data}
            )
        reasons[group] += 1
