import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace import limits
from headrace.display import plain
from headrace.errors import UsageError
from headrace.producer.infer.draft import draft_spec
from headrace.producer.infer.naming import pipeline_name
from headrace.producer.infer.preview import checked_decoder, preview
from headrace.spec import parse_spec
from tests.files.support import avro, parquet, source
from tests.support.project import SHARED, needs_shared_data


def draft_of(content, name, **options):
    return draft_spec(source(content, name, **options), name, options.get("header_row"))


def drafted(content, name="sample.csv", rejects=(), **options):
    """The spec, its notes, and what it makes of its own sample, of which it must reject just these rows."""
    if isinstance(content, list):
        content, name = "".join(json.dumps(event) + "\n" for event in content), "sample.jsonl"
    draft = draft_of(content, name, **options)
    spec = parse_spec(draft.text)
    result = preview(spec, checked_decoder(spec), source(content, name, **options), name, 10)
    rejected = [rejection["row"] for rejection in result.rejections]
    assert rejects is None or rejected == list(rejects), draft.text
    return spec, "\n".join(draft.notes), result


def table(field, values):
    return f"n\t{field}\n" + "".join(f"{n}\t{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("field", "values", "kind", "pattern", "first"),
    [
        ("v", ["7", "-2", ""], "INT64", None, 7),
        ("v", ["007", "12"], "STRING", None, "007"),
        ("v", ["+447700900123"], "STRING", None, "+447700900123"),
        ("v", ["12E3", "45"], "STRING", None, "12E3"),
        ("v", ["123456789012345678901"], "STRING", None, "123456789012345678901"),
        ("zip", ["94103"], "STRING", None, "94103"),
        ("CustomerID", ["17850.0"], "INT64", None, 17850),
        ("v", ["19.99", "5"], "NUMERIC", None, "19.99"),
        ("price", ["0.1234"], "NUMERIC", None, "0.1234"),
        ("v", ["$1,234.50"], "NUMERIC", "decimal_point", "1234.5"),
        ("v", ["1.234", "12,5"], "NUMERIC", "decimal_comma", "1234"),
        ("v", ["1,234", "1,234,567"], "INT64", "decimal_point", 1234),
        ("v", ["51.507351"], "FLOAT64", None, 51.507351),
        ("price", ["0.12345678912"], "FLOAT64", None, 0.12345678912),
        ("v", ["yes", "No"], "BOOL", None, True),
        ("v", ["NO", "NO"], "STRING", None, "NO"),
        ("v", ["2024-03-04"], "DATE", None, "2024-03-04"),
        ("v", ["03/04/2024", "25/04/2024"], "DATE", "%d/%m/%Y", "2024-04-03"),
        ("v", ["25/04/2024"], "DATE", "%d/%m/%Y", "2024-04-25"),
        ("v", ["3/4/2024 8:26", "3/25/2024 18:00"], "TIMESTAMP", "%m/%d/%Y %H:%M", "2024-03-04T08:26:00Z"),
        ("v", ["2024-03-04T10:00:00+01:00"], "TIMESTAMP", None, "2024-03-04T09:00:00Z"),
        ("v", ["2024-03-04", "2024-02-30"], "STRING", None, "2024-03-04"),
        ("paid_at", ["1700000000"], "TIMESTAMP", "epoch_s", "2023-11-14T22:13:20Z"),
        ("date", ["20240304"], "DATE", "%Y%m%d", "2024-03-04"),
        ("views", ["1700000000"], "INT64", None, 1_700_000_000),
        ("v", ["1.2.10", "1.3.11"], "STRING", None, "1.2.10"),
        ("ts", ["1700000000123456789"], "TIMESTAMP", "epoch_ns", "2023-11-14T22:13:20.123456Z"),
        ("order_date", ["19787"], "DATE", "epoch_days", "2024-03-05"),
        ("order_date", ["45355"], "INT64", None, 45355),
        ("order_date", ["2024"], "INT64", None, 2024),
        ("orders_per_day", ["19787"], "INT64", None, 19787),
        ("v", ["09:30", "1:05 PM", "23:59:59.5"], "TIME", None, "09:30:00"),
        ("v", ["3:45", "4:10"], "STRING", None, "3:45"),
        ("v", ["2024-03-05 10:00:00 +0100 CET"], "TIMESTAMP", None, "2024-03-05T09:00:00Z"),
        ("v", ["2024-03-05T10:00+01:00[Europe/Paris]"], "TIMESTAMP", None, "2024-03-05T09:00:00Z"),
        ("v", ["Tue Mar 05 2024 10:00:00 GMT+0100 (CET)"], "TIMESTAMP", None, "2024-03-05T09:00:00Z"),
        ("v", ["Tue, 5 Mar 2024 04:00:00 EST"], "TIMESTAMP", None, "2024-03-05T09:00:00Z"),
        ("v", ["05/Mar/2024:10:00:00 +0100"], "TIMESTAMP", None, "2024-03-05T09:00:00Z"),
        ("v", ["Tue Mar  5 09:00:00 UTC 2024"], "TIMESTAMP", None, "2024-03-05T09:00:00Z"),
        ("v", ["/Date(1709629200000)/"], "TIMESTAMP", None, "2024-03-05T09:00:00Z"),
        ("v", ["12345678901.123456789", "1e-7"], "NUMERIC", None, "12345678901.123456789"),
        ("v", ["0.10000000000000001", "0.30000000000000004"], "FLOAT64", None, 0.1),
        ("v", ["1.000000000000000056e-01"], "FLOAT64", None, 0.1),
        ("amount", ["123456789012345678901"], "NUMERIC", None, "123456789012345678901"),
    ],
)
def test_types(field, values, kind, pattern, first):
    spec, _, result = drafted(table(field, values))
    assert (spec.columns[field].type, spec.columns[field].format, plain(result.rows[0][field])) == (
        kind,
        pattern,
        first,
    )


