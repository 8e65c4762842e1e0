import pytest

from headrace.errors import UsageError
from headrace.plan import identity
from headrace.spec import parse_spec

BASE = "name: trips\ncolumns:\n  id: STRING\n  at: TIMESTAMP\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (BASE + "  shape: GEOGRAPHY", "columns.shape.type: expected 'STRING', .* got 'GEOGRAPHY'"),
        (BASE + "  n: {type: INT64, requried: true}", "columns.n.requried: unknown key; did you mean required"),
        (BASE + "  n: {type: INT64, required: maybe}", "columns.n.required: expected a valid boolean"),
        (BASE + "  ID: INT64", "'id' is named twice"),
        (BASE + "  id: INT64", "line 5: .*'id' is given twice"),
        (BASE + "  event_date: DATE", "columns.event_date: Headrace uses"),
        (BASE + "  unit price: NUMERIC", "cannot name a BigQuery column"),
        (BASE + "  r: RECORD", "columns.r: a RECORD needs `fields`"),
        (BASE + "  d: {type: DATE, format: dd/mm/yyyy}", "columns.d: expected the format"),
        (BASE + "  n: BIGNUMERIC", "columns.n.type: BIGNUMERIC is not supported. Use STRING"),
        (BASE + "  d: {type: DATE, format: '%Y %Q'}", "columns.d: expected the format"),
        (BASE + "  t: {type: TIME, format: '%Y %H'}", "columns.t: expected a strptime pattern with an hour"),
        (BASE + "  t: TIME\ntime: t", "time: t is a TIME; expected a TIMESTAMP"),
        (BASE + "  s: {type: STRING, format: json_text}", "a STRING takes no format"),
        (BASE + "key: [trip]", r"key: expected one of the columns \(id, at\); got 'trip'"),
        (BASE + "time: id", "time: id is a STRING; expected a TIMESTAMP"),
        (BASE + "timezone: Mars", "timezone: expected a time zone name"),
        (BASE + "keep: newest", "keep: expected first, last or"),
        (BASE + "stream: {window: 5}", "stream.window: expected a duration"),
        (BASE + "checks: {max_rejected: 5}", "checks.max_rejected: expected less than or equal to 1"),
        (BASE + "reports: {trips_daily: SELECT 1}", "reports.trips_daily: the pipeline has a table"),
        (BASE + "colour: red", "colour: unknown key"),
        ("name: trips", "columns: missing"),
        ("- a", "expected keys such as"),
        ("name: [", "not valid YAML"),
    ],
)
def test_a_mistake_is_reported_with_its_key_and_what_was_expected(text, complaint):
    with pytest.raises(UsageError, match=complaint):
        parse_spec(text)


def test_words_that_yaml_would_retype_stay_text():
    spec = parse_spec(BASE + "  no: {type: int64, from: 007}\nnulls: [NULL, null, 1.0]\nrules:\n")
    assert (spec.columns["no"].sources, spec.nulls, spec.rules) == (["007"], ["NULL", "null", "1.0"], {})


@pytest.mark.parametrize(
    ("before", "after", "refused"),
    [
        ("key: id", "key: [id, at]", True),
        ("time: at", "time: at\ntimezone: Asia/Tokyo", True),
        ("  t: DATE\ntime: t", "  t: {type: DATE, format: '%d/%m/%Y'}\ntime: t", True),
        ("  t: DATE\ntime: t", "  t: {type: DATE, from: [new, t]}\ntime: t", True),
        ("  t: DATE\ntime: t", "  t: {type: DATE, from: [t, new]}\ntime: t", False),
        ("  t: {type: DATE, from: [t, new]}\ntime: t", "  t: DATE\ntime: t", True),
        (
            "  a: DATE\n  t: {type: DATE, expr: a}\ntime: t",
            "  a: {type: DATE, from: b}\n  t: {type: DATE, expr: a}\ntime: t",
            True,
        ),
        ("key: id", "  n: INT64\nkey: id\nkeep: {latest: at}\nnulls: [N/A]", False),
    ],
)
def test_which_changes_need_every_day_rebuilt(before, after, refused):
    old = identity.identity_of(parse_spec(BASE + before))
    assert bool(list(identity.changes(old, parse_spec(BASE + after)))) == refused
