"""For `check`: binding a spec's checks, reports and views in an empty warehouse, and running them on a file's rows."""

import difflib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, date, datetime

import pyarrow as pa

from headrace import sql
from headrace.decode import Decoded
from headrace.errors import QueryError
from headrace.plan import queries
from headrace.replay.holds import copies, spec_checks
from headrace.replay.rebuild import together
from headrace.replay.rebuild.candidate import build
from headrace.replay.rebuild.ranking import Ranked, rank, rank_together
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.runs.record import Finding, Run
from headrace.replay.stage.steps import Staged, turned_away
from headrace.spec import Spec
from headrace.sql.table_references import dataset_of, stored_tables
from headrace.tables import binding, migration, user_views, view
from headrace.tables.definitions import Tables


def runnable(
    tables: Tables, unknown_columns: Collection[str], untranslatable: Collection[str]
) -> tuple[Spec, list[str]]:
    """The spec without the queries that cannot run with no services, and a note on each.

    `unknown_columns` come from lookups that are tables. `untranslatable` are keys of queries that have a note already.
    """
    spec, texts = tables.spec, tables.spec.queries
    known = [tables.view, *(table.name for table in tables.definitions()), *spec.reports, *spec.view_names]
    skipped = dict.fromkeys(untranslatable, "")

    def obstacle(query: str) -> str | None:
        left_out = {key.partition(".")[2].lower() for key in skipped if not key.startswith("checks.")}
        for table in stored_tables(sql.parse(query)):
            if table.name.lower() not in map(str.lower, known) or dataset_of(table) not in {"", *tables.datasets}:
                close = [] if table.db else difflib.get_close_matches(table.name, known, 1, 0.8)
                named, hint = ".".join(part.name for part in table.parts), "".join(f" (is it {n}?)" for n in close)
                return f"{named}, which is not one of this pipeline's tables{hint}"
            if table.name.lower() in left_out:
                return f"{table.name}, which is skipped"
        return next(
            (f"{name}, which a lookup takes from a table" for name in sql.column_names(query) & {*unknown_columns}),
            None,
        )

    while found := {key: why for key in texts if key not in skipped and (why := obstacle(texts[key]))}:
        skipped |= found

    def without(section: str, named: dict) -> dict:
        return {name: value for name, value in named.items() if f"{section}.{name}" not in skipped}

    changes: dict[str, object] = {
        "reports": without("reports", spec.reports),
        "views": without("views", spec.views),
        "checks": spec.checks.model_copy(update={"sql": without("checks.sql", spec.checks.sql)}),
    }
    if spec.current and spec.current.deleted and sql.column_names(spec.current.deleted) & {*unknown_columns}:
        changes["current"] = spec.current.model_copy(update={"deleted": None})
    return spec.model_copy(update=changes), [
        f"{key} is skipped: it reads {why}." for key, why in skipped.items() if why
    ]


class Rehearsal:
    def __init__(self, tables: Tables, append: Callable[[str, pa.Table], None]) -> None:
        """Raises QueryError for a query that the warehouse refuses. `append` adds rows to one of its tables."""
        self._tables, self._append = tables, append
        migration.create(tables)
        view.define(tables)
        user_views.define(tables, [])
        binding.try_checks(tables)
        self._copies, self._away = (f"{tables.spec.name}__{role}" for role in ("copies", "away"))
        tables.warehouse.copy(tables.daily, self._copies)
        tables.warehouse.copy(tables.rejected, self._away)
        self._days: set[date] = set()
        #: The days that have a record with a readable time, and how many records there are on all days.
        self._dated, self._records = set[date](), 0
        #: How many of the rows have lost to another copy. `failures` counts them.
        self.duplicates = 0

    def add(self, decoded: Decoded) -> None:
        self._append(self._copies, decoded.rows)
        self._append(self._away, turned_away(decoded, decoded.rejected | decoded.filtered, decoded.days))
        self._days.update(decoded.days.unique().to_pylist())
        self._dated.update(decoded.days.filter(decoded.dated).unique().to_pylist())
        self._records += len(decoded.days)

    def failures(self) -> Iterator[tuple[date | None, Finding]]:
        """Build and judge each day as a load of the rows would, and then run each view."""
        tables, warehouse = self._tables, self._tables.warehouse
        kept: dict[date, int] = {}
        with WorkTables(tables) as work:
            sources = warehouse.ref(self._copies), warehouse.ref(self._away)
            if len(self._days) > 1:
                days = copies.with_exact_days_marked(tables, rank_together(work, sorted(self._days), *sources))
            else:
                days = {day: replace(rank(work, day, *sources), may_share_keys=False) for day in self._days}
            for batch in together.batches(days, queries.see_only_their_day(tables.spec)):
                yield from self._judge({day: days[day] for day in batch}, kept)
        for name in tables.spec.view_names:
            try:
                for _ in warehouse.stream(f"SELECT * FROM {warehouse.ref(name)}"):
                    pass
            except QueryError as error:
                yield None, Finding(f"view {name}", False, f"its query failed: {error}")

    def _judge(self, days: dict[date, Ranked], kept: dict[date, int]) -> Iterator[tuple[date, Finding]]:
        """The days are then stored, held or not, if any query or later day could read them."""
        tables, candidates = self._tables, []
        with ExitStack() as stack:
            for day, ranked in days.items():
                candidates.append(candidate := stack.enter_context(build(tables, day, Staged(), None, ranked)))
                elsewhere = 0 if day in self._dated else self._records - ranked.counts["raw"]
                found = [*spec_checks.of_the_spec(candidate, kept, elsewhere), *copies.findings(candidate, (), "TRUE")]
                self.duplicates += ranked.counts["duplicates"]
                self.duplicates += sum(candidate.contest.lost.values()) if candidate.contest else 0
                failed = [check for check in found if not check.passed]
                kept |= {} if failed else {day: candidate.counts["kept"]}
                yield from ((day, check) for check in failed)
            if not (tables.spec.queries or tables.spec.current or ranked.may_share_keys):
                return
            if len(days) == 1:
                candidate.publish(Run(f"check_{day}", day, datetime.now(UTC), ""), None, "TRUE")
            else:
                tables.warehouse.transact(together.replacing_statements(tables, candidates), {}, "TRUE")
