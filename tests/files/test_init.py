import json
import random

import pytest

from headrace import limits
from headrace.display import plain
from headrace.errors import UsageError
from headrace.producer.infer.draft import draft_spec
from headrace.producer.infer.naming import pipeline_name
from headrace.producer.infer.preview import checked_decoder, preview
from headrace.spec import parse_spec
from tests.files.support import batches
from tests.support.project import SHARED, needs_shared_data


def drafted(content, name="sample.csv", **options):
    """The spec, its notes, and what it makes of its own sample, which it must read whole."""
    if isinstance(content, list):
        content, name = "".join(json.dumps(event) + "\n" for event in content), "sample.jsonl"
    found = batches(content, name, **options)
    draft = draft_spec(found, name)
    spec = parse_spec(draft.text)
    result = preview(spec, checked_decoder(spec), found, name, 10)
    assert result.reasons == {}, draft.text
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
        ("2024.csv", "events_2024"),
        ("google.csv", "events_google"),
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
    draft = draft_spec(batches('{"n":1}\nnonsense\n[1]\n', "a.jsonl"), "a.jsonl")
    assert parse_spec(draft.text).columns["n"].type == "INT64"
    assert "Rows that no spec can read: 2" in draft.text
    with pytest.raises(UsageError, match="no events"):
        draft_spec(batches("a,b\n"), "a.csv")


@pytest.mark.parametrize("seed", range(15))
def test_any_sample_is_read_by_its_own_spec(seed):
    rng = random.Random(seed)
    plain_values = [1, 2.5, 2**70, True, None, "", " ", "N/A", "NA", "x", "1,234", "1.000", "12,5", "7", "03/04/2024"]
    plain_values += ["25/03/2024", "03/25/2024", "2024-03-04", "0001-01-01T00:00:00+14:00", 1_700_000_000, "4-Mar-24"]
    choices = [*plain_values, [], {}, [1], ["", "1"], [{"a": "N/A"}, {"a": 1}], {"time": "2024-03-04"}]
    pools = {name: rng.sample(choices, rng.randint(1, 3)) for name in ["id", "time", "price", "a: b", "#\n", *"cdefg"]}
    result = drafted([{name: rng.choice(pool) for name, pool in pools.items()} for _ in range(rng.randint(1, 12))])[2]
    assert result.kept > 0
    assert result.unnamed_fields == []


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "kept", "columns"),
    [
        ("hurricanes.csv", 8, 13),
        ("vgsales.csv", 16_598, 11),
        ("retail_2010-12-01.csv", 3_064, 8),
        ("taxi_trips_2019-03.csv", 6_500, 21),
        ("taxi_zone_lookup.csv", 265, 4),
        ("earthquakes_2020-07.geojson", 3_236, 5),
    ],
)
def test_public_files_need_no_edits(name, kept, columns):
    spec, _, result = drafted((SHARED / "data" / name).read_bytes(), name, records="features")
    assert (result.kept, len(spec.columns)) == (kept, columns)
