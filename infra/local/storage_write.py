"""The Storage Write API's AppendRows, for Arrow rows on a default stream. It refuses what BigQuery refuses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import grpc
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.cloud.bigquery_storage_v1 import types
from google.rpc import code_pb2

from headrace.errors import QueryError, ServiceError
from headrace.schema import element_type, sql_type, type_name

if TYPE_CHECKING:
    from headrace.infra.local.database import Database

SERVICE = "google.cloud.bigquery.storage.v1.BigQueryWrite"
REQUEST_BYTES = 20_000_000
#: A reply names at most this many bad rows. BigQuery's list may be incomplete too.
ROW_ERRORS = 1_000
#: A status travels in a header, and a client drops one that is too long.
DETAILS_CHARACTERS = 500

_Request = types.AppendRowsRequest.pb()
_Response = types.AppendRowsResponse.pb()
_DEFAULT_STREAM = re.compile(r"projects/[^/]+/datasets/[^/]+/tables/([^/]+)/(?:streams/)?_default")
_NARROWER = {pa.int64(): (pa.int8(), pa.int16(), pa.int32()), pa.float64(): (pa.float32(),)}
_DAYS = (-719_162, 2_932_896)  # 0001-01-01 and 9999-12-31
_MICROSECONDS = (_DAYS[0] * 86_400_000_000, (_DAYS[1] + 1) * 86_400_000_000 - 1)
_RANGES = {"DATE": _DAYS, "TIMESTAMP": _MICROSECONDS, "DATETIME": _MICROSECONDS, "TIME": (0, 86_400_000_000 - 1)}
_JSON = msgspec.json.Decoder(msgspec.Raw)


class _Invalid(Exception):
    """The request as a whole is an INVALID_ARGUMENT."""


def add_to(server: grpc.Server, database: Database) -> None:
    handler = grpc.stream_stream_rpc_method_handler(
        lambda requests, context: _serve(requests, context, database), _Request.FromString, _Response.SerializeToString
    )
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, {"AppendRows": handler})])


def _serve(requests: Iterator[Any], context: grpc.ServicerContext, database: Database) -> Iterator[Any]:
    """Only the first request of a connection has to name the stream and carry the schema."""
    stream, writer_schema = "", b""
    for request in requests:
        stream = request.write_stream or stream
        writer_schema = request.arrow_rows.writer_schema.serialized_schema or writer_schema
        batch = request.arrow_rows.rows.serialized_record_batch
        try:
            if not (named := _DEFAULT_STREAM.fullmatch(stream)) or request.HasField("offset"):
                raise _Invalid("Only a table's _default stream is served, and it takes no offsets.")
            if len(writer_schema) + len(batch) > REQUEST_BYTES:
                raise _Invalid(f"The request is over the limit of {REQUEST_BYTES} bytes.")
            if (schema := database.schema(named[1])) is None:
                context.abort(grpc.StatusCode.NOT_FOUND, f"There is no table {named[1]}.")
            rows = _read(writer_schema, batch, schema)
            response = _judge(rows, schema)
            if not response.HasField("error"):
                database.append(named[1], pa.Table.from_batches([rows]))
        except (_Invalid, QueryError) as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:DETAILS_CHARACTERS])
        except ServiceError as error:
            context.abort(grpc.StatusCode.INTERNAL, str(error)[:DETAILS_CHARACTERS])
        yield response


def _read(writer_schema: bytes, batch: bytes, schema: pa.Schema) -> pa.RecordBatch:
    try:
        rows = pa.ipc.read_record_batch(pa.py_buffer(batch), pa.ipc.read_schema(pa.py_buffer(writer_schema)))
        rows.validate(full=True)
    except (pa.ArrowException, OSError, EOFError):
        raise _Invalid("Expected a serialized Arrow schema and one valid record batch of that schema.") from None
    _check_fields(rows.schema, schema)
    return rows


def _by_name(fields: Iterable[pa.Field]) -> dict[str, pa.Field]:
    return {field.name.lower(): field for field in fields}


def _check_fields(sent: Iterable[pa.Field], stored: Iterable[pa.Field], prefix: str = "") -> None:
    columns = _by_name(stored)
    for field in sent:
        path, kind = prefix + field.name, field.type
        if (column := columns.get(field.name.lower())) is None:
            raise _Invalid(f"Input schema has more fields than BigQuery schema, extra fields: '{path}'")
        wanted = column.type
        if pa.types.is_list(kind) and pa.types.is_list(wanted):
            kind, wanted = kind.value_type, wanted.value_type
        if pa.types.is_struct(kind) and pa.types.is_struct(wanted):
            _check_fields(kind, wanted, f"{path}.")
        elif kind != wanted and kind not in _NARROWER.get(wanted, ()) and not _narrower_decimal(kind, wanted):
            raise _Invalid(
                f"The Arrow field mismatched with BigQuery field at {path}: {field.type} for {sql_type(column)}"
            )


def _narrower_decimal(kind: pa.DataType, wanted: pa.DataType) -> bool:
    if not (pa.types.is_decimal(wanted) and kind.id == wanted.id):
        return False
    return kind.scale <= wanted.scale and kind.precision - kind.scale <= wanted.precision - wanted.scale


def _judge(rows: pa.RecordBatch, schema: pa.Schema) -> Any:
    if not len(rows):
        return _Response(error={"code": code_pb2.INVALID_ARGUMENT, "message": "Rows must be specified."})
    faults = dict(_record_faults(rows.to_struct_array(), schema, np.arange(len(rows)), ""))
    if not faults:
        return _Response(append_result={})
    return _Response(
        error={"code": code_pb2.INVALID_ARGUMENT, "message": "No row was written: see row_errors."},
        row_errors=[
            {"index": row, "code": "FIELDS_ERROR", "message": faults[row]} for row in sorted(faults)[:ROW_ERRORS]
        ],
    )


def _record_faults(
    records: pa.StructArray, stored: Iterable[pa.Field], rows: np.ndarray, prefix: str
) -> Iterator[tuple[int, str]]:
    """Yield the row's index and the fault for each bad value. `rows` gives the row that each record belongs to."""
    if records.null_count:
        records, rows = records.drop_null(), rows[records.is_valid().to_numpy(zero_copy_only=False)]
    columns = _by_name(stored)
    for field, values in zip(records.type, records.flatten(), strict=True):
        column, path, owners = columns[field.name.lower()], prefix + field.name, rows
        if pa.types.is_list(values.type):
            yield from _where(values.is_null(), owners, f"{path}: a repeated field cannot be null")
            values, owners = values.flatten(), rows[pc.list_parent_indices(values).to_numpy()]
            yield from _where(values.is_null(), owners, f"{path}: an element cannot be null")
        if pa.types.is_struct(values.type):
            yield from _record_faults(values, element_type(column), owners, f"{path}.")
        elif (invalid := _invalid(values, type_name(column))) is not None:
            yield from _where(invalid, owners, f"{path}: not a valid {type_name(column)}")


def _invalid(values: pa.Array, kind: str) -> pa.Array | None:
    if kind == "JSON":
        return pa.array([text is not None and not _is_json(text) for text in values.to_pylist()], pa.bool_())
    if kind in _RANGES:
        (low, high), numbers = _RANGES[kind], pa.int32() if kind == "DATE" else pa.int64()
        return pc.or_(pc.less(values.view(numbers), low), pc.greater(values.view(numbers), high))
    return None


def _is_json(text: str) -> bool:
    try:
        _JSON.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _where(mask: pa.Array, rows: np.ndarray, fault: str) -> Iterator[tuple[int, str]]:
    if mask.true_count:
        yield from ((int(row), fault) for row in rows[pc.indices_nonzero(mask).to_numpy()])
