"""The steps from a message to a row, in order. A message takes the reason of the first step that it fails."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits, schema
from headrace.decode import clock, hints, keys, opening, other_encodings, outside, placeholders, sameness
from headrace.decode.columns import Reader, check_defaults, pick_columns
from headrace.decode.computed import Computed
from headrace.decode.expressions import Expression
from headrace.decode.fields import NOT_AN_OBJECT, NOT_JSON, blank, present
from headrace.decode.isolating import emptied, in_parts
from headrace.decode.problems import Problems, Verdicts, grouped
from headrace.decode.results import Decoded, Judged, Located, Placed, joined
from headrace.decode.sameness import inputs_of
from headrace.decode.screening import screen
from headrace.decode.sizes import Budget, Estimator, OverBudget, text_bytes
from headrace.errors import UsageError
from headrace.messages import BATCH_MESSAGES, TIMESTAMP, row_bytes, split
from headrace.spec import Column, Spec
from headrace.spec.files import read_files

FILTERED = "filtered by where"
TOO_LARGE = "the row is over the size limit of 9 MB"
TOO_SPREAD = "its records fall on too many days to file it under each"
log = logging.getLogger(__name__)

#: What follows the spec's columns and the lookups' columns in every row.
ADDED_FIELDS = (
    pa.field("event_date", pa.date32()),
    pa.field("_key", pa.binary()),
    pa.field("_message_id", pa.string()),
    pa.field("_publish_time", TIMESTAMP),
)
#: Roughly what those fields take in a row.
_ADDED_BYTES = 64


#: This much of a rejected record is kept, to show in `_rejected` and by `check`.
PREVIEW_BYTES = 1_000


class Decoder:
    def __init__(
        self, spec: Spec, lookups: Mapping[str, pa.Table] | None = None, files: Mapping[str, bytes] | None = None
    ) -> None:
        """`lookups` are the tables of headrace.plan.lookups: the bytes to match on, then the columns to take.

        `files` are the spec's schemas and transform. By default they are read from the spec's folder.
        """
        self._spec = spec
        self._lookups = {name: _Lookup(table) for name, table in (lookups or {}).items()}
        fields: list[pa.Field] = []
        self._computed: dict[str, Computed] = {}
        taken = [field for lookup in self._lookups.values() for field in lookup.rows.schema]
        check_defaults("columns", spec.columns, spec.timezone)
        for name, column in spec.columns.items():
            if column.expr:
                self._computed[name] = Computed(name, column, fields, taken, spec.timezone)
            fields.append(schema.field(name, column))
        self._refuse_misplaced_lookups()
        #: How to read each column that has a value in the message.
        self._sent = {
            name: sent
            for name, column in spec.columns.items()
            if (sent := self._computed[name].own if column.expr else column)
        }
        read = pa.schema([*fields, *taken])
        #: The spec's stored columns, then the lookups'.
        self.columns = pa.schema([field for field in read if field.name not in spec.unstored])
        self.schema = pa.schema([*self.columns, *ADDED_FIELDS])
        #: The columns of `Decoded.values`, among which are those that no table stores.
        self.values_schema = pa.schema([*read, *ADDED_FIELDS])
        self._where = Expression("where", spec.where, read) if spec.where else None
        in_where = self._where.uses if self._where else set()
        self._lookups_in_where = {
            *self._lookups_of(name for name in self._computed if name.lower() in in_where),
            *(name for name, each in self._lookups.items() if in_where & set(map(str.lower, each.rows.column_names))),
        }
        self._rules = {name: Expression(f"rules.{name}", text, read) for name, text in spec.rules.items()}
        self._partial = placeholders.partial_changes(spec, self.columns)
        self._time_inputs = inputs_of(spec, spec.time) if spec.time else []
        taken_bytes = sum(
            int(row_bytes(lookup.rows).max(initial=0)) for lookup in self._lookups.values() if lookup.rows.num_columns
        )
        self._estimator = Estimator(spec.columns, _ADDED_BYTES + taken_bytes)
        self._time_estimator = Estimator({name: spec.columns[name] for name in self._time_inputs})
        self._defaulted = {name for name, column in spec.columns.items() if column.default is not None}
        self._outside = {name: column for name, column in self._sent.items() if not column.reads_record}
        self._in_record = {name: column for name, column in self._sent.items() if column.reads_record}
        #: None if each message is one JSON object, which the columns read as it is.
        self.opener = None
        if spec.opens_messages:
            self.opener = opening.Opener(spec, read_files(spec) if files is None else files, self._estimator)

    def sizes(self, messages: pa.Table) -> np.ndarray:
        """An upper estimate of the bytes that each message decodes to."""
        return (self.opener or self._estimator).sizes(messages)

    def batches(self, messages: pa.Table) -> Iterator[pa.Table]:
        """Slices of the messages whose rows are small enough to hold. Give `decode` one at a time."""
        return split(messages, self.sizes(messages), BATCH_MESSAGES, limits.DECODED_BYTES)

    def records(self, messages: pa.Table) -> Iterator[pa.Table]:
        """What the columns read: the messages themselves, or the tables of records that `opening` describes."""
        if self.opener:
            return self.opener.open(messages)
        return iter([opening.with_tombstones(messages) if self._spec.current else messages])

    def decode(self, messages: pa.Table, day: date | None = None) -> Decoded:
        """`day` stands in for the arrival day. What a message is given never depends on the others."""
        messages, marks = sameness.without_marks(messages)
        decoded = self._over_records(messages, partial(self._decode_records, day=day))
        return sameness.told_apart(self._spec, decoded, marks) if self._spec.keeps_repeats else decoded

    def place(self, messages: pa.Table, day: date | None = None) -> Placed:
        """The days that `decode` would give, reading no column but the time."""
        return self._over_records(messages, partial(self._place_records, day=day))

    def some_values(self, records: pa.Table, names: Sequence[str]) -> pa.Table:
        """Only these columns of a table from `records`, with null for each value that cannot be read."""
        fields = pa.schema(map(self.values_schema.field, names))
        inputs = {name: self._spec.columns[name] for name in self._inputs(names)}

        def attempt(some: pa.Table) -> pa.Table:
            return pa.table(list(map(self._read(some, list(inputs), Budget())[1].get, names)), schema=fields)

        unreadable = fields.empty_table().take(pa.nulls(1, pa.int64()))
        return pa.concat_tables(in_parts(records, Estimator(inputs), attempt, lambda *_: unreadable))

    def _over_records(self, messages: pa.Table, work: Callable[[pa.Table], Located]) -> Located:
        parts = []
        for records in self.records(messages):
            part = work(records)
            if self._spec.message.split and len(spread := opening.too_spread(messages, part)):
                part = work(opening.refusing(records, spread, TOO_SPREAD))
            parts.append(part)
        return joined(parts)

    def _decode_records(self, records: pa.Table, day: date | None) -> Decoded:
        attempt, refuse = partial(self._decode, day=day), partial(self._refuse, day=day)
        decoded = joined(list(in_parts(records, self._estimator, attempt, refuse)))
        sent = records["content" if self.opener else "data"]
        preview = pc.binary_slice(
            pc.if_else(decoded.rejected & (not self._spec.unstored), sent, None), 0, PREVIEW_BYTES
        )
        parents, settled = opening.origins(records, decoded.dated)
        listed = records.select(["message_id", "publish_time"]).append_column("preview", preview)
        return Decoded(**vars(decoded), parents=parents, settled=settled, records=listed)

    def _place_records(self, records: pa.Table, day: date | None) -> Placed:
        def attempt(some: pa.Table) -> tuple[pa.Array, np.ndarray]:
            return self._days(some, self._read(some, self._time_inputs, Budget())[1] if self._spec.time else {}, day)

        def undated(record: pa.Table, _: Exception) -> tuple[pa.Array, np.ndarray]:
            attempt(emptied(record))  # As in `_refuse`, a fault that any message would meet is raised.
            return self._arrival_days(record, day), np.zeros(1, bool)

        days, dated = zip(*in_parts(records, self._time_estimator, attempt, undated), strict=True)
        return Placed(pa.concat_arrays(days), np.concatenate(dated), *opening.origins(records, np.concatenate(dated)))

    def _refuse(self, message: pa.Table, error: Exception, day: date | None) -> Judged:
        """Reject the one message on which decoding raised this error."""
        reason = TOO_LARGE
        if not isinstance(error, OverBudget):
            # If an empty message fails too, the fault is not this message's, and it stops the job.
            self._decode(emptied(message), day)
            reason = f"decoding failed with {type(error).__name__}"
            log.warning("The message %s is rejected: %s.", message["message_id"][0], reason)
        rejected, placed = np.ones(1, bool), self._place_records(message, day)
        nothing, values = self.schema.empty_table(), self.values_schema.empty_table().take(pa.nulls(1, pa.int64()))
        return Judged(
            nothing, pa.array([reason]), rejected, ~rejected, placed.days, placed.dated, values, [b""], ~rejected
        )

    def _decode(self, messages: pa.Table, day: date | None) -> Judged:
        verdicts, budget = Verdicts(len(messages)), Budget()
        objects, columns, problems, may_have_more = self._read(messages, list(self._spec.columns), budget)
        days, dated = self._days(messages, columns, day)
        left_out = opening.give_known(messages, verdicts)
        for rows, problem in hints.explained(problems, messages, self._spec.message):
            verdicts.give(rows, problem)
        verdicts.give(~dated, f"{self._spec.time}: the event's time is missing or out of range")
        for name in self._spec.key:
            verdicts.give(_empty(columns[name]), f"{name}: the key is null or empty")
        filtered = left_out | self._select(columns, verdicts)

        added = [days, self._keys(messages, objects, columns), messages["message_id"], messages["publish_time"]]
        values = pa.table(
            [*map(columns.get, self.values_schema.names[: -len(added)]), *added], schema=self.values_schema
        )
        table = values.drop_columns(self._spec.unstored)
        # Arrow holds a BOOL in a bit, but a row's size counts it as a byte, as the budget does.
        if table.nbytes + budget.spent + limits.COLUMNS > limits.ROW_BYTES:
            verdicts.give(row_bytes(table) > limits.ROW_BYTES, TOO_LARGE)
        accepted = verdicts.codes == 0
        reasons = pa.array(verdicts.reasons, pa.string()).take(verdicts.codes)
        rows = table if accepted.all() else table.filter(accepted)
        return Judged(rows, reasons, ~accepted & ~filtered, filtered, days, dated, values, objects, may_have_more)

    def _keys(self, records: pa.Table, objects: list[bytes], columns: dict[str, pa.Array]) -> pa.Array:
        if self._spec.key:
            key = keys.key_bytes([columns[name] for name in self._spec.key])
            if self._partial:
                # A change that lacks a value replaces no other, and is a copy only of a change at its own position.
                position = keys.key_bytes([columns[str(self._spec.keep.latest)]]).fill_null(b"")
                key = pc.if_else(_untrue(self._partial.evaluate(columns)[0]), key, keys.key_bytes([key, position]))
            return keys.digests(key.fill_null(b"").to_pylist())
        attributes = outside.identifying_attributes(records, self._outside)
        if attributes is None and not self._spec.transform:
            return keys.digests(objects)
        content = records["content" if self.opener else "data"].combine_chunks()
        return keys.digests((content if attributes is None else keys.key_bytes([content, attributes])).to_pylist())

    def _read(
        self, messages: pa.Table, names: list[str], budget: Budget
    ) -> tuple[list[bytes], dict[str, pa.Array], Problems, np.ndarray]:
        objects, unfit = screen(messages)
        reader = Reader(tuple(self._spec.nulls), self._spec.timezone, budget)
        if self._outside and b"" in objects:  # A message may consist of attributes alone.
            objects = [text or b"{}" for text in objects]
        parseable = objects
        if unfit and not self._spec.transform:
            parseable = objects.copy()
            for row, text in other_encodings.readable(messages, unfit, reader, self._in_record).items():
                objects[row], parseable[row] = messages["data"][row].as_py(), text
                del unfit[row]
        wanted = set(names)
        if wanted & self._computed.keys():  # An expression that names no column still needs one, for its length.
            wanted.add(next(iter(self._spec.columns)))
        in_record = {name: column for name, column in self._in_record.items() if name in wanted}
        # Even if no column reads the record, it has to be an object.
        in_record = in_record or {"": Column(type="JSON")}
        picked = pick_columns(parseable, in_record)
        columns, problems = reader.read_picked(picked, in_record)
        if elsewhere := {name: column for name, column in self._outside.items() if name in wanted}:
            found_outside, problems_outside = outside.read(reader, messages, elsewhere)
            columns, problems = columns | found_outside, problems + problems_outside
        for name in (name for name in self._computed if name in wanted):
            columns[name], found = self._compute(name, columns)
            budget.spend(text_bytes(columns[name]))
            problems += [(rows, f"{name}: {problem}") for rows, problem in found]
        self._withhold_defaults(columns, unfit, problems)
        return objects, columns, grouped(unfit) + problems, picked.may_have_more

    def _withhold_defaults(self, columns: dict[str, pa.Array], unfit: Mapping[int, str], problems: Problems) -> None:
        """A record that cannot be parsed may well have the field, so a default gives it no day and no key."""
        broken = [*unfit, *(row for rows, why in problems if why in (NOT_JSON, NOT_AN_OBJECT) for row in rows)]
        for name in self._defaulted & columns.keys() if broken else ():
            columns[name] = blank(columns[name], np.isin(np.arange(len(columns[name])), broken))

    def _compute(self, name: str, columns: dict[str, pa.Array]) -> tuple[pa.Array, Problems]:
        """A row that a lookup will reject is left for it to reject, since `where` may yet filter that row."""
        excused = np.zeros(0, np.int64)
        for lookup in self._lookups_of([name]):
            wanted = self._spec.lookups[lookup]
            taken, missing = self._lookups[lookup].take([columns[match] for match in wanted.match])
            columns |= taken
            if wanted.missing == "reject":
                excused = np.union1d(excused, np.flatnonzero(missing))
        values, problems = self._computed[name].evaluate(columns)
        return values, [(np.setdiff1d(rows, excused), problem) for rows, problem in problems]

    def _lookups_of(self, names: Iterable[str]) -> list[str]:
        """The lookups that these columns are computed from, directly or through other columns."""
        inputs = {other for name in names for other in inputs_of(self._spec, name)} if self._lookups else set()
        taken = {column for name in inputs & self._computed.keys() for column in self._computed[name].taken}
        return [name for name, lookup in self._lookups.items() if taken & set(lookup.rows.column_names)]

    def _inputs(self, names: Iterable[str]) -> list[str]:
        """These columns, and all that it takes to compute them."""
        needed = {other for name in names for other in inputs_of(self._spec, name)}
        matches = {match for lookup in self._lookups_of(needed) for match in self._spec.lookups[lookup].match}
        return self._inputs(needed | matches) if matches - needed else [n for n in self._spec.columns if n in needed]

    def _refuse_misplaced_lookups(self) -> None:
        spec, order = self._spec, list(self._computed)
        for place, name in enumerate(order):
            for lookup in self._lookups_of([name]):
                if late := next((match for match in spec.lookups[lookup].match if match in order[place:]), None):
                    raise UsageError(
                        f"columns.{name}.expr: it reads the lookup {lookup}, which needs {late} first. "
                        f"Compute it in a column below {late}."
                    )
        for key, deciding in (*(("key", name) for name in spec.key), ("time", spec.time), ("subject", spec.subject)):
            for lookup in self._lookups_of([deciding] if deciding else []):
                raise UsageError(
                    f"{key}: it is computed from the lookup {lookup}, so a change in that data would change it for "
                    "events that are already stored. Name a column that the event alone decides."
                )

    def _days(self, messages: pa.Table, columns: dict[str, pa.Array], day: date | None) -> tuple[pa.Array, np.ndarray]:
        dated = np.ones(len(messages), bool)
        days = pa.nulls(len(messages), pa.date32())
        if self._spec.time:
            days = self._day_of(columns[self._spec.time])
            dated = present(days)
        if days.null_count:
            days = pc.coalesce(days, self._arrival_days(messages, day))
        return days, dated

    def _arrival_days(self, messages: pa.Table, day: date | None) -> pa.Array:
        if day:
            return pa.repeat(day, len(messages))
        return self._day_of(messages["publish_time"].combine_chunks()).fill_null(date(1970, 1, 1))

    def _day_of(self, times: pa.Array) -> pa.Array:
        if pa.types.is_date(times.type):
            return times
        walls = times.cast(pa.int64()).fill_null(0).to_numpy()
        if times.type.tz:
            walls = clock.wall_times(walls, self._spec.timezone)
        unknown = ~present(times) | (walls < clock.EARLIEST) | (walls > clock.LATEST)
        return pa.array((walls // clock.DAY).astype(np.int32), pa.date32(), mask=unknown)

    def _select(self, columns: dict[str, pa.Array], verdicts: Verdicts) -> np.ndarray:
        """Apply the lookups, `where` and the rules, and return what was filtered.

        A row that `where` turns away is not held to the rules, nor to lookups that `where` does not read.
        """
        unmatched = []
        for name, lookup in self._lookups.items():
            wanted = self._spec.lookups[name]
            taken, missing = lookup.take([columns[match] for match in wanted.match])
            columns |= taken
            if wanted.missing == "reject":
                unmatched.append((missing, f"no match in the lookup {name}"))
                if name in self._lookups_in_where:
                    verdicts.give(*unmatched.pop())
        filtered = np.zeros(len(verdicts.codes), bool)
        if self._where:
            wanted_rows, failed = self._where.evaluate(columns)
            verdicts.give(failed, "where: the condition fails on this row")
            filtered[verdicts.give(_untrue(wanted_rows), FILTERED)] = True
        for missing, reason in unmatched:
            verdicts.give(missing, reason)
        for reason, rule in self._rules.items():
            verdicts.give(_untrue(rule.evaluate(columns)[0]), reason)
        return filtered


class _Lookup:
    def __init__(self, table: pa.Table) -> None:
        self._matches, self.rows = table.column(0), table.remove_column(0)

    @cached_property
    def _row_of(self) -> dict[bytes, int]:
        return {match: row for row, match in enumerate(self._matches.to_pylist())}

    def take(self, match: list[pa.Array]) -> tuple[dict[str, pa.Array], np.ndarray]:
        distinct = keys.key_bytes(match).dictionary_encode()
        rows = pa.array(map(self._row_of.get, distinct.dictionary.to_pylist()), pa.int64()).take(distinct.indices)
        return {name: self.rows[name].take(rows).combine_chunks() for name in self.rows.column_names}, ~present(rows)


def _untrue(values: pa.Array) -> np.ndarray:
    return ~values.fill_null(False).to_numpy(zero_copy_only=False)


def _empty(values: pa.Array) -> np.ndarray:
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        return pc.binary_length(values).fill_null(0).to_numpy() == 0
    return ~present(values)
