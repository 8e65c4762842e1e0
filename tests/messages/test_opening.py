"""From a message to its records: attributes, compression, split and the transform."""

import gzip
import json
import subprocess
import sys

import pyarrow as pa
import pytest

from headrace.errors import UsageError
from headrace.spec import parse_spec
from tests.messages.support import decoder_of, outcomes, with_attributes
from tests.support.project import ROOT, limited

IDS = "columns: {id: {type: INT64, required: true}}\n"


def rows(*ids):
    return [{"id": each} for each in ids]


def text(value):
    return json.dumps(value).encode()


def test_attributes_and_facts_of_the_message_serve_as_key_time_and_conditions():
    spec = """
key: [id]
time: at
where: kind != 'test'
columns:
  id: {type: STRING, attribute: ce-id}
  at: {type: TIMESTAMP, attribute: ce-time}
  kind: {type: STRING, attribute: [event.type, type]}
  sent: {type: TIMESTAMP, meta: publish_time}
  message: {type: STRING, meta: message_id}
  everything: {type: JSON, meta: attributes}
  size: INT64
"""
    good = {"ce-id": "a", "ce-time": "2024-03-01T10:00:00Z", "event.type": "made"}
    found = outcomes(
        spec,
        [{"size": 3, "id": "ignored"}, b"", {}, {}, {}, b"[1]"],
        [good, good, good | {"event.type": "test"}, good | {"ce-time": "soon"}, None, good],
    )
    row = {"id": "a", "at": "2024-03-01T10:00:00Z", "kind": "made", "sent": "2024-06-01T12:00:00Z", "everything": good}
    assert found[:3] == [row | {"message": "0", "size": 3}, row | {"message": "1", "size": None}, "filtered by where"]
    assert [reason.partition(":")[0] for reason in found[3:]] == ["at", "at", "not a JSON object"]


def test_without_a_key_only_the_attributes_that_columns_read_tell_messages_apart():
    attributes = [{"a": "1"}, {"a": "1", "trace": "x"}, {"a": "2"}, None]
    decoder = decoder_of("time: at\ncolumns: {at: DATE, a: {type: INT64, attribute: a}}")
    decoded = decoder.decode(with_attributes([{"at": "2024-03-01"}] * 4, attributes))
    keys = decoded.rows["_key"].to_pylist()
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3]


@pytest.mark.parametrize(
    ("kind", "pack"), [("gzip", gzip.compress), ("zstd", lambda data: pa.compress(data, "zstd", True))]
)
def test_a_compressed_message_reads_like_a_plain_one_and_a_damaged_one_is_rejected_alone(kind, pack):
    whole, long = pack(b'{"id": 1}'), pack(text({"id": 4, "pad": "x" * 300_000}))
    messages = [whole, {"id": 2}, whole[:-5], pack(b'{"id"') + pack(b": 3}"), long]
    expected = [*rows(1, 2), f"truncated or damaged {kind}", *rows(3, 4)]
    assert outcomes(IDS + f"message: {{compression: {kind}}}", messages) == expected
    assert outcomes(IDS, [whole])[0].endswith(f"set message.compression: {kind}")


@pytest.mark.parametrize(
    ("body", "setting"),
    [(b' [ {"id": 1}]', "message.split"), (b'{"id": 1}\n{"id": 2}', "message.split"), (b"\x08\x01", "message.format")],
)
def test_a_rejection_names_the_setting_that_would_read_the_message(body, setting):
    assert setting in outcomes(IDS, [body])[0]


def test_a_list_or_lines_are_split_and_a_bad_record_is_rejected_alone():
    messages = [
        text([*rows(1), 7, *rows("x", 2)]),
        b'{"id": 3}\r\n\n{"id":\n{"id": 4}\n',
        b'{\n "id": 5\n}',
        b"[]",
        b'[{"id": 6}, {',
        b'[{"id": 7}, {"id": 8, "deep": ' + b"[" * 200 + b"]" * 200 + b"}]",
        b"[" * 5_000 + b"]" * 5_000,
    ]
    deep = "nested over the limit of 100 levels"
    assert outcomes(IDS + "message: {split: true}", messages) == [
        *(*rows(1), "not a JSON object", "id: not a number", *rows(2)),
        *(*rows(3), "not valid JSON", *rows(4)),
        *(*rows(5), "filtered: the message holds no records", "not valid JSON", *rows(7), deep, deep),
    ]


def test_the_envelope_is_read_beside_the_list_and_numbers_keep_their_digits():
    spec = """
message: {split: data.Items}
columns:
  n: NUMERIC
  app: {type: STRING, envelope: context.app}
  page: {type: INT64, envelope: page}
  also: {type: INT64, envelope: data.page}
"""
    batch = b'{"context": {"app": "x"}, "data": {"page": 2, "items": [{"n": 12345678901.123456789}, {"app": "y"}]}}'
    beside = {"app": "x", "page": 2, "also": 2}
    assert outcomes(spec, [batch, {"data": {"items": 3}}, {"data": {"page": "two", "items": [{}]}}]) == [
        {"n": "12345678901.123456789"} | beside,
        {"n": None} | beside,
        "no list at message.split, data.Items",
        "page: not a number",
    ]