@pytest.mark.parametrize(
    ("value", "settings"),
    [("03/04/2024", "'%d/%m/%Y' or format: '%m/%d/%Y'"), ("1,234", "decimal_point or format: decimal_comma")],
)
def test_what_the_sample_does_not_settle_stays_text_with_the_choices(value, settings):
    spec, notes, _ = drafted(table("v", [value]))
    assert spec.columns["v"].type == "STRING"
    assert f"{value!r} is ambiguous" in notes
    assert settings in notes


def test_nested_and_repeated_fields():
    event = {
        "o": {"a b": 1, "at": "2024-03-04T10:00:00Z"},
        "tags": ["x"],
        "lines": [{"n": 1}],
        "grid": [[1]],
        "code": "12",
    }
    spec, _, result = drafted([event | {"mixed": 1, "holes": [None]}, event | {"mixed": {}, "Tags": [], "empty": {}}])
    assert spec.time == "o_at"
    assert [spec.columns[name].type for name in ("grid", "mixed", "holes", "empty")] == ["JSON"] * 4
    row = plain(result.rows[0])
    assert row["o"] == {"a_b": 1, "at": "2024-03-04T10:00:00Z"}
    assert (row["tags"], row["lines"], row["code"]) == (["x"], [{"n": 1}], "12")


def test_names_are_made_valid_and_lose_nothing():
    header = [
        "Unit Price",
        "unit_price",
        "2005",
        "Größe",
        "名前",
        "event_date",
        "_key",
        "_TABLE_x",
        "null",
        "ID",
        "id",
        "a.b",
    ]
    spec, _, result = drafted(",".join(header) + "\n" + ",".join("abcdefghijkl") + "\n")
    names = "Unit_Price_2 unit_price _2005 Grosse column_5 source_event_date source_key TABLE_x null ID id_2 a_b"
    assert result.rows == [dict(zip(names.split(), "abcdefghijkl", strict=True))]
    assert spec.columns["_2005"].sources == ["2005"]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("in/Orders 2024-03-04.csv.gz", "orders"),
        ("-", "events"),
        ("lake/orders/dt=2024-03-01/", "orders"),
        ("orders.jsonl.zst", "orders"),
        ("2024.csv", "events_2024"),
        ("google.csv", "events_google"),
        ("order.avsc", "events_order"),
    ],
)
def test_the_name_comes_from_the_file(path, name):
    assert pipeline_name(path) == name


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("a.csv", "id,v\n1,a\n2,a\n2,a\n", ["id"]),
        ("a.csv", "id,v\n1,a\n1,b\n", []),
        ("a.csv", "id,v\nx,a\n,b\n", []),
        ("orders.csv", "customer_id,OrderID\n1,1\n2,2\n", ["OrderID"]),
        ("order_lines.csv", "order_id,customer_id\n1,1\n2,2\n", []),
    ],
)
def test_a_key_is_guessed_only_when_name_and_data_agree(name, text, key):
    spec, notes, _ = drafted(text, name)
    assert spec.key == key
    assert ("Guessed key" if key else "No key guessed") in notes


