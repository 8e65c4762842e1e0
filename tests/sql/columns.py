"""The columns that the expressions in cases/ read, and the edge values of each."""

import itertools
import random
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache

import pyarrow as pa

from headrace import schema

MOST_ROWS = 36


def _parsed(parse, texts):
    return [parse(text) for text in texts.split(", ")]


_WALLS = _parsed(
    datetime.fromisoformat,
    "2024-07-01 10:00:45.5, 2024-03-31 02:30, 2024-10-27 00:30, 2024-10-27 01:30:00.000001, 2024-10-27 02:30, "
    "2024-02-29 23:59:59.999999, 2023-01-01 00:00, 2021-01-03 12:05:09.12, 1969-12-31 23:59:58.7504, "
    "2024-12-30 18:45, 1900-01-31 06:07:08, 1066-06-05 04:03:02",
)
_MOMENTS = [wall.replace(tzinfo=UTC) for wall in _WALLS]
_DAYS = _parsed(
    date.fromisoformat,
    "2024-01-31, 2024-02-29, 2023-01-01, 2021-01-03, 2024-12-30, 2024-06-15, 1969-12-31, 2018-12-31, "
    "0001-01-01, 9999-12-31",
)
_CLOCKS = _parsed(time.fromisoformat, "00:00, 23:59:59.999999, 12:00:45.5, 09:05:01.000250, 13:30")
_INTEGERS = [0, 1, -1, 2, 7, -7, 255, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, 1.0, 2.5, -2.5, 0.5, 3.5, 0.1, 0.1 + 0.2, -1.005, 1234.5678, 1e-7, 1e15, 123456789012345678.0, 1e300]
_NUMERICS = _parsed(
    Decimal,
    "0, 1, 2.5, -2.5, 3, 0.000000001, -0.15, 100, 12345.123456789, 98765432109876.543210987, "
    "99999999999999999999999999999.999999999",
)
_DOCUMENTS = [
    '{"a": 1, "b": {"c": "x", "d": [1, 2.50, "three", null]}, "a.b": true, "n": null, "l": [{"k": 1}, {"k": 2}]}',
    '{"b": {"c": "é\\n\\"\\u00e9"}, "a": 1.0, "l": []}',
    '{"a": "12", "a": "second", "b": []}',
    '{"a": -2.5}',
    '{"a": 12345678901234567890, "b": {"c": 1e3}}',
    '{"a": true}',
    '{"a": "TRUE", "b": {"c": 0.000001}}',
    '{"a": "1.5e1"}',
    '[1, "two", false]',
    "[[1], {}]",
    '"text"',
    "9007199254740993",
    "null",
    "{}",
]
_PAIR = pa.struct({"key": pa.string(), "value": pa.string(), "size": pa.int64()})
_A = schema.ARROW_TYPES


def _pairs(*rows):
    return [dict(zip(_PAIR.names, row, strict=True)) for row in rows]


