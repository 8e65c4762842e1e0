"""A seeded run: publish events through one fault after another, then compare all that was kept with the model.

The seed fixes the events and the faults. How the processes interleave is up to the machine.
"""

import signal
from collections import Counter
from datetime import UTC
from random import Random

from google.pubsub_v1 import SubscriberClient
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from headrace.services.channels import local_channel
from tests.faults import checks, launcher
from tests.faults.model import Events, Model, body_of
from tests.faults.rig import wait_for

#: A subscription of our own, read with Google's client, tells the model each message's id and publish time.
WITNESS = "projects/headrace-local/subscriptions/witness"


class Trial:
    def __init__(self, rig, seed, events, consumer_patches=()):
        self.rig, self.random, self.model = rig, Random(seed), Model()
        self.consumers = []
        self.done = Counter()
        self._total, self._events = events, Events(Random(seed), events)
        self._patches = [launcher.trap_stream, launcher.hasten_stalls, launcher.heed_full_disk, *consumer_patches]
        self._bodies = Counter()
        self._file = rig.folder / "events.jsonl"
        with self._witness() as client:
            client.create_subscription(name=WITNESS, topic=rig.target.topic)

    def run(self, stream_faults, replay_faults=(), report=lambda text: None):
        """The problems found. No replay runs before the view is first checked, since one would mend it."""
        size = -(-self._total // (len(stream_faults) + len(replay_faults)))
        for faults in filter(None, [stream_faults, replay_faults]):
            for fault in faults:
                report(fault.name)
                self._suffer(fault, size)
            report("check the stream")
            if problems := list(self._check_stream()):
                return problems
        report("replay, and check the days")
        return list(self._check_days())

    def _suffer(self, fault, size):
        lines = self._events.draw(size)
        self._file.write_bytes(b"\n".join(lines))
        self._bodies.update(map(body_of, lines))
        self.keep_consumers(len(self.consumers) or 1)
        publisher = fault.inflict(self)
        self.rig.proxy.fault = None
        if publisher.finish(0, 1, -signal.SIGKILL).status:
            self.publish().finish()
        self._observe()
        self.done[fault.name] += 1

    def publish(self):
        """Start publishing the current fault's events."""
        sender = f"sender=shop {self.done.total()}"
        return self.rig.start("publish", self._file, "--attribute", sender, patches=[launcher.compress_batches])

    def keep_consumers(self, count):
        """Replace those that were killed. One that ended in any other way is a failure."""
        for consumer in self.consumers:
            if consumer.status is not None:
                consumer.finish(-signal.SIGKILL)
        self.consumers = [consumer for consumer in self.consumers if consumer.status is None]
        while len(self.consumers) < count:
            self.consumers.append(self.rig.consumer(*self._patches))

    def wait_for(self, what, reached):
        def reached_or_crashed():
            for consumer in self.consumers:
                assert consumer.status in (None, -signal.SIGKILL), consumer.log[-3000:]
            return reached()

        wait_for(what, reached_or_crashed)

    def _witness(self):
        return SubscriberClient(
            transport=SubscriberGrpcTransport(channel=local_channel(self.rig.target.broker_address()))
        )

    def _observe(self):
        with self._witness() as client:
            request = {"subscription": WITNESS, "max_messages": 1_000, "return_immediately": True}
            while received := client.pull(request)._pb.received_messages:
                for message in (each.message for each in received):
                    if set(message.attributes) == {"sender"}:  # A redriven message has more, and is not a new one.
                        time = message.publish_time.ToDatetime(UTC)
                        self.model.add(message.message_id, time, message.data, message.attributes["sender"])
                client.acknowledge(subscription=WITNESS, ack_ids=[each.ack_id for each in received])

    def _check_stream(self):
        self.keep_consumers(0)
        while self.consumers:
            self.consumers.pop().drain()
        self.rig.run("consume", "--until-idle")
        yield from checks.published(self.model, self._bodies)
        yield from checks.archive(self.rig, self.model)
        yield from checks.table(self.rig, self.model, "sales")
        yield from checks.dead_letters(self.rig, self.model)

    def _check_days(self):
        self.rig.run("replay", "--pending")
        yield from checks.table(self.rig, self.model, "sales_daily")
        yield from checks.counts(self.rig, self.model)
        yield from checks.table(self.rig, self.model, "sales_daily")
        yield from checks.table(self.rig, self.model, "sales")
        yield from checks.archive(self.rig, self.model)
