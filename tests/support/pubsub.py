"""Pub/Sub's access control and its rules for attributes, in front of a broker that has neither."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.iam.v1 import iam_policy_pb2 as iam
from google.pubsub_v1 import types

from headrace.services.channels import LARGE_MESSAGES, Code, local_channel

NEEDS = {
    "CreateTopic": "pubsub.topics.create",
    "GetTopic": "pubsub.topics.get",
    "CreateSubscription": "pubsub.subscriptions.create",
    "GetSubscription": "pubsub.subscriptions.get",
    "Seek": "pubsub.subscriptions.consume",
}


class GuardedPubSub(grpc.GenericRpcHandler):
    def __init__(self, broker, denied):
        #: The name of each method that was called.
        self.calls = []
        self._channel, self._denied = local_channel(broker), denied
        self._server = grpc.server(ThreadPoolExecutor(4), [self], options=LARGE_MESSAGES)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        self._server.stop(0).wait()
        self._channel.close()

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(lambda *call: self._answer(details.method, *call))

    def _answer(self, path, request, context):
        method = path.rpartition("/")[2]
        self.calls.append(method)
        if method == "TestIamPermissions":
            asked = iam.TestIamPermissionsRequest.FromString(request).permissions
            return iam.TestIamPermissionsResponse(permissions=set(asked) - self._denied).SerializeToString()
        if NEEDS.get(method) in self._denied:
            context.abort(Code.PERMISSION_DENIED, "User not authorized to perform this action.")
        if method == "Publish":
            messages = types.PublishRequest.pb().FromString(request).messages
            if any(key.lower().startswith("goog") for message in messages for key in message.attributes):
                context.abort(Code.INVALID_ARGUMENT, "The request contains an attribute key that is not valid.")
        try:
            return self._channel.unary_unary(path)(request, timeout=min(60, context.time_remaining()))
        except grpc.RpcError as error:
            context.abort(error.code(), error.details())
