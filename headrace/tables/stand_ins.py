"""Running a check or a report against a candidate: each of the pipeline's tables is replaced by a stand-in query."""

from collections.abc import Mapping

import pyarrow as pa
from sqlglot import exp

from headrace import sql
from headrace.decode.decoder import ADDED_FIELDS
from headrace.plan import queries
from headrace.schema import quoted
from headrace.spec import Spec
from headrace.sql import table_references
from headrace.tables.changes import latest_changes
from headrace.tables.definitions import REJECTED_SCHEMA, Tables, listed


def for_checked_rows(tables: Tables, daily: str, rejected: str) -> dict[str, str]:
    """To checks and reports, the view means the checked rows too. `daily` and `rejected` are tables or subqueries."""
    name = tables.spec.name
    return {
        name: f"SELECT {listed(tables.visible)} FROM {daily} AS _headrace_rows",
        f"{name}_daily": f"SELECT {listed(tables.row_schema.names)} FROM {daily} AS _headrace_rows",
        f"{name}_rejected": f"SELECT {listed(REJECTED_SCHEMA.names)} FROM {rejected} AS _headrace_rows",
    }


def readable_columns(spec: Spec, columns: pa.Schema) -> dict[str, pa.Schema]:
    """The columns of the same tables, where there is no warehouse to ask. `columns` are the spec's and the lookups'."""
    return {
        spec.name: columns.append(pa.field("event_date", pa.date32())),
        f"{spec.name}_daily": pa.schema([*columns, *ADDED_FIELDS]),
        f"{spec.name}_rejected": REJECTED_SCHEMA,
    }


def applied(tables: Tables, query: str, stand_ins: Mapping[str, str]) -> str:
    """A user's query as a subquery that reads the stand-ins. So do the spec's views that it reads."""
    stand_ins, spec = dict(stand_ins), tables.spec
    for name in queries.views_read(spec, [query]):
        text = spec.views.get(name) or latest_changes(tables, quoted(f"{spec.name}_daily"))
        stand_ins[name] = f"SELECT * FROM {_reading(tables, text, stand_ins)} AS _headrace_view"
    return _reading(tables, query, stand_ins)


def _reading(tables: Tables, query: str, stand_ins: Mapping[str, str]) -> str:
    """The query may name a table bare, or together with its dataset."""
    by_name = {name.lower(): text for name, text in stand_ins.items()}

    def new_name(table: exp.Table) -> str:
        if table.name.lower() not in by_name:
            return tables.warehouse.ref(table.name)
        # It gets a name that the user's own WITH cannot hide.
        return _private(table.name) + ("" if table.alias else f" AS {quoted(table.name)}")

    query = table_references.renamed(query, table_references.in_datasets(query, tables.datasets), new_name)
    candidates = {name: text for table, text in by_name.items() for name in (table, _private(table))}
    used = queries.bare_tables(sql.parse(query))
    named = [f"{quoted(name)} AS ({text})" for name, text in candidates.items() if name in used]
    return f"(WITH {', '.join(named)} SELECT * FROM {sql.subquery(query)})" if named else sql.subquery(query)


def _private(name: str) -> str:
    return f"_headrace_{name.lower()}"
