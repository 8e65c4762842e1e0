"""The steps from a message to a row, in order. A message takes the reason of the first step that it fails."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits, schema, sql
from headrace.decode import clock, keys
from headrace.decode.columns import Reader
from headrace.decode.expressions import Expression
from headrace.decode.fields import present
from headrace.decode.problems import Problems, Verdicts, grouped
from headrace.decode.screening import screen
from headrace.decode.sizes import Budget, Estimator, OverBudget, text_bytes
from headrace.decode.values import read_texts
from headrace.errors import UsageError
from headrace.messages import TIMESTAMP, row_bytes, split
from headrace.spec import Spec

FILTERED = "filtered by where"
TOO_LARGE = "the row is over the size limit of 9 MB"
Result = TypeVar("Result")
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


@dataclass(frozen=True)
class Decoded:
    """`rows` holds the accepted messages, in order. The rest have one entry for every message."""

    rows: pa.Table
    reasons: pa.Array
    rejected: np.ndarray
    filtered: np.ndarray
    days: pa.Array
    #: False where the event's own time could not be read, so that `days` holds the arrival day.
    dated: np.ndarray


def reason_group(reason: str) -> str:
    """A reason without its line number, so that like reasons can be counted together."""
    return re.sub(r" \(line .*\)$", "", reason)


def inputs_of(spec: Spec, name: str) -> list[str]:
    """A column and every column that it is computed from, in the spec's order."""
    needed = {name.lower()}
    for other, column in reversed(spec.columns.items()):
        if other.lower() in needed and column.expr:
            needed |= sql.column_names(column.expr)
    return [other for other in spec.columns if other.lower() in needed]


