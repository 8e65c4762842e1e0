"""Serves the local warehouse over Arrow Flight, to callers who know the secret."""

import hmac
import logging
from collections.abc import Callable, Iterator
from itertools import chain

import pyarrow as pa
from pyarrow import flight

from headrace.errors import HeadraceError, QueryError
from headrace.infra.local.database import Database
from headrace.services.warehouse import Warehouse, wire

log = logging.getLogger(__name__)
#: A failure may travel in a header, and a client drops one that is too long.
MESSAGE_CHARACTERS = 1_000
METHODS = {name for name in vars(Warehouse) if not name.startswith("_")}


class SqlServer(flight.FlightServerBase):
    def __init__(self, database: Database, secret: str, port: int, rewrite_files: Callable[[], None]) -> None:
        self._methods = {name: getattr(database, name) for name in METHODS} | {"rewrite_files": rewrite_files}
        self._secret = secret.encode()
        super().__init__(f"grpc://127.0.0.1:{port}")

    def do_get(self, context: flight.ServerCallContext, ticket: flight.Ticket) -> flight.FlightDataStream:
        secret, _, call = ticket.ticket.partition(b"\n")
        if not hmac.compare_digest(secret, self._secret):
            raise flight.FlightUnauthenticatedError("The secret is in services.json, in Headrace's folder.")
        method, arguments = wire.loads(call)
        if method not in self._methods:
            raise flight.FlightServerError("No such method.")
        try:
            value = self._methods[method](*arguments)
            if isinstance(value, pa.Table):
                return flight.RecordBatchStream(value)
            if isinstance(value, Iterator):
                first = next(value)
                return flight.GeneratorStream(first.schema, _reporting_failure(chain([first], value)))
            reply = wire.dumps({"value": value})
        except Exception as error:
            reply = _failure(error)
        return flight.RecordBatchStream(pa.table({}, metadata={"reply": reply}))


def _reporting_failure(pieces: Iterator[pa.Table]) -> Iterator[pa.RecordBatch]:
    try:
        yield from (batch for piece in pieces for batch in piece.to_batches())
    except Exception as error:
        raise flight.FlightServerError("The query failed.", _failure(error)) from None


def _failure(error: Exception) -> bytes:
    if not isinstance(error, HeadraceError):
        log.error("A call failed.", exc_info=error)
        error = QueryError(f"the local warehouse cannot run this ({error}); see services.log.")
    transient = getattr(error, "transient", False)
    return wire.dumps(
        {"error": type(error).__name__, "message": str(error)[:MESSAGE_CHARACTERS], "transient": transient}
    )