def test_the_time_is_one_that_every_event_has():
    day = "2024-03-04"
    assert drafted(f"born,updated,shipped,ordered\n{day},{day},{day},{day}\n{day},{day},,{day}\n")[0].time == "ordered"


def test_a_null_word_is_not_taken_from_a_text_column():
    assert drafted("n,who\n1,N/A\nN/A,x\n")[0].nulls == ["N/A"]
    spec, notes, result = drafted("n,country\n1,NA\nNA,DE\n")
    assert (spec.nulls, result.rows[0]["country"]) == ([], "NA")
    assert "'NA' may mean null" in notes


def test_deep_and_map_like_objects_become_json():
    deep = 1
    for _ in range(limits.RECORD_DEPTH + 5):
        deep = {"a": deep}
    assert drafted([{"deep": deep, "map": {f"k{n}": n for n in range(300)}}])[0].columns["map"].type == "JSON"


def test_bad_rows_are_counted_and_an_empty_sample_is_refused():
    draft = draft_of('{"n":1}\nnonsense\n[1]\n', "a.jsonl")
    assert parse_spec(draft.text).columns["n"].type == "INT64"
    assert "Rows that no spec can read: 2" in draft.text
    with pytest.raises(UsageError, match="no events"):
        draft_of("a,b\n", "a.csv")


@pytest.mark.parametrize("seed", range(15))
def test_any_row_of_a_sample_is_read_by_its_own_spec_or_named(seed):
    rng = random.Random(seed)
    plain_values = [1, 2.5, 2**70, True, None, "", " ", "N/A", "NA", "x", "1,234", "1.000", "12,5", "7", "03/04/2024"]
    plain_values += ["25/03/2024", "03/25/2024", "2024-03-04", "0001-01-01T00:00:00+14:00", 1_700_000_000, "4-Mar-24"]
    choices = [*plain_values, [], {}, [1], ["", "1"], [{"a": "N/A"}, {"a": 1}], {"time": "2024-03-04"}]
    pools = {name: rng.sample(choices, rng.randint(1, 3)) for name in ["id", "time", "price", "a: b", "#\n", *"cdefg"]}
    rows = [{name: rng.choice(pool) for name, pool in pools.items()} for _ in range(rng.randint(1, 12))]
    _, notes, result = drafted(rows, rejects=None)
    assert all(f"in row {rejection['row']}" in notes for rejection in result.rejections)
    assert result.kept > 0
    assert result.unnamed_fields == []


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "kept", "columns"),
    [
        ("hurricanes.csv", 8, 13),
        ("vgsales.csv", 16_598, 11),
        ("retail_2010-12-01.csv", 3_108, 8),
        ("taxi_trips_2019-03.csv", 6_500, 21),
        ("taxi_zone_lookup.csv", 265, 4),
        ("earthquakes_2020-07.geojson", 3_236, 5),
    ],
)
def test_public_files_need_no_edits(name, kept, columns):
    spec, _, result = drafted((SHARED / "data" / name).read_bytes(), name, records="features")
    assert (result.kept, len(spec.columns)) == (kept, columns)


def types(columns):
    return {name: types(column.fields) or column.type + "[]" * column.repeated for name, column in columns.items()}


@pytest.mark.parametrize(
    "number", ["1" * 30, "0.1000000000000000055511", "1234567.1234567891", "1.234567890123456789012e30"]
)
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_number_that_no_type_keeps_whole_is_text_with_a_note(number, quote):
    spec, notes, result = drafted(f'{{"v":{quote}{number}{quote}}}\n{{"v":{quote}1.5{quote}}}\n', "a.jsonl")
    assert (spec.columns["v"].type, result.rows[0]["v"]) == ("STRING", number)
    assert f"{number} have more digits" in notes


def test_objects_of_seconds_are_times_unless_they_are_durations():
    event = {"at": {"_seconds": 1_700_000_000, "_nanoseconds": 5_000}, "took": {"seconds": 3, "nanos": 1}}
    spec, _, result = drafted([event])
    assert (spec.time, spec.columns["took"].type) == ("at", "RECORD")
    assert plain(result.rows[0]["at"]) == "2023-11-14T22:13:20.000005Z"


