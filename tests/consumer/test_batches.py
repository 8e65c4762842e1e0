import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp
from google.pubsub_v1.types import PubsubMessage

from headrace.consumer.batches import ArrowCoder, rebatch
from headrace.consumer.dataflow.gather import Gather, to_messages
from headrace.messages import BATCH_BYTES

NOON = datetime(2024, 1, 1, 12, 0, 0, 123456, UTC)


def test_a_table_survives_the_coder_with_its_metadata():
    table = pa.table({"a": [[1, 2], [], None], "b": [b"\xff", None, b""]}).replace_schema_metadata({"keep": "a"})
    assert ArrowCoder().decode(ArrowCoder().encode(table.slice(1))).equals(table.slice(1), check_metadata=True)


def test_rebatching_joins_and_cuts_within_both_bounds_and_keeps_every_row():
    texts = [["a"], ["b"] * 3, [], ["c"] * 25, ["d" * 600] * 3, ["e" * 5_000], ["f"]]
    results = list(rebatch((pa.table({"text": pa.array(each, pa.string())}) for each in texts), 10, 1_000))
    assert [text for table in results for text in table["text"].to_pylist()] == [x for each in texts for x in each]
    assert [len(table) for table in results] == [4, 10, 10, 5, 1, 1, 1, 1, 1]


def test_a_message_keeps_its_own_id_and_time_or_gets_the_same_stand_ins_on_every_try():
    whole = PubsubMessage(data=b"a", attributes={"k": "é"}, message_id="17", publish_time=NOON)
    serialized = [PubsubMessage.serialize(each) for each in (whole, PubsubMessage(data=b"b"), PubsubMessage(data=b"c"))]
    first, second, third = messages = to_messages(serialized, [5, 6, 6]).to_pylist()
    assert first | {"attributes": json.loads(first["attributes"])} == {
        "data": b"a",
        "attributes": {"k": "é"},
        "message_id": "17",
        "publish_time": NOON,
    }
    assert (second["attributes"], second["publish_time"]) == (None, datetime(1970, 1, 1, 0, 0, 0, 6, UTC))
    assert second["message_id"] != third["message_id"]
    assert to_messages(serialized, [5, 6, 6]).to_pylist() == messages


def test_gathering_makes_a_batch_for_each_window_and_lets_go_of_a_large_bundle_early():
    gather = Gather(timedelta(seconds=10))
    gather.start_bundle()

    def give(data, second):
        return gather.process(PubsubMessage.serialize(PubsubMessage(data=data)), Timestamp(second)) or []

    def contents(batches):
        return [(batch.timestamp, [data[:1] for data in batch.value["data"].to_pylist()]) for batch in batches]

    assert give(b"a", 9) + give(b"b", 10) + give(b"c", 1) == []
    assert contents(give(b"d" * BATCH_BYTES, 19)) == [(9, [b"a", b"c"]), (19, [b"b", b"d"])]
    assert give(b"e", 2) == []
    assert contents(gather.finish_bundle()) == [(2, [b"e"])]
