"""The checks that a candidate must pass. Each gives its figures, whether it passes or not."""

from collections.abc import Iterator, Mapping
from datetime import date

from headrace import display
from headrace.errors import QueryError
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.rebuild.losses import RESTORE
from headrace.replay.runs import Finding
from headrace.tables import Tables

EXAMPLE_ROWS = 3


def visible_rows(tables: Tables, day: date) -> int:
    """The rows are counted in the view itself, since it may have been made from an earlier spec."""
    sql = f"SELECT COUNT(*) AS n FROM {tables.warehouse.ref(tables.view)} WHERE event_date = @day"
    return tables.warehouse.query(sql, {"day": day})["n"][0].as_py()


def empty_archive(rows: int) -> Finding:
    """`rows` is how many the day has all the same."""
    text = "the archive has no messages for this day"
    if rows:
        text += f", which has {rows:,} rows. --force does not override that. {RESTORE}"
    return Finding("empty_archive", False, text, forceable=False)


def rows_lost(rows: int, cause: str) -> Finding:
    return Finding("all_rows_lost", False, f"the day would lose all its {rows:,} rows: {cause}", forceable=False)


def of_an_empty_day(candidate: Candidate, loaded: bool) -> Iterator[Finding]:
    """The checks that need no setting, and that only a day with no rows can fail."""
    counts = candidate.counts
    if not counts["kept"]:
        cause = (
            f"of {counts['raw']:,} messages, {counts['rejected']:,} are rejected and {counts['filtered']:,} filtered"
        )
        # In a new epoch the rows may have moved to another day, which is known only once every day has been built.
        if not candidate.tables.suffix and (rows := visible_rows(candidate.tables, candidate.day)):
            if not candidate.lost_rows_to_other_days():
                yield rows_lost(rows, cause)
        elif loaded and counts["rejected"]:
            yield Finding("nothing_kept", False, cause)


def of_the_spec(candidate: Candidate, kept_by_day: Mapping[date, int]) -> Iterator[Finding]:
    """This builds the reports too, because checks may read them. A report that cannot be built holds the day."""
    spec, counts = candidate.tables.spec, candidate.counts
    if spec.checks.max_rejected is not None and counts["raw"]:
        share, most = counts["rejected"] / counts["raw"], spec.checks.max_rejected
        figures = (
            f"{counts['rejected']:,} of {counts['raw']:,} messages are rejected ({share:.1%}; the limit is {most:.1%})"
        )
        yield Finding("max_rejected", share <= most, figures)
    if spec.checks.volume_band is not None:
        yield _volume(candidate.day, counts["kept"], kept_by_day, spec.checks.volume_band)
    for name in spec.reports:
        try:
            candidate.add_report(name)
        except QueryError as error:
            yield Finding(f"report {name}", False, f"its query failed: {error}", forceable=False)
    for name, query in spec.checks.sql.items():
        yield _no_rows(candidate, name, query)


def _volume(day: date, kept: int, kept_by_day: Mapping[date, int], band: float) -> Finding:
    for back in (1, 7):
        earlier = date.fromordinal(day.toordinal() - back) if day.toordinal() > back else None
        if earlier and (usual := kept_by_day.get(earlier)):
            change = (kept - usual) / usual
            figures = (
                f"{kept:,} rows kept against {usual:,} on {earlier} ({change:+.1%}; the band is {band:.1%} either way)"
            )
            return Finding("volume_band", abs(change) <= band, figures)
    return Finding("volume_band", True, "no published day to compare with")


def _no_rows(candidate: Candidate, name: str, query: str) -> Finding:
    try:
        found = candidate.tables.warehouse.query(
            f"SELECT *, COUNT(*) OVER () AS _headrace_found FROM {candidate.as_published(query)} AS _check "
            f"LIMIT {EXAMPLE_ROWS}",
            {"run_date": candidate.day},
        )
    except QueryError as error:
        return Finding(name, False, f"the check could not run: {error}")
    if not len(found):
        return Finding(name, True, "no rows")
    examples = display.cell(display.records(found.drop_columns("_headrace_found")))[:500]
    return Finding(name, False, f"its query returned {found['_headrace_found'][0].as_py():,} rows, such as {examples}")
