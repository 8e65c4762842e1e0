"""`headrace consume` as a process, against real services."""

import json
import signal
import subprocess
import sys
import time
import uuid
from urllib.request import ProxyHandler, build_opener

import psutil

from headrace.infra.local import process
from headrace.services import clients
from tests.consumer.support import SPEC, dead_letters, payment, payments, read_until, wait_for
from tests.support.project import SHARED, encoded, example_spec, needs_shared_data

BAD = {
    b"not json": "JSON",
    b"[1, 2]": "object",
    b'{"id": "\xff", "at": "2024-01-15T10:00:00Z"}': "UTF-8",
    encoded(payment("wrong type", "many")): "amount",
    encoded({"at": "2024-01-15T10:00:00Z", "amount": 1}): "id",
    encoded(payment("broken rule", -1)): "not_negative",
}


def test_each_event_lands_once_and_each_bad_message_is_dead_lettered_alone(project, broker, monkeypatch):
    if broker:
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", broker)
    name = f"pay{uuid.uuid4().hex[:8]}"
    p = project(SPEC.replace("name: pay", f"name: {name}"))
    good = [payment(f"p{number}", 100 + number, 15 + number % 2) for number in range(1_500)]
    mixed = [each for pair in zip(good, BAD, strict=False) for each in pair]
    p.publish([*mixed, payment("p0", 7), payment("unlucky", 13), *good[len(BAD) :]])

    counts = p.json("consume", *(["--idle-seconds", 1] if broker else ["--until-idle"]))

    assert counts == {"received": 1508, "written": 1500, "duplicates": 1, "rejected": 6, "filtered": 1, "retries": 0}
    assert payments(p, name) == payments(p, f"{name}_live") == sorted((each["id"], each["amount"]) for each in good)
    letters = dead_letters(p, len(BAD))
    assert letters.keys() == BAD.keys()
    assert all(word in letters[data] for data, word in BAD.items()), letters
    assert not clients.pubsub(p.target).pull(p.target.subscription, 0.1).ack_ids


@needs_shared_data
def test_retail_orders_under_key_all_leave_no_copy_even_in_the_live_table(project):
    p = project(example_spec("orders") + "key: all")
    p.run("publish", SHARED / "data/retail_2010-12-01.csv")
    counts = p.json("consume", "--until-idle")
    assert (counts["received"], counts["duplicates"], counts["rejected"]) == (3108, 44, 0)
    for table in ("orders", "orders_live"):
        totals = p.query(f"SELECT COUNT(*) AS n, SUM(quantity * unit_price) AS total FROM {table}")
        assert totals == [{"n": 3064, "total": "58451.56"}]


@needs_shared_data
def test_earthquakes_land_on_their_own_days(project):
    p = project(example_spec("quakes"))
    p.run("publish", SHARED / "data/earthquakes_2020-07.geojson", "--records", "features")
    p.run("consume", "--until-idle")
    found = p.query("SELECT COUNT(*) AS n, COUNTIF(event_date = '2020-07-02') AS second FROM quakes")
    assert found == [{"n": 3236, "second": 581}]


def test_a_copy_shows_once_whenever_it_comes_and_is_not_even_written_within_dedupe_for(project):
    p = project(SPEC + "stream: {window: 100ms, dedupe_for: 1h}")
    consumer = p.start("consume")

    def send_copies(*amounts):
        marker = f"after {amounts}"
        p.publish([*(payment("a", amount) for amount in amounts), payment(marker)])
        wait_for(lambda: (marker, 1) in payments(p))
        assert [amount for id, amount in payments(p) if id == "a"] == [1]
        return [amount for id, amount in payments(p, "pay_live") if id == "a"]

    assert send_copies(1, 2) == [1]
    assert send_copies(3) == [1]
    consumer.send_signal(signal.SIGINT)
    assert consumer.wait() == 0
    p.write_spec(SPEC + "stream: {window: 100ms, dedupe_for: 300ms}")
    p.start("consume")
    assert send_copies(4) == [1, 4]
    time.sleep(0.6)
    assert send_copies(5) == [1, 4, 5]


def test_sigterm_drains_the_open_window(project):
    p = project(SPEC + "stream: {window: 1d}")
    p.publish([payment("a"), payment("b")])
    consumer = p.start("consume", "--json")
    read_until(consumer, "Consuming")
    consumer.terminate()
    stdout, stderr = consumer.communicate()
    assert (consumer.returncode, json.loads(stdout)["written"]) == (0, 2), stderr
    assert payments(p) == [("a", 1), ("b", 1)]
    assert clients.pubsub(p.target).pull(p.target.subscription, 0).unacknowledged == 0


def test_a_drain_held_up_by_an_outage_says_so_and_a_second_signal_ends_it_with_nothing_acknowledged(project):
    p = project(SPEC + "stream: {window: 1d}")
    p.publish([payment("a")])
    consumer = p.start("consume")
    read_until(consumer, "Consuming")
    process.stop(p.home)
    consumer.terminate()
    read_until(consumer, "Still draining")
    consumer.terminate()
    assert consumer.wait() == 1
    process.start(p.home)
    assert p.json("consume", "--until-idle")["written"] == 1
    assert payments(p) == [("a", 1)]


def test_it_reports_its_counts_idles_cheaply_and_outlasts_a_restart_of_the_services(project):
    p = project(SPEC)
    p.publish([payment("a"), payment("a"), b"?"])
    consumer = p.start("consume", "--metrics-port", 0, env={"HEADRACE_LOG_FORMAT": "json"})
    url = json.loads(read_until(consumer, "Metrics"))["message"].split()[-1]
    entry = json.loads(read_until(consumer, '"counts"'))
    assert [entry[name] for name in ("received", "written", "duplicates", "rejected")] == [3, 1, 1, 1]

    def metrics():
        lines = build_opener(ProxyHandler({})).open(url).read().decode().splitlines()
        return {name: float(value) for name, value in (line.split() for line in lines if line[0] != "#")}

    assert url.startswith("http://127.0.0.1:")
    assert metrics()['headrace_received_total{pipeline="pay"}'] == 3

    before = sum(psutil.Process(consumer.pid).cpu_times()[:2])
    time.sleep(3)
    assert sum(psutil.Process(consumer.pid).cpu_times()[:2]) - before < 0.15

    process.stop(p.home)
    wait_for(lambda: metrics()['headrace_retries_total{pipeline="pay"}'])
    process.start(p.home)
    p.publish([payment("b")])
    wait_for(lambda: payments(p) == [("a", 1), ("b", 1)])


def test_until_idle_waits_for_messages_on_lease_to_a_dead_consumer(project):
    p = project(SPEC)
    p.publish([payment("a")])
    pubsub, subscription = clients.pubsub(p.target), p.target.subscription
    ack_ids = pubsub.pull(subscription, 1).ack_ids
    pubsub.modify_deadline(subscription, ack_ids, 600)
    consumer = p.start("consume", "--until-idle")
    read_until(consumer, "Consuming")
    pubsub.modify_deadline(subscription, ack_ids, 2)
    assert consumer.wait() == 0
    assert payments(p) == [("a", 1)]


def test_it_fails_at_the_start_when_the_services_are_down(project):
    assert "headrace up" in project(SPEC, up=False).run("consume", status=1).stderr


def test_the_commands_are_listed_without_importing_heavy_libraries():
    code = "import sys, headrace.cli; print({'apache_beam', 'pyarrow', 'grpc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
