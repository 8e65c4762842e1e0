"""Events as the libraries of real producers write them."""

import base64
import json
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from bson import Binary, Decimal128, Int64, ObjectId, Timestamp, json_util
from opentelemetry import trace

from headrace.decode.decoder import Decoder
from headrace.errors import UsageError
from headrace.plan import identity
from headrace.plan.lookups import read_lookups
from headrace.spec import parse_spec
from tests.support.decoding import messages_of, outcomes


def read(column, values, extra=""):
    """Each value as a column reads it, or the reason that it is rejected."""
    decoded = Decoder(parse_spec(f"name: events\n{extra}\ncolumns:\n  v: {column}")).decode(
        messages_of([json.dumps({"v": value}).encode() for value in values])
    )
    pairs = zip(decoded.reasons.to_pylist(), decoded.values["v"].to_pylist(), strict=True)
    return [reason or value for reason, value in pairs]


def connect_decimal(unscaled):
    return base64.b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)).decode()


def test_half_of_an_emoji_becomes_the_replacement_character():
    texts = ["cut \ud83d", "\ude00 rest", "\ud83d\ud83d\ude00", "\\ud83d \ud83d", "😀"]
    assert read("STRING", texts) == ["cut \ufffd", "\ufffd rest", "\ufffd😀", "\\ud83d \ufffd", "😀"]
    assert read("{type: RECORD, format: json_text, fields: {a: STRING}}", [json.dumps({"a": "\ud83d"})]) == [
        {"a": "\ufffd"}
    ]
    cut = [b'{"v": "a%s"}' % "😀".encode()[:size] for size in (2, 3)]
    assert outcomes("columns: {v: STRING}", cut) == [{"v": "a\ufffd"}] * 2


@pytest.mark.parametrize("unread", [b'"\\ud83d"', b"NaN", b"[-Infinity]", b'"caf\xe9"', b'"a\tb\nc"', b'"\xf0\x9f"'])
def test_a_field_that_is_not_read_rejects_nothing(unread):
    event = b'{"id": "NaN, Infinity", "at": "2024-03-05", "other": %s}' % unread
    spec, row = "time: at\ncolumns: {id: STRING, at: DATE}\n", {"id": "NaN, Infinity", "at": "2024-03-05"}
    assert outcomes(spec, [event, b"\xef\xbb\xbf" + event]) == [row, row]
    assert outcomes(spec + "message: {split: true}", [b"[%s]" % event]) == [row]
    assert outcomes(spec + "message: {split: items}", [b'{"items": [%s], "n": NaN}' % event]) == [row]
    placed = Decoder(parse_spec("name: events\n" + spec)).place(messages_of([event]))
    assert str(placed.days[0]) == "2024-03-05"


def test_a_transform_is_given_the_mended_event(tmp_path):
    (tmp_path / "t.py").write_text("def t(event): return {'v': ascii(event['v'])}")
    decoder = Decoder(parse_spec("name: events\ntransform: t.py:t\ncolumns: {v: STRING}", tmp_path))
    decoded = decoder.decode(messages_of([b'{"v": NaN}', b'{"v": "\\ud83d"}', b'{"v": "a", "w": "\xe9"}']))
    assert decoded.rows["v"].to_pylist() == ["'NaN'", "'\\ufffd'"] and decoded.reasons[2].as_py() == "not valid UTF-8"


def test_another_encoding_is_rejected_where_a_column_would_lose_by_it():
    events = ['{"id": "café"}', '{"id": "a", "größe": 1}', '{"id": "a", "tags": ["é"]}']
    spec = "columns: {id: STRING, size: {type: INT64, from: größe}, tags: {type: STRING, repeated: true}}"
    assert outcomes(spec, [event.encode("latin-1") for event in events]) == ["not valid UTF-8"] * 3


def test_pythons_nan_is_a_text_that_nulls_applies_to():
    nan, infinity = float("nan"), float("inf")
    assert read("FLOAT64", [1.5, nan, -infinity], "nulls: [NaN, -Infinity]") == [1.5, None, None]
    assert "under `nulls`" in read("FLOAT64", [nan])[0]
    assert read("STRING", [nan, "a NaN", infinity]) == ["NaN", "a NaN", "Infinity"]
    assert read("JSON", [[nan, "NaN"]]) == ['["NaN", "NaN"]']
    assert outcomes("columns: {v: STRING}", [b'{"v": NaNa}', b'{"v": -NaN}']) == ["not valid JSON"] * 2


