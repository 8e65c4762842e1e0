"""For `check`: binding a spec's checks, reports and views in an empty warehouse, and running them on a file's rows."""

import difflib
from collections.abc import Callable, Collection, Iterator
from datetime import date

import pyarrow as pa

from headrace import binding, migration, sql, views
from headrace.decode import Decoded
from headrace.errors import QueryError
from headrace.replay.rebuild import checks
from headrace.replay.rebuild.candidate import as_stored
from headrace.replay.runs import Finding
from headrace.replay.stage.steps import turned_away
from headrace.spec import Spec
from headrace.sql.table_references import dataset_of, stored_tables
from headrace.tables import Tables, listed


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
        tables.define_view()
        views.define(tables, [])
        binding.try_checks(tables)
        self._copies = f"{tables.spec.name}__copies"
        tables.warehouse.copy(tables.daily, self._copies)

    def add(self, decoded: Decoded) -> None:
        self._append(self._copies, decoded.rows)
        self._append(self._tables.rejected, turned_away(decoded, decoded.rejected | decoded.filtered, decoded.days))

    def failures(self) -> Iterator[tuple[date | None, Finding]]:
        """Run each day's checks and reports as a replay of the rows would, and then each view."""
        tables, warehouse = self._tables, self._tables.warehouse
        ref, names = warehouse.ref, tables.row_schema.names
        warehouse.query(f"INSERT INTO {ref(tables.daily)} ({listed(names)}) {tables.winners(ref(self._copies), names)}")
        kept: dict[date, int] = {}
        for day, counts in self._counts():
            with as_stored(tables, day, counts) as candidate:
                failed = [check for check in checks.of_the_spec(candidate, kept) if not check.passed]
                warehouse.transact(candidate.replacing_statements(), {"event_date": day}, "TRUE")
            kept |= {} if failed else {day: counts["kept"]}
            yield from ((day, check) for check in failed)
        for name in tables.spec.view_names:
            try:
                for _ in warehouse.stream(f"SELECT * FROM {warehouse.ref(name)}"):
                    pass
            except QueryError as error:
                yield None, Finding(f"view {name}", False, f"its query failed: {error}")

    def _counts(self) -> Iterator[tuple[date, dict[str, int]]]:
        tables, ref = self._tables, self._tables.warehouse.ref
        found = tables.warehouse.query(
            f"""SELECT event_date, COUNTIF(kind != 'kept') AS raw, COUNTIF(kind = 'kept') AS kept,
                  COUNTIF(kind = 'rejected') AS rejected
                FROM (SELECT event_date, outcome AS kind FROM {ref(tables.rejected)}
                  UNION ALL SELECT event_date, 'accepted' FROM {ref(self._copies)}
                  UNION ALL SELECT event_date, 'kept' FROM {ref(tables.daily)})
                GROUP BY event_date ORDER BY event_date"""
        )
        return ((row.pop("event_date"), row) for row in found.to_pylist())
