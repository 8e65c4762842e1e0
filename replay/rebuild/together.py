"""Publishing several small days in one transaction. A transaction for each would be most of what they cost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby, islice
from typing import NamedTuple

from headrace.archive.scratch import scratch_folder
from headrace.plan.job import Job
from headrace.replay.rebuild.candidate import Candidate, drop_held
from headrace.replay.rebuild.judging import StagedDay
from headrace.replay.rebuild.ranking import Ranked
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.runs import committing
from headrace.replay.runs.record import Run
from headrace.replay.stage.steps import as_parquet
from headrace.tables.definitions import Tables, among, listed

#: A day can add a table of its own to a statement, and BigQuery allows 1,000 in one.
MOST_DAYS = 200


def batches(days: Mapping[date, Ranked | None], allowed: bool) -> Iterator[list[date]]:
    """The days in order. Those that come at once can be judged without the ones before them being published."""

    def is_independent(day: date) -> bool:
        return bool(allowed and (ranked := days[day]) and not ranked.may_share_keys)

    for independent, following in groupby(days, is_independent):
        while some := list(islice(following, MOST_DAYS if independent else 1)):
            yield some


class Passed(NamedTuple):
    """A day that was ranked with the others, shares no key with any day, and has passed its checks."""

    run: Run
    candidate: Candidate
    known: StagedDay


def commit(job: Job, days: Sequence[Passed]) -> None:
    """All the days change, with their reports and runs, or Conflict is raised and none does."""
    tables, runs = job.tables, [(each.run, each.known.published) for each in days]
    records = committing.as_table(tables, runs)
    with scratch_folder(job.archive.store) as scratch, WorkTables(tables) as work:
        scratch.write("runs.parquet", as_parquet(records))
        committing.commit_staged(
            tables,
            runs,
            work.staged("runs", records.schema, [scratch.uri("runs.parquet")]),
            replacing_statements(tables, [each.candidate for each in days]),
            days[0].known.undisturbed if tables.spans_days else "TRUE",
        )
    drop_held(tables, [each.run.day for each in days])


def replacing_statements(tables: Tables, candidates: Sequence[Candidate]) -> list[str]:
    """Where the days' sources are parts of one table, that table is read once."""
    ref, statements = tables.warehouse.ref, []
    for table in dict.fromkeys(table for each in candidates for table in each.replacements):
        sources = defaultdict(list)
        for candidate in (each for each in candidates if table in each.replacements):
            own, columns = candidate.replacements[table]
            sources[candidate.ranked.parts_of.get(own, own)].append(candidate.day)
        names = listed(columns)
        rows = (f"SELECT {names} FROM {each} AS _headrace_new WHERE {among(dates)}" for each, dates in sources.items())
        statements += [
            f"DELETE FROM {ref(table)} WHERE {among(day for dates in sources.values() for day in dates)}",
            f"INSERT INTO {ref(table)} ({names}) {' UNION ALL '.join(rows)}",
        ]
    return statements
