"""What makes two records one event: keys across days, repeated rows, and the two holds that ask."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from headrace.decode.sameness import spans_days
from headrace.replay.rebuild import judging
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.retention import expiry
from headrace.spec import parse_spec
from tests.replay.helpers import SPEC, archive_objects, contents, ids, replayed, sales, streamed
from tests.support.decoding import archive

pytestmark = pytest.mark.long

ALWAYS = SPEC + "unique: always\n"
LATEST = ALWAYS + "keep: {latest: amount}\n"
KEYLESS = SPEC.replace("key: [id]\n", "")
FIRST, SECOND = "2024-03-01", "2024-03-02"


def rows(p, table="sales"):
    sql = f"SELECT id, EXTRACT(DAY FROM event_date) AS day, CAST(amount AS INT64) AS n FROM {table} ORDER BY 1, 2"
    return [tuple(row.values()) for row in p.query(sql)]


def totals(p):
    return [row["n"] for row in p.query("SELECT n FROM totals ORDER BY event_date")]


def all_is_well(p):
    status = p.pipeline.status()
    assert status.pending == status.held == []
    for day in status.days:
        audit = p.pipeline.audit(day.date)
        assert audit.adds_up and (audit.kept, audit.duplicates) == (day.kept, day.duplicates)


@pytest.mark.parametrize(
    ("keys", "spans"),
    [
        ("key: id, time: at", True),
        ("key: id", True),
        ("key: [id, at], time: at", False),
        ("key: [id, at], time: day", False),
        ("key: id, time: day", True),
        ("key: id, unique: per_day", False),
        ("key: [id, at], current: {by: id, latest: at}", False),
        ("key: all", False),
    ],
)
def test_only_a_key_that_leaves_the_day_open_is_compared_across_days(keys, spans):
    columns = "columns: {id: STRING, at: TIMESTAMP, day: {type: DATE, expr: DATE(`at`)}}"
    assert spans_days(parse_spec(f"{{name: events, {keys}, {columns}}}")) == spans


def test_a_payment_that_is_retried_after_midnight_counts_once_with_no_setting(shop):
    p = shop()
    streamed(p, sales(1, 1) + sales(2, 20, start=1) + sales(2, 1))
    before = rows(p)
    assert len(before) == 21 and before[0] == ("s0", 1, 1)
    assert p.pipeline.audit(SECOND).duplicates == 1
    assert replayed(p) == [(1, "published"), (2, "published")]
    assert rows(p) == rows(p, "sales_daily") == before and totals(p) == [1, 20]
    [copy] = p.pipeline.trace(SECOND, "id = 's0'")
    assert (copy.outcome, copy.reason) == ("duplicate", f"lost to 0 on {FIRST}, which came first")
    all_is_well(p)


@pytest.mark.parametrize("order", list(itertools.permutations((1, 2, 3))))
def test_a_revision_that_changes_the_day_wins_in_whatever_order_the_days_publish(shop, order):
    p = shop(LATEST)
    for day in order:
        p.call("load", p.write("day.jsonl", sales(day, 1, amount={1: 5, 2: 7, 3: 6}[day]) + sales(day, 1, start=day)))
    assert rows(p) == [("s0", 2, 7), ("s1", 1, 1), ("s2", 2, 1), ("s3", 3, 1)] and totals(p) == [1, 2, 1]
    assert [(day.status, day.raw, day.duplicates) for day in p.pipeline.status().days] == [
        ("published", 2, duplicates) for duplicates in (1, 0, 1)
    ]


def test_days_that_are_built_together_beat_one_another_and_a_switch_agrees(shop):
    p = shop(LATEST)
    p.write("all.jsonl", [each for day in (1, 2, 3) for each in sales(day, 1, amount=day)] + sales(4, 1, start=4))
    checked = p.pipeline.check(p.folder / "all.jsonl")
    assert (checked.kept, checked.duplicates, checked.failed_checks) == (2, 2, [])
    assert [day["kept"] for day in p.call("load", "all.jsonl").value] == [0, 0, 1, 1]
    before = contents(p)
    assert rows(p) == [("s0", 3, 3), ("s4", 4, 1)] and totals(p) == [0, 0, 1, 1]
    p.call("replay", "--all")
    p.write_spec(LATEST + "timezone: Europe/London")
    assert [day.kept for day in p.pipeline.replay(all=True)] == [0, 0, 1, 1]
    assert contents(p) == before
    all_is_well(p)


def test_a_large_day_and_the_small_ones_that_are_built_with_it_cannot_both_keep_a_key(shop, monkeypatch):
    p = shop(LATEST)
    small = sales(2, 1, amount=2) + sales(3, 1, start=9003) + sales(4, 1, start=9004)
    archive(p, sales(1, 2_000) + small)
    monkeypatch.setattr(judging, "SMALL_DAY_BYTES", max(path.stat().st_size for path in archive_objects(p)) - 1)
    replayed(p)
    assert [row for row in rows(p, "sales_daily") if row[0] == "s0"] == [("s0", 2, 2)]


def test_a_load_gives_each_day_once_though_a_later_day_beats_its_row(shop):
    p = shop(LATEST)
    days = p.pipeline.load(p.write("a.jsonl", sales(1, 2) + sales(2, 1, amount=2)))
    assert [(day.date.day, day.kept, day.duplicates) for day in days] == [(1, 1, 1), (2, 1, 0)]


def test_a_retry_may_differ_in_the_column_that_its_day_is_computed_from(project):
    computed = "  day: {type: DATE, expr: DATE(sold_at)}\n  amount:"
    spec = ALWAYS.replace("time: sold_at", "time: day").replace("  amount:", computed)
    checked = project(spec, up=False).pipeline.check(sales(1, 1) + sales(2, 1))
    assert (checked.kept, checked.duplicates, checked.failed_checks) == (1, 1, [])


def test_a_streamed_revision_hides_the_published_row_at_once_and_a_dry_run_changes_nothing(shop):
    p = shop(LATEST)
    p.call("load", p.write("a.jsonl", sales(1, 1)))
    streamed(p, sales(2, 1, amount=2))
    assert rows(p) == [("s0", 2, 2)] and p.pipeline.audit(FIRST).adds_up
    assert [day.added for day in p.pipeline.replay(pending=True, dry_run=True)] == [1]
    assert rows(p, "sales_daily") == [("s0", 1, 1)]


@pytest.mark.parametrize(
    ("spec", "later_days"),
    [(SPEC, [(["keys_repeat"], 1, 1), ([], 1, 0)]), (ALWAYS, [([], 1, 1), ([], 0, 1)])],
    ids=["unstated", "always"],
)
def test_a_dry_run_foresees_the_copies_among_days_that_have_never_been_published(shop, spec, later_days):
    p = shop(spec)
    archive(p, sales(1, 1) + sales(2, 2) + sales(3, 1, start=1))
    for dry_run in True, False:
        days = p.pipeline.replay(pending=True, dry_run=dry_run)
        assert [(day.failed_checks, day.kept, day.duplicates) for day in days] == [([], 1, 0), *later_days]


@pytest.mark.parametrize("sealed", [False, True])
@pytest.mark.parametrize("going", ["replaced", "erased"])
def test_the_loser_returns_when_the_winner_goes(shop, monkeypatch, going, sealed):
    p = shop(LATEST.replace("columns:", "subject: who\nretention: {archive: 30d}\ncolumns:\n  who: STRING"))
    p.call("load", p.write("a.jsonl", sales(1, 1, who="ann")))
    if sealed:
        monkeypatch.setattr(expiry, "now", lambda: datetime.now(UTC) + timedelta(days=31))
        assert p.pipeline.tidy().days_sealed == 1
        monkeypatch.undo()
    p.call("load", p.write("b.jsonl", sales(2, 1, amount=2, who="bob")))
    assert rows(p) == [("s0", 2, 2)]
    if going == "erased":
        p.pipeline.erase("bob")
        assert not p.pipeline.status().pending
    else:
        days = p.call("load", p.write("c.jsonl", sales(2, 1, start=1)), "--replace").value
        assert [(day["date"], day["status"]) for day in days] == [(FIRST, "published"), (SECOND, "published")]
    assert rows(p)[0] == ("s0", 1, 1) and totals(p)[0] == 1
    all_is_well(p)


def test_an_erasure_takes_the_beaten_rows_too(shop):
    p = shop(LATEST + "subject: id")
    p.call("load", p.write("a.jsonl", sales(1, 1) + sales(2, 1, amount=2)))
    assert ids(p, "sales__beaten") == ["s0"]
    p.pipeline.erase("s0")
    assert ids(p, "sales__beaten") == ids(p) == []
    all_is_well(p)


@pytest.mark.parametrize(("first", "second"), [(FIRST, SECOND), (SECOND, FIRST)])
def test_two_rebuilds_at_once_cannot_both_keep_a_key(shop, monkeypatch, first, second):
    p, publish = shop(LATEST), Candidate.publish
    archive(p, sales(1, 1) + sales(2, 1, amount=2))

    def overtaken(*arguments):
        monkeypatch.undo()
        p.pipeline.replay(second)
        publish(*arguments)

    monkeypatch.setattr(Candidate, "publish", overtaken)
    p.pipeline.replay(first)
    assert rows(p, "sales_daily") == [("s0", 2, 2)] and totals(p) == [0, 1]
    all_is_well(p)


def test_snapshots_are_held_until_the_spec_says_what_a_key_is(shop):
    p = shop()
    p.call("load", p.write("a.jsonl", sales(1, 3)))
    [day] = p.call("load", p.write("b.jsonl", sales(2, 3, amount=2)), status=3).value
    finding = day["findings"]["keys_repeat"]
    assert all(part in finding for part in ("3 of the day's 3", "`unique: per_day`", "`unique: always`", FIRST, SECOND))
    p.write_spec(SPEC + "unique: per_day")
    replayed(p)
    assert totals(p) == [3, 3]
    p.write_spec(ALWAYS + "keep: last")
    assert "also has 3 keys" in p.pipeline.audit(SECOND).problems[0]
    replayed(p)
    assert totals(p) == [0, 3]


@pytest.mark.parametrize(
    ("column", "one", "other"),
    [
        ("STRING", "", None),
        ("FLOAT64", 0.1, 0.10000000000000002),
        ("BOOL", False, None),
        ("TIMESTAMP", f"{FIRST}T00:00:00.000001Z", FIRST),
        ("JSON", {"a": [1]}, {"a": [2]}),
        ("{type: RECORD, repeated: true, fields: {n: INT64}}", [{"n": None}], []),
    ],
)
def test_copies_differ_by_the_least_change_in_a_column_of_any_type(project, column, one, other):
    pipeline = project(f"name: notes\nkey: id\ncolumns: {{id: INT64, v: {column}}}", up=False).pipeline
    events = [
        {"id": id, "v": value} for id, value in [(1, one), (1, one), (2, other), (2, other), (3, one), (3, other)]
    ]
    [failed] = pipeline.check(events).failed_checks
    assert failed["finding"].startswith("1 row would be dropped") and '"id": 3' in failed["finding"]


def test_the_lines_of_an_order_are_held_with_the_column_that_completes_the_key(shop):
    p = shop(SPEC.replace("columns:", "subject: id\ncolumns:\n  shop: INT64\n  line: INT64"))
    p.write("a.jsonl", [each for line in (1, 2) for each in sales(1, 2, shop=7, line=line)])
    [checked] = p.pipeline.check(p.folder / "a.jsonl").failed_checks
    [day] = p.call("load", "a.jsonl", status=3).value
    assert day["findings"] == {"copies_differ": checked["finding"]}
    assert all(part in checked["finding"] for part in ("2 rows", "`key: [id, line]`", '"line": 1', '"line": 2'))
    p.pipeline.erase(["s0", "s1"])
    assert not any("s0" in row["checks"] or "s1" in row["checks"] for row in p.query("SELECT checks FROM sales_runs"))


WHOLE = f"id,sold_at,amount\na,{FIRST},1\nb,{FIRST},12999\n"


@pytest.mark.parametrize("spec", [SPEC, KEYLESS], ids=["a key", "no key"])
@pytest.mark.parametrize("commands", ["cut, whole", "whole, cut", "cut whole", "whole cut", "cut whole --replace"])
def test_of_a_file_that_came_both_whole_and_cut_short_only_the_whole_counts(shop, spec, commands):
    p = shop(spec)
    # A command reads its files in order of name.
    names = {word: f"{place}.csv" for place, word in enumerate(commands.replace(",", "").split()[:2])}
    p.write(names["whole"], WHOLE)
    p.write(names["cut"], WHOLE[:-4])
    for command in commands.split(", "):
        p.call("load", *(names.get(word, word) for word in command.split()))
    assert rows(p) == [("a", 1, 1), ("b", 1, 12999)]

    p.call("load", p.write("other.csv", f"id,sold_at,amount\nc,{FIRST},5\n"), names["cut"])

    assert rows(p) == [("a", 1, 1), ("b", 1, 12999), ("c", 1, 5)]
    all_is_well(p)


@pytest.mark.parametrize("spec", [SPEC, KEYLESS], ids=["a key", "no key"])
def test_a_row_that_the_cut_put_on_another_day_goes_too(shop, spec):
    p = shop(spec.replace("sold_at: TIMESTAMP", "sold_at: {type: TIMESTAMP, format: epoch_s}"))
    whole = "id,amount,sold_at\na,1,1709287201\nb,2,1709287202\n"
    p.call("load", p.write("cut.csv", whole[:-4]))
    assert rows(p) == [("a", 1, 1), ("b", 20, 2)]

    p.call("load", p.write("whole.csv", whole))

    assert rows(p) == [("a", 1, 1), ("b", 1, 2)]
    assert "only the start of" in p.call("load", "cut.csv").stderr
    all_is_well(p)


@pytest.mark.parametrize(("flag", "left"), [("--force", []), ("--withdraw-replacement", [("s0", 1, 1)])])
def test_a_replacement_that_has_nothing_for_its_day_names_both_ways_on(shop, flag, left):
    p = shop()
    p.call("load", p.write("a.jsonl", sales(1, 1)))
    other = p.write("b.jsonl", sales(2, 1, start=1))
    held = p.call("load", other, "--replace", "--date", "2024-03-01", "--force", status=3).value[0]
    assert f"replay --date 2024-03-01 {flag}" in held["findings"]["empty_archive"]
    p.call("replay", "--pending", "--force", status=3)

    p.call("replay", "--date", "2024-03-01", flag)

    assert rows(p) == [*left, ("s1", 2, 1)]


def test_a_cut_file_is_known_after_an_erasure_has_taken_its_copy(shop):
    p = shop(KEYLESS + "subject: id\n")
    p.call("load", p.write("cut.csv", WHOLE[:-4]))
    p.pipeline.erase(["a"])
    p.call("load", p.write("whole.csv", WHOLE))
    assert rows(p) == [("b", 1, 12999)]


def test_the_start_of_a_loaded_file_replaces_it_if_that_is_asked_for(shop):
    p = shop(KEYLESS)
    p.call("load", p.write("first.csv", WHOLE))
    p.call("load", p.write("corrected.csv", WHOLE[:-4]), "--replace")
    assert rows(p) == [("a", 1, 1), ("b", 1, 12)]


def test_files_of_one_row_that_begin_alike_are_two_events(shop):
    p = shop(KEYLESS)
    for amount in (1, 12):
        p.call("load", p.write(f"{amount}.csv", f"id,sold_at,amount\na,{FIRST},{amount}"))
    assert sorted(rows(p)) == [("a", 1, 1), ("a", 1, 12)]


def test_replacing_is_advised_only_where_it_ends_the_hold(shop):
    p = shop(ALWAYS)
    p.call("load", p.write("a.jsonl", sales(1, 1)))
    [same_day] = p.call("load", p.write("b.jsonl", sales(1, 1, amount=2)), status=3).value
    assert "--replace" in same_day["findings"]["copies_differ"]
    p.call("load", "b.jsonl", "--replace")
    [other_day] = p.call("load", p.write("c.jsonl", sales(2, 1, amount=3)), status=3).value
    assert "--replace" not in other_day["findings"]["copies_differ"]
    assert rows(p) == [("s0", 1, 2)]
    archive(p, sales(3, 1, start=1))
    [streamed_rival] = p.call("load", p.write("d.jsonl", sales(3, 1, start=1, amount=4)), status=3).value
    assert "--replace" not in streamed_rival["findings"]["copies_differ"]


@pytest.mark.parametrize(("others", "status"), [(17, "held"), (18, "published")])
def test_streamed_copies_may_differ_up_to_one_in_twenty(shop, others, status):
    p = shop()
    archive(p, sales(1, others + 1) + sales(1, 1, amount=2))
    assert replayed(p) == [(1, status)]


def test_keep_last_is_the_same_in_the_stream_and_in_a_replay(project):
    p = project(ALWAYS + "keep: last")
    for amounts in ((1, 3, 2), (5, 4)):
        p.publish([each for amount in amounts for each in sales(1, 1, amount=amount)])
        p.pipeline.consume(until_idle=True)
        assert rows(p) == [("s0", 1, amounts[-1])]
    replayed(p)
    assert rows(p, "sales_daily") == [("s0", 1, 4)]


@pytest.mark.parametrize("spec", [KEYLESS, KEYLESS.replace("time: sold_at\n", "")], ids=["timed", "untimed"])
def test_equal_lines_are_events_of_their_own_however_and_however_often_the_file_is_sent(project, spec):
    p = project(spec)
    path, longer = p.write("a.jsonl", sales(1, 1) * 3), p.write("b.jsonl", sales(1, 1) * 4 + sales(1, 1, start=1))
    assert p.pipeline.check(path).kept == 3
    p.pipeline.publish([path, path])
    p.pipeline.consume(until_idle=True)
    assert ids(p) == ["s0"] * 3
    [day] = p.pipeline.load([path, longer])
    assert (day.raw, day.kept) == (14, 5) and ids(p) == [*["s0"] * 4, "s1"]
    assert [copy.outcome for copy in p.pipeline.trace(day.date, "id = 's0'")].count("kept") == 4
    all_is_well(p)
    p.write_spec(spec + "key: all")
    replayed(p)
    assert ids(p) == ["s0", "s1"]


def test_equal_records_of_a_batch_are_events_and_its_resend_is_not(project):
    p = project(KEYLESS + "message: {split: items}")
    batch = {"items": sales(1, 1) * 2}
    p.publish([batch, batch])
    p.pipeline.consume(until_idle=True)
    assert ids(p) == ["s0"] * 2
    p.pipeline.publish(path := p.write("a.jsonl", [batch, batch]))
    p.pipeline.consume(until_idle=True)
    p.pipeline.load(path)
    assert ids(p) == ids(p, "sales_daily") == ["s0"] * 4


def test_equal_messages_with_no_key_and_no_time_are_events_of_their_own(project):
    p = project("{name: visits, columns: {page: STRING}}")
    p.publish([{"page": "/home"}] * 5)
    p.pipeline.consume(until_idle=True)
    assert p.query("SELECT page FROM visits") == [{"page": "/home"}] * 5
    assert [(day.kept, day.duplicates) for day in p.pipeline.replay(pending=True)] == [(5, 0)]


def test_equal_batches_that_were_loaded_under_a_key_are_events_once_the_spec_has_none(shop):
    p = shop(SPEC + "message: {split: items}")
    p.call("load", p.write("a.jsonl", [{"items": sales(1, 1)}] * 3))
    p.write_spec(KEYLESS + "message: {split: items}")
    p.pipeline.replay(all=True)
    assert ids(p) == ["s0"] * 3


def test_a_replacement_whose_row_loses_to_the_one_that_returns_is_given_with_its_final_counts(shop):
    p = shop(LATEST)
    p.call("load", p.write("a.jsonl", sales(1, 1, amount=9) + sales(2, 1, amount=5)))
    days = p.call("load", p.write("b.jsonl", sales(1, 1, amount=2)), "--replace").value
    assert [(day["kept"], day["duplicates"]) for day in days] == [(0, 1), (1, 0)] and rows(p) == [("s0", 2, 5)]
