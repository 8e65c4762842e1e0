"""An open AppendRows call on a table's default stream. It sends one request at a time and waits for the answer."""

import re
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Timer
from typing import Any

import grpc
import pyarrow as pa
from google.api_core.gapic_v1.routing_header import to_grpc_metadata
from google.cloud.bigquery_storage_v1 import types
from google.cloud.bigquery_storage_v1.services.big_query_write.transports import BigQueryWriteGrpcTransport

from headrace.services import channels
from headrace.services.channels import Code
from headrace.target import Target

STALL_SECONDS = 30.0

_CODES = {code.value[0]: code for code in Code}
_ABOUT_THE_SCHEMA = re.compile(r"input schema has more fields|(the )?\w+ field mismatched", re.IGNORECASE)


@dataclass(frozen=True)
class Refusal:
    """An INVALID_ARGUMENT that some of the rows may have caused. None of the request's rows was written."""

    message: str
    #: The reason for each row that the server names, by index. It may name none of the bad rows, or only some.
    rows: dict[int, str] = field(default_factory=dict)


def connect(address: str | None) -> BigQueryWriteGrpcTransport:
    if address:
        return BigQueryWriteGrpcTransport(channel=channels.local_channel(address))
    return BigQueryWriteGrpcTransport(credentials=channels.default_credentials())


def fixes(target: Target) -> dict[Code, str]:
    up = target.command("up")
    return {
        Code.NOT_FOUND: f"Create the table: {up}",
        Code.INVALID_ARGUMENT: f"Bring the table up to the spec: {up}. BigQuery takes minutes to see a new column.",
        Code.PERMISSION_DENIED: "Grant this account roles/bigquery.dataEditor on the table.",
    }


class _Failed(grpc.RpcError):
    """A failure that we found ourselves, made to look like gRPC's so that callers handle both alike."""

    def __init__(self, code: Code, details: str) -> None:
        self._code = code
        self._details = details

    def code(self) -> Code:
        return self._code

    def details(self) -> str:
        return self._details


class AppendCall:
    """Only the first request names the table and carries the schema, so a call serves rows of one schema."""

    def __init__(self, transport: BigQueryWriteGrpcTransport, target: Target, table: str, schema: pa.Schema) -> None:
        self._transport = transport
        self._schema = schema
        self._name = f"projects/{target.project}/datasets/{target.dataset}/tables/{table}/streams/_default"
        self._schema_sent = self._closed = False
        self._requests: SimpleQueue[types.AppendRowsRequest | None] = SimpleQueue()
        append_rows: Any = transport.append_rows
        routing = to_grpc_metadata({"write_stream": self._name})
        self._call = append_rows(iter(self._requests.get, None), metadata=[routing])

    def serves(self, transport: BigQueryWriteGrpcTransport, schema: pa.Schema) -> bool:
        """Whether this call can take such rows. It cannot once the server has hung up, as it does on an idle call."""
        return transport is self._transport and schema == self._schema and not self._closed and self._call.is_active()

    def close(self) -> None:
        self._closed = True
        self._requests.put(None)
        self._call.cancel()

    def send(self, rows: pa.Table) -> Refusal | None:
        """Return None if the rows were written. A failure that no row can have caused raises grpc.RpcError."""
        try:
            response = self._exchange(self._request(rows))
        except grpc.RpcError as error:
            self.close()
            if error.code() != Code.INVALID_ARGUMENT or _ABOUT_THE_SCHEMA.match(error.details() or ""):
                raise
            return Refusal(error.details() or "")
        if response.HasField("updated_schema"):
            self.close()
        if not response.error.code and not response.row_errors:
            return None
        code, message = _CODES.get(response.error.code, Code.UNKNOWN), response.error.message
        if response.row_errors or (code == Code.INVALID_ARGUMENT and not _about_the_table(response.error)):
            return Refusal(message, {bad.index: bad.message for bad in response.row_errors if bad.index < len(rows)})
        raise _Failed(code, message)

    def _request(self, rows: pa.Table) -> types.AppendRowsRequest:
        batch = pa.concat_batches(rows.to_batches()) if len(rows) else pa.RecordBatch.from_pylist([], self._schema)
        request = types.AppendRowsRequest.pb()()
        request.arrow_rows.rows.serialized_record_batch = batch.serialize().to_pybytes()
        if not self._schema_sent:
            request.write_stream = self._name
            request.arrow_rows.writer_schema.serialized_schema = self._schema.serialize().to_pybytes()
            self._schema_sent = True
        return types.AppendRowsRequest.wrap(request)

    def _exchange(self, request: types.AppendRowsRequest) -> Any:
        """Send and wait. gRPC's deadline would cover the call's whole life, so a timer bounds each answer instead."""
        watchdog = Timer(STALL_SECONDS, self.close)
        watchdog.daemon = True
        watchdog.start()
        try:
            self._requests.put(request)
            return types.AppendRowsResponse.pb(next(self._call))
        except StopIteration:
            raise _Failed(Code.ABORTED, "the server ended the stream") from None
        except grpc.RpcError:
            if self._closed:
                raise _Failed(Code.DEADLINE_EXCEEDED, f"no answer in {STALL_SECONDS:g} s") from None
            raise
        finally:
            watchdog.cancel()


def _about_the_table(status: Any) -> bool:
    """No StorageError code is about rows: each is about the table, its schema, its encryption key or the stream."""
    detail = types.StorageError.pb()()
    coded = any(packed.Unpack(detail) and detail.code for packed in status.details)
    return coded or bool(_ABOUT_THE_SCHEMA.match(status.message))
