"""A gRPC proxy on loopback that passes bytes along, or does as a test tells it."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from queue import SimpleQueue

import grpc
import pyarrow as pa
from google.cloud.bigquery_storage_v1 import types

from headrace.services import channels

Code = grpc.StatusCode
AppendRequest, AppendResponse = types.AppendRowsRequest.pb(), types.AppendRowsResponse.pb()


class Abort(Exception):
    """Raised by a fault to end the call with a status."""

    def __init__(self, code=Code.UNAVAILABLE, details="injected"):
        self.code, self.details = code, details


@dataclass
class Call:
    """One request. A fault returns the reply, which it may get from `forward()`."""

    method: str
    request: bytes
    forward: callable
    context: grpc.ServicerContext
    schema: bytes = b""

    def rows(self):
        batch = AppendRequest.FromString(self.request).arrow_rows.rows.serialized_record_batch
        return pa.ipc.read_record_batch(pa.py_buffer(batch), pa.ipc.read_schema(pa.py_buffer(self.schema)))

    def is_dead_letter(self):
        return self.method == "Publish" and re.match(rb"\n.[\w/-]+-dead-letter\x12", self.request, re.DOTALL)


def error_reply(code, message="injected", rows=()):
    """An error inside a response, on a stream that stays open."""
    named = [{"index": row, "message": message} for row in rows]
    return AppendResponse(error={"code": code.value[0], "message": message}, row_errors=named).SerializeToString()


def in_turn(*faults, method="AppendRows"):
    """Each fault takes one call of `method`; later calls pass."""
    left = list(faults)
    return lambda call: left.pop(0)(call) if left and call.method == method else call.forward()


def fail(call):
    raise Abort()


def lose_reply(call):
    call.forward()
    raise Abort()


class Proxy(grpc.GenericRpcHandler):
    def __init__(self, locate):
        self.fault = None
        #: The metadata of each AppendRows stream that was opened.
        self.streams = []
        #: An AppendRows stream that is quiet for this long is closed, as BigQuery does.
        self.idle_seconds = None
        self._locate, self._channels = locate, {}
        self._server = grpc.server(ThreadPoolExecutor(64), [self], options=channels.LARGE_MESSAGES)
        self.port = self._server.add_insecure_port("127.0.0.1:0")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0)
        for channel in list(self._channels.values()):
            channel.close()

    def service(self, details):
        if details.method.endswith("/AppendRows"):
            return grpc.stream_stream_rpc_method_handler(lambda *call: self._stream(details.method, *call))
        return grpc.unary_unary_rpc_method_handler(lambda *call: self._unary(details.method, *call))

    def _channel(self):
        address = self._locate()
        if address not in self._channels:
            self._channels[address] = channels.local_channel(address)
        return self._channels[address]

    def _answer(self, call):
        try:
            return (self.fault or (lambda call: call.forward()))(call)
        except Abort as abort:
            call.context.abort(abort.code, abort.details)
        except grpc.RpcError as error:
            call.context.abort(error.code(), error.details())

    def _unary(self, path, request, context):
        def forward():
            pending = self._channel().unary_unary(path).future(request, metadata=_metadata(context))
            context.add_callback(pending.cancel)
            try:
                reply = pending.result()
            except grpc.FutureCancelledError:
                raise Abort(Code.CANCELLED) from None
            context.set_trailing_metadata(pending.trailing_metadata())
            return reply

        return self._answer(Call(path.rpartition("/")[2], request, forward, context))

    def _stream(self, path, requests, context):
        self.streams.append(dict(context.invocation_metadata()))
        first = None
        with closing(_Upstream(lambda: self._channel().stream_stream(path), _metadata(context))) as upstream:
            for request in self._until_idle(requests, context):
                first = first or AppendRequest.FromString(request)
                schema = first.arrow_rows.writer_schema.serialized_schema
                forward = lambda: upstream.exchange(first.write_stream, schema, request)  # noqa: B023, E731
                yield self._answer(Call("AppendRows", request, forward, context, schema))

    def _until_idle(self, requests, context):
        while True:
            timer = threading.Timer(self.idle_seconds or 3600, context.cancel)
            timer.daemon = True
            timer.start()
            try:
                request = next(requests)
            except (StopIteration, grpc.RpcError):
                return
            finally:
                timer.cancel()
            yield request


class _Upstream:
    """Opened on first use, with the stream's name and schema: a fault may have swallowed the request that had them."""

    def __init__(self, method, metadata):
        self._method, self._metadata = method, metadata
        self._requests, self._call = SimpleQueue(), None

    def exchange(self, name, schema, request):
        if self._call is None:
            self._call = self._method()(iter(self._requests.get, None), metadata=self._metadata)
            opening = AppendRequest(write_stream=name, arrow_rows={"writer_schema": {"serialized_schema": schema}})
            request = opening.SerializeToString() + request
        self._requests.put(request)
        return next(self._call)

    def close(self):
        self._requests.put(None)


def _metadata(context):
    return [(key, value) for key, value in context.invocation_metadata() if key != "user-agent"]