def test_json_inside_a_string_is_pointed_out():
    notes = drafted([{"doc": '{"w": 3}', "title": "[draft]"}])[1]
    assert "doc is left as STRING, since it holds JSON" in notes
    assert notes.count("format: json_text") == 1


def test_a_dotted_name_and_a_nested_field_are_two_columns():
    result = drafted([{"session.id": "flat", "a[0]": "x"}, {"session": {"id": "nested"}, "a": ["y"]}])[2]
    assert result.rows == [
        {"session_id": "flat", "a_0": "x", "session": None, "a": []},
        {"session_id": None, "a_0": None, "session": {"id": "nested"}, "a": ["y"]},
    ]
    assert result.unnamed_fields == []


@pytest.mark.parametrize(
    ("usual", "odd", "unit", "rejects"), [(1_000, 1, "epoch_ms", []), (1, 1_000, "epoch_s", [4])], ids=["s", "ms"]
)
def test_one_time_in_another_unit_is_pointed_at(usual, odd, unit, rejects):
    spec, notes, result = drafted(
        [{"ts": 1_700_000_000 * (odd if n == 3 else usual)} for n in range(5)], rejects=rejects
    )
    assert (spec.time, spec.columns["ts"].format) == ("ts", unit)
    assert f"{1_700_000_000 * odd} in row 4 looks like" in notes
    assert result.notes[0] in notes


def test_the_types_that_a_parquet_file_declares_are_trusted():
    columns = {
        "qty": (pa.array([Decimal(2)], pa.decimal128(18, 3)), "NUMERIC"),
        "fine": (pa.array([Decimal(2)], pa.decimal128(38, 18)), "STRING"),
        "price": (pa.array([2.5]), "FLOAT64"),
        "big": (pa.array([1], pa.uint64()), "NUMERIC"),
        "blob": (pa.array([b"x"]), "BYTES"),
        "labels": (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), "JSON"),
        "unset": (pa.array([None], pa.int32()), "INT64"),
        "digits": (pa.array(["12"]).dictionary_encode(), "STRING"),
        "day": (pa.array(["2024-03-04"]), "STRING"),
        "at": (pa.array([0], pa.timestamp("ms", "UTC")), "TIMESTAMP"),
        "wall": (pa.array([0], pa.timestamp("ms")), "DATETIME"),
        "opens": (pa.array([0], pa.time32("ms")), "TIME"),
        "none": (pa.array([[]], pa.list_(pa.bool_())), "BOOL[]"),
        "grid": (pa.array([[]], pa.list_(pa.list_(pa.bool_()))), "JSON"),
        "inner": (pa.array([None], pa.struct({"d": pa.date32()})), {"d": "DATE"}),
    }
    spec, notes, _ = drafted(parquet(pa.table({name: array for name, (array, _) in columns.items()})), "a.parquet")
    assert types(spec.columns) == {name: kind for name, (_, kind) in columns.items()}
    assert "decimal(38, 18)" in notes
    assert "day is STRING, as the file declares, but could be DATE" in notes


def test_the_types_that_an_avro_file_declares_are_trusted():
    point = {"type": "record", "name": "point", "namespace": "geo", "fields": [{"name": "x", "type": "double"}]}
    fields = {"start": point, "end": ["null", "geo.point"], "either": ["long", "string"], "next": ["null", "row"]}
    fields["at"] = ["null", {"type": "long", "logicalType": "timestamp-micros"}]
    rows = [{"start": {"x": 1}, "end": None, "either": 1, "next": None, "at": at} for at in (0, 2**63 - 1)]
    spec, notes, _ = drafted(avro(fields, rows), "a.avro", rejects=[2])
    point = {"x": "FLOAT64"}
    assert types(spec.columns) == {"start": point, "end": point, "either": "JSON", "next": "JSON", "at": "TIMESTAMP"}
    assert 'rejects "294247-01-10T04:00:54.775807Z" in row 2' in notes


