"""Asking the warehouse what columns a spec's queries give, which also shows their mistakes. No rows are read."""

import re
from collections.abc import Mapping
from datetime import date

import pyarrow as pa

from headrace.errors import QueryError
from headrace.schema import quoted
from headrace.services.warehouse import Table
from headrace.tables import stand_ins, user_views
from headrace.tables.definitions import Tables


def report_tables(tables: Tables) -> dict[str, Table]:
    """Each report's table, from the columns that its query gives. A report may read the ones above it."""
    found: dict[str, Table] = {}
    for name, query in tables.spec.report_queries.items():
        given = _named_columns(tables, f"reports.{name}", query, found)
        fields = [field for field in given if field.name.lower() != "event_date"]
        found[name] = Table(
            tables.report(name), pa.schema([*fields, pa.field("event_date", pa.date32())]), "event_date"
        )
    return found


def try_views(tables: Tables, reports: Mapping[str, Table]) -> None:
    """Raises QueryError for a view that the warehouse would refuse, before anything that readers see has changed."""
    for name in tables.spec.view_names:
        _named_columns(tables, user_views.key_of(tables, name), f"SELECT * FROM {quoted(name)}", reports)


def try_checks(tables: Tables) -> None:
    """Raises QueryError if the warehouse refuses a check's query, which would hold every day."""
    for name, query in tables.spec.checks.sql.items():
        _columns(tables, f"checks.sql.{name}", query, {}, "1 AS found")


def _named_columns(tables: Tables, key: str, query: str, reports: Mapping[str, Table]) -> pa.Schema:
    given = _columns(tables, key, query, reports, "*")
    if not all(re.fullmatch(r"(?!f\d+_$)[A-Za-z_]\w*", name) for name in given.names):
        raise QueryError(f"{key}: give every column of the query a name of its own, with AS.")
    return given


def _columns(tables: Tables, key: str, query: str, reports: Mapping[str, Table], selected: str) -> pa.Schema:
    """The tables of `reports` may not exist yet, so each report's query stands in for its table."""
    ref = tables.warehouse.ref
    readable = stand_ins.for_checked_rows(tables, ref(tables.daily), ref(tables.rejected))
    for name, table in reports.items():
        source = stand_ins.applied(tables, tables.spec.report_queries[name], readable)
        rows = f"SELECT {''.join(f'{quoted(each)}, ' for each in table.schema.names[:-1])}@run_date AS event_date"
        readable[name] = f"{rows} FROM {source} AS _headrace_report"
    try:
        sql = f"SELECT {selected} FROM {stand_ins.applied(tables, query, readable)} AS _headrace_query LIMIT 0"
        return tables.warehouse.query(sql, {"run_date": date(2000, 1, 1)}).schema
    except QueryError as error:
        raise QueryError(f"{key}: {error}") from error
