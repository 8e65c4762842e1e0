import json
import threading
from datetime import timedelta

import pytest

from headrace.errors import HeadraceError
from headrace.services import clients
from headrace.services.dead_letters import reading, restore_identity
from headrace.services.pubsub import PubSub

on_both_brokers = pytest.mark.parametrize("office", ["local", "pstest"], indirect=True)
SENT = "2024-03-01T12:00:00.123456Z"
LISTED = {"message_id": "0", "reason": "bad", "data": "{", "publish_time": SENT}


def redriven(office):
    return restore_identity(office.take(office.target.subscription)).sort_by("message_id")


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
    expected = [each | {"attributes": {}, "publish_time": SENT} for each in expected]
    assert office.json("list") == office.json("list") == expected


def test_people_see_groups_and_no_control_codes(office):
    for line in range(3):
        office.reject(office.messages([b"\x1b[2J[bold]" + b"x" * 500], first_id=line), f"short row (line {line}: 2)")
    office.reject(office.messages([b"{"], first_id=9), "not JSON")
    rows = [" ".join(line.split()) for line in office.run("list").stdout.splitlines()[1:]]
    assert rows == [r"3 short row 0 \x1b[2J[bold]" + "x" * 90 + "...", "1 not JSON 9 {"]
    assert [each["message_id"] for each in office.json("list", "--reason", "json")] == ["9"]
    assert "No dead letter's reason contains 'other'" in office.run("list", "--reason", "other").stdout


def test_a_limit_says_when_it_cuts(office, caplog):
    office.reject(office.messages([b"x"] * 2_500), "bad")
    cut, whole = (office.run("list", "--json", "--limit", limit) for limit in ("10", "2500"))
    assert len(json.loads(cut.stdout)) == 10 and len(json.loads(whole.stdout)) == 2_500
    [warning] = caplog.messages
    assert "Stopped after 10" in warning and "Raise --limit" in warning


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
    assert redriven(office) == chosen
    assert [each["message_id"] for each in office.json("list")] == ["2"]


ATTRIBUTES = {
    "none": None,
    "like ours": {"reason": "refund", "headrace_day": "x", "headrace_redrive": "y", "headrace_redrive_of": "z"},
    "like renamed ones": {"reason": "a", "headrace_original_reason": "b", "headrace_original_": "東京"},
    "google's": {"googclient_schemaencoding": "JSON", "GOOG": ""},
    "too long to rename": {"goog" + "x" * 252: "v"},
    "as many and as long as can be": {f"{number:0256}": "é" * 512 for number in range(100)},
}


@pytest.mark.parametrize("attributes", ATTRIBUTES.values(), ids=ATTRIBUTES)
def test_a_message_comes_back_with_exactly_its_attributes_however_often_it_is_redriven(office, attributes):
    again = original = office.messages([b"{"], attributes)
    office.archive(original)
    for _ in range(2):
        office.reject(again, "bad")
        assert office.json("list") == [LISTED | {"attributes": attributes or {}}]
        assert office.json("redrive") == {"redriven": 1, "left": 0}
        again = redriven(office)
        assert again == original


def test_a_letter_of_version_1_is_listed_and_redriven(office):
    own = {"till": "7", "headrace_original_x": "kept as it is"}
    ours = {
        "headrace_dead_letter": "1",
        "reason": "bad",
        "headrace_message_id": "0",
        "headrace_publish_time": office.time.isoformat(),
        "headrace_day": "2024-03-01",
        "headrace_redrive": "an earlier one",
    }
    clients.pubsub(office.target).publish(office.target.dead_letter_topic, office.messages([b"{"], own | ours))
    assert office.json("list") == [LISTED | {"attributes": own}]
    office.run("redrive")
    assert redriven(office) == office.messages([b"{"], own)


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
    assert redriven(office).to_pylist() == [row for row in messages.to_pylist() for _ in range(copies)]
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
    office.archive(messages[:2])
    office.reject(messages, "long " * 200)

    listing = office.run("list", "--json")
    assert [each["data"] for each in json.loads(listing.stdout)] == ["a" * 9_999_500, "b" * 9_999_900, None]
    assert "not found in the archive" in listing.stderr
    with pytest.raises(HeadraceError, match="2 messages are too large"):
        office.run("redrive")
    assert redriven(office) == messages[:1]
    assert [each["message_id"] for each in office.json("list")] == ["1", "2"]