def test_revisions_are_kept_or_pointed_out():
    first = {"id": 1, "time": "2024-03-04T10:00:00Z", "updated": "2024-03-04T10:00:00Z"}
    spec = drafted([first, first | {"id": 2}])[0]
    assert (spec.key, spec.time, spec.keep.latest) == (["id"], "time", "updated")
    spec, notes, _ = drafted([first, first | {"updated": "2024-03-04T11:00:00Z"}])
    assert spec.key == []
    assert "id repeats in row 2" in notes
    assert "add `key: [id]` and `keep: {latest: updated}`" in notes
    notes = drafted([{"id": 1, "about": {"updated": 1_700_000_000_000}}])[1]
    assert "`updated: {type: TIMESTAMP, from: about.updated, format: 'epoch_ms'}`" in notes


@pytest.mark.parametrize("first", ["1,2024-03-25,Oslo,19", "7,2024-03-25,Oslo,7", "1,,Oslo,N/A"])
def test_a_first_row_of_data_is_noticed(first):
    text = f"{first}\n2,2024-03-26,Rome,21\n"
    with pytest.raises(UsageError, match="--header-row 0"):
        drafted(text)
    spec, _, result = drafted(text, header_row=0)
    assert (spec.time in ("column_2", None), result.kept, result.rows[0]["column_3"]) == (True, 2, "Oslo")
    assert drafted(text, header_row=1)[2].kept == 1


@pytest.mark.parametrize("header", ["city,2023,2024", "city,2024-03-01,2024-03-02", "city,size,10"])
def test_a_header_may_have_numbers_and_dates(header):
    assert drafted(f"{header}\nOslo,1,2\n")[2].kept == 1


@pytest.mark.parametrize("ids", [["1", "2", "3"], ["A1", "A2", "A3"]])
def test_a_row_of_totals_costs_neither_types_nor_key_nor_time(ids):
    rows = "".join(f"{name},2024-03-25,Oslo,1.50\n" for name in ids)
    spec, notes, _ = drafted(f"id,day,city,price\n{rows}Total,,,4.50\n", rejects=[4])
    assert (spec.key, spec.time, spec.columns["id"].type) == (["id"], "day", "STRING" if "A1" in ids else "INT64")
    assert "Total" in notes
    assert "row 4" in notes


@pytest.mark.parametrize(
    ("usual", "odd", "kind"),
    [
        ("19.99", "#DIV/0!", "NUMERIC"),
        ("19,99", "#VALUE!", "NUMERIC"),
        ("2024-03-04", "2024-02-30", "DATE"),
        ("25/03/24 10:00", "pending", None),
        ("true", "maybe", "BOOL"),
    ],
)
@pytest.mark.parametrize("place", [0, 77])
def test_one_odd_value_does_not_cost_a_column_its_type(usual, odd, kind, place):
    values = [odd if n == place else usual for n in range(200)]
    spec, notes, _ = drafted(table("v", values), rejects=[place + 1] if kind else [])
    assert spec.columns["v"].type == (kind or "STRING")
    assert (f'"{odd}" in row {place + 1}' if kind else "is ambiguous") in notes


@pytest.mark.parametrize(
    ("usual", "odd", "kind"),
    [
        (7, 2.5, "NUMERIC"),
        ("7", "007", "STRING"),
        (7, {"a": 1}, "JSON"),
        ([1], [None], "JSON"),
        (2.5, 10**40, "STRING"),
    ],
)
def test_one_row_that_widens_a_type_is_named(usual, odd, kind):
    spec, notes, _ = drafted([{"o": {"v": odd if n == 12 else usual}} for n in range(30)])
    assert spec.columns["o"].fields["v"].type == kind
    assert f"o.v is {kind} only because of {json.dumps(odd).strip('[]')} in row 13" in notes


def test_a_few_codes_among_numbers_keep_the_column_text():
    spec, notes, _ = drafted(table("v", [f"C{n}" if n % 100 == 5 else n for n in range(500)]))
    assert spec.columns["v"].type == "STRING"
    assert 'only because of "C5" in row 6 and 4 more' in notes


def test_integers_in_quotes_are_integers_where_none_is_bare():
    exported = [{"id": "1", "count": "12", "ratio": 0.5}, {"id": "2", "count": "3", "ratio": 2}]
    assert types(drafted(exported)[0].columns) == {"id": "INT64", "count": "INT64", "ratio": "NUMERIC"}
    spec, notes, _ = drafted([{"count": 12, "code": "12"}])
    assert spec.columns["code"].type == "STRING"
    assert "its digits are in quotes" in notes
