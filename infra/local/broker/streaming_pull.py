"""One StreamingPull: messages go out on the server's thread while another takes in acknowledgements."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import grpc

from headrace.infra.local.broker import rules
from headrace.infra.local.broker.rules import Refusal
from headrace.infra.local.broker.topics import Puller, Subscription
from headrace.services.channels import Code

#: Clients take a silent stream for a dead one, so an idle stream sends an empty reply this often.
KEEPALIVE_SECONDS = 10.0


class StreamingPull:
    def __init__(self, subscription: Subscription, first: Any, context: grpc.ServicerContext) -> None:
        rules.check_deadline(first.stream_ack_deadline_seconds)
        self._subscription = subscription
        self._ending: Exception | None = None
        self._puller = Puller(
            lambda: context.is_active() and self._ending is None,
            first.stream_ack_deadline_seconds,
            first.max_outstanding_messages if first.max_outstanding_messages > 0 else math.inf,
        )
        context.add_callback(subscription.topic.wake)
        self._apply(first)

    def replies(self, requests: Iterator[Any]) -> Iterator[bytes]:
        threading.Thread(target=self._listen, args=[requests], name="streaming-pull", daemon=True).start()
        while True:
            reply = self._subscription.pull(self._puller, KEEPALIVE_SECONDS)
            if not reply and not self._puller.listening():
                break
            yield reply
        if self._ending:
            raise self._ending

    def _listen(self, requests: Iterator[Any]) -> None:
        try:
            for request in requests:
                self._apply(request)
            self._ending = Refusal(Code.UNAVAILABLE, "The client closed the stream.")
        except grpc.RpcError:
            pass  # The caller has gone, which `listening` sees for itself.
        except (Refusal, OSError) as error:
            self._ending = error
        self._subscription.topic.wake()

    def _apply(self, request: Any) -> None:
        ack_ids, deadlines = request.modify_deadline_ack_ids, request.modify_deadline_seconds
        rules.require(len(ack_ids) == len(deadlines), "Each of modify_deadline_ack_ids needs its own deadline.")
        if request.stream_ack_deadline_seconds:
            rules.check_deadline(request.stream_ack_deadline_seconds)
            self._puller.lease_seconds = request.stream_ack_deadline_seconds
        if request.ack_ids:
            self._subscription.acknowledge(rules.ack_ranges(request.ack_ids))
        groups = defaultdict(list)
        for ack_id, seconds in zip(ack_ids, deadlines, strict=True):
            groups[seconds].append(ack_id)
        for seconds, group in groups.items():
            rules.check_deadline(seconds, shortest=0)
            self._subscription.modify_deadline(rules.ack_ranges(group), seconds)
