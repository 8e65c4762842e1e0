import random
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from headrace.errors import UsageError
from tests.files.support import avro, checked, data, events


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("long", 2**63 - 1, "9223372036854775807"),
        ("float", 0.1, "0.1"),
        ("double", float("nan"), '"NaN"'),
        ("bytes", b"\xff\x00", '"/wA="'),
        (logical("bytes", "decimal", precision=38, scale=9), Decimal(f"-{'1' * 29}.5"), f"-{'1' * 29}.500000000"),
        (logical("fixed", "decimal", name="d", size=8, precision=9), Decimal(-7), "-7"),
        (logical("int", "date"), date(2024, 3, 4), '"2024-03-04"'),
        (logical("int", "time-millis"), 3_723_004, '"01:02:03.004"'),
        (logical("long", "timestamp-millis"), datetime(2024, 3, 4, tzinfo=UTC), '"2024-03-04T00:00:00.000Z"'),
        (logical("long", "timestamp-nanos"), 1_700_000_000_123_456_789, '"2023-11-14T22:13:20.123456789Z"'),
        (logical("long", "local-timestamp-micros"), 1, '"1970-01-01T00:00:00.000001"'),
        (logical("long", "unheard-of"), 7, "7"),
        (logical("string", "uuid"), uuid.UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        ({"type": "enum", "name": "e", "symbols": ["A", "B"]}, "B", '"B"'),
        (
            {"type": "map", "values": ["string", logical("int", "date")]},
            {"a": "x", "b": 1},
            '{"a":"x","b":"1970-01-02"}',
        ),
        ({"type": "array", "items": "float"}, [0.1], "[0.1]"),
        ("row", {"v": {"v": None}}, '{"v":{"v":null}}'),
    ],
)
def test_values_are_exact(kind, value, text):
    content = avro({"v": ["null", kind]}, [{"v": None}, {"v": value}])
    assert data(content, "-") == [b'{"v":null}', f'{{"v":{text}}}'.encode()]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_every_block_is_read_under_each_codec(codec):
    rows = [{"n": n} for n in range(500)]
    assert events(avro({"n": "long"}, rows, codec=codec, sync_interval=100), "a.avro") == rows


def test_a_time_past_the_year_9999_is_rejected_alone():
    result = checked("{v: TIMESTAMP}", avro({"v": logical("long", "timestamp-micros")}, [{"v": 2**63 - 1}, {"v": 0}]))
    assert (result.kept, [rejection["row"] for rejection in result.rejections]) == (1, [1])


def test_a_file_that_is_cut_inside_a_block_is_refused():
    marker = b"0123456789abcdef"
    content = avro({"n": "long"}, [{"n": n % 9} for n in range(200)], sync_interval=100, sync_marker=marker)
    for kept in range(1, len(content)):
        if not content[:kept].endswith(marker):
            with pytest.raises(UsageError, match="truncated"):
                data(content[:kept], "a.avro")


def test_damage_is_read_or_refused_but_never_crashes():
    rng = random.Random(1)
    content = avro({"n": "long", "s": ["null", "string"]}, [{"n": n, "s": "text"} for n in range(20)])
    refused = 0
    for _ in range(300):
        damaged = bytearray(content)
        damaged[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        try:
            assert len(data(bytes(damaged), "a.avro")) == 20
        except UsageError:
            refused += 1
    assert refused > 100
