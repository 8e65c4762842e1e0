"""Bringing the tables up to a changed spec, or refusing a change that old rows cannot be mixed with."""

import re
from collections.abc import Iterator, Mapping
from datetime import date

import pyarrow as pa

from headrace import identity, sql
from headrace.archive.catalog import Catalog
from headrace.errors import QueryError, UsageError
from headrace.schema import quoted, sql_type
from headrace.storage import Store
from headrace.tables import FORMAT_VERSION, REJECTED_SCHEMA, Tables, listed
from headrace.warehouse import Table


class NeedsRebuild(UsageError):
    """Only `replay --all` can apply this spec."""


def apply(tables: Tables, store: Store, catalog: Catalog, always: bool = False) -> Catalog:
    """Add what the spec has gained, and record it. Unless `always`, an unchanged spec costs no warehouse call."""
    refuse_changed_identity(tables, catalog)
    wanted = described(tables, catalog.rules)
    changed = any(getattr(catalog, key) != value for key, value in wanted.items())
    if always or catalog.layout != wanted["layout"]:
        create(tables)
        tables.warehouse.ensure_view(tables.view, tables.current(tables.visible))
    return catalog.change(store, **wanted) if changed else catalog


def described(tables: Tables, earlier_rules: list[str]) -> dict[str, object]:
    """What the catalog holds once this spec is applied."""
    spec = tables.spec
    types = [(field.name, sql_type(field)) for field in tables.columns]
    return {
        "epoch": tables.epoch,
        "identity": identity.identity_of(spec),
        "layout": identity.short_hash([types, spec.keep.latest, spec.reports]),
        "rules": sorted({*earlier_rules, identity.time_rule(spec)}),
    }


def refuse_changed_identity(tables: Tables, catalog: Catalog) -> None:
    if catalog.switching_to:
        raise NeedsRebuild("`replay --all` has not finished switching to its new tables. Run: headrace replay --all")
    if catalog.number:
        _refuse(list(identity.changes(catalog.identity, tables.spec)))


def create(tables: Tables) -> None:
    """Create the tables, or add their new columns. Nothing changes unless every type agrees."""
    warehouse = tables.warehouse
    definitions = tables.definitions()
    _refuse(list(dict.fromkeys(change for table in definitions for change in _type_changes(tables, table, "columns"))))
    for table in definitions:
        warehouse.ensure_table(table)
    reports = _reports(tables)
    _refuse([change for name, table in reports.items() for change in _type_changes(tables, table, f"reports.{name}")])
    for table in reports.values():
        warehouse.ensure_table(table)
    lock = warehouse.ref(tables.lock)
    warehouse.query(
        f"INSERT INTO {lock} (epoch, commits, format_version) SELECT @epoch, 0, {FORMAT_VERSION} "
        f"FROM (SELECT COUNT(*) AS found FROM {lock}) AS _lock WHERE found = 0",
        {"epoch": tables.epoch},
    )


def missing_columns(tables: Tables) -> bool:
    """Whether `create` has anything to add. Raises NeedsRebuild where it would."""

    def lacking(key: str, table: Table) -> bool:
        _refuse(list(_type_changes(tables, table, key)))
        existing = tables.warehouse.schema(table.name) or pa.schema([])
        return not {name.lower() for name in table.schema.names} <= {name.lower() for name in existing.names}

    return any(lacking("columns", table) for table in tables.definitions()) or any(
        lacking(f"reports.{name}", table) for name, table in _reports(tables).items()
    )


def _refuse(changes: list[str]) -> None:
    if changes:
        raise NeedsRebuild(
            "The spec has changed in a way that cannot be mixed with the rows already stored:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Undo the change, or stop the consumer and rebuild every day from the archive: headrace replay --all"
        )


def _type_changes(tables: Tables, table: Table, key: str) -> Iterator[str]:
    existing = {field.name.lower(): sql_type(field) for field in tables.warehouse.schema(table.name) or []}
    for field in table.schema:
        if existing.get(field.name.lower(), sql_type(field)) != sql_type(field):
            yield f"{key}.{field.name} was {existing[field.name.lower()]}, and is now {sql_type(field)}"


def standing_in(query: str, stand_ins: Mapping[str, str]) -> str:
    """A user's query as a subquery, in which each of these tables' names means a query instead."""
    used = sql.table_names(query)
    named = [f"{quoted(name)} AS ({text})" for name, text in stand_ins.items() if name.lower() in used]
    return f"(WITH {', '.join(named)} SELECT * FROM {sql.subquery(query)})" if named else sql.subquery(query)


def checked_stand_ins(tables: Tables, daily: str, rejected: str) -> dict[str, str]:
    """To checks and reports, the view means the checked rows too. `daily` and `rejected` are tables or subqueries."""
    name = tables.spec.name
    return {
        name: f"SELECT {listed(tables.visible)} FROM {daily} AS _rows",
        f"{name}_daily": f"SELECT {listed(tables.row_schema.names)} FROM {daily} AS _rows",
        f"{name}_rejected": f"SELECT {listed(REJECTED_SCHEMA.names)} FROM {rejected} AS _rows",
    }


def _reports(tables: Tables) -> dict[str, Table]:
    """Each report's table, from the columns that its query gives. A report may read the ones above it."""
    warehouse = tables.warehouse
    stand_ins = checked_stand_ins(tables, warehouse.ref(tables.daily), warehouse.ref(tables.rejected))
    found = {}
    for name, query in tables.spec.reports.items():
        source = standing_in(query, stand_ins)
        try:
            given = warehouse.query(f"SELECT * FROM {source} AS _report LIMIT 0", {"run_date": date(2000, 1, 1)}).schema
        except QueryError as error:
            raise QueryError(f"reports.{name}: {error}") from error
        fields = [field for field in given if field.name.lower() != "event_date"]
        if not all(re.fullmatch(r"[A-Za-z_]\w*", field.name) for field in fields):
            raise QueryError(f"reports.{name}: give every column of the query a name of its own, with AS.")
        found[name] = Table(
            tables.report(name), pa.schema([*fields, pa.field("event_date", pa.date32())]), "event_date"
        )
        columns = "".join(f"{quoted(field.name)}, " for field in fields)
        stand_ins[name] = f"SELECT {columns}@run_date AS event_date FROM {source} AS _report"
    return found