class Decoder:
    def __init__(self, spec: Spec, lookups: Mapping[str, pa.Table] | None = None) -> None:
        """`lookups` are the tables of headrace.lookups: the bytes to match on, then the columns to take."""
        self._spec = spec
        self._lookups = {name: _Lookup(table) for name, table in (lookups or {}).items()}
        fields: list[pa.Field] = []
        self._computed: dict[str, Expression] = {}
        for name, column in spec.columns.items():
            if column.expr and not fields:
                raise UsageError(f"columns.{name}.expr: it is computed from the columns above it, and there are none.")
            if column.expr:
                self._computed[name] = Expression(f"columns.{name}.expr", column.expr, pa.schema(fields), column.type)
            fields.append(schema.field(name, column))
        #: The spec's columns, then the lookups'.
        self.columns = pa.schema(
            [*fields, *(field for lookup in self._lookups.values() for field in lookup.rows.schema)]
        )
        self.schema = pa.schema([*self.columns, *ADDED_FIELDS])
        self._where = Expression("where", spec.where, self.columns) if spec.where else None
        self._rules = {name: Expression(f"rules.{name}", text, self.columns) for name, text in spec.rules.items()}
        self._time_inputs = inputs_of(spec, spec.time) if spec.time else []
        taken_bytes = sum(
            int(row_bytes(lookup.rows).max(initial=0)) for lookup in self._lookups.values() if lookup.rows.num_columns
        )
        self._estimator = Estimator(spec.columns, _ADDED_BYTES + taken_bytes)
        self._time_estimator = Estimator({name: spec.columns[name] for name in self._time_inputs})

    def sizes(self, messages: pa.Table) -> np.ndarray:
        """An upper estimate of the bytes that each message decodes to."""
        return self._estimator.sizes(messages)

    def batches(self, messages: pa.Table) -> Iterator[pa.Table]:
        """Slices of the messages whose rows are small enough to hold. Give `decode` one at a time."""
        return self._estimator.batches(messages)

    def decode(self, messages: pa.Table, day: date | None = None) -> Decoded:
        """`day` stands in for the arrival day. What a message is given never depends on the others."""
        attempt, refuse = partial(self._decode, day=day), partial(self._refuse, day=day)
        parts = list(_in_parts(messages, self._estimator, attempt, refuse))
        if len(parts) == 1:
            return parts[0]
        return Decoded(
            pa.concat_tables(part.rows for part in parts),
            pa.concat_arrays([part.reasons for part in parts]),
            np.concatenate([part.rejected for part in parts]),
            np.concatenate([part.filtered for part in parts]),
            pa.concat_arrays([part.days for part in parts]),
            np.concatenate([part.dated for part in parts]),
        )

    def days(self, messages: pa.Table, day: date | None = None) -> tuple[pa.Array, np.ndarray]:
        """The `days` and `dated` that `decode` would give, reading no more than the time."""

        def attempt(some: pa.Table) -> tuple[pa.Array, np.ndarray]:
            return self._days(some, self._read(some, self._time_inputs, Budget())[1] if self._spec.time else {}, day)

        def undated(message: pa.Table, _: Exception) -> tuple[pa.Array, np.ndarray]:
            attempt(_emptied(message))  # As in `_refuse`, a fault that any message would meet is raised.
            return self._arrival_days(message, day), np.zeros(1, bool)

        days, dated = zip(*_in_parts(messages, self._time_estimator, attempt, undated), strict=True)
        return pa.concat_arrays(days), np.concatenate(dated)

    def _refuse(self, message: pa.Table, error: Exception, day: date | None) -> Decoded:
        """Reject the one message on which decoding raised this error."""
        reason = TOO_LARGE
        if not isinstance(error, OverBudget):
            # If an empty message fails too, the fault is not this message's, and it stops the job.
            self._decode(_emptied(message), day)
            reason = f"decoding failed with {type(error).__name__}"
            log.warning("The message %s is rejected: %s.", message["message_id"][0], reason)
        rejected = np.ones(1, bool)
        return Decoded(self.schema.empty_table(), pa.array([reason]), rejected, ~rejected, *self.days(message, day))

    def _decode(self, messages: pa.Table, day: date | None) -> Decoded:
        verdicts, budget = Verdicts(len(messages)), Budget()
        objects, columns, problems = self._read(messages, list(self._spec.columns), budget)
        days, dated = self._days(messages, columns, day)
        for rows, problem in problems:
            verdicts.give(rows, problem)
        verdicts.give(~dated, f"{self._spec.time}: the event's time is missing or out of range")
        for name in self._spec.key:
            verdicts.give(_empty(columns[name]), f"{name}: the key is null or empty")
        filtered = self._select(columns, verdicts)

        if self._spec.key:
            objects = keys.key_bytes([columns[name] for name in self._spec.key]).fill_null(b"").to_pylist()
        added = [days, keys.digests(objects), messages["message_id"], messages["publish_time"]]
        table = pa.table([*(columns[name] for name in self.columns.names), *added], schema=self.schema)
        # Arrow holds a BOOL in a bit, but a row's size counts it as a byte, as the budget does.
        if table.nbytes + budget.spent + limits.COLUMNS > limits.ROW_BYTES:
            verdicts.give(row_bytes(table) > limits.ROW_BYTES, TOO_LARGE)
        accepted = verdicts.codes == 0
        reasons = pa.array(verdicts.reasons, pa.string()).take(verdicts.codes)
        return Decoded(
            table if accepted.all() else table.filter(accepted), reasons, ~accepted & ~filtered, filtered, days, dated
        )

    def _read(
        self, messages: pa.Table, names: list[str], budget: Budget
    ) -> tuple[list[bytes], dict[str, pa.Array], Problems]:
        objects, unfit = screen(messages)
        first = next(iter(self._spec.columns))
        plain = {name: self._spec.columns[name] for name in names if name not in self._computed}
        if len(plain) < len(names):  # An expression that names no column still needs one, for its length.
            plain.setdefault(first, self._spec.columns[first])
        columns, problems = Reader(tuple(self._spec.nulls), self._spec.timezone, budget).read(objects, plain)
        for name in names:
            if name in self._computed:
                columns[name], found = self._compute(name, columns)
                budget.spend(text_bytes(columns[name]))
                problems += [(rows, f"{name}: {problem}") for rows, problem in found]
        return objects, columns, grouped(unfit) + problems

    def _compute(self, name: str, columns: dict[str, pa.Array]) -> tuple[pa.Array, Problems]:
        """The result is read from its text, so that it meets the same limits as a value that was sent."""
        column = self._spec.columns[name]
        values, failed = self._computed[name].evaluate(columns)
        problems = [(np.flatnonzero(failed), "its expr fails on this row")]
        if column.type != "BYTES":
            values, unreadable = read_texts(values, column, self._spec.timezone)
            problems += unreadable
        if column.required:
            problems.append((np.flatnonzero(~present(values)), "required, but its expr is null"))
        return values, problems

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
                if self._where and self._where.uses & {column.lower() for column in taken}:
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


def _in_parts(
    messages: pa.Table,
    estimator: Estimator,
    attempt: Callable[[pa.Table], Result],
    refuse: Callable[[pa.Table, Exception], Result],
) -> Iterator[Result]:
    """Attempt the messages in order, in parts of a bounded size. A part that fails is cut until the cause is alone."""
    waiting = list(estimator.batches(messages))[::-1] or [messages]
    while waiting:
        part = waiting.pop()
        try:
            result = attempt(part)
        except Exception as error:
            if len(part) > 1:
                sizes = estimator.sizes(part)
                waiting += list(split(part, sizes, len(part) - 1, int(sizes.sum()) // 2))[::-1]
                continue
            if not len(part):
                raise
            result = refuse(part, error.with_traceback(None))
        yield result


def _emptied(message: pa.Table) -> pa.Table:
    return message.set_column(0, "data", pa.array([b"{}"])).set_column(1, "attributes", pa.nulls(1, pa.string()))


class _Lookup:
    def __init__(self, table: pa.Table) -> None:
        self._row_of = {match: row for row, match in enumerate(table.column(0).to_pylist())}
        self.rows = table.remove_column(0)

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
