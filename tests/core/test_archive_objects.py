from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.archive import objects
from headrace.messages import SCHEMA


def messages(first, attributes):
    numbers = range(first, first + 3)
    columns = [[b'{"id":%d}' % n for n in numbers], [None, attributes, None], list(map(str, numbers)), numbers]
    return pa.table(columns, schema=SCHEMA)


#: Two row groups of one size, so that a damaged footer can take one's pages for the other's.
GROUPS = [messages(0, '{"a":"b"}'), messages(10, None)]
#: A filing that does not say which records it owns has them all.
STORED = pa.concat_tables(GROUPS).append_column("owned", pa.nulls(6, pa.string()))


def encode_version_1(batches, version=b"1"):
    sink = pa.BufferOutputStream()
    settings = {"compression_level": 1, "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    schema = SCHEMA.with_metadata({objects.VERSION_KEY: version})
    with pq.ParquetWriter(sink, schema, compression="zstd", **settings) as writer:
        for batch in batches:
            writer.write_table(batch)
    return sink.getvalue().to_pybytes()


def read(content):
    store = SimpleNamespace(read=lambda name: content, uri=lambda name: f"/archive/{name}")
    return pa.concat_tables(objects.read(store, [objects.Archived("one.parquet", len(content))]))


@pytest.mark.parametrize("encode", [encode_version_1, objects.encode])
def test_any_flipped_bit_gives_the_same_messages_or_names_the_object(encode):
    content, expected = encode(GROUPS), STORED
    assert read(content) == expected
    for bit in range(8 * len(content)):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        try:
            assert read(bytes(flipped)) == expected, bit
        except objects.Damaged as error:
            assert "/archive/one.parquet" in str(error)


@pytest.mark.parametrize("encode", [encode_version_1, objects.encode])
def test_an_object_cut_anywhere_is_damaged(encode):
    content = encode(GROUPS)
    for size in range(len(content)):
        with pytest.raises(objects.Damaged):
            read(content[:size])


def test_a_later_version_asks_for_an_upgrade():
    with pytest.raises(objects.Damaged, match="Upgrade Headrace"):
        read(encode_version_1(GROUPS, b"3"))


def test_an_object_is_plain_parquet_to_other_readers():
    assert pq.read_table(pa.BufferReader(objects.encode(GROUPS))) == STORED
