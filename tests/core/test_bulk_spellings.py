"""Whatever is read in bulk must get the value that it would get by itself."""

from datetime import datetime, timedelta, timezone
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.decode import fixed_width, values
from headrace.spec import Column


def read(texts, column):
    found, problems = values.read_texts(pa.array(texts, pa.string()), column, "Europe/Paris")
    return found.to_pylist(), sorted((row, problem) for rows, problem in problems for row in rows.tolist())


def assert_same_by_itself(texts, **column):
    def nothing(texts, _):
        return pa.nulls(len(texts), pa.string())

    with (
        mock.patch.object(values, "matching", nothing),
        mock.patch.object(fixed_width, "read", lambda texts, _: pa.nulls(len(texts), pa.int64())),
    ):
        alone = read(texts, Column(**column))
    assert read(texts, Column(**column)) == alone


def damaged(texts):
    """Half of the texts have one character changed."""
    change = st.tuples(texts, st.integers(0, 80), st.sampled_from("0123456789 ,.:-+aP?é"))
    return st.lists(
        change.map(lambda t: t[0][: t[1]] + t[2] + t[0][t[1] + 1 :] if t[1] < len(t[0]) else t[0]), max_size=20
    )


NUMBERS = st.from_regex(
    r"-?[$€]?-?([0-9]{1,20}|9223372036854775(7|8)[0-9]{2}|[0-9]{1,3}([,.][0-9]{3}){1,3})([.,][0-9]{1,9}(5|49|50|999[0-9]{0,12})?)?",
    fullmatch=True,
)


@settings(max_examples=40)
@given(damaged(NUMBERS))
def test_numbers(texts):
    for kind in ("INT64", "NUMERIC", "FLOAT64"):
        for style in (None, "decimal_point", "decimal_comma"):
            assert_same_by_itself(texts, type=kind, format=style)
    for unit in ("epoch_s", "epoch_ms", "epoch_us"):
        assert_same_by_itself(texts, type="TIMESTAMP", format=unit)


ZONES = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
MOMENTS = st.datetimes(datetime(1000, 1, 2), datetime(9999, 12, 30), timezones=ZONES)


@pytest.mark.parametrize(
    "pattern",
    [
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M %p",
        "%Y%m%d%H%M%S%f",
        "%d/%b/%Y:%H:%M:%S %z",
        "%Y-%m-%dT%H:%M:%S.%f%z",
        "%Y-%m",
        "%Y %I",
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_times_by_a_pattern(pattern, data):
    texts = data.draw(damaged(MOMENTS.map(lambda moment: moment.strftime(pattern))))
    assert_same_by_itself([*texts, None], type="TIMESTAMP", format=pattern)


@settings(max_examples=40)
@given(damaged(MOMENTS.map(lambda moment: moment.strftime("%Y-%m-%d %H:%M:%S.%f UTC"))))
def test_times_as_bigquery_exports_them(texts):
    assert_same_by_itself(
        [*texts, "2024-03-05 UTC", "2024-03-05 10:00 UTC", "2024-03-05 10:00:00+01 UTC"], type="TIMESTAMP"
    )


def test_the_usual_patterns_are_read_in_bulk():
    texts = pa.array(["29/02/2024 23:59:07", "30/02/2024 00:00:00", "1/2/2024 00:00:00"])
    assert fixed_width.read(texts, "%d/%m/%Y %H:%M:%S").to_pylist() == [1_709_251_147_000_000, None, None]
