import json
import threading
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from headrace import clients
from headrace.archive.catalog import Catalog
from headrace.archive.filing import Archive
from headrace.dead_letters import reading, restore_identity
from headrace.errors import HeadraceError
from headrace.pubsub import PubSub

on_both_brokers = pytest.mark.parametrize("office", ["local", "pstest"], indirect=True)


def redriven(office):
    return restore_identity(office.take(office.target.subscription)).sort_by("message_id")


def without_attributes(messages):
    return messages.drop_columns("attributes").to_pylist()


@on_both_brokers
def test_listing_consumes_nothing_and_shows_each_message_once_with_its_latest_reason(office):
    messages = office.messages([b"", "é".encode(), b"\xff"])
    office.reject(messages, "first")
    office.reject(messages.slice(1, 1), "second")
    expected = [
        {"message_id": "0", "reason": "first", "data": ""},
        {"message_id": "1", "reason": "second", "data": "é"},
        {"message_id": "2", "reason": "first", "data": "\ufffd", "data_base64": "/w=="},
    ]
    assert office.json("list") == office.json("list") == expected


def test_people_see_groups_and_no_control_codes(office):
    for line in range(3):
        office.reject(office.messages([b"\x1b[2J[bold]" + b"x" * 500], first_id=line), f"short row (line {line}: 2)")
    office.reject(office.messages([b"{"], first_id=9), "not JSON")
    rows = [" ".join(line.split()) for line in office.run("list").stdout.splitlines()[1:]]
    assert rows == [r"3 short row 0 \x1b[2J[bold]" + "x" * 90 + "...", "1 not JSON 9 {"]
    assert [each["message_id"] for each in office.json("list", "--reason", "json")] == ["9"]
    assert "No dead letter's reason contains 'other'" in office.run("list", "--reason", "other").stdout


def test_a_limit_says_when_it_cuts(office):
    office.reject(office.messages([b"x"] * 2_500), "bad")
    cut, whole = (office.run("list", "--json", "--limit", limit) for limit in ("10", "2500"))
    assert len(json.loads(cut.stdout)) == 10 and "Raise --limit" in cut.stderr
    assert len(json.loads(whole.stdout)) == 2_500 and not whole.stderr


def test_a_letter_from_elsewhere_is_listed_too(office):
    clients.pubsub(office.target).publish(office.target.dead_letter_topic, office.messages([b"hello"]))
    assert [(each["reason"], each["data"]) for each in office.json("list")] == [("no reason given", "hello")]


def test_letters_that_another_reader_holds_are_reported(office, monkeypatch, caplog):
    monkeypatch.setattr(reading, "IDLE_SECONDS", 0.3)
    office.reject(office.messages([b"a", b"b"]), "bad")
    clients.pubsub(office.target).pull(office.target.dead_letter_subscription, 1)
    assert office.json("list") == [] and "2 dead letters are left out" in caplog.text


@on_both_brokers
def test_a_redrive_sends_the_chosen_messages_as_they_first_were(office):
    chosen = office.messages([b"", b"\xff"], {"till": "7"})
    office.reject(chosen, "no match in the lookup zones")
    office.reject(chosen, "no match in the lookup zones")
    office.reject(office.messages([b"{"], first_id=2), "not JSON")
    assert office.json("redrive", "--reason", "lookup") == {"redriven": 2, "left": 0}
    again = redriven(office)
    assert without_attributes(again) == without_attributes(chosen)
    assert set(json.loads(again["attributes"][0].as_py())) == {"till", "headrace_redrive", "headrace_redrive_of"}
    assert [each["message_id"] for each in office.json("list")] == ["2"]


@pytest.mark.parametrize("step", ["publish", "acknowledge"])
def test_an_interrupted_redrive_can_be_repeated(office, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    messages = office.messages([b"a", b"b"])
    office.reject(messages, "bad")
    with monkeypatch.context() as patch:
        patch.setattr(PubSub, step, interrupt)
        assert office.run("redrive").exit_code != 0
    assert office.json("redrive") == {"redriven": 2, "left": 0}
    copies = 2 if step == "acknowledge" else 1
    assert without_attributes(redriven(office)) == [row for row in without_attributes(messages) for _ in range(copies)]
    assert office.json("list") == []


@on_both_brokers
@pytest.mark.parametrize("clock_ahead", [timedelta(), timedelta(hours=1)])
def test_a_redrive_ends_though_a_consumer_rejects_everything_again(office, monkeypatch, clock_ahead):
    class Clock(reading.datetime):
        @classmethod
        def now(cls, zone):
            return super().now(zone) + clock_ahead

    def reject_all():
        while len(received) < 2_500:
            messages = redriven(office)
            office.reject(messages, "still bad")
            received.extend(messages["message_id"].to_pylist())

    monkeypatch.setattr(reading, "datetime", Clock)
    received, ids = [], sorted(map(str, range(2_500)))
    office.reject(office.messages([b"x"] * 2_500), "bad")
    consumer = threading.Thread(target=reject_all, daemon=True)
    consumer.start()
    assert office.json("redrive") == {"redriven": 2_500, "left": 0}
    consumer.join()
    assert sorted(received) == ids and not len(redriven(office))
    assert [(each["message_id"], each["reason"]) for each in office.json("list")] == [(id, "still bad") for id in ids]


def test_bytes_too_many_for_a_letter_come_from_the_archive_whatever_the_spec_now_says(office):
    messages = office.messages([b"a" * 9_999_500, b"b" * 9_999_900, b"c" * 9_999_500])
    Catalog().change(clients.store(office.target), rules=["new", "old"])
    Archive(clients.store(office.target), "e1", "old").write(messages[:2], pa.repeat(office.day, 2), np.zeros(2, bool))
    office.reject(messages, "long " * 200)

    listing = office.run("list", "--json")
    assert [each["data"] for each in json.loads(listing.stdout)] == ["a" * 9_999_500, "b" * 9_999_900, None]
    assert "not found in the archive" in listing.stderr
    with pytest.raises(HeadraceError, match="2 messages are too large"):
        office.run("redrive")
    assert without_attributes(redriven(office)) == without_attributes(messages[:1])
    assert [each["message_id"] for each in office.json("list")] == ["1", "2"]
