"""Attributes are turned into JSON in bulk, and must give the very text that one message at a time would."""

import json

from google.pubsub_v1.types import PullResponse
from hypothesis import given
from hypothesis import strategies as st

from headrace.pubsub.replies import read_reply
from headrace.pubsub.wire import field

TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\x00\x7fab'), max_size=5)


def read(reply):
    return read_reply(reply)[0]["attributes"].to_pylist()


@given(st.lists(st.dictionaries(TEXTS, TEXTS, max_size=4), max_size=6))
def test_each_message_gets_its_own_attributes_in_order_of_name(sent):
    received = [{"ack_id": "a", "message": {"message_id": "1", "attributes": each}} for each in sent]
    expected = [json.dumps(each, ensure_ascii=False, sort_keys=True) if each else None for each in sent]
    assert read(PullResponse.serialize(PullResponse(received_messages=received))) == expected


def test_a_server_may_leave_out_an_empty_text_or_send_a_name_twice():
    def reply(*messages):
        return b"".join(field(1, field(1, b"a") + field(2, b"".join(field(2, p) for p in pairs))) for pairs in messages)

    empty, one, two = field(1, b"k"), field(1, b"k") + field(2, b"1"), field(1, b"k") + field(2, b"2")
    assert read(reply([empty], [one])) == ['{"k": ""}', '{"k": "1"}']
    assert read(reply([one, two], [one])) == ['{"k": "2"}', '{"k": "1"}']
