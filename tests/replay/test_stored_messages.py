"""`load --messages`, workbooks and edits of a schema, from the command line to the tables."""

import base64
import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from headrace.plan.plan import Plan
from headrace.spec import parse_spec
from tests.files.support import avro, batches, parquet
from tests.files.test_workbooks import workbook
from tests.support.decoding import archive
from tests.support.schemas import TIMESTAMP_MICROS, avro_encoder, avro_record, avro_schema, descriptor_set

AT = datetime(2024, 3, 5, 10, 0, 0, 123000, UTC)
#: The layout of a Cloud Storage subscription's Avro files.
STORED = {"subscription_name": "string", "message_id": "string", "publish_time": TIMESTAMP_MICROS}
STORED |= {"attributes": {"type": "map", "values": "string"}, "data": "bytes"}


def stored(number, data, **attributes):
    return dict(zip(STORED, ["old", str(number), AT, attributes, data], strict=True))


ROW = stored(1, b'{"n":1.10}', k="v")
AS_TEXT = ROW | {"publish_time": "2024-03-05 10:00:00.123 UTC", "attributes": '{"k":"v"}'}
EXPORTS = {
    "Cloud Storage": avro(STORED, [ROW]),
    "Parquet, BYTES": parquet(pa.Table.from_pylist([ROW | {"attributes": '{"k":"v"}'}])),
    "Parquet, STRING": parquet(pa.Table.from_pylist([AS_TEXT | {"data": '{"n":1.10}', "publish_time": AT}])),
    "lines, BYTES": json.dumps(AS_TEXT | {"data": base64.b64encode(ROW["data"]).decode()}),
    "lines, STRING": json.dumps(AS_TEXT | {"data": '{"n":1.10}'}),
    "lines, JSON": json.dumps(AS_TEXT | {"data": 0, "attributes": {"k": "v"}}).replace(": 0", ': {"n":1.10}'),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_message_as_it_was_published(export):
    [batch] = batches(EXPORTS[export], "-", messages=True)
    assert batch.to_pylist() == [
        {"data": ROW["data"], "attributes": '{"k": "v"}', "message_id": "1", "publish_time": AT}
    ]


def test_a_message_counts_once_however_it_came_and_an_erased_one_stays_out(project):
    p = project(
        "name: visits\nsubject: user\ntime: at\n"
        "columns: {user: STRING, at: {type: TIMESTAMP, meta: publish_time}, app: {type: STRING, attribute: app}}"
    )
    users = ["ann@example.com", "bob@example.com", "eve@example.com"]
    archive(p, [{"user": users[0]}], published=AT)
    p.pipeline.erase(users[2])
    rows = [
        stored(n, json.dumps({"user": user}).encode(), **({"app": "web"} if n else {})) for n, user in enumerate(users)
    ]
    p.write("old/a.avro", avro(STORED, rows))
    p.write("cut.avro", avro(STORED, [stored(9, b"{}")])[:-3])

    assert "--messages" in p.call("load", "old", status=2).stderr
    assert "Nothing was loaded" in p.call("load", "--messages", "cut.avro", status=2).stderr
    for _ in range(2):
        [day] = p.call("load", "--messages", "old").value
        assert (day["date"], day["raw"], day["kept"], day["erased"]) == ("2024-03-05", 2, 2, 1)
    assert p.query("SELECT user, app FROM visits ORDER BY user") == [
        {"user": users[0], "app": None},
        {"user": users[1], "app": "web"},
    ]


def test_with_no_key_a_message_that_an_export_spells_otherwise_counts_once(shop):
    p = shop("name: visits\ntime: at\ncolumns: {at: TIMESTAMP, n: INT64}")
    events = [{"n": n, "at": "2024-03-05T09:00:00Z"} for n in range(20)]
    archive(p, events[10:], first_id=10, published=AT)
    archive(p, events[10:], first_id=110, published=AT)
    rows = [AS_TEXT | {"message_id": str(n), "attributes": {}, "data": event} for n, event in enumerate(events)]
    p.write("old.jsonl", "\n".join(json.dumps(row, sort_keys=True) for row in rows))

    [day] = p.call("load", "--messages", "old.jsonl").value

    assert (day["raw"], day["kept"]) == (30, 20) and p.pipeline.audit("2024-03-05").adds_up
    assert [row["n"] for row in p.query("SELECT n FROM visits_daily ORDER BY n")] == list(range(20))


def test_init_finds_the_framing_of_stored_messages(project):
    p = project("", up=False)
    schema, prefix = avro_schema({"id": "string", "n": "long"}), b"\0\0\0\0\x07"
    p.write("order.avsc", schema)
    for bodies, flags in (
        (avro_encoder(schema), {"schema": p.folder / "order.avsc"}),
        (lambda e: json.dumps(e).encode(), {}),
    ):
        events = [{"id": "a", "n": 1}, {"id": "b", "n": 2}]
        sample = p.write("old.avro", avro(STORED, [stored(each["n"], prefix + bodies(each)) for each in events]))
        (p.folder / "pipeline.yaml").unlink()
        p.pipeline.init(sample, **flags)
        assert (p.spec.message.framing, p.spec.message.schemas) == ("confluent", {"7": "order.avsc"} if flags else None)
        assert p.pipeline.check(sample, messages=True).rows == events


def test_each_sheet_is_a_load_of_its_own(project):
    p = project("name: sales\ntime: day\ncolumns: {day: DATE, n: INT64}")
    p.write("a.xlsx", workbook(**{name: [["day", "n"], ["2024-03-05", n]] for n, name in enumerate("AB")}))
    for sheet in "ABa":
        p.call("load", "a.xlsx", "--sheet", sheet)
    assert p.query("SELECT n FROM sales ORDER BY n") == [{"n": 0}, {"n": 1}]


def test_a_schema_cannot_be_edited_so_as_to_misread_the_archive(project):
    p = project("name: pairs\nmessage: {format: avro, schema: s.avsc}\ncolumns: {a: INT64, b: INT64}", up=False)
    written = avro_schema({"a": "long", "b": "long"})
    p.write("s.avsc", avro_schema({"a": "string"}))
    p.up()
    archive(p, [avro_encoder(written)({"a": 9, "b": 2})])
    p.write("s.avsc", written)  # The first file read no message, so it may be mended.
    p.call("replay", "--pending")

    p.write("s.avsc", avro_schema({"b": "long", "a": "long"}))
    for which in "--pending", "--all":
        assert "a in Event has moved from place 1 to 2" in p.call("replay", which, status=2).stderr
    assert p.query("SELECT a, b FROM pairs") == [{"a": 9, "b": 2}]
    p.call("replay", "--all", "--force")
    assert p.query("SELECT a, b FROM pairs") == [{"a": 2, "b": 9}]


UNION = avro_schema({"id": "string", "v": [avro_record({"n": "int"}, "A"), avro_record({"n": "int"}, "B")]})
ANY = descriptor_set({"Event": {"id": "string", "v": "google.protobuf.Any"}})


@pytest.mark.parametrize(
    ("schema", "column", "is_pending"),
    [
        (UNION, "v: JSON", True),
        (UNION, "n: {type: INT64, from: v.n}", False),
        (ANY, "n: {type: INT64, from: v.n}", True),
        (ANY, "n: INT64", False),
    ],
    ids=range(4),
)
def test_an_upgrade_makes_days_pending_only_if_a_column_sees_the_type(schema, column, is_pending):
    message = "format: avro" if schema is UNION else "format: protobuf, type: shop.Event"
    spec = parse_spec(f"name: events\nkey: id\nmessage: {{schema: s, {message}}}\ncolumns: {{id: STRING, {column}}}")
    assert (Plan(spec, {}, {"s": schema}).former_fingerprint("e1", True) is None) == is_pending


def test_erase_drops_a_kept_workbook_whose_other_sheet_names_the_subject(project):
    p = project("name: sales\nsubject: user\ncolumns: {user: STRING}")
    p.write("a.xlsx", workbook(A=[["user"], ["ann@example.com"]], B=[["user"], ["bob@example.com"]]))
    p.call("load", "a.xlsx", "--sheet", "A")
    assert list(p.home.rglob("*.xlsx"))
    p.pipeline.erase("bob@example.com")
    assert not list(p.home.rglob("*.xlsx"))
    assert p.query("SELECT user FROM sales") == [{"user": "ann@example.com"}]
