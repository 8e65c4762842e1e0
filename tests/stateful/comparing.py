"""Comparing what a pipeline holds with its model, by contents."""

import gzip
from collections import Counter, defaultdict
from itertools import product

import pyarrow.parquet as pq

from tests.stateful.events import serials_in
from tests.stateful.spec import DELETING

COUNTS = ("raw", "kept", "duplicates", "rejected", "filtered")


def same(what, expected, found):
    assert expected == found, f"{what}: expected {expected}, found {found}"


def between(what, least, found, most):
    assert least <= set(found) <= most, f"{what}: expected {sorted(least)} to {sorted(most)}, found {sorted(found)}"


def same_items(what, expected, found):
    expected, found = Counter(expected), Counter(found)
    assert expected == found, f"{what} lacks {list(expected - found)}, and should not have {list(found - expected)}"


def counts_of(result):
    return {name: getattr(result, name) for name in COUNTS}


def as_stored(rows, columns):
    """A row has null in the columns that its spec did not have."""
    return [tuple(row.get(name) for name in columns) for row in rows]


def by_day(pipeline, table, columns):
    days = defaultdict(list)
    for row in pipeline.query(f"SELECT * FROM {table}").to_pylist():
        days[row["event_date"]].append(tuple(row[name] for name in columns))
    return days


def view(pipeline, name, model):
    """Returns the view's rows for each day."""
    spec, columns = model.applied, model.applied.columns
    shown = by_day(pipeline, name, columns)
    reranked = {date for date, day in model.days.items() if day.ranked_by - {spec.keep_latest} or day.outranked_keys}
    for date in {*shown, *model.days}:
        what, visible = f"the view on {date}", model.days[date].visible
        if all(verdict == spec.judge(message) for message, verdict in visible.items()) and date not in reranked:
            same_items(what, as_stored(spec.winners(visible), columns), shown[date])
            continue
        # Until a day is replayed after a change of spec, the manual does not say which copy of an event wins.
        keys = defaultdict(set)
        for verdict in visible.values():
            keys[as_stored([verdict.row], columns)[0]].add(verdict.key)
        same(f"the rows of {what} that no message should give", set(), set(shown[date]) - set(keys))
        needed = {verdict.key for verdict in visible.values()} - model.days[date].outranked_keys
        # Equal rows can have different keys, so the reading of them that fits best is the one to compare.
        readings = product(*map(keys.get, shown[date]))
        found = max(readings, key=lambda reading: len({*reading}) + len(needed.intersection(reading)))
        same_items(f"the keys of {what}", needed.union(found), found)
    return shown


def further_views(pipeline, name, spec, shown, tables):
    """`shown` has the rows of the pipeline's own view, which these are made from."""
    rows = [dict(zip(spec.columns, row, strict=True)) for day in shown.values() for row in day]
    latest = {row["shop"]: row for row in sorted(rows, key=lambda row: row["serial"])}
    expected = {
        f"{name}_large": spec.view and [row for row in rows if row["qty"] > spec.view],
        f"{name}_current": [row for row in latest.values() if row["qty"] != DELETING] if spec.current else None,
    }
    for table, wanted in expected.items():
        same(f"whether {table} exists", wanted is not None, table in tables)
        if wanted is not None:
            # Copies of an event on two days tie, and can differ in the other columns.
            columns = ["serial", "shop", "qty"]
            found = [row for day in by_day(pipeline, table, columns).values() for row in day]
            same_items(table, as_stored(wanted, columns), found)


def traced(copies, run, wanted_id):
    """With an id, only the accepted copies are compared, since the model has no values for the others."""
    outcomes, winners = [], run.rows
    for message, verdict in sorted(run.verdicts.items(), key=lambda pair: pair[0].number):
        outcome = verdict.outcome
        if verdict.row:
            outcome = "kept" if any(row is verdict.row for row in winners) else "duplicate"
        if not wanted_id or (verdict.row and verdict.row["id"] == wanted_id):
            outcomes.append((_serial(message.data.decode()), outcome, message.load is None))
    found = [
        (
            _serial(each.data.decode() if each.record in (None, "{}") else each.record),
            each.outcome,
            each.source == "stream",
        )
        for each in copies
        if not wanted_id or each.outcome in ("kept", "duplicate")
    ]
    same("the traced copies", outcomes, found)