@pytest.mark.parametrize(
    "options", [json_util.CANONICAL_JSON_OPTIONS, json_util.RELAXED_JSON_OPTIONS, json_util.LEGACY_JSON_OPTIONS]
)
def test_mongodbs_extended_json_gives_its_values(options):
    at, old = datetime(2024, 3, 5, 10, 0, 0, 250_000, UTC), datetime(1960, 1, 2, tzinfo=UTC)
    token, oid = uuid.UUID(int=2**127 + 5), "65e6ed20aabbccddeeff0011"
    cases = [
        ("STRING", ObjectId(oid), oid),
        ("{type: BYTES, format: hex}", ObjectId(oid), bytes.fromhex(oid)),
        ("TIMESTAMP", at, at),
        ("TIMESTAMP", old, old),
        ("{type: TIMESTAMP, format: epoch_s}", at, at),
        ("{type: TIMESTAMP, format: epoch_ms}", Int64(1709632800250), at),
        ("DATE", old, old.date()),
        ("DATETIME", at, at.replace(tzinfo=None)),
        ("STRING", at, "2024-03-05T10:00:00.250Z"),
        ("INT64", Int64(2**53 + 1), 2**53 + 1),
        ("{type: INT64, repeated: true}", [1, Int64(-2)], [1, -2]),
        ("{type: FLOAT64, format: decimal_comma}", 1.234, 1.234),
        ("FLOAT64", float("nan"), None),
        ("NUMERIC", Decimal128("1.2345E+3"), Decimal("1234.5")),
        ("{type: BYTES, format: hex}", Binary(b"\xd3\x4d\x34" * 6, 128), b"\xd3\x4d\x34" * 6),
        ("STRING", Binary.from_uuid(token), str(token)),
        ("TIMESTAMP", Timestamp(1709632800, 7), at.replace(microsecond=0)),
        ("INT64", Timestamp(1709632800, 7), 1709632800 * 2**32 + 7),
        ("{type: RECORD, fields: {n: INT64}}", {"n": 3}, {"n": 3}),
        ("INT64", at, "v: expected INT64, got an object"),
        ("STRING", {"$oid": oid, "more": "x"}, "v: expected STRING, got an object"),
    ]
    for column, value, expected in cases:
        sent = json.loads(json_util.dumps(value, json_options=options))
        assert read(column, [sent], "nulls: [NaN]") == [expected], (column, sent)


def test_kafka_connects_decimals():
    column = "{type: NUMERIC, format: base64_decimal, scale: 2}"
    sent = ["BNI=", connect_decimal(-1), connect_decimal(10**30), 12.5, {"scale": 3, "value": "BNI="}, ""]
    assert read(column, sent) == [*map(Decimal, ["12.34", "-0.01", "1e28", "12.5", "1.234"]), None]
    assert read(column, ["!", connect_decimal(10**31)]) == ["v: not base64", "v: outside the range of NUMERIC"]
    assert read("{type: STRING, format: base64_decimal, scale: 12}", ["BNI="]) == ["0.000000001234"]
    assert read("{type: INT64, format: base64_decimal, scale: -2}", ["BNI="]) == [123400]
    assert read("NUMERIC", [{"scale": 2, "value": "AJw="}]) == [Decimal("1.56")]
    assert "format: base64_decimal" in read("NUMERIC", ["BNI="])[0]


def test_hexadecimal_is_never_taken_for_base64():
    number = 0x5B8EFFF798038103D269B633813FC60C
    ids = [trace.format_trace_id(number), trace.format_span_id(number % 2**64), str(uuid.UUID(int=number))]
    whole = number.to_bytes(16)
    assert read("{type: BYTES, format: hex}", [*ids, "\\x" + ids[0].upper()]) == [whole, whole[8:], whole, whole]
    assert read("{type: BYTES, format: base64}", ids[:1]) == [base64.b64decode(ids[0])]
    assert all("set format: hex, or format: base64" in reason for reason in read("BYTES", ids))
    plain = [whole, bytes(24), b"\x69\xb7\x1d"]
    assert read("BYTES", [base64.b64encode(each).decode() for each in plain]) == plain
    assert "not hexadecimal" in read("{type: BYTES, format: hex}", ["abc"])[0]


