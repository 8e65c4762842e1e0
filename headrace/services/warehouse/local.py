"""The local warehouse's client: each call runs in the local services, reached over Arrow Flight."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

from headrace.errors import Conflict, OutOfMemory, QueryError, ServiceError
from headrace.schema import quoted
from headrace.services.backoff import retry
from headrace.services.endpoints import Endpoints, up_command
from headrace.services.warehouse import Parameters, Table, wire


class LocalWarehouse:
    def __init__(self, home: Path, patience_seconds: float) -> None:
        self._home = home
        self._patience_seconds = patience_seconds
        # Services that have answered before are probably restarting, so we wait for them. Otherwise we fail at once.
        self._answered = False

    def ref(self, table: str) -> str:
        return f"main.{quoted(table)}"

    def query(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        reads_only = re.match(r"[\s(]*(select|with)\b", sql, re.IGNORECASE) is not None
        return self._call("query", sql, parameters, repeatable=reads_only)

    def stream(self, sql: str, parameters: Parameters | None = None) -> Iterator[pa.Table]:
        with self._reader("stream", (sql, parameters), repeatable=False) as reader:
            if reader.schema.metadata:
                _opened(reader.schema.metadata[b"reply"])
            yield reader.schema.empty_table()
            yield from (pa.Table.from_batches([chunk.data]) for chunk in reader)

    def transact(self, statements: Sequence[str], parameters: Parameters, only_if: str) -> None:
        self._call("transact", statements, parameters, only_if)

    def tables(self) -> list[str]:
        return self._call("tables")

    def schema(self, table: str) -> pa.Schema | None:
        return self._call("schema", table)

    def ensure_table(self, table: Table) -> None:
        self._call("ensure_table", table)

    def ensure_view(self, name: str, sql: str) -> None:
        self._call("ensure_view", name, sql)

    def ensure_table_function(self, name: str, dates: Sequence[str], sql: str) -> None:
        """Locally a filter on the view does as well."""

    def stage(self, name: str, schema: pa.Schema, parquet_uris: Sequence[str]) -> None:
        self._call("stage", name, schema, parquet_uris)

    def save(self, name: str, sql: str, parameters: Parameters | None = None) -> None:
        self._call("save", name, sql, parameters)

    def copy(self, source: str, destination: str) -> None:
        self._call("copy", source, destination)

    def protect_like(self, table: str, model: str) -> None:
        """The local warehouse has no access policies."""

    def discard_deleted(self) -> None:
        self._call("discard_deleted")

    def rewrite_files(self) -> None:
        self._call("rewrite_files")

    def drop(self, name: str) -> None:
        self._call("drop", name)

    def _call(self, method: str, *arguments: Any, repeatable: bool = True) -> Any:
        def attempt() -> Any:
            with self._reader(method, arguments, repeatable) as reader:
                reply = reader.read_all()
            return _opened(reply.schema.metadata[b"reply"]) if reply.schema.metadata else reply

        return retry("warehouse call", attempt, self._patience_seconds)

    @contextmanager
    def _reader(self, method: str, arguments: Sequence[Any], repeatable: bool) -> Iterator[flight.FlightStreamReader]:
        """A query's rows come as a table. Any other result, and any error, comes in the metadata of an empty table."""
        try:
            endpoints = Endpoints.read(self._home)
        except ServiceError as error:
            raise ServiceError(str(error), transient=self._answered) from None
        ticket = flight.Ticket(endpoints.secret.encode() + b"\n" + wire.dumps([method, arguments]))
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        try:
            with flight.connect(f"grpc://127.0.0.1:{endpoints.sql_port}", generic_options=options) as client:
                yield client.do_get(ticket)
        except (flight.FlightError, pa.ArrowException, OSError) as error:
            if isinstance(error, flight.FlightServerError) and error.extra_info.startswith(b"{"):
                _opened(error.extra_info)  # The query failed after its first rows had been sent.
            raise ServiceError(
                f"The local services in {self._home} did not answer. Start them: {up_command(self._home)}",
                transient=self._answered and repeatable,
            ) from error
        self._answered = True


def _opened(reply: bytes) -> Any:
    match wire.loads(reply):
        case {"error": "Conflict", "message": message}:
            raise Conflict(message)
        case {"error": "QueryError", "message": message}:
            raise QueryError(message)
        case {"error": "OutOfMemory", "message": message}:
            raise OutOfMemory(message)
        case {"error": _, "message": message, "transient": transient}:
            raise ServiceError(message, transient)
        case answer:
            return answer["value"]
