"""What each type accepts, exactly."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.display import plain
from tests.support.decoding import outcomes


def read(column, tokens, extra=""):
    found = outcomes(f"{extra}\ncolumns:\n  v: {column}", [b'{"v": %s}' % token.encode() for token in tokens])
    return [row["v"] if isinstance(row, dict) else Rejected(row) for row in found]


class Rejected:
    def __init__(self, reason):
        self.reason = reason

    def __eq__(self, other):
        return isinstance(other, Rejected) and other.reason in self.reason

    def __repr__(self):
        return f"Rejected({self.reason!r})"


CASES = {
    "INT64": {
        "9007199254740993": 2**53 + 1,
        "9223372036854775807": 2**63 - 1,
        "-9223372036854775808": -(2**63),
        "9223372036854775808": Rejected("v: outside the range"),
        '"17850.0"': 17850,
        '" 007 "': 7,
        "1e3": 1000,
        '"1,234,567"': 1234567,
        '"1,234"': Rejected("ambiguous number; set format: decimal_point"),
        "1.7": Rejected("not a whole number"),
        '"0x10"': Rejected("not a number"),
        '"1_000"': Rejected("not a number"),
        '"1e999999"': Rejected("outside the range"),
        "true": Rejected("not a number"),
        "[1]": Rejected("expected INT64, got a list"),
        '""': None,
    },
    "NUMERIC": {
        "19.99": "19.99",
        '"19.99"': "19.99",
        "12345678901234567890123456789.123456789": "12345678901234567890123456789.123456789",
        "0.0000000015": "0.000000002",
        "-0.0000000015": "-0.000000002",
        "0.0000000014": "0.000000001",
        "1e29": Rejected("outside the range"),
        "99999999999999999999999999999.9999999999": Rejected("outside the range"),
        '"$1,234.50"': "1234.5",
        '"1.234,50"': "1234.5",
        '"(12,5)"': "-12.5",
    },
    "{type: NUMERIC, format: decimal_comma}": {'"1,234"': "1.234", '"1.234"': "1234", "1.234": "1.234"},
    "{type: NUMERIC, format: decimal_point}": {'"1,234"': "1234", '"1,5"': Rejected("not a number in the format")},
    "FLOAT64": {
        "0.1": 0.1,
        "1e308": 1e308,
        "1e999": Rejected("outside the range"),
        "NaN": Rejected("not valid JSON"),
        "Infinity": Rejected("not valid JSON"),
        '"NaN"': Rejected("not a number"),
        '"-inf"': Rejected("not a number"),
    },
    "BOOL": {"true": True, '"FALSE"': False, '"yes"': True, "0": False, "2": Rejected("not a BOOL")},
    "STRING": {'""': "", '" a\\n\\u00e9\\""': ' a\né"', "1.50": "1.50", '"null"': "null", "{}": Rejected("an object")},
    "BYTES": {'"aGk="': "aGk=", '"_w"': "/w==", '"a b"': Rejected("not base64"), "1234": Rejected("base64")},
    "JSON": {'{"a":\n [1, null]}': {"a": [1, None]}, '"x"': "x", "null": None, "[1e999]": Rejected("BigQuery's JSON")},
    "DATE": {
        '"2024-02-29"': "2024-02-29",
        '"2023-02-29"': Rejected("not a real date"),
        '"25/03/2024"': "2024-03-25",
        '"March 4, 2024"': "2024-03-04",
        '"03/04/2024"': Rejected("ambiguous date; set format"),
        '"2024-03-04 10:00"': Rejected("no time of day"),
    },
    "{type: DATE, format: '%d/%m/%Y'}": {'"03/04/2024"': "2024-04-03", '"2024-04-03"': Rejected("in the format")},
    "DATETIME": {'"2024-03-04T10:00:00"': "2024-03-04T10:00:00", '"2024-03-04T10:00:00Z"': Rejected("no offset")},
    "TIMESTAMP": {
        '"2024-01-15T10:00:00Z"': "2024-01-15T10:00:00Z",
        '"2024-01-15 15:30:00+05:30"': "2024-01-15T10:00:00Z",
        '"2024-01-15 10:00:00.000Z"': "2024-01-15T10:00:00Z",
        '"2024-01-15T15:30:00.123456+05:30"': "2024-01-15T10:00:00.123456Z",
        '"2024-01-15T10:00:00.123456789Z"': "2024-01-15T10:00:00.123456Z",
        '"2024-01-15 10:00:00 UTC"': "2024-01-15T10:00:00Z",
        '"1/15/2024 10:00 PM"': "2024-01-15T22:00:00Z",
        '"2024-02-30T10:00:00Z"': Rejected("v: not a real date"),
        '"0001-01-01T00:00:00Z"': "0001-01-01T00:00:00Z",
        '"0001-01-01T00:00:00+01:00"': Rejected("outside the years"),
        '"9999-12-31T23:59:59.999999Z"': "9999-12-31T23:59:59.999999Z",
        "1705312800": Rejected("set format: epoch_s"),
    },
    "{type: TIMESTAMP, format: epoch_s}": {
        "1705312800": "2024-01-15T10:00:00Z",
        "1705312800.5": "2024-01-15T10:00:00.500000Z",
        "-1": "1969-12-31T23:59:59Z",
        "1705312800000": Rejected("outside the years"),
        "1e30": Rejected("outside the years"),
    },
}


@pytest.mark.parametrize("column", CASES)
def test_each_spelling_gives_its_value_or_its_reason_whatever_its_neighbours(column):
    tokens, expected = list(CASES[column]), list(CASES[column].values())
    assert read(column, tokens) == expected
    assert [read(column, [token])[0] for token in tokens] == expected


def test_nulls_apply_to_every_type():
    assert read("INT64", ['"N/A"', "-999", "5"], "nulls: [N/A, -999]") == [None, None, 5]
    assert read("STRING", ['"N/A"', '""'], "nulls: [N/A]") == [None, ""]


@given(
    st.lists(
        st.datetimes(datetime(1, 1, 3), datetime(9999, 12, 29))
        | st.datetimes(datetime(2024, 3, 9), datetime(2024, 3, 11)),
        max_size=20,
    ),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"]),
)
def test_a_time_without_an_offset_is_read_as_zoneinfo_reads_it(walls, zone):
    expected = [plain(wall.replace(tzinfo=ZoneInfo(zone), fold=0).astimezone(UTC)) for wall in walls]
    assert read("TIMESTAMP", [json.dumps(wall.isoformat()) for wall in walls], f"timezone: {zone}") == expected


def test_repeated_and_skipped_times_take_the_offset_from_before_the_change():
    tokens = ['"2024-11-03 01:30:00"', '"2024-03-10 02:30:00"']
    assert read("TIMESTAMP", tokens, "timezone: America/New_York") == ["2024-11-03T05:30:00Z", "2024-03-10T07:30:00Z"]


@given(st.lists(st.integers(-(10**38) + 1, 10**38 - 1), max_size=10))
def test_every_numeric_survives(billionths):
    numbers = [Decimal(f"{value}e-9") for value in billionths]
    assert list(map(Decimal, read("NUMERIC", [f"{number:f}" for number in numbers]))) == numbers
