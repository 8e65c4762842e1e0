from datetime import UTC, date, datetime, timedelta

import pytest

from headrace.archive.epoch import Archive
from headrace.errors import UsageError
from headrace.replay.retention import expiry
from tests.support import decoding

pytestmark = pytest.mark.long

SPEC = """
name: sales
key: [id]
time: at
keep: {latest: v}
subject: who
retention: {archive: 30d}
columns: {id: STRING, at: TIMESTAMP, v: INT64, price: NUMERIC, who: STRING, extra: JSON}
rules: {v is positive: v > 0}
checks: {sql: {nothing huge: 'SELECT id FROM sales_daily WHERE event_date = @run_date AND price > 100'}}
reports:
  takings:
    lookback: 1d
    sql: SELECT SUM(price) AS total FROM sales_daily WHERE event_date IN (@run_date, @run_date - 1)
"""
FIRST, SECOND = date(2024, 3, 1), date(2024, 3, 2)
ROWS = "SELECT id, v, price, extra FROM sales ORDER BY id"


def sale(id, day=FIRST, v=1, price=1, who="someone"):
    return {
        "id": id,
        "at": f"{day}T20:00:00Z",
        "v": v,
        "price": price,
        "who": who,
        "extra": {"a": [v]},
        "raw": f"raw-{id}",
    }


def arrive(p, days_ago, first_id, *events):
    decoding.archive(p, events, first_id, START - timedelta(days=days_ago))


START = datetime.now(UTC)


def counts(day):
    return day.raw, day.kept, day.duplicates, day.rejected


@pytest.fixture
def sealed(site):
    """The first day has lost its oldest messages, and the second none."""
    p = site(SPEC)
    arrive(p, 40, 0, sale("a", v=2), sale("a"), sale("b", price=2.5), sale("bad", v=0))
    arrive(p, 20, 10, sale("c", who="leaving"), sale("d", SECOND))
    p.pipeline.replay(all=True)
    p.before = p.query(ROWS)
    p.tidied = p.pipeline.tidy()
    return p


def test_a_sealed_day_keeps_its_rows_and_counts_and_takes_later_arrivals(sealed):
    p = sealed
    assert (p.tidied.days_sealed, p.tidied.messages_expired) == (1, 4)
    assert [(day.status, counts(day)) for day in p.pipeline.status().days] == [
        ("sealed", (5, 3, 1, 1)),
        ("published", (1, 1, 0, 0)),
    ]
    assert p.query(ROWS) == p.before and p.query("SELECT preview FROM sales_rejected") == [{"preview": None}]
    audit = p.pipeline.audit(FIRST)
    assert audit.sealed and audit.adds_up and counts(audit) == (5, 3, 1, 1)
    assert [copy.outcome for copy in p.pipeline.trace(FIRST, "TRUE")] == ["kept"]
    assert counts(p.pipeline.replay(FIRST)[0]) == (5, 3, 1, 1) and p.pipeline.status().pending == []

    arrive(p, 40, 0, sale("a", v=2), sale("a"))  # These two are delivered again.
    arrive(p, 0, 20, sale("a"), sale("b", v=5, price=7), sale("e"))
    assert [(day.date, counts(day)) for day in p.pipeline.replay(pending=True)] == [
        (FIRST, (8, 4, 3, 1)),
        (SECOND, (1, 1, 0, 0)),
    ]
    assert [(row["id"], row["v"]) for row in p.query(ROWS)] == [("a", 2), ("b", 5), ("c", 1), ("d", 1), ("e", 1)]
    assert p.query("SELECT total FROM takings ORDER BY event_date") == [{"total": "10"}, {"total": "11"}]
    assert p.pipeline.audit(FIRST).adds_up and counts(p.pipeline.replay(FIRST)[0]) == (8, 4, 3, 1)
    p.stop()
    assert p.holders("raw-bad") == [] and p.holders("raw-c")


def test_a_changed_spec_leaves_it_alone_and_a_replacement_is_refused(sealed):
    p = sealed
    p.write_spec(SPEC + "where: id != 'a'")
    assert p.pipeline.status().pending == [SECOND]
    for options in {"date": FIRST}, {}:
        with pytest.raises(UsageError, match="2024-03-01, which is sealed"):
            p.pipeline.load(p.write("new.jsonl", [sale("z")]), replace=True, **options)
    p.pipeline.replay(all=True)
    assert p.query(ROWS) == p.before


