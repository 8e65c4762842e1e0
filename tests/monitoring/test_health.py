"""Is it running? The backlog, `health` and the consumer's metrics."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from urllib.request import ProxyHandler, build_opener

import grpc
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from headrace.replay.planning import survey
from headrace.replay.status import health
from headrace.services import backlog, clients
from headrace.services.backlog import Backlog
from headrace.services.backoff import poll
from headrace.services.storage.folder import FolderStore
from headrace.spec import parse_spec
from headrace.target import Target
from tests.replay.helpers import SPEC, sales
from tests.support.decoding import archive
from tests.support.http import Server
from tests.support.project import ROOT


def test_a_stopped_consumer_is_found_and_its_metrics_quote_no_event(shop, caplog):
    p = shop()
    assert p.call("health").value["backlog"] == {"messages": 0, "oldest_seconds": 0}
    began = time.time()
    p.publish([*sales(1, 3), *sales(1, 2, start=5, amount="secret"), *sales(1, 1, start=9, amount=-1), b"{secret"])
    # A message that is on lease to a consumer that died still waits.
    pubsub = clients.pubsub(p.target)
    leased = pubsub.pull(p.target.subscription, 1).ack_ids

    status = p.call("status").value
    assert status["backlog"]["messages"] == 7 and 0 < status["backlog"]["oldest_seconds"] <= time.time() - began
    assert status["freshness"]["last_round_at"] is None
    assert p.call("health").value["healthy"]
    [line] = p.run("health", "--max-delay", "1ms", status=3).stdout.splitlines()
    assert re.match(r"sales needs attention: a message has waited \d+ seconds?, of 7 in all", line)
    assert "such as 90s" in p.call("health", "--max-delay", "soon", status=2).stderr

    pubsub.modify_deadline(p.target.subscription, leased, 0)
    stop = threading.Event()
    caplog.set_level("INFO", "headrace")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(p.pipeline.consume, stop=stop, metrics_port=0)
        try:
            url = poll(lambda: re.search(r"http://\S+", caplog.text), 100, 0.2)[0]

            def scraped():
                text = build_opener(ProxyHandler({})).open(url).read().decode()
                return (
                    text
                    if 'headrace_backlog_messages{pipeline="sales"} 0' in text and "rejections_total{" in text
                    else None
                )

            page = poll(scraped, 100, 0.5)
        finally:
            stop.set()
            running.result()

    samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    values = {(each.name.removeprefix("headrace_"), each.labels.get("reason")): each.value for each in samples}
    rejections = {reason: count for (name, reason), count in values.items() if reason}
    assert rejections == {"column:amount": 2, "rule:is_positive": 1, "not_json": 1} and "secret" not in page
    assert [values[name, None] for name in ("delay_seconds_count", "dead_letters_waiting", "held_days")] == [7, 4, 0]
    assert 0 < values["delay_seconds_sum", None] < 7 * (time.time() - began)
    rules = yaml.safe_load((ROOT / "infra/prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    assert {name for rule in rules for name in re.findall(r"headrace_\w+", rule["expr"])} <= {s.name for s in samples}
    after = p.pipeline.health(max_delay="1ms")
    assert after.healthy and after.last_round_at.timestamp() > began and date(2024, 3, 1) in after.pending


@pytest.mark.parametrize("size", ["small", "large", "marked"])
def test_a_day_is_overdue_a_day_after_it_became_pending(shop, monkeypatch, size):
    p, now = shop(SPEC + "checks: {max_rejected: 0.5}"), datetime.now(UTC)
    archive(p, [each for day in range(1, 9) for each in sales(day, 1, start=day)])
    monkeypatch.setattr(survey, "OBJECTS_LISTED_WHOLE", 2 if size == "marked" else 1_000)
    monkeypatch.setattr(health, "OBJECTS_LISTED_WHOLE", 1_000 if size == "small" else 1)
    late = p.pipeline.health()
    assert late.overdue and not late.healthy

    p.pipeline.replay(pending=True)
    archive(p, sales(1, 1, start=50), first_id=50, published=datetime.now(UTC))
    archive(p, sales(1, 1, start=60, sold_at=now.isoformat()), first_id=60, published=now)
    archive(p, sales(1, 1, start=70, sold_at="2091-01-01T00:00:00Z"), first_id=70)
    listed, objects = [], FolderStore.objects
    monkeypatch.setattr(FolderStore, "objects", lambda *given: listed.extend(found := objects(*given)) or found)
    found = p.pipeline.health()
    assert found.healthy and found.pending == [date(2024, 3, 1), *[now.date()] * (size != "large")]
    assert any("dt=2024-03-07" in name for name in listed) == (size == "small")

    monkeypatch.setattr(health, "GRACE", timedelta())
    assert p.pipeline.health().problems == ["1 day pending for over a day (2024-03-01)"]

    archive(p, sales(1, 9, start=80, amount=-1), first_id=80)
    p.pipeline.replay("2024-03-01")
    assert p.pipeline.health().problems == ["1 day held (2024-03-01)"]


def test_the_gauges_for_a_pipeline_with_no_consumer(shop):
    p = shop()
    p.publish(sales(1, 2))

    assert 'headrace_backlog_messages{pipeline="sales"} 2.0' in p.run("health", "--prometheus").stdout


def test_a_broker_that_cannot_say_is_not_taken_for_empty(shop, monkeypatch):
    p, other = shop(), grpc.server(ThreadPoolExecutor(1))
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", f"127.0.0.1:{other.add_insecure_port('127.0.0.1:0')}")
    other.start()
    try:
        assert "Backlog: unknown" in p.run("health").stdout
        assert p.call("health").value["backlog"] == {"messages": None, "oldest_seconds": None}
    finally:
        other.stop(0).wait()
    assert "Start the server that PUBSUB_EMULATOR_HOST names" in p.call("health", status=1).stderr


class Monitoring(Server):
    ROUTES = (("GET /v3/projects/shop-live/timeSeries", "_series"),)

    def _series(self, request):
        metric, resource = map(json.loads, re.findall(r'"[^"]*"', request.query["filter"]))
        points = [
            {"interval": {"endTime": at.isoformat()}, "value": {"int64Value": str(value)}}
            for at, value in self.points.get((metric.rpartition("/")[2], resource), [])
            if at >= datetime.fromisoformat(request.query["interval.startTime"])
        ]
        return {"timeSeries": [{"points": points}]} if points else {}


def test_on_google_cloud_a_stuck_job_shows_though_it_has_acknowledged_everything(monkeypatch):
    target = Target.of(parse_spec(SPEC + "gcp: {project: shop-live, region: us-east1, bucket: raw}"), "gcp")
    server, lately = Monitoring(), datetime.now(UTC) - timedelta(minutes=3)
    earlier = lately - timedelta(hours=2)
    monkeypatch.setenv("DATAFLOW_EMULATOR_HOST", server.url)
    try:
        server.points = {
            ("num_undelivered_messages", "sales-consumer"): [(lately, 0), (lately - timedelta(minutes=1), 9)],
            ("oldest_unacked_message_age", "sales-consumer"): [(lately, 0)],
            ("num_undelivered_messages", "sales-dead-letter"): [(lately, 4)],
            ("data_watermark_age", "sales-consume"): [(lately, 3_600)],
        }
        assert backlog.waiting(target) == backlog.Waiting(Backlog(0, 3_600), 4, lately - timedelta(hours=1))

        server.points = {key: [(earlier, 0)] for key in server.points}
        assert backlog.waiting(target) == backlog.Waiting(Backlog(None, None), None, earlier)
    finally:
        server.close()
