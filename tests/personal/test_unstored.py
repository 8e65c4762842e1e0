import hashlib

import pytest

from headrace.errors import UsageError
from headrace.spec import parse_spec

EMAIL = "ann.marker@example.com"
SPEC = """
name: signups
key: [email]
time: at
transform: check.py:check
columns:
  at: TIMESTAMP
  email: {type: STRING, store: false}
  email_hash: {type: STRING, expr: TO_HEX(SHA256(email))}
  n: INT64
where: NOT ENDS_WITH(email, '.test')
"""
CHECK = "def check(event):\n    assert event['n'] != 13, event['email']\n    return event\n"
EVENTS = [{"at": "2024-03-01T10:00:00Z", "email": EMAIL, "n": n} for n in (1, "many", 13)]
EVENTS += [{"at": "2024-03-01T10:00:00Z", "email": "someone@a.test", "n": 1}]


def all_tables(p):
    return str([p.query(f"SELECT * FROM {table.name}") for table in p.pipeline.tables()])


def test_the_value_serves_the_spec_and_shows_only_in_the_raw_data(site):
    p = site(SPEC, check_py=CHECK)
    p.publish(EVENTS)
    p.write("events.jsonl", [*EVENTS, EVENTS[0] | {"email": "b" + EMAIL}])
    commands = [
        ["consume", "--until-idle"],
        ["check", "events.jsonl"],
        ["load", "events.jsonl"],
        ["status", "--html", "s.html"],
    ]
    commands += [["replay", "--all", "--dry-run"], ["audit", "--date", "2024-03-01"]]
    printed = [vars(p.call(*command)) for command in commands]

    assert {"email_hash": hashlib.sha256(EMAIL.encode()).hexdigest()} in p.query("SELECT email_hash FROM signups")
    assert printed[2]["value"][0]["filtered"] == 2 and printed[2]["value"][0]["rejected"] == 4
    assert "marker" not in str(printed) + all_tables(p) + (p.folder / "s.html").read_text()
    assert [copy.outcome for copy in p.pipeline.trace("2024-03-01", f"email = '{EMAIL}'")].count("kept") == 1
    assert all(EMAIL.encode() in letter.data for letter in p.pipeline.dead_letters())


def test_a_column_that_was_stored_is_cleared(site):
    p = site(SPEC.replace(", store: false", ""), check_py=CHECK)
    p.publish(EVENTS)
    p.pipeline.consume(until_idle=True)
    p.pipeline.replay(pending=True)
    assert all_tables(p).count("marker") > 4
    p.write_spec(SPEC)
    p.pipeline.up()
    assert "marker" not in all_tables(p) and len(p.query("SELECT * FROM signups")) == 1
    p.stop()
    assert "warehouse.duckdb" not in p.holders("marker")


@pytest.mark.parametrize(
    "key",
    [
        "time: a",
        "keep: {latest: a}",
        "subject: b",
        "current: {by: c, latest: a}",
        "current: {by: c, latest: c, deleted: b = 1}",
    ],
)
def test_a_column_that_the_tables_need_must_be_stored(key):
    with pytest.raises(UsageError, match="needs this column in the tables"):
        parse_spec(
            f"name: abc\n{key}\ncolumns: {{a: {{type: DATE, store: no}}, b: {{type: INT64, store: no}}, c: INT64}}"
        )