@pytest.mark.parametrize("erasing", [False, True])
def test_a_column_that_leaves_the_spec_and_comes_back_still_has_its_values(sealed, erasing):
    p = sealed
    p.write_spec(SPEC.replace(", extra: JSON", ""))
    if erasing:
        p.pipeline.erase(["leaving"])
    else:
        arrive(p, 0, 20, sale("c", v=5))
    p.pipeline.replay(pending=True)
    p.write_spec(SPEC)
    assert "Fill them in, except on sealed days" in p.run("up").stderr
    p.pipeline.replay(pending=True)
    newer = [] if erasing else [{"id": "c", "v": 5, "price": "1", "extra": None}]
    assert p.query(ROWS) == [*p.before[:2], *newer, p.before[3]]


def test_a_new_epoch_keeps_removed_columns_and_drops_a_records_field_only_when_forced(site):
    spec = SPEC.replace("extra: JSON", "extra: JSON, raw: STRING, cart: {type: RECORD, fields: {n: INT64, to: STRING}}")
    p = site(spec)
    arrive(p, 40, 0, sale("a") | {"cart": {"n": 1, "to": "York"}})
    p.pipeline.replay(all=True)
    p.pipeline.tidy()
    p.write_spec(spec.replace(" raw: STRING,", "").replace(", to: STRING", ""))
    assert "no longer has cart.to, and 1 sealed day" in p.call("replay", "--all", status=2).stderr
    assert p.query("SELECT raw, cart FROM sales_daily") == [{"raw": "raw-a", "cart": {"n": 1, "to": "York"}}]
    p.call("replay", "--all", "--force")
    assert p.query("SELECT raw, cart FROM sales_daily") == [{"raw": "raw-a", "cart": {"n": 1}}]


def test_a_new_epoch_carries_it_over_and_stops_only_on_a_value_that_cannot_be_cast(sealed):
    p = sealed
    arrive(p, 0, 20, sale("e"))
    p.pipeline.replay(pending=True)
    arrive(p, 0, 30, sale("f"))
    p.write_spec(SPEC.replace("price: NUMERIC", "price: INT64"))
    with pytest.raises(UsageError, match=r"columns\.price: the sealed day 2024-03-01 has a NUMERIC"):
        p.pipeline.replay(all=True)
    p.write_spec(
        SPEC.replace("price: NUMERIC", "price: FLOAT64").replace("JSON", "JSON, more: BOOL") + "timezone: Asia/Tokyo"
    )
    assert [day.status for day in p.pipeline.replay(all=True, dry_run=True)] == ["planned"] * 3
    assert [day.status for day in p.pipeline.replay(all=True)] == ["published"] * 3
    found = [
        tuple(row.values()) for row in p.query("SELECT id, price, EXTRACT(DAY FROM event_date) FROM sales ORDER BY id")
    ]
    assert found == [("a", 1, 1), ("b", 2.5, 1), ("c", 1, 1), ("d", 1, 3), ("e", 1, 1), ("f", 1, 2)]
    status = p.pipeline.status()
    assert (status.sealed, status.pending, counts(status.days[0])) == ([FIRST], [], (6, 4, 1, 1))
    assert p.pipeline.audit(FIRST).adds_up and len(p.pipeline.trace(FIRST, "TRUE")) == 2


def test_erasure_finds_rows_whose_messages_have_expired(sealed):
    p = sealed
    done = p.pipeline.erase(["someone", "leaving"])
    assert (done.records, done.rows, p.query(ROWS)) == (2, 4, [])
    assert p.pipeline.audit(FIRST).adds_up and p.pipeline.status().pending == []
    p.stop()
    assert p.holders("leaving") == p.holders("someone") == []


def test_rows_deleted_from_a_sealed_day_hold_it(sealed):
    sealed.query("DELETE FROM sales_daily WHERE id = 'b'")
    assert not sealed.pipeline.audit(FIRST).adds_up
    assert sealed.pipeline.replay(FIRST)[0].failed_checks == ["archive_shrank"]


