import json

import pytest

from headrace.errors import UsageError
from headrace.files.inspection.first_batch import refuse_ambiguous
from headrace.spec import parse_spec
from tests.files.support import avro, batches, checked


def judge(columns, text, name="a.csv"):
    refuse_ambiguous(parse_spec(f"name: sales\ncolumns: {columns}"), batches(text, name)[0], name)


def judge_values(column, values):
    judge(f"{{v: {column}}}", "".join(json.dumps({"v": value}) + "\n" for value in values), "a.jsonl")


@pytest.mark.parametrize(
    ("kind", "values", "value", "settings"),
    [
        ("DATE", ["03/04/2024"], "03/04/2024", "format: '%d/%m/%Y' or format: '%m/%d/%Y'"),
        ("DATE", ["25/03/2024"] * 50 + ["03/04/2024"], "03/04/2024", "format: '%d/%m/%Y'"),
        ("DATE", ["25/03/2024", "03/25/2024"] * 9, "25/03/2024", "format: '%d/%m/%Y' or format: '%m/%d/%Y'"),
        ("DATE", ["03.25.2024", "03.04.2024"], "03.04.2024", "format: '%m.%d.%Y'"),
        ("DATE", ["4-Mar-24", "5-Apr-24"], "4-Mar-24", "format: '%d-%b-%y'"),
        ("DATE", ["20240304"], "20240304", "format: '%Y%m%d'"),
        ("TIMESTAMP", ["3/4/2024 1:05 PM", "3/25/2024 11:05 AM"], "3/4/2024 1:05 PM", "format: '%m/%d/%Y %I:%M %p'"),
        ("TIMESTAMP", [1_700_000_000_000] * 9, "1700000000000", "format: epoch_ms"),
        ("TIMESTAMP", [1_700_000_000 * 10**9] * 9, "1700000000000000000", "format: epoch_ns"),
        ("DATE", [19_787, 20_500], "19787", "format: epoch_days"),
        ("DATE", [-3_000], "-3000", "format: epoch_days"),
        ("INT64", ["1,234", "12"], "1,234", "format: decimal_point or format: decimal_comma"),
        ("INT64", ["1.000", "12"], "1.000", "format: decimal_point or format: decimal_comma"),
        ("NUMERIC", ["1,234", "2,345", *["9.50"] * 50], "1,234", "format: decimal_point"),
        ("NUMERIC", ["12,5"] * 50 + ["1.234"], "1.234", "format: decimal_comma"),
    ],
)
def test_the_value_the_column_and_the_setting_are_named(kind, values, value, settings):
    with pytest.raises(UsageError) as refusal:
        judge_values(kind, values)
    assert f"{value!r} in the column v is ambiguous" in str(refusal.value)
    assert str(refusal.value).endswith(f"give that column {settings}")


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("DATE", ["2024-03-04"] * 20 + ["03/04/2024"]),
        ("DATE", ["2024-03-04"] * 200 + ["03/04/2024", "05/04/2024", 7, 8]),
        ("DATE", ["25/03/2024", "04/04/2024"]),
        ("DATE", ["03.04.2024", "05.04.2024"]),
        ("{type: DATE, format: '%d/%m/%Y'}", ["03/04/2024"]),
        ("NUMERIC", ["9.50"] * 20 + ["1,234"]),
        ("NUMERIC", ["1.234", "2.345", "12"]),
        ("NUMERIC", ["1,234.50", "1.234"]),
        ("NUMERIC", ["12,5", 1.234]),
        ("{type: NUMERIC, format: decimal_comma}", ["1,234"]),
        ("INT64", ["1.000", "12.000"]),
        ("STRING", ["1,234", "03/04/2024"]),
        ("INT64", [None, "", {"a": 1}, "many"]),
    ],
)
def test_a_clear_column_and_a_lone_odd_value_pass(column, values):
    assert judge_values(column, values) is None


def test_decimal_commas_in_one_column_put_points_in_another_in_doubt():
    with pytest.raises(UsageError, match=r"'1\.200' in the column weight"):
        judge("{price: NUMERIC, weight: FLOAT64}", "price;weight\n1,5;1.200\n2,5;3\n")


def test_nested_repeated_and_renamed_columns_are_judged():
    columns = "{lines: {type: RECORD, repeated: true, fields: {due: {type: DATE, from: by}}}}"
    with pytest.raises(UsageError, match=r"column lines\.due"):
        judge(columns, '{"lines":[{"by":"03/04/2024"}]}\nnot json\n', "a.jsonl")


def test_a_spreadsheets_day_count_is_not_offered_an_epoch():
    with pytest.raises(UsageError, match=r"'45355\.43' in the column v .* count of days.* Export it"):
        judge_values("TIMESTAMP", ["45355.43"])


def test_a_respelled_name_does_not_leave_its_column_null():
    with pytest.raises(UsageError, match=r"from: \['unit_price', 'Unit Price'\]"):
        judge("{id: INT64, unit_price: NUMERIC}", "id,Unit Price\n1,2\n")
    assert (
        judge("{id: INT64, unit_price: {type: NUMERIC, from: [unit_price, Unit Price]}}", "id,Unit Price\n1,2\n")
        is None
    )


def test_a_table_without_its_header_is_refused():
    with pytest.raises(UsageError, match=r"none of the spec's columns: its fields are '1', 'Ann'"):
        judge("{id: INT64, name: STRING}", "1,Ann\n2,Bob\n3,Cy\n")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("id,Unit Price,Ref.\n1,2,3\n", "a.csv"),
        ("id,Unit.Price,a.b.c\n1,2,3\n", "a.csv"),
        ("id,Unit Price,\n1,2,\n1,2,x\n", "a.csv"),
        ('{"id":"1","Unit Price":"2","Ref.":"3"}\n', "a.jsonl"),
        (avro({"id": "long", "UnitPrice": "double"}, [{"id": 1, "UnitPrice": 2}]), "a.avro"),
    ],
    ids=range(5),
)
def test_no_other_field_turns_off_the_check_of_names(text, name):
    with pytest.raises(UsageError, match="the column unit_price would be null"):
        judge("{id: INT64, unit_price: NUMERIC}", text, name)


def test_a_short_table_without_its_header_is_refused_with_the_flag():
    with pytest.raises(UsageError, match="--header-row 0"):
        judge("{id: INT64, name: STRING}", "1,Ann\n2,Bob\n")


def test_the_records_of_a_split_file_are_looked_at_too():
    with pytest.raises(UsageError, match="decimal_comma"):
        checked("{n: NUMERIC}\nmessage: {split: all}", '{"all": [{"n": "12,5"}, {"n": "1.234"}]}\n' * 2)
