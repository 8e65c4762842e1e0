"""One open AppendRows call on a table's default stream, one request at a time."""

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

from headrace import channels
from headrace.channels import Code
from headrace.target import Target

STALL_SECONDS = 30.0

_CODES = {code.value[0]: code for code in Code}
_ABOUT_THE_SCHEMA = re.compile(r"input schema has more fields|(the )?\w+ field mismatched", re.IGNORECASE)


@dataclass(frozen=True)
class Refusal:
    """An INVALID_ARGUMENT that may be some rows' fault. None of the request's rows was written."""

    message: str
    #: The rows it names, which may be none or only some of the bad ones.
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
    """A failure that gRPC did not raise itself, in the form of one that it did."""

    def __init__(self, code: Code, details: str) -> None:
        self._code = code
        self._details = details

    def code(self) -> Code:
        return self._code

    def details(self) -> str:
        return self._details


class Stream:
    def __init__(self, transport: BigQueryWriteGrpcTransport, target: Target, table: str, schema: pa.Schema) -> None:
        self._transport = transport
        self._schema = schema
        self._name = f"projects/{target.project}/datasets/{target.dataset}/tables/{table}/streams/_default"
        self._introduced = self._closed = False
        self._requests: SimpleQueue[types.AppendRowsRequest | None] = SimpleQueue()
        append_rows: Any = transport.append_rows
        routing = to_grpc_metadata({"write_stream": self._name})
        self._call = append_rows(iter(self._requests.get, None), metadata=[routing])

    def serves(self, transport: BigQueryWriteGrpcTransport, schema: pa.Schema) -> bool:
        """False too once the server has hung up, as it does on an idle stream."""
        return transport is self._transport and schema == self._schema and not self._closed and self._call.is_active()

    def close(self) -> None:
        self._closed = True
        self._requests.put(None)
        self._call.cancel()

    def send(self, rows: pa.Table) -> Refusal | None:
        """None if the rows were written. A failure that is no row's fault raises grpc.RpcError."""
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
        if not self._introduced:
            request.write_stream = self._name
            request.arrow_rows.writer_schema.serialized_schema = self._schema.serialize().to_pybytes()
            self._introduced = True
        return types.AppendRowsRequest.wrap(request)

    def _exchange(self, request: types.AppendRowsRequest) -> Any:
        """A deadline would cover the whole call, so a timer bounds each answer."""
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
    """Every StorageError code is about the table, its schema, its key or the stream."""
    detail = types.StorageError.pb()()
    coded = any(packed.Unpack(detail) and detail.code for packed in status.details)
    return coded or bool(_ABOUT_THE_SCHEMA.match(status.message))
