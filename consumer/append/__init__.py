"""Appending Arrow rows to a table's default stream, with the Storage Write API.

When an append is refused, the cause may be one row or the whole table. A row is given up only when the fault is its
own. An error about the table or its schema is treated as an outage, and waited out.
"""

import logging
import time
from contextlib import suppress
from functools import cache, partial
from threading import Lock

import numpy as np
import pyarrow as pa
from google.cloud.bigquery_storage_v1.services.big_query_write.transports import BigQueryWriteGrpcTransport

from headrace.consumer.append.call import AppendCall, Refusal, connect, fixes
from headrace.errors import ServiceError
from headrace.messages import row_bytes, split
from headrace.schema import unmarked
from headrace.services import channels
from headrace.services.backoff import retry
from headrace.target import Target

#: This leaves room for Arrow's framing within 10 MB, the lower of the limits that BigQuery has documented.
REQUEST_BYTES = 9_500_000
#: When this many rows are refused in a row, we check whether the table is at fault.
SUSPICIOUS_ROWS = 10
#: If nothing shows whether a few rows or their table is at fault, the table has this long to recover.
DOUBT_SECONDS = 600.0

log = logging.getLogger(__name__)
_making = Lock()


def appender(target: Target, table: str) -> "Appender":
    """This process's one appender for the table."""
    with _making:
        return _appender(target, table)


@cache
def _appender(target: Target, table: str) -> "Appender":
    return Appender(target, table)


class Appender:
    """Writes each row at least once: if a reply is lost, its rows are sent again. Threads may share an appender."""

    def __init__(self, target: Target, table: str) -> None:
        self._target = target
        self._table = table
        self._connection = channels.Connection(target.grpc_address, connect)
        self._idle: list[AppendCall] = []
        self._last_written: pa.Table | None = None

    def append(self, rows: pa.Table) -> dict[int, str]:
        """Write every row but those refused, and return their reasons by index. A reason may quote its row."""
        rows = rows.cast(pa.schema([unmarked(column) for column in rows.schema]))
        sizes = row_bytes(rows)
        refused, start = {}, 0
        for part in split(rows, sizes, len(rows), REQUEST_BYTES):
            if sizes[start] > REQUEST_BYTES:
                refused[start] = f"the row is over the limit of {REQUEST_BYTES:,} bytes for an append"
            else:
                refused |= {start + row: f"refused by the warehouse: {why}" for row, why in self._write(part).items()}
            start += len(part)
        if refused:
            log.warning("%d of %d rows could not be appended to %s.", len(refused), len(rows), self._table)
        return dict(sorted(refused.items()))

    def hang_up(self) -> None:
        """Close the calls that are not in use. Each takes up a connection and a thread, here and at the server."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _write(self, rows: pa.Table) -> dict[int, str]:
        unwritten = np.ones(len(rows), bool)
        doubt_ends = time.monotonic() + min(DOUBT_SECONDS, self._target.patience_seconds)

        def attempt() -> dict[int, str]:
            refused, streak, named = self._write_good_rows(rows, unwritten)
            if streak >= min(SUSPICIOUS_ROWS, len(rows)):
                self._check_table(rows, refused, named, doubt_ends)
            # The refused rows get a second try, so that a fault which has since cleared is not blamed on them.
            return self._write_good_rows(rows, unwritten)[0] if refused else {}

        return retry("append", attempt, self._target.patience_seconds)

    def _write_good_rows(self, rows: pa.Table, unwritten: np.ndarray) -> tuple[dict[int, str], int, bool]:
        """Write the `unwritten` rows that the table will take, and mark them as written.

        A refused request is sent again without the rows that the server named, or in halves if it named none. This
        returns the reason for each refused row, how many rows were refused since the last successful request, and
        whether the server named any.
        """
        refused: dict[int, str] = {}
        parts, streak, probed, any_named = [np.flatnonzero(unwritten)], 0, False, False
        while parts:
            if not len(part := parts.pop()):
                continue
            refusal = self._send(rows if len(part) == len(rows) else rows.take(part))
            if refusal is None:
                unwritten[part], streak = False, 0
                continue
            if not refusal.rows and not probed:
                self._check_request(rows, refusal)
                probed = True
            any_named |= bool(refusal.rows)
            if named := refusal.rows or ({0: refusal.message} if len(part) == 1 else {}):
                refused |= {int(part[row]): why for row, why in named.items()}
                streak += len(named)
                parts.append(np.delete(part, list(named)))
            else:
                parts += reversed(np.array_split(part, 2))
        return refused, streak, any_named

    def _check_request(self, rows: pa.Table, refusal: Refusal) -> None:
        """Raise if a request with no rows is refused in the same way, since then no row is at fault."""
        if self._send(rows.slice(0, 0)) == refusal:
            raise ServiceError(f"{self._table} refuses any append: {refusal.message}", transient=True)

    def _check_table(self, rows: pa.Table, refused: dict[int, str], named: bool, doubt_ends: float) -> None:
        """Raise if the table refuses everything.

        The test is to send again a row that it has taken before; the view hides the copy. A new process has no such
        row. Rows that the server `named` are then blamed, unless they are many and all have the same reason. BigQuery
        names the rows that it finds fault with, so others are blamed only if they are few, and not before `doubt_ends`.
        """
        known_good = self._last_written
        if known_good is not None and known_good.schema == rows.schema:
            broken = self._send(known_good) is not None
        elif named:
            broken = len(refused) >= SUSPICIOUS_ROWS and len(set(refused.values())) == 1
        else:
            broken = len(refused) >= SUSPICIOUS_ROWS or time.monotonic() < doubt_ends
        if broken:
            raise ServiceError(
                f"{self._table} refuses every row alike. Compare the table with the spec: headrace up", transient=True
            )

    def _send(self, rows: pa.Table) -> Refusal | None:
        what, send = f"Appending to {self._table}", partial(self._send_once, rows)
        attempt = partial(self._connection.attempt, what, send, fixes(self._target))
        refusal = retry("append", attempt, self._target.patience_seconds)
        if refusal is None and len(rows):
            self._last_written = rows.take([0])
        return refusal

    def _send_once(self, rows: pa.Table, transport: BigQueryWriteGrpcTransport) -> Refusal | None:
        call = self._open_call(transport, rows.schema)
        try:
            refusal = call.send(rows)
        except BaseException:
            call.close()
            raise
        self._idle.append(call)
        return refusal

    def _open_call(self, transport: BigQueryWriteGrpcTransport, schema: pa.Schema) -> AppendCall:
        while True:
            try:
                call = self._idle.pop()
            except IndexError:
                return AppendCall(transport, self._target, self._table, schema)
            if call.serves(transport, schema):
                return call
            call.close()
