import json

import pytest

from headrace.messages import PROBLEM_ATTRIBUTE
from headrace.services.dead_letters import restore_identity
from headrace.services.dead_letters.letter import ATTRIBUTES_BYTES, REDRIVE_OF


def sent(office, data, attributes, reason="bad"):
    office.reject(office.messages([data], attributes), reason)
    [letter] = office.take(office.target.dead_letter_subscription).to_pylist()
    return letter["data"], json.loads(letter["attributes"])


@pytest.mark.parametrize("data", [b"", b"\xff\x00{"])
def test_a_letter_has_the_bytes_the_reason_and_the_first_identity(office, data):
    theirs = {"till": "7", "reason": "theirs", "GOOGclient_x": "1", "headrace_in_archive": "true"}
    assert sent(office, data, theirs) == (
        data,
        {
            "till": "7",
            "headrace_original_reason": "theirs",
            "headrace_original_GOOGclient_x": "1",
            "headrace_original_headrace_in_archive": "true",
            "reason": "bad",
            "headrace_dead_letter": "2",
            "headrace_message_id": "0",
            "headrace_publish_time": "2024-03-01T12:00:00.123456+00:00",
            "headrace_day": "2024-03-01",
        },
    )


def test_a_long_reason_is_cut_between_characters(office):
    assert sent(office, b"x", None, "東" * 500)[1]["reason"] == "東" * 341


@pytest.mark.parametrize(("size", "kept"), [(1, range(100, 101)), (9_990_000, range(10, 20))])
def test_as_many_attributes_as_fit_are_kept_and_the_readers_verdict_always(office, size, kept):
    theirs = {f"a{n}": "v" * 1_000 for n in range(99)} | {PROBLEM_ATTRIBUTE: "short row"}
    data, attributes = sent(office, b"x" * size, theirs)
    assert len(data) == size and len(attributes) in kept
    assert attributes[PROBLEM_ATTRIBUTE] == "short row" and attributes["reason"] == "bad"


@pytest.mark.parametrize(
    "claim",
    [
        "",
        "7",
        "soon 7",
        "2024-01-01T00:00:00 7",
        "2024-01-01T00:00:00Z",
        "9999-01-01T00:00:00Z 7",
        "0001-01-01T00:00:00+05:00 7",
    ],
)
def test_an_identity_that_no_redrive_could_have_written_is_ignored(office, claim):
    messages = office.messages([b"x"], {REDRIVE_OF: claim})
    assert restore_identity(messages) == messages


@pytest.mark.parametrize("size", ["", "many", "1", "7", "15", "-1"])
def test_packed_attributes_that_no_redrive_could_have_written_are_ignored(office, size):
    messages = office.messages([b'{"a": "\\ud800"} '], {REDRIVE_OF: "2024-01-01T00:00:00Z 7", ATTRIBUTES_BYTES: size})
    assert restore_identity(messages) == messages


def test_a_letter_mended_and_published_by_hand_is_a_new_message(office):
    mended = office.messages([b"{}"], sent(office, b"{", None)[1], first_id=50)
    assert restore_identity(mended) == mended
