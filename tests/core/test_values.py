"""What each type accepts, exactly."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.display import cell, dumps, plain
from headrace.spec import zones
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
        "NaN": Rejected("under `nulls`"),
        "Infinity": Rejected("under `nulls`"),
        '"NaN"': Rejected("not a number"),
        '"-inf"': Rejected("not a number"),
    },
    "BOOL": {"true": True, '"FALSE"': False, '"yes"': True, "0": False, "2": Rejected("not a BOOL")},
    "STRING": {'""': "", '" a\\n\\u00e9\\""': ' a\né"', "1.50": "1.50", '"null"': "null", "{}": Rejected("an object")},
    "BYTES": {'"aGk="': "aGk=", '"_w"': "/w==", '"a b"': Rejected("not base64"), "1234": Rejected("base64")},
    "JSON": {
        '{"a":\n [1, null]}': {"a": [1, None]},
        '"x"': "x",
        '" "': " ",
        '""': "",
        "null": None,
        "[1e999]": Rejected("BigQuery's JSON"),
        "9" * 310: Rejected("BigQuery's JSON"),
        '{"a": -1%s.5, "a": 1}' % ("0" * 5_000): Rejected("BigQuery's JSON"),
        "9" * 308: int("9" * 308),
        '["1e999", "\\" 1e999"]': ["1e999", '" 1e999'],
        '"\\udc00"': "\ufffd",
    },
    "{type: JSON, repeated: true}": {'["", " ", 1]': ["", " ", 1], '""': []},
    "{type: JSON, format: json_text, required: true}": {
        '" {\\"w\\": 3} "': {"w": 3},
        '{"w": 3}': {"w": 3},
        '"\\"3\\""': "3",
        '"null"': Rejected("required"),
        '""': Rejected("required"),
        '"{w: 3}"': Rejected("v: the text is not valid JSON"),
        '"[1e999]"': Rejected("BigQuery's JSON"),
        '"%s"' % ("[" * 101 + "]" * 101): Rejected("100 levels"),
    },
    "{type: JSON, format: json_text, repeated: true}": {'"[\\"1\\"]"': ["1"], '["1", "[]"]': [1, []]},
    "{type: RECORD, format: json_text, fields: {w: INT64}}": {
        '"{\\"w\\": 3}"': {"w": 3},
        '"[3]"': Rejected("expected an object"),
        '"{\\"w\\": 3.5}"': Rejected("v.w: not a whole number"),
    },
    "{type: INT64, repeated: true}": {'["x", 1.5]': Rejected("not a number"), '[1.5, "x"]': Rejected("not a whole")},
    "TIME": {
        '"10:05"': "10:05:00",
        '"23:59:59.9999999"': "23:59:59.999999",
        '"00:00:01.5"': "00:00:01.500000",
        '"12:05 am"': "00:05:00",
        '"9:05:07PM"': "21:05:07",
        '"24:00"': Rejected("not a real time of day"),
        '"10:05Z"': Rejected("a TIME has no offset"),
        '"2024-03-05 10:05"': Rejected("not a real time of day"),
        "1005": Rejected("set format"),
    },
    "{type: TIME, format: '%H%M'}": {'"0905"': "09:05:00", '"09:05"': Rejected("in the format")},
    "{type: TIME, format: epoch_ms}": {
        "36000001": "10:00:00.001000",
        "86400000": Rejected("one day"),
        "-1": Rejected("one day"),
    },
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
        "1705312800000": Rejected("set format: epoch_ms"),
        "1705312800000000000": Rejected("set format: epoch_ns"),
        "19787": Rejected("set format: epoch_days"),
        "45355": Rejected("spreadsheet"),
        "20240305": Rejected("set format: '%Y%m%d'"),
        '{"_seconds": 1709632800, "_nanoseconds": 123456789}': "2024-03-05T10:00:00.123456Z",
        '{"seconds": "1709632800"}': "2024-03-05T10:00:00Z",
        '{"seconds": -1, "nanos": 500000000}': "1969-12-31T23:59:59.500000Z",
        '{"seconds": 0, "nanoseconds": 0, "type": "firestore/timestamp/1.0"}': "1970-01-01T00:00:00Z",
        '{"seconds": 1709632800000}': Rejected("outside the years"),
        '{"seconds": 1, "nanos": 1000000000}': Rejected("an object"),
        '{"minutes": 5, "seconds": 1}': Rejected("an object"),
        "{}": Rejected("an object"),
        '"Tue Mar 05 10:00:00 IST 2024"': Rejected("ambiguous time zone"),
        '"2024-03-05 10:00:00 CST"': Rejected("ambiguous time zone"),
        '"2024-03-05 10:00:00 Europe/Pariss"': Rejected("unknown or ambiguous time zone"),
        '"0044-03-15 10:00:00+00 BC"': Rejected("not a real date"),
        '"2024-03-05 9:00-9:30"': Rejected("not a real date"),
        '"Mon, 05 Mar 24 10:00:00 GMT"': Rejected("short year"),
    },
    "{type: TIMESTAMP, format: epoch_ns}": {
        "1705312800123456789": "2024-01-15T10:00:00.123456Z",
        "-1": "1969-12-31T23:59:59.999999Z",
        "253402300799999999999": "9999-12-31T23:59:59.999999Z",
        "253402300800000000000": Rejected("outside the years"),
    },
    "{type: DATE, format: epoch_days}": {
        "19787": "2024-03-05",
        "-1": "1969-12-31",
        "19787.5": Rejected("no time of day"),
        "1705312800": Rejected("outside the years"),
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


TEN_O_CLOCK = [
    "2024-03-05 11:00:00 +0100 CET",
    "2024-03-05 15:30:00.000000001 +0530 IST m=+0.000123",
    "2024-03-05 07:00:00 -0300 -03",
    "2024-03-05T11:00+01:00[Europe/Paris]",
    "2024-03-05T10:00:00Z[UTC]",
    "2024-03-05T11:00:00[Europe/Paris]",
    "2024-03-05 07:00:00 America/Argentina/Buenos_Aires",
    "2024-03-05 09:00:00 Etc/GMT+1",
    "Tue Mar 05 11:00:00 CET 2024",
    "Tue Mar  5 10:00:00 UTC 2024",
    "Tue Mar 05 11:00:00 GMT+01:00 2024",
    "Tue Mar 5 11:00:00 2024 +0100",
    "Tue Mar  5 05:00:00 2024",
    "Tue 05 Mar 2024 10:00:00 AM UTC",
    "Tue Mar 05 2024 11:00:00 GMT+0100 (Central European Standard Time)",
    "March 5, 2024 at 3:30:00\u202fPM GMT+5:30",
    "2024-03-05T11:00:00.0000000+01:00",
    "/Date(1709632800000+0100)/",
    "Tue, 5 Mar 2024 06:00:00 EDT",
    "5 Mar 2024 04:00 CST",
    "Tue, 05 Mar 2024 02:00:00 -0800 (PST)",
    "Tuesday, 05-Mar-24 10:00:00 GMT",
    "05/Mar/2024:11:00:00 +0100",
    "[05/Mar/2024:10:00:00 +0000]",
]


def test_times_as_programs_print_them_need_no_setting():
    found = read("TIMESTAMP", map(json.dumps, TEN_O_CLOCK), "timezone: America/New_York")
    assert dict(zip(TEN_O_CLOCK, found, strict=True)) == dict.fromkeys(TEN_O_CLOCK, "2024-03-05T10:00:00Z")


def test_a_zone_in_a_format_decides_the_instant():
    tokens = [f'"Thu Jan 18 02:00:00 {zone} 2024"' for zone in ("UTC", "CET", "Asia/Tokyo", "-03", "IST")]
    assert read("{type: TIMESTAMP, format: '%a %b %d %H:%M:%S %Z %Y'}", tokens, "timezone: America/New_York") == [
        "2024-01-18T02:00:00Z",
        "2024-01-18T01:00:00Z",
        "2024-01-17T17:00:00Z",
        "2024-01-18T05:00:00Z",
        Rejected("ambiguous time zone"),
    ]


PATTERNS = [
    "%c",
    "%x %X",
    "%A %d %B %Y, %I:%M %p",
    "%Y%m%d%H%M%S.%f%z",
    "%y-%j",
    "%G-W%V-%u",
    "%Y %U %a",
    "%Y %W %w %%",
]


@given(st.sampled_from(PATTERNS), st.datetimes(datetime(1000, 1, 8), datetime(9999, 12, 1)))
def test_a_format_reads_what_strptime_reads_in_the_c_locale(pattern, wall):
    text = wall.replace(tzinfo=UTC).strftime(pattern)
    expected = plain(datetime.strptime(text, pattern).replace(tzinfo=UTC))
    assert read(f"{{type: TIMESTAMP, format: '{pattern}'}}", [json.dumps(text)]) == [expected]


def test_a_count_of_days_names_the_same_date_in_any_timezone():
    zone = "timezone: America/New_York"
    assert read("{type: DATE, format: epoch_days}", ["19787"], zone) == ["2024-03-05"]
    assert read("{type: TIMESTAMP, format: epoch_days}", ["19787"], zone) == ["2024-03-05T05:00:00Z"]


def test_the_numbers_of_a_json_column_are_printed_as_they_were_sent():
    sent = '{"v": 0.1000000000000000055511, "w": [1.50, 1E2, -0, 1e-99999999999999999999, 0.1, 7, "1.50"]}'
    [value] = read("JSON", [sent])
    assert dumps(value) == cell(value) == sent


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
    expected = [plain(wall.replace(tzinfo=zones.zone(zone), fold=0).astimezone(UTC)) for wall in walls]
    assert read("TIMESTAMP", [json.dumps(wall.isoformat()) for wall in walls], f"timezone: {zone}") == expected


def test_repeated_and_skipped_times_take_the_offset_from_before_the_change():
    tokens = ['"2024-11-03 01:30:00"', '"2024-03-10 02:30:00"']
    assert read("TIMESTAMP", tokens, "timezone: America/New_York") == ["2024-11-03T05:30:00Z", "2024-03-10T07:30:00Z"]


@given(st.lists(st.integers(-(10**38) + 1, 10**38 - 1), max_size=10))
def test_every_numeric_survives(billionths):
    numbers = [Decimal(f"{value}e-9") for value in billionths]
    assert list(map(Decimal, read("NUMERIC", [f"{number:f}" for number in numbers]))) == numbers
