"""Serves the local warehouse over Arrow Flight, to callers who know the secret."""

import hmac
import logging
from typing import Any

import pyarrow as pa
from pyarrow import flight

from headrace.errors import HeadraceError
from headrace.infra.local.database import Database
from headrace.warehouse import Warehouse, wire

log = logging.getLogger(__name__)
METHODS = {name for name in vars(Warehouse) if not name.startswith("_")}


class SqlServer(flight.FlightServerBase):
    def __init__(self, database: Database, secret: str, port: int) -> None:
        self._database = database
        self._secret = secret.encode()
        super().__init__(f"grpc://127.0.0.1:{port}")

    def do_get(self, context: flight.ServerCallContext, ticket: flight.Ticket) -> flight.RecordBatchStream:
        secret, _, call = ticket.ticket.partition(b"\n")
        if not hmac.compare_digest(secret, self._secret):
            raise flight.FlightUnauthenticatedError("The secret is in services.json, in Headrace's folder.")
        method, arguments = wire.loads(call)
        if method not in METHODS:
            raise flight.FlightServerError("No such method.")
        reply: dict[str, Any]
        try:
            value = getattr(self._database, method)(*arguments)
            if isinstance(value, pa.Table):
                return flight.RecordBatchStream(value)
            reply = {"value": value}
        except HeadraceError as error:
            reply = {
                "error": type(error).__name__,
                "message": str(error),
                "transient": getattr(error, "transient", False),
            }
        except Exception as error:
            log.exception("%s failed", method)
            reply = {
                "error": "QueryError",
                "message": f"the local warehouse cannot run this ({error}); see services.log.",
            }
        return flight.RecordBatchStream(pa.table({}, metadata={"reply": wire.dumps(reply)}))
