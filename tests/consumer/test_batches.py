import json
import time
from datetime import UTC, datetime, timedelta

import apache_beam as beam
import pyarrow as pa
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.utils.timestamp import Timestamp
from google.pubsub_v1.types import PubsubMessage

from headrace.consumer import windows
from headrace.consumer.batches import ArrowCoder, rebatch
from headrace.consumer.dataflow import parcels
from headrace.consumer.dataflow.parcels import PARCEL_BYTES, SHARD_BYTES, Wrap, to_messages, unwrap

NOON = datetime(2024, 1, 1, 12, 0, 0, 123456, UTC)


def test_a_table_survives_the_coder_with_its_metadata():
    table = pa.table({"a": [[1, 2], [], None], "b": [b"\xff", None, b""]}).replace_schema_metadata({"keep": "a"})
    assert ArrowCoder().decode(ArrowCoder().encode(table.slice(1))).equals(table.slice(1), check_metadata=True)


def test_the_coder_compresses_and_still_reads_the_plain_batches_of_a_running_job():
    table, sink = pa.table({"city": ["Leeds", "York"] * 5_000}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    assert ArrowCoder().decode(bytes(sink.getvalue()) + b"\x01") == table
    assert len(ArrowCoder().encode(table)) < table.nbytes / 2


def test_elements_of_any_size_each_reach_one_pane_and_only_the_small_share_theirs_with_many(monkeypatch):
    monkeypatch.setattr(windows, "PANE_BYTES", 9_000)
    sizes = [0, 10, 11, 300, 301, 20_000]
    with beam.Pipeline("FnApiRunner") as pipeline:
        keyed = pipeline | beam.Create([(0, b"x" * size) for size in sizes]).with_output_types(tuple[int, bytes])
        panes = windows.ClockWindows(timedelta(seconds=10), 900).batch(
            keyed, "parcels", lambda group: [sorted(map(len, group[1]))]
        )
        assert_that(panes | beam.Filter(bool), equal_to([[0, 10], [11, 300], [301, 20_000]]))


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


def wrapped(bundles, shards=8):
    """The (shard, parcel) pairs that these bundles of messages' data become."""
    wrap, made = Wrap(timedelta(seconds=10), shards), []
    for bundle in bundles:
        wrap.start_bundle()
        for data in bundle:
            made += wrap.process(PubsubMessage.serialize(PubsubMessage(data=data)), Timestamp(micros=len(data)))
        made += wrap.finish_bundle()
    assert all(each.timestamp.micros == len(next(unwrap((0, [each.value[1]])))["data"][0].as_py()) for each in made)
    return [each.value for each in made]


def test_parcels_stay_small_however_large_the_bundle_and_open_into_batches_of_bounded_size(monkeypatch):
    monkeypatch.setattr(parcels, "BATCH_MESSAGES", 1_000)
    sent = [b"x" * (1 + number % 200) for number in range(3_000)]
    made = [parcel for _, parcel in wrapped([sent[:1], [], sent[1:]])]
    assert max(map(len, made)) < 1.1 * PARCEL_BYTES
    batches = list(unwrap((0, iter(made))))
    assert len(batches) == 3
    messages = pa.concat_tables(batches)
    assert messages["data"].to_pylist() == sent
    assert messages["publish_time"].cast(pa.int64()).to_pylist() == list(map(len, sent))


def test_a_quiet_topic_uses_one_shard_in_each_window_in_turn_and_a_busy_one_uses_all(monkeypatch):
    def shards_at(second, bundles):
        monkeypatch.setattr(time, "time", lambda: second)
        return {shard for shard, _ in wrapped(bundles, 4)}

    quiet = [[b"x" * 200]] * 100
    assert [shards_at(second, quiet) for second in (0, 9, 10, 20, 30, 40)] == [{0}, {0}, {1}, {2}, {3}, {0}]
    assert shards_at(50, [[b"x" * (SHARD_BYTES // 10)]] * 40) == {0, 1, 2, 3}
