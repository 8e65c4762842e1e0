"""Attributes are turned into JSON in bulk, and must give the very text that one message at a time would."""

import json
from datetime import UTC, datetime

from google.pubsub_v1.types import PubsubMessage, PullResponse
from hypothesis import given
from hypothesis import strategies as st

from headrace.services.pubsub.replies import Replies, read_messages
from headrace.services.pubsub.wire import field

TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\x00\x7fab'), max_size=5)


def read(reply):
    return Replies(reply).messages()["attributes"].to_pylist()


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


TIMES = st.datetimes(datetime(1960, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
#: Fields that a later version of the API might add: an integer, and numbers of eight and of four bytes.
UNKNOWN = st.sampled_from([b"", b"\xc0\x3e\xff\x7f", b"\x49" + b"\xff" * 8, b"\x55" + b"\x80" * 4])


@given(
    st.lists(st.tuples(st.binary(max_size=200), TEXTS, st.none() | TIMES, TEXTS, UNKNOWN, st.booleans()), max_size=6)
)
def test_the_fields_are_those_that_protobuf_wrote_whichever_are_missing(sent):
    serialized = []
    for data, message_id, time, key, unknown, comes_first in sent:
        message = PubsubMessage(data=data, message_id=message_id, publish_time=time, ordering_key=key)
        serialized.append(b"".join([unknown, PubsubMessage.serialize(message)][:: 1 if comes_first else -1]))
    found = [(row["data"], row["message_id"], row["publish_time"]) for row in read_messages(serialized).to_pylist()]
    assert found == [(data, message_id, time or datetime.fromtimestamp(0, UTC)) for data, message_id, time, *_ in sent]