def test_nothing_of_a_pending_or_held_day_expires_and_loads_expire_with_their_files(site, monkeypatch):
    p = site(SPEC)
    p.pipeline.load(p.write("old.jsonl", [sale("old", date(2024, 3, 9))]))
    p.pipeline.load(p.write("new.jsonl", [sale("new", date(2024, 3, 9))]), replace=True)
    p.pipeline.load(p.write("held.jsonl", [sale("huge", SECOND, price=500)]))
    arrive(p, 40, 0, sale("a"))
    monkeypatch.setattr(expiry, "now", lambda: START + timedelta(days=31))
    tidied = p.call("tidy")
    assert "Nothing has expired of 2024-03-01, 2024-03-02" in tidied.stderr
    assert [tidied.value[key] for key in ("days_sealed", "messages_expired", "files_expired", "days_spared")] == [
        1,
        2,
        2,
        2,
    ]
    assert p.holders("raw-old") == p.holders("raw-new") == [] and p.holders("raw-a") and len(p.holders("raw-huge")) == 2
    assert counts(p.pipeline.load(p.folder / "new.jsonl")[0]) == (1, 1, 0, 0)
    assert "does not count" not in p.call("load", "new.jsonl").stderr


def test_a_tidy_that_stops_after_sealing_loses_and_doubles_nothing(site, monkeypatch):
    p = site(SPEC)
    arrive(p, 40, 0, sale("a"), sale("a"), sale("bad", v=0))
    p.pipeline.replay(FIRST)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Archive, "rewrite", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt))
        p.pipeline.tidy()
    assert counts(p.pipeline.replay(pending=True)[0]) == (3, 1, 1, 1)
    p.stop()
    assert p.holders("raw-") == []


def test_rows_past_their_retention_go_and_their_day_is_never_pending(site):
    old, recent = START.date() - timedelta(days=11), START.date() - timedelta(days=10)
    p = site(SPEC)
    p.publish([sale("a", old, price=5), sale("bad", old, v=0), sale("b", recent)])
    p.pipeline.consume(until_idle=True)
    p.pipeline.replay(pending=True)
    p.write_spec(SPEC.replace("archive: 30d", "tables: 10d"))
    assert p.pipeline.tidy().days_expired == 1
    p.publish([sale("late", old)])
    p.pipeline.consume(until_idle=True)
    assert p.pipeline.replay(pending=True) == []
    assert [row["id"] for row in p.query(ROWS)] == ["b"] and p.query("SELECT * FROM sales_rejected") == []
    assert p.query("SELECT total FROM takings") == [{"total": "6"}]
    assert [day.status for day in p.pipeline.status().days] == ["expired", "published"]
    assert p.pipeline.audit(old).expired
    p.write_spec(SPEC.replace("archive: 30d", "tables: 10d").replace("key: [id]", "key: [id, v]"))
    assert [(day.date, day.status) for day in p.pipeline.replay(all=True)] == [(recent, "published")]
    p.write_spec(SPEC.replace("key: [id]", "key: [id, v]"))
    p.pipeline.replay(pending=True)
    assert [row["id"] for row in p.query(ROWS)] == ["a", "b", "late"]


def test_purged_letters_stay_in_the_archive(site):
    p = site(SPEC)
    p.publish([sale("a", v=0), sale("b", price="dear")])
    p.pipeline.consume(until_idle=True)
    assert p.call("dead-letters", "purge", "--reason", "POSITIVE").value == {"purged": 1}
    assert [letter.reason for letter in p.pipeline.dead_letters()] == ["price: not a number"]
    assert p.pipeline.purge().purged == 1 and p.pipeline.dead_letters() == []
    assert p.pipeline.replay(FIRST)[0].rejected == 2


def test_a_sealed_day_that_looked_back_does_not_stay_pending_once_no_report_does(site):
    p = site(SPEC)
    arrive(p, 40, 0, sale("a"), sale("b", SECOND, price=2))
    p.pipeline.replay(pending=True)
    assert p.pipeline.status().sealed == [FIRST, SECOND]
    p.write_spec(SPEC.replace("    lookback: 1d\n", "").replace(", @run_date - 1", ""))
    arrive(p, 1, 10, sale("c"))
    assert [day.date for day in p.pipeline.replay(pending=True)] == [FIRST, SECOND]
    assert p.pipeline.status().pending == []
    assert [row["total"] for row in p.query("SELECT total FROM takings ORDER BY event_date")] == ["2", "2"]
