from types import SimpleNamespace

import pytest

from headrace.consumer.local_runner import idle
from headrace.messages import SCHEMA
from headrace.services.pubsub import Pulled


@pytest.mark.parametrize(("waited_seconds", "drained"), [(15, True), (1, False)])
def test_time_in_an_empty_pull_counts_as_idle_and_time_in_an_outage_does_not(monkeypatch, waited_seconds, drained):
    monkeypatch.setattr(idle, "time", SimpleNamespace(monotonic=iter([0, 15, 30]).__next__))
    idleness, empty = idle.Idleness(None), Pulled(SCHEMA.empty_table(), [], None, waited_seconds)
    assert [idleness.reached(empty), idleness.reached(empty)] == [False, drained]