def test_a_list_of_formats_reads_each_text_by_the_one_that_fits():
    at = datetime(2024, 3, 5, 10, tzinfo=UTC)
    sent = [1709632800000, "1709632800000", "2024-03-05T11:00:00+01:00", " 05/03/2024 10:00", "31/02/2024 10:00", "x"]
    found = read("{type: TIMESTAMP, format: [epoch_ms, iso8601, '%d/%m/%Y %H:%M']}", sent)
    assert found[:4] == [at] * 4 and "not a real date" in found[4] and "under `format`" in found[5]
    assert "format: [epoch_ms, iso8601]" in read("{type: TIMESTAMP, format: epoch_ms}", sent[2:3])[0]
    both = "{type: TIMESTAMP, format: ['%Y-%m-%dT%H:%MZ', '%Y-%m-%dT%H:%M%z']}"
    assert read(both, ["2024-03-05T10:00Z"]) == [at]
    assert "read it differently" in read(both, ["2024-03-05T10:00Z"], "timezone: Asia/Tokyo")[0]


@pytest.mark.parametrize(
    "column",
    [
        "DATE, format: ['%d/%m/%Y', '%m/%d/%Y']",
        "DATE, format: ['%y-%m-%d', '%d-%m-%y']",
        "DATE, format: [iso8601, '%Y-%d-%m']",
        "DATE, format: [epoch_days, '%Y%m%d']",
        "TIMESTAMP, format: [epoch_s, iso8601, epoch_ms]",
        "TIMESTAMP, format: [epoch_ms, local_ms]",
        "TIME, format: ['%H:%M', '%H:%S']",
        "NUMERIC, format: [decimal_point, decimal_comma]",
        "BYTES, format: [hex, base64]",
    ],
)
def test_a_list_of_formats_that_would_guess_is_refused(column):
    with pytest.raises(UsageError, match=r"columns\.v: the formats .* differently"):
        read(f"{{type: {column}}}", [])


def test_formats_that_agree_may_share_a_list():
    formats = "[iso8601, '%Y-%m-%d', '%d %b %Y', '%d %B %Y', '%d/%m/%Y', '%d/%m/%y']"
    assert set(map(str, read(f"{{type: DATE, format: {formats}}}", ["2024-05-03", "3 May 2024", "3/5/24"]))) == {
        "2024-05-03"
    }


def test_debeziums_counts_keep_their_exact_time():
    micros = [1690366967048491, -6795364578871000]
    walls = [datetime(2023, 7, 26, 10, 22, 47, 48491), datetime(1754, 8, 30, 22, 43, 41, 129000)]
    assert read("{type: DATETIME, format: local_us}", micros, "timezone: Asia/Tokyo") == walls
    assert read("{type: TIMESTAMP, format: epoch_us}", micros) == [wall.replace(tzinfo=UTC) for wall in walls]
    assert list(map(str, read("{type: DATE, format: epoch_days}", [-171596, -141441]))) == ["1500-03-10", "1582-10-01"]


def test_a_default_stands_only_where_there_is_no_value():
    assert read("{type: INT64, default: 7}", [None, "", "N/A", 0, "x"], "nulls: [N/A]") == [
        *(7, 7, 7, 0),
        "v: not a number",
    ]
    assert read("{type: STRING, default: ''}", [None, "a"]) == ["", "a"]
    assert read("{type: NUMERIC, format: base64_decimal, scale: 2, default: 1000}", [None]) == [1000]
    assert read("{type: RECORD, fields: {on: {type: BOOL, default: no}}}", [{}, None]) == [{"on": False}, None]
    assert read("{type: STRING, expr: UPPER(v), default: none}", ["a", None]) == ["A", "none"]
    with pytest.raises(UsageError, match=r"columns\.v\.default: 'x' is no INT64"):
        read("{type: INT64, default: x}", [])
    with pytest.raises(UsageError, match="would share one `key`"):
        read("{type: INT64, default: 1}", [], "key: v")


def test_a_default_gives_no_day_to_a_broken_message():
    decoder = Decoder(parse_spec("name: events\ntime: v\ncolumns: {v: {type: DATE, default: 2024-03-05}}"))
    batch = messages_of([b"{}", b'{"v": "2024-01-01"', b"\xff"])
    assert decoder.place(batch).dated.tolist() == decoder.decode(batch).dated.tolist() == [True, False, False]


