"""The spec's own checks and its reports. Each gives its figures, whether it passes or not."""

from collections.abc import Iterator, Mapping
from datetime import date

from headrace import display
from headrace.archive.objects import STREAM
from headrace.archive.sources import Sources
from headrace.errors import QueryError
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.runs.record import Finding, Run

EXAMPLE_ROWS = 3
#: A program's zero time or "never" falls outside these years, where a query's date arithmetic runs off the calendar.
#: A query that cannot run on such a day gives no rows, so that one such event holds nothing.
REAL_YEARS = range(1000, 9000)


def of_the_spec(candidate: Candidate, kept_by_day: Mapping[date, int], elsewhere: int = 0) -> Iterator[Finding]:
    """This builds the reports too, because checks may read them. A report that cannot be built holds the day.

    `elsewhere` is what `rest_of_its_files` gives.
    """
    spec, rejected, raw = candidate.tables.spec, candidate.counts["rejected"], candidate.counts["raw"] + elsewhere
    if spec.checks.max_rejected is not None and raw:
        share, most = rejected / raw, spec.checks.max_rejected
        figures = f"{rejected:,} of {raw:,} messages are rejected ({share:.1%}; the limit is {most:.1%})"
        yield Finding("max_rejected", share <= most, figures)
    if spec.checks.volume_band is not None and not elsewhere:
        kept = candidate.counts["kept"]
        yield _volume(candidate.day, kept, kept_by_day, spec.checks.volume_band, spec.checks.max_growth)
    for name in spec.reports:
        try:
            candidate.add_report(name)
        except QueryError as error:
            if candidate.day.year in REAL_YEARS:
                yield Finding(f"report {name}", False, f"its query failed: {error}", forceable=False)
    for name, query in spec.checks.sql.items():
        yield _no_rows(candidate, name, query)


def rest_of_its_files(run: Run, sources: Sources, published: Mapping[date, Run]) -> int:
    """For a day that has only loaded rows with no time, the messages of the days that have those files' other rows.

    Such a row, as a line of totals, is on the day only because its file was loaded then. It says nothing of the day's
    volume, and is a share of its file.
    """
    if not sources.objects or any(item.dated or item.origin == STREAM for item in sources.objects):
        return 0
    others = (other for other in published.values() if other.day != run.day)
    return sum(other.counts["raw"] for other in others if any(load in run.loads for load in other.loads))


def _volume(day: date, kept: int, kept_by_day: Mapping[date, int], band: float, growth: float | None) -> Finding:
    rise = band if growth is None else growth
    allowed = f"{band:.1%} either way" if rise == band else f"from {-band:.1%} to {rise:+.1%}"
    for back in (1, 7):
        earlier = date.fromordinal(day.toordinal() - back) if day.toordinal() > back else None
        if earlier and (usual := kept_by_day.get(earlier)):
            change = (kept - usual) / usual
            figures = f"{kept:,} rows kept against {usual:,} on {earlier} ({change:+.1%}; the band is {allowed})"
            return Finding("volume_band", -band <= change <= rise, figures)
    return Finding("volume_band", True, "no published day to compare with")


def _no_rows(candidate: Candidate, name: str, query: str) -> Finding:
    try:
        found = candidate.tables.warehouse.query(
            f"SELECT *, COUNT(*) OVER () AS _headrace_found FROM {candidate.as_published(query)} AS _check "
            f"LIMIT {EXAMPLE_ROWS}",
            {"run_date": candidate.day},
        )
    except QueryError as error:
        return Finding(name, candidate.day.year not in REAL_YEARS, f"the check could not run: {error}")
    if not len(found):
        return Finding(name, True, "no rows")
    examples = display.cell(display.records(found.drop_columns("_headrace_found")))[:500]
    count = display.counted(found["_headrace_found"][0].as_py(), "row")
    return Finding(name, False, f"its query returned {count}, such as {examples}")