def published_days(pipeline, name, model):
    spec = model.applied
    runs = {date: day.published for date, day in model.days.items() if day.published}
    daily = by_day(pipeline, f"{name}_daily", spec.columns)
    rejected = by_day(pipeline, f"{name}_rejected", ["outcome", "preview"])
    reported = by_day(pipeline, f"{name}_totals", ["figure"]) if spec.report else {}
    for table, days in ("_daily", daily), ("_rejected", rejected), ("the report", reported):
        between(f"the days of {table}", set(), days, set(runs))
    for date, run in runs.items():
        same_items(f"_daily on {date}", as_stored(run.rows, spec.columns), daily[date])
        turned_away = [(verdict.outcome, message) for message, verdict in run.verdicts.items() if not verdict.row]
        quoted = set() if model.days[date].sealed else {"rejected"}
        same_items(
            f"_rejected on {date}",
            ((outcome, outcome in quoted and _serial(message.data.decode())) for outcome, message in turned_away),
            ((outcome, bool(preview) and _serial(preview)) for outcome, preview in rejected[date]),
        )
        if spec.report and run.reporter.report:
            same(f"the report on {date}", [(run.reporter.figure(run.rows, run.looked_back[1]),)], reported[date])


def _serial(text):
    """The serial number comes first in every message, also in a row of CSV and in JSON that is cut short."""
    return int("".join(filter(str.isdigit, text.partition(",")[0])))


def dead_letters(pipeline, model):
    """What remains of a message after an erasure is compared by its records."""
    bodies = (letter.data for letter in pipeline.dead_letters())
    found = (body.partition(b"\n")[2] if body.startswith(b'{"headrace_remains"') else body for body in bodies)
    expected = (sent.body or b"".join(record.data + b"\n" for record in sent.records) for sent in model.letters)
    same_items("the dead letters", expected, found)


def archived_serials(archive):
    """The serial numbers of the events in any file of the archive."""
    found = set()
    for path in filter(lambda path: path.is_file(), archive.rglob("*")):
        bodies = pq.ParquetFile(path).read()["data"].to_pylist() if path.suffix == ".parquet" else [path.read_bytes()]
        for body in bodies:
            found.update(serials_in(gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body))
    return found


def nothing_before(moment, archive, spared):
    for path in archive.glob("**/dt=*/*.parquet"):
        if path.parent.name not in {f"dt={date}" for date in spared}:
            times = pq.ParquetFile(path).read()["publish_time"].to_pylist()
            same(f"the expired messages in {path}", [], [time for time in times if time < moment])


def status(found, model, shown):
    held = {date for date, day in model.days.items() if day.is_held}
    same("the held days", sorted(held), found.held)
    (stale, touched), (behind, may_be_behind) = model.pending(), model.behind()
    between("the pending days", (stale | behind) - held, found.pending, (touched | may_be_behind) - held)
    same("the days of status", sorted(model.dates() | held), [day.date for day in found.days])
    same("the sealed days", sorted(date for date, day in model.days.items() if day.sealed), found.sealed)
    same("the number of dead letters", len(model.letters), found.dead_letters.count)
    for day in found.days:
        run = model.days[day.date].held or model.days[day.date].published
        same(f"the counts of {day.date}", run.counts if run else dict.fromkeys(COUNTS), counts_of(day))
        same(f"the visible rows of {day.date}", len(shown[day.date]), day.visible)


def day_result(result, run):
    """Settles the run's doubtful checks as the result has them."""
    same(f"the counts of {result.date}", run.counts, counts_of(result))
    between(f"the failed checks of {result.date}", run.failed, result.failed_checks, run.failed | run.doubtful)
    run.failed = set(result.failed_checks)