def test_an_expr_cleans_its_own_value():
    assert read("{type: STRING, expr: LOWER(TRIM(v))}", [" Ann@X.com", None]) == ["ann@x.com", None]
    assert read("{type: NUMERIC, format: decimal_comma, expr: v * 2}", ["1,25"]) == [Decimal("2.5")]
    assert read("{type: INT64, required: true, expr: 'IFNULL(v, 0)'}", [None]) == [0]
    spec = "key: mail\ncolumns: {mail: {type: STRING, from: user.email, expr: LOWER(mail)}}"
    decoded = Decoder(parse_spec("name: events\n" + spec)).decode(
        messages_of([{"user": {"email": email}} for email in ("A@x", "a@X")])
    )
    assert decoded.rows["mail"].to_pylist() == ["a@x"] * 2 and len(decoded.rows["_key"].unique()) == 1
    with pytest.raises(UsageError, match="own value"):
        outcomes("columns: {a: INT64, b: {type: INT64, from: c, expr: a}}", [])


def test_an_expr_that_names_a_field_like_its_column_does_not_read_its_own_value():
    spec = "columns: {a: {type: RECORD, fields: {n: INT64}}, n: {type: INT64, expr: a.n}}"
    assert outcomes(spec, [{"a": {"n": 1}, "n": "junk"}]) == [{"a": {"n": 1}, "n": 1}]


@pytest.mark.parametrize(
    ("before", "after", "needs_rebuild"),
    [
        ("NUMERIC, format: base64_decimal, scale: 2", "NUMERIC, format: base64_decimal, scale: 3", True),
        ("STRING", "STRING, default: ''", True),
        ("STRING, default: a", "STRING", True),
        ("BYTES", "BYTES, format: hex", True),
        ("BYTES", "BYTES, format: base64", False),
        ("DATE, format: epoch_days", "DATE, format: [iso8601, epoch_days]", False),
        ("DATE, format: [iso8601, epoch_days]", "DATE, format: epoch_days", True),
    ],
)
def test_a_key_that_would_be_read_differently_needs_a_rebuild(before, after, needs_rebuild):
    old, new = (
        parse_spec(f"name: events\nkey: [a, v]\ncolumns: {{a: INT64, v: {{type: {each}}}}}") for each in (before, after)
    )
    assert bool(list(identity.changes(identity.identity_of(old), new))) == needs_rebuild


RATES = """
name: events
lookups:
  rates: {file: rates.csv, match: {currency: code}, take: {rate: {from: rate, type: NUMERIC}}}
columns:
  currency: {type: STRING, expr: UPPER(currency)}
  amount: NUMERIC
  euros: {type: NUMERIC, expr: amount * rate, required: true}
"""


def decoder_with_rates(folder, text):
    (folder / "rates.csv").write_text("code,rate\nUSD,0.5\nEUR,1\n")
    spec = parse_spec(text, folder)
    return Decoder(spec, read_lookups(spec, None))


@pytest.mark.parametrize(
    "where, unmatched", [("euros > 1", "no match in the lookup rates"), ("currency != 'XXX'", "filtered by where")]
)
def test_an_expr_reads_the_columns_of_a_lookup(tmp_path, where, unmatched):
    decoder = decoder_with_rates(tmp_path, f"{RATES}where: {where}")
    batch = messages_of([{"currency": "usd", "amount": 10}, {"currency": "xxx", "amount": 10}])
    decoded = decoder.decode(batch)
    assert decoded.rows["euros"].to_pylist() == [5] and decoded.reasons.to_pylist() == [None, unmatched]
    assert decoder.some_values(batch, ["euros"])["euros"] == pa.chunked_array([[5, None]], pa.decimal128(38, 9))


def test_a_lookup_cannot_decide_a_key_or_its_own_match(tmp_path):
    with pytest.raises(UsageError, match="key: it is computed from the lookup rates"):
        decoder_with_rates(tmp_path, RATES + "key: euros")
    with pytest.raises(UsageError, match="which needs currency first"):
        decoder_with_rates(tmp_path, RATES.replace("UPPER(currency)", "CAST(rate AS STRING)"))