def test_a_message_is_refused_if_it_would_be_archived_under_too_many_days():
    spec = "message: {split: true}\ntime: at\ncolumns: {at: {type: DATE, format: epoch_days}}"
    found = outcomes(spec, [[{"at": 1}], [{"at": day} for day in range(1_001)], [{"at": 2}]])
    assert found == [
        {"at": "1970-01-02"},
        "its records fall on too many days to file it under each",
        {"at": "1970-01-03"},
    ]


def test_messages_that_open_to_gigabytes_or_millions_of_records_are_refused_under_a_cap():
    program = """
import gzip
from tests.messages.support import outcomes
spec = "message: {compression: gzip, split: %s}\\ncolumns: {id: INT64, big: {type: STRING, %s: big}}"
def repeated(start, piece, times, end=b""):
    return gzip.compress(start) + gzip.compress(piece * 1_000_000) * times + gzip.compress(end)
bombs = [repeated(b"", b" ", 3_000), repeated(b"[", b"1,", 15, b"1]"), repeated(b"[", b'"",', 10, b"1]")]
bombs += [repeated(b"", b"{}\\n", 10), b"[" + b"{}," * 200_000 + b"{}]"]
print(*outcomes(spec % ("true", "from"), bombs), sep="\\n")
print(*outcomes(spec % ("all", "envelope"), [{"big": "x" * 1_000_000, "all": [{}] * 5_000}]))
"""
    command = limited([sys.executable, "-c", program], RLIMIT_DATA=2**30, RLIMIT_CPU=20)
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "over the limit of 32,000,000 bytes once decompressed",
        *["over the limit of 100,000 records in one message"] * 4,
        "its records would make over 100,000,000 bytes of rows",
    ], done.stderr


def test_the_transform_gets_exact_numbers_and_whatever_it_does_affects_one_event():
    transform = """
import sys
def change(event):
    if "do" in event:
        return eval(event["do"])
    return {"n": event["n"] * 2}
"""
    doings = ["None", "1 / 0", "sys.exit(1)", "[1]", "{'n': float('nan')}", "{'n': object()}"]
    events = [b'{"n": 12345678901.123456789}', *({"do": each} for each in doings), {}, b"7", {"n": 10**25}]
    found = outcomes("columns: {n: NUMERIC}", events, transform=transform)
    assert found[:5] == [
        {"n": "24691357802.246913578"},
        "filtered by the transform",
        "the transform raised ZeroDivisionError (line 5: division by zero)",
        "the transform raised SystemExit (line 5: 1)",
        "the transform returned a list, not a dict or None",
    ]
    assert all(reason.startswith("the transform's result is not JSON") for reason in found[5:7])
    assert found[7:] == ["the transform raised KeyError (line 6: 'n')", "not a JSON object", {"n": str(2 * 10**25)}]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_package", "only installed packages"),
        ("def change(:", r"SyntaxError \(line 1"),
        ("def other(event): ...", "no function change"),
    ],
)
def test_a_transform_that_cannot_be_loaded_is_refused(source, words):
    with pytest.raises(UsageError, match=words):
        decoder_of(IDS, source)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("columns: {a: {type: STRING, envelope: a}}", "message.split"),
        ("columns: {a: {type: STRING, from: a, attribute: a}}", "one source"),
        ("columns: {a: {type: INT64, meta: publish_time}}", "TIMESTAMP"),
        (IDS + "message: {format: avro}", "need a `schema`"),
        (IDS + "message: {splitt: true}", "did you mean split"),
        (IDS + "transform: clean", "clean.py:clean"),
    ],
)
def test_mistakes_in_the_spec_are_named(keys, words):
    with pytest.raises(UsageError, match=words):
        parse_spec("name: events\n" + keys)


def test_check_shows_records_and_says_when_the_transform_is_not_repeatable(project):
    spec = "name: events\nmessage: {split: all}\ntransform: t.py:change\n"
    p = project(spec + "columns: {id: INT64, n: INT64, shop: {type: STRING, attribute: shop}}", up=False)
    path = p.write("a.jsonl", [{"all": rows(1)}, {"all": rows(2, "x")}])
    p.write("t.py", "def change(event): return event")
    result = p.pipeline.check(path, attributes={"shop": "north"})
    assert (result.raw, result.kept, result.notes) == (3, 2, [])
    assert result.rows[1] == {"id": 2, "n": None, "shop": "north"}
    assert [(each["row"], each["data"]) for each in result.rejections] == [(2, '{"id": "x"}')]
    p.write("t.py", "seen = []\ndef change(event):\n    seen.append(1)\n    return event | {'n': len(seen)}")
    assert "run twice" in p.pipeline.check(path).notes[0]