#: Each column's type and values. Every column is also tried as NULL.
_COLUMNS = {
    "s": (
        _A["STRING"],
        [
            "",
            "a",
            "abc",
            "banana",
            "Hello, wörld",
            " two  words\t",
            "\u00a0x\n",
            "Straße İΣ",
            "e\u0301😀ﬁ",
            "a,b,,c",
            "50%_\\",
            'it\'s "x"',
            "ab12-cd345",
            "long " * 30,
        ],
    ),
    "w": (_A["STRING"], ["", "a", "an", ",", "ö", "abc"]),
    "pattern": (_A["STRING"], ["a%", "%", "_b_", "%\\%%", "%a_a%", "\\", "%\n"]),
    "regex": (_A["STRING"], ["a", "(a)n", "[a-c]+", "(", "(a)(b)", "(x)?a", "[(]|b", "a*", ""]),
    "num": (
        _A["STRING"],
        [
            "12",
            " 12 ",
            "-0",
            "+7",
            "1.5",
            "1.",
            ".5",
            "1e3",
            "0x1F",
            "-0x1f",
            "1_000",
            "1,000",
            "",
            "abc",
            "inf",
            "-Infinity",
            "NaN",
            "9223372036854775808",
            "0.1234567895",
            "1e400",
            "true",
            "FALSE",
            "yes",
            "t",
            "١٢",
        ],
    ),
    "stamp": (
        _A["STRING"],
        [
            "2024-07-18",
            "2024-7-8",
            "2024-02-30",
            "20240718",
            " 2024-07-18",
            "2024/07/18",
            "2024-07-18 12:00:00",
            "2024-07-18T12:00:00.123Z",
            "2024-07-18 12:00",
            "2024-07-18 12:00:00+02",
            "2024-07-18 12:00:00 -05:30",
            "2024-07-18 12:00:00+0530",
            "2024-07-18 12:00:00 BST",
            "2024-07-18 12:00:00 UTC",
            "2024-07-18 12:00:00 Europe/Paris",
            "2024-07-18 1:2:3.1234567",
            "2024-07-18 24:00:00",
            "2024-07-18 23:59:60",
            "2024-07-18 UTC",
            "2024-07-18 12:00:00 Z",
            "12:34:56",
            "1:2:3.5",
            "12:34",
            "epoch",
            "infinity",
            "",
        ],
    ),
    "written": (
        _A["STRING"],
        [
            "18/07/2024",
            "7/8/24",
            "31/02/2024",
            "Jul 18, 2024",
            "july  8, 2024",
            "Thu, 18 Jul 2024 12:00:00 +0200",
            "18/Jul/2024:12:00:00 -0700",
            "1721304000",
            "20240718120000",
            "03:04 PM",
            "12:00 am",
            "2024-200",
            "2024-W29-4",
            "2024-07",
            "2024 28",
        ],
    ),
    "tz": (
        _A["STRING"],
        [
            "UTC",
            "Europe/Paris",
            "America/New_York",
            "Asia/Kathmandu",
            "+05:30",
            "-8",
            "UTC+3",
            "Europe/Pariss",
            "PST",
            "",
        ],
    ),
    "url": (
        _A["STRING"],
        [
            "https://www.Example.com/a?b=c#d",
            "http://user:pw@host.io:8080/",
            "example.org/path",
            "//cdn.net",
            "http://[::1]:80",
            "mailto:a@b.co",
            " http://a.b ",
            "/just/path",
            "",
            "http://例子.中国",
            "a.b?x=//y",
        ],
    ),
    "ip": (
        _A["STRING"],
        [
            "192.168.1.77",
            "0.0.0.0",
            "256.1.1.1",
            "1.2.3",
            "::1",
            "2001:DB8::8:800:200c:417a",
            "::ffff:1.2.3.4",
            "1.2.3.4/8",
            "",
        ],
    ),
    "coded": (_A["STRING"], ["", "00ff", "ABC", "YWJj", "YQ==", "YQ", "/+8=", "_-8=", "MFRGG===", "é", "Y"]),
    "js": (
        _A["STRING"],
        [
            *_DOCUMENTS,
            "",
            "not json",
            "[1,]",
            "NaN",
            "{'a': 'it\\'s', 'b': {'c': None}}",
            '{"a": 1, "b": {"c": "x\ty", "d": [1, 2',
            '{"a": 1,} x',
            '{"a": 0.1000000000000000055511}',
        ],
    ),
    "j": ("JSON", _DOCUMENTS),
    "b": (
        _A["BYTES"],
        [b"", b"a", b"banana", b"Ab\x00\xff", "wörld".encode(), b" 'x\"\n", bytes(range(40)), bytes(range(200))],
    ),
    "c": (_A["BYTES"], [b"", b"a", b"an", b"\xff"]),
    "n": (_A["INT64"], _INTEGERS),
    "m": (_A["INT64"], _INTEGERS),
    "k": (_A["INT64"], [0, 1, 2, 3, 13, -1, -2, -30]),
    "i": (_A["INT64"], [0, 1, 2, 5, -1]),
    "f": (_A["FLOAT64"], _FLOATS),
    "g": (_A["FLOAT64"], _FLOATS),
    "p": (_A["NUMERIC"], _NUMERICS),
    "q": (_A["NUMERIC"], _NUMERICS),
    "yes": (_A["BOOL"], [True, False]),
    "also": (_A["BOOL"], [True, False]),
    "d": (_A["DATE"], _DAYS),
    "e": (_A["DATE"], _DAYS),
    "t": (_A["TIMESTAMP"], _MOMENTS),
    "u": (_A["TIMESTAMP"], _MOMENTS),
    "dt": (_A["DATETIME"], _WALLS),
    "du": (_A["DATETIME"], _WALLS),
    "tm": (_A["TIME"], _CLOCKS),
    "tn": (_A["TIME"], _CLOCKS),
    "ints": (pa.list_(pa.int64()), [[], [1], [3, 1, 2], [2, 2, 0, -1], [2**63 - 1, 1]]),
    "tags": (pa.list_(pa.string()), [[], [""], ["b", "a", "b"], ["é", "abc", "Z"]]),
    "rec": (_PAIR, _pairs(("a", "x", 1), ("b", None, None))),
    "params": (
        pa.list_(_PAIR),
        [
            [],
            _pairs(("page", "/home", 3), ("ref", None, 1)),
            _pairs(("page", "a", 2), ("page", "b", None)),
            _pairs(("x", "y", 0)),
        ],
    ),
}
SCHEMA = pa.schema(
    pa.field(name, pa.string(), metadata=schema.JSON_MARK) if kind == "JSON" else pa.field(name, kind)
    for name, (kind, _) in _COLUMNS.items()
)


@cache
def rows_for(expression):
    """Every combination of the columns that it reads, or a seeded choice in which each value occurs."""
    words = set(re.findall(r"(?<![.\w])\w+", re.sub(r"'(?:\\.|[^'])*'", "", expression)))
    pools = {name: [*values, None] for name, (_, values) in _COLUMNS.items() if name in words} or {"yes": [True]}
    rows = list(itertools.product(*pools.values()))
    if len(rows) > MOST_ROWS:
        chance = random.Random(expression)
        shuffled = (sorted((pool * MOST_ROWS)[:MOST_ROWS], key=lambda _: chance.random()) for pool in pools.values())
        rows = list(zip(*shuffled, strict=True))
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=pa.schema(map(SCHEMA.field, pools)))
